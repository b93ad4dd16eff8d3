//! A minimal CUPTI client and CUDA program.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::thread::{self, ThreadId};
use std::{mem, slice};

use cuda_sim::constants::*;
use libloading::Library;
use serde_json::Value;
use xtask::cuda::Release;

/// Calls a function of either library whose arguments are integers or pointers, for its result.
macro_rules! call {
    ($client:expr, $name:ident($($argument:expr),*)) => {
        $client.call(stringify!($name), &[$($argument as usize),*])
    };
}

/// As `call!`, for a call that must succeed.
macro_rules! ok {
    ($client:expr, $name:ident($($argument:expr),*)) => {
        assert_eq!(call!($client, $name($($argument),*)), 0, stringify!($name))
    };
}

pub const KERNELS: u32 = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
pub const FOR_AN_HOUR: u64 = 3_600_000_000_000;
/// Room for four kernel records in any release.
const BUFFER_BYTES: usize = 992;

pub struct Client {
    /// libcupti, through which libcuda's symbols are found too.
    library: Library,
}

/// A buffer that came back.
pub struct Buffer {
    pub bytes: &'static [u8],
    pub returned_by: ThreadId,
}

static RETURNED: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

pub extern "C" fn request(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    *buffer = vec![u64::MAX; BUFFER_BYTES / 8].leak().as_mut_ptr().cast();
    (*size, *max_records) = (BUFFER_BYTES, 0);
}

pub extern "C" fn complete(_: *mut c_void, _: u32, buffer: *const u8, _: usize, valid: usize) {
    // SAFETY: `request` leaked these bytes.
    let bytes = unsafe { slice::from_raw_parts(buffer, valid) };
    RETURNED.lock().unwrap().push(Buffer { bytes, returned_by: thread::current().id() });
}

impl Client {
    pub fn load(release: Release) -> Client {
        // SAFETY: the simulator has no constructors.
        Client { library: unsafe { Library::new(release.cupti_soname) }.unwrap() }
    }

    pub fn has(&self, function: &str) -> bool {
        // SAFETY: the symbol is not used.
        unsafe { self.library.get::<*const ()>(function) }.is_ok()
    }

    pub fn call(&self, function: &str, arguments: &[usize]) -> u32 {
        type W = usize;
        type Widest = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> u32;
        let [a, b, c, d, e, f, g, h, i, j, k] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: Linux's C conventions ignore spare arguments, and the tests pass valid ones.
        unsafe { self.library.get::<Widest>(function).unwrap()(a, b, c, d, e, f, g, h, i, j, k) }
    }

    pub fn enable(&self, kinds: &[u32]) {
        ok!(self, cuptiActivityRegisterCallbacks(request as *const (), complete as *const ()));
        for &kind in kinds {
            ok!(self, cuptiActivityEnable(kind));
        }
    }

    /// Starts CUDA, and then records `kinds`.
    pub fn job(&self, kinds: &[u32]) -> Job<'_> {
        let (mut context, mut module, mut spin) = (0usize, 0usize, 0usize);
        ok!(self, cuInit(0));
        ok!(self, cuDevicePrimaryCtxRetain(&raw mut context, 0));
        ok!(self, cuCtxSetCurrent(context));
        let ptx = c".visible .entry spin(.param .u64 nanoseconds) { ret; }";
        ok!(self, cuModuleLoadData(&raw mut module, ptx.as_ptr()));
        ok!(self, cuModuleGetFunction(&raw mut spin, module, c"spin".as_ptr()));
        self.enable(kinds);
        Job { client: self, context, spin }
    }

    /// The buffers that have come back since the last flush, in order.
    pub fn flush(&self, flags: u32) -> Vec<Buffer> {
        ok!(self, cuptiActivityFlushAll(flags));
        mem::take(&mut RETURNED.lock().unwrap())
    }

    /// Where each record is, and the result that ended the walk.
    pub fn walk(&self, bytes: &[u8]) -> (Vec<Range<usize>>, u32) {
        let (mut starts, mut record) = (Vec::new(), 0usize);
        let result = loop {
            match call!(
                self,
                cuptiActivityGetNextRecord(bytes.as_ptr(), bytes.len(), &raw mut record)
            ) {
                CUPTI_SUCCESS => starts.push(record - bytes.as_ptr().addr()),
                result => break result,
            }
        };
        let ends = starts.iter().skip(1).copied().chain([bytes.len()]);
        (starts.iter().zip(ends).map(|(&start, end)| start..end).collect(), result)
    }

    pub fn records(&self, buffers: &[Buffer]) -> Vec<Bytes> {
        let records = |buffer: &Buffer| {
            let bytes = buffer.bytes;
            self.walk(bytes).0.into_iter().map(move |range| Bytes(&bytes[range]))
        };
        buffers.iter().flat_map(records).collect()
    }

    pub fn dropped(&self) -> usize {
        let mut count = 0usize;
        ok!(self, cuptiActivityGetNumDroppedRecords(0, 0, &raw mut count));
        count
    }
}

/// One key of each line of this process's ledger.
pub fn ledger(key: &str) -> Vec<Value> {
    let processes = cuda_sim::ledger::read(&crate::run::folder().join("ledger")).unwrap();
    processes[&std::process::id()].iter().map(|line| line[key].clone()).collect()
}

pub struct Job<'a> {
    client: &'a Client,
    context: usize,
    spin: usize,
}

impl Job<'_> {
    pub fn stream(&self) -> usize {
        const NON_BLOCKING: u32 = 1;
        let mut stream = 0usize;
        ok!(self.client, cuStreamCreate(&raw mut stream, NON_BLOCKING));
        stream
    }

    pub fn launch(&self, stream: usize, nanoseconds: u64) {
        let arguments = [&raw const nanoseconds];
        ok!(
            self.client,
            cuLaunchKernel(self.spin, 1, 1, 1, 32, 1, 1, 0, stream, arguments.as_ptr())
        );
    }

    /// Runs kernels of these lengths to their ends.
    pub fn run(&self, stream: usize, lengths: impl IntoIterator<Item = u64>) {
        lengths.into_iter().for_each(|nanoseconds| self.launch(stream, nanoseconds));
        ok!(self.client, cuStreamSynchronize(stream));
    }

    pub fn on_another_thread(&self, work: impl FnOnce() + Send) {
        thread::scope(|scope| {
            scope.spawn(|| {
                ok!(self.client, cuCtxSetCurrent(self.context));
                work();
            });
        });
    }
}

/// A record, read at offsets that all releases share.
#[derive(Clone, Copy)]
pub struct Bytes(pub &'static [u8]);

impl Bytes {
    fn u32_at(self, offset: usize) -> u32 {
        u32::from_ne_bytes(*self.0[offset..].first_chunk().unwrap())
    }

    pub fn kind(self) -> u32 {
        self.u32_at(0)
    }

    pub fn call_thread(self) -> u32 {
        self.u32_at(28)
    }

    pub fn kernel_correlation(self) -> u32 {
        self.u32_at(92)
    }

    pub fn kernel_times(self) -> [u64; 2] {
        [16, 24].map(|offset| u64::from_ne_bytes(*self.0[offset..].first_chunk().unwrap()))
    }

    /// `None` without timestamps.
    pub fn kernel_length(self) -> Option<u64> {
        let [start, end] = self.kernel_times();
        (start != 0).then(|| end - start)
    }
}
