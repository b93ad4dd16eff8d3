//! The functions that PyTorch calls around each operator, in the C++ ABI of x86-64.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use libloading::os::unix::Library;
use trace_model::{SEQUENCE_LIMIT, SpanKind};

use super::releases::Offsets;
use crate::guest::contain;
use crate::host::{self, Spelling, Tie};
use crate::sources::python::lines;
use crate::sources::{self, Sources, symbol};

const BACKWARD_SCOPE: u8 = 1;
const USER_SCOPE: u8 = 7;
const MAX_SPARE_CONTEXTS: usize = 64;

type RecordFunction = *const u8;
/// A `unique_ptr` is returned through a pointer that comes first.
type Start = unsafe extern "C" fn(*mut Option<Box<Context>>, RecordFunction) -> *const ();

/// `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: Start,
    end: extern "C" fn(RecordFunction, Option<&Context>),
    probability: f64,
    scopes: [bool; 10],
    needs_inputs_outputs_and_ids: [bool; 3],
}

/// An `at::ObserverContext`. It goes with its range, which can end on another thread.
#[repr(C)]
struct Context {
    destructors: &'static [extern "C" fn(Box<Context>); 2],
    token: u64,
    has_line: bool,
}

struct Torch {
    name: unsafe extern "C" fn(RecordFunction) -> *const c_char,
    offsets: Offsets,
}

static TORCH: OnceLock<Torch> = OnceLock::new();

thread_local! {
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    static SPARE: RefCell<Vec<Box<Context>>> = const { RefCell::new(Vec::new()) };
}

/// # Safety
/// `library` must be a libtorch_cpu with these offsets, and stay loaded.
pub unsafe fn register(library: &Library, offsets: Offsets) -> Option<()> {
    // SAFETY: these are the signatures in the headers of every checked release.
    unsafe {
        let name = symbol(library, "_ZNK2at14RecordFunction4nameEv")?;
        let add: unsafe extern "C" fn(Callback) -> u64 =
            symbol(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?;
        TORCH.set(Torch { name, offsets }).ok()?;
        let (scopes, needs_inputs_outputs_and_ids) = ([true; 10], [false; 3]);
        add(Callback { start, end, probability: 1.0, scopes, needs_inputs_outputs_and_ids });
    }
    Some(())
}

pub fn is_attached() -> bool {
    TORCH.get().is_some()
}

unsafe extern "C" fn start(out: *mut Option<Box<Context>>, function: RecordFunction) -> *const () {
    let begin = || {
        let torch = TORCH.get().filter(|_| host::is_recording() && Sources::PYTORCH.is_active())?;
        // SAFETY: PyTorch passes a live object.
        unsafe { torch.begin(function) }.map(boxed)
    };
    // SAFETY: the caller has made room for the result.
    unsafe { out.write(contain(begin).flatten()) };
    out.cast()
}

extern "C" fn end(_: RecordFunction, context: Option<&Context>) {
    if let Some(context) = context {
        contain(|| {
            host::end(context.token);
            if context.has_line {
                lines::leave();
            }
        });
    }
}

/// The second of the two is what `delete` calls.
extern "C" fn delete(context: Box<Context>) {
    let _ = SPARE.try_with(|spare| {
        if let Ok(mut spare) = spare.try_borrow_mut()
            && spare.len() < MAX_SPARE_CONTEXTS
        {
            spare.push(context);
        }
    });
}

#[inline]
fn boxed(context: Context) -> Box<Context> {
    match SPARE.try_with(|spare| spare.try_borrow_mut().ok()?.pop()) {
        Ok(Some(mut spare)) => {
            *spare = context;
            spare
        }
        _ => Box::new(context),
    }
}

impl Torch {
    /// # Safety
    /// `function` must be a RecordFunction whose start callbacks are running.
    #[inline]
    unsafe fn begin(&self, function: RecordFunction) -> Option<Context> {
        let [own_thread, scope, sequence, forward_thread] = self.offsets;
        // SAFETY: the offsets are this release's, and the name lives as long as the object.
        let (name, scope, sequence, thread): (_, _, i64, u64) = unsafe {
            let scope = function.add(scope).read();
            if scope != USER_SCOPE && sources::is_paused() {
                return None;
            }
            let thread = if scope == BACKWARD_SCOPE { forward_thread } else { own_thread };
            let name = CStr::from_ptr((self.name)(function)).to_bytes();
            (name, scope, *function.add(sequence).cast(), *function.add(thread).cast())
        };
        let tie = u64::try_from(sequence).ok().map(|sequence| Tie {
            sequence: (sequence % SEQUENCE_LIMIT) as u32,
            forward_thread: thread as u32,
        });
        let kind = if scope == USER_SCOPE { SpanKind::UserDefined } else { SpanKind::Operator };
        let has_line = scope != USER_SCOPE && Sources::PYTHON.is_active() && lines::enter();
        let token = host::begin_recent(kind, Spelling::Plain, name, tie);
        Some(Context { destructors: &[delete; 2], token, has_line })
    }
}
