//! Garbage collections and torch.compile's compilations as spans, from functions in their lists of
//! callbacks. All of it is in the stable ABI.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use trace_model::SpanKind;

use super::{Object, functions};
use crate::guest::contain;
use crate::sources::Sources;
use crate::{Fields, SpanGuard};

const METH_VARARGS: c_int = 1;

type Function = unsafe extern "C" fn(Object, Object) -> Object;

/// `PyMethodDef`.
#[repr(C)]
struct Method(*const c_char, Function, c_int, *const c_char);

functions! {
    fn Py_AddPendingCall(unsafe extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int;
    fn PyImport_ImportModule(*const c_char) -> Object;
    fn PySys_GetObject(*const c_char) -> Object;
    fn PyObject_GetAttrString(Object, *const c_char) -> Object;
    fn PyCFunction_NewEx(&'static Method, Object, Object) -> Object;
    fn PyList_Append(Object, Object) -> c_int;
    fn PySequence_Contains(Object, Object) -> c_int;
    fn PyTuple_Size(Object) -> isize;
    fn PyTuple_GetItem(Object, isize) -> Object;
    fn PyUnicode_CompareWithASCIIString(Object, *const c_char) -> c_int;
    fn PyDict_GetItemString(Object, *const c_char) -> Object;
    fn PyLong_AsLong(Object) -> c_long;
    fn PyBool_FromLong(c_long) -> Object;
    fn Py_DecRef(Object);
    fn PyErr_Clear();
}

/// A function of ours, with the list that it belongs in.
struct Callback {
    list: &'static CStr,
    function: Function,
    /// Its address as an object, which is never freed.
    object: OnceLock<usize>,
}

static PYTHON: OnceLock<Functions> = OnceLock::new();
static COLLECTION: Callback = Callback::new(c"callbacks", on_collection);
static COMPILATION: [Callback; 2] = [
    Callback::new(c"start_callbacks", on_compilation::<true>),
    Callback::new(c"end_callbacks", on_compilation::<false>),
];

/// Taking the GIL here could deadlock, so the main thread does the rest when it next runs Python.
pub fn attach() {
    if Functions::find().is_some_and(|found| PYTHON.set(found).is_ok()) {
        // SAFETY: this function needs no GIL.
        unsafe { (PYTHON.wait().Py_AddPendingCall)(register, ptr::null_mut()) };
    }
}

impl Callback {
    const fn new(list: &'static CStr, function: Function) -> Callback {
        Callback { list, function, object: OnceLock::new() }
    }

    /// Unless it is there already. Takes over the reference to `owner`, which can be null.
    ///
    /// # Safety
    /// The GIL must be held.
    unsafe fn add(callbacks: &[Callback], owner: Object) {
        let python = PYTHON.wait();
        // SAFETY: the caller's promise, and each result is checked before it is used.
        unsafe {
            for callback in callbacks.iter().filter(|_| !owner.is_null()) {
                let object = callback.object.get().copied().unwrap_or_else(|| {
                    let method =
                        Method(c"kerntape".as_ptr(), callback.function, METH_VARARGS, ptr::null());
                    let (method, null) = (Box::leak(Box::new(method)), ptr::null_mut());
                    // Making it can start a collection, which comes back here.
                    let made = (python.PyCFunction_NewEx)(method, null, null).expose_provenance();
                    *callback.object.get_or_init(|| made)
                });
                let object: Object = ptr::with_exposed_provenance_mut(object);
                let list = (python.PyObject_GetAttrString)(owner, callback.list.as_ptr());
                if !object.is_null()
                    && !list.is_null()
                    && (python.PySequence_Contains)(list, object) == 0
                {
                    (python.PyList_Append)(list, object);
                }
                (python.Py_DecRef)(list);
                (python.PyErr_Clear)();
            }
            (python.Py_DecRef)(owner);
            (python.PyErr_Clear)();
        }
    }
}

unsafe extern "C" fn register(_: *mut c_void) -> c_int {
    // SAFETY: a pending call has the GIL.
    unsafe {
        Callback::add(
            std::slice::from_ref(&COLLECTION),
            (PYTHON.wait().PyImport_ImportModule)(c"gc".as_ptr()),
        );
        watch_compiler();
    }
    0
}

/// The compiler is imported on demand, and forgets its callbacks when it is reset, so each collection
/// looks again.
///
/// # Safety
/// The GIL must be held.
unsafe fn watch_compiler() {
    let python = PYTHON.wait();
    // SAFETY: the caller's promise. The two lookups give borrowed references.
    unsafe {
        let modules = (python.PySys_GetObject)(c"modules".as_ptr());
        if Sources::PYTORCH.is_active()
            && !modules.is_null()
            && let module =
                (python.PyDict_GetItemString)(modules, c"torch._dynamo.callback".as_ptr())
            && !module.is_null()
        {
            Callback::add(
                &COMPILATION,
                (python.PyObject_GetAttrString)(module, c"callback_handler".as_ptr()),
            );
        }
    }
}

/// Ends the span that `open` has, and begins `next`. Returns what a callback can.
///
/// # Safety
/// The GIL must be held.
unsafe fn replace(open: &AtomicU64, next: Option<(&str, Fields)>) -> Object {
    contain(|| {
        drop(SpanGuard::from_token(open.swap(0, Relaxed)));
        if let Some((name, fields)) = next {
            open.store(SpanGuard::begin(SpanKind::UserDefined, name, fields).into_token(), Relaxed);
        }
    });
    // SAFETY: the caller's promise.
    unsafe { (PYTHON.wait().PyBool_FromLong)(0) }
}

unsafe extern "C" fn on_collection(_: Object, arguments: Object) -> Object {
    static OPEN: AtomicU64 = AtomicU64::new(0);
    let python = PYTHON.wait();
    // SAFETY: the GIL is held, and the collector passes a phase and a dict.
    unsafe {
        let starting = || {
            ((python.PyTuple_Size)(arguments) == 2 && Sources::GC.is_active()).then_some(())?;
            let [phase, details] = [0, 1].map(|item| (python.PyTuple_GetItem)(arguments, item));
            let generation = (python.PyDict_GetItemString)(details, c"generation".as_ptr());
            let is_start = (python.PyUnicode_CompareWithASCIIString)(phase, c"start".as_ptr()) == 0;
            (is_start && !generation.is_null()).then(|| {
                watch_compiler();
                Fields::new().with("generation", &(python.PyLong_AsLong)(generation))
            })
        };
        replace(&OPEN, starting().map(|fields| ("Python GC", fields)))
    }
}

/// PyTorch calls these only around the outermost of the compilations that overlap.
unsafe extern "C" fn on_compilation<const STARTS: bool>(_: Object, _: Object) -> Object {
    static OPEN: AtomicU64 = AtomicU64::new(0);
    let next = (STARTS && Sources::PYTORCH.is_active()).then(|| ("torch.compile", Fields::new()));
    // SAFETY: Python calls this with the GIL.
    unsafe { replace(&OPEN, next) }
}
