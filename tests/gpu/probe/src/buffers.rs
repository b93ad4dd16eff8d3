//! Lends CUPTI its buffers, and logs what comes back in them.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Write;
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use cupti_sys::bindings::*;
use cupti_sys::{Error, Record};
use serde_json::{Value, json};

use crate::cupti;

/// Small when logged in detail, so that a short job shows full buffers coming back.
static BUFFER_BYTES: LazyLock<usize> = LazyLock::new(|| if *DETAIL { 32 << 10 } else { 1 << 20 });
static DETAIL: LazyLock<bool> = LazyLock::new(|| env::var_os("PROBE_DETAIL").is_some());
static LOG: LazyLock<Option<Mutex<File>>> = LazyLock::new(|| {
    env::var_os("PROBE_LOG").map(|path| Mutex::new(File::create(path).expect("a writable log")))
});

/// Buffers go by their address, and are never freed.
struct Pool {
    /// With the time of the request.
    lent: BTreeMap<usize, u64>,
    spare: Vec<usize>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { lent: BTreeMap::new(), spare: Vec::new() });

pub fn register() -> Result<(), Error> {
    // SAFETY: `request` lends aligned buffers that are never freed.
    unsafe { cupti().register_callbacks(Some(request), Some(complete)) }
}

pub fn flush(forced: bool) -> Result<(), Error> {
    // A flush can deadlock if CUPTI has never asked for a buffer.
    if POOL.lock().unwrap().lent.is_empty() {
        return Ok(());
    }
    log(|| json!({"flush": if forced { "forced" } else { "plain" }, "time": now()}));
    cupti().flush(forced)
}

/// What can be read in the buffers that CUPTI still holds.
pub fn peek() -> Vec<Value> {
    let lent: Vec<usize> = POOL.lock().unwrap().lent.keys().copied().collect();
    let read = |address: usize| {
        // SAFETY: the memory is never freed. Whether it holds whole records is the question asked.
        describe(unsafe { std::slice::from_raw_parts(address as *const u8, *BUFFER_BYTES) })
    };
    lent.into_iter().map(read).collect()
}

unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let mut pool = POOL.lock().unwrap();
    let new = || vec![0u64; *BUFFER_BYTES / 8].leak().as_mut_ptr() as usize;
    let address = pool.spare.pop().unwrap_or_else(new);
    pool.lent.insert(address, now());
    // SAFETY: CUPTI passes three valid pointers.
    unsafe { (*buffer, *size, *max_records) = (address as *mut u8, *BUFFER_BYTES, 0) };
}

unsafe extern "C" fn complete(_: CUcontext, _: u32, buffer: *mut u8, size: usize, valid: usize) {
    // It is missing if another client lent the buffer.
    let requested = POOL.lock().unwrap().lent.remove(&(buffer as usize));
    log(|| {
        let returned = now();
        // SAFETY: CUPTI has filled this much, and no longer writes to it.
        let filled = unsafe { std::slice::from_raw_parts(buffer, valid) };
        let mut line = describe(filled);
        line["requested"] = json!(requested);
        line["time"] = returned.into();
        line["size"] = size.into();
        // SAFETY: the call has no preconditions.
        line["thread"] = unsafe { libc::gettid() }.into();
        if *DETAIL {
            line["hex"] =
                filled.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into();
        }
        line
    });
    if requested.is_some() {
        POOL.lock().unwrap().spare.push(buffer as usize);
    }
}

fn log(line: impl FnOnce() -> Value) {
    if let Some(file) = &*LOG {
        let text = format!("{}\n", line());
        file.lock().unwrap().write_all(text.as_bytes()).expect("a writable log");
    }
}

fn describe(filled: &[u8]) -> Value {
    // SAFETY: CUPTI wrote these bytes.
    let mut walk = unsafe { cupti().records(filled) };
    let (mut kernels, mut untimed, mut graphs, mut records) = (0, 0, 0, Vec::new());
    for record in &mut walk {
        match record {
            Record::Kernel(kernel) if kernel.end == 0 => untimed += 1,
            Record::Kernel(_) => kernels += 1,
            Record::Graph(_) => graphs += 1,
            _ => {}
        }
        if *DETAIL {
            records.push(describe_record(record));
        }
    }
    json!({
        "timed_kernels": kernels,
        "untimed_kernels": untimed,
        "graphs": graphs,
        "records": records,
        "unreadable_bytes": walk.unreadable_bytes(),
    })
}

fn describe_record(record: Record) -> Value {
    macro_rules! timed {
        ($kind:expr, $record:expr $(, $key:literal: $value:expr)*) => {{
            let (start, end, correlation) = ($record.start, $record.end, $record.correlationId);
            json!({"kind": $kind, "start": start, "end": end, "correlation": correlation
                $(, $key: $value)*})
        }};
    }
    match record {
        Record::Kernel(kernel) => {
            let (name, address) = (kernel.name().to_string_lossy(), kernel.name.addr());
            timed!("kernel", kernel, "name": name, "name_address": address)
        }
        Record::Call(call) => {
            let (kind, domain) = match call.kind {
                CUPTI_ACTIVITY_KIND_RUNTIME => ("runtime", CUPTI_CB_DOMAIN_RUNTIME_API),
                _ => ("driver", CUPTI_CB_DOMAIN_DRIVER_API),
            };
            let name = cupti().callback_name(domain, call.cbid);
            timed!(kind, call, "name": name, "cbid": call.cbid, "thread": call.threadId)
        }
        Record::Memcpy(copy) => timed!("copy", copy),
        Record::PeerCopy(copy) => timed!("peer-copy", copy),
        Record::Memset(memset) => timed!("memset", memset),
        Record::Graph(graph) => timed!("graph", graph),
        Record::Wait(wait) => timed!("wait", wait),
        Record::Memory(memory) => json!({"kind": "memory", "correlation": memory.correlationId}),
        Record::Other(other) => json!({"kind": other.kind.to_string()}),
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970").as_nanos() as u64
}
