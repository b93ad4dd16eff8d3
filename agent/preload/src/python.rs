//! The base class of Python's `kerntape.span`. Through ctypes a span would cost five times as much.
//!
//! It uses only CPython's stable ABI, and finds that in the running process, so the library needs
//! no Python to build or to load. CPython calls all of this from a thread that is attached to it.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::sync::OnceLock;
use std::{ptr, slice};

use agent::injection::contain;
use agent::{SpanGuard, SpanKind};
use libloading::os::unix::Library;
use parking_lot::Mutex;
use smallvec::SmallVec;

type Object = *mut c_void;

// From CPython's typeslots.h, methodobject.h and object.h.
const TP_DEALLOC: c_int = 52;
const TP_METHODS: c_int = 64;
const TP_NEW: c_int = 65;
const TP_FREE: c_int = 74;
const METH_NOARGS: c_int = 0x4;
const METH_FASTCALL: c_int = 0x80;
const TPFLAGS_BASETYPE: c_uint = 1 << 10;

#[repr(C)]
struct TypeSpec(*const c_char, c_int, c_int, c_uint, *const Slot);
#[repr(C)]
struct Slot(c_int, *const c_void);
#[repr(C)]
struct Method(*const c_char, *const c_void, c_int, *const c_char);

macro_rules! interpreter {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interpreter {
            /// The size of what every object begins with, which differs without the GIL.
            head_bytes: usize,
            /// The address of a Python function that turns any arguments into name, kind and fields.
            normalize: usize,
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Interpreter {
            fn find(head_bytes: usize, normalize: usize) -> Option<Interpreter> {
                let process = Library::this();
                // SAFETY: the stable ABI fixes these signatures, and the interpreter stays loaded.
                unsafe {
                    Some(Interpreter { head_bytes, normalize, $($name: *process.get(stringify!($name)).ok()?,)* })
                }
            }
        }
    };
}

interpreter! {
    fn PyType_FromSpec(&TypeSpec) -> Object;
    fn PyType_GenericAlloc(Object, isize) -> Object;
    fn PyType_GetSlot(Object, c_int) -> Option<unsafe extern "C" fn(Object)>;
    fn Py_IncRef(Object);
    fn Py_DecRef(Object);
    fn PyTuple_Size(Object) -> isize;
    fn PyTuple_GetItem(Object, isize) -> Object;
    fn PyUnicode_AsUTF8AndSize(Object, &mut usize) -> *const u8;
    fn PyLong_AsLong(Object) -> c_long;
    fn PyBool_FromLong(c_long) -> Object;
    fn PyObject_Call(Object, Object, Object) -> Object;
    fn PyObject_Type(Object) -> Object;
    fn PyErr_Clear();
}

static PYTHON: OnceLock<Interpreter> = OnceLock::new();

/// What follows an instance's head.
struct Span {
    /// The tuple whose strings own `name` and `fields`.
    arguments: Object,
    name: &'static str,
    fields: Option<&'static str>,
    kind: SpanKind,
    /// One object can be entered again before it is left, also by another thread.
    open: Mutex<SmallVec<(libc::pthread_t, SpanGuard), 1>>,
}

/// Makes the class. `normalize` must live for good, and return a str, an int, and a str or None.
#[unsafe(no_mangle)]
unsafe extern "C" fn kerntape_python_span_class(head_bytes: usize, normalize: Object) -> Object {
    let Some(found) = Interpreter::find(head_bytes, normalize.expose_provenance()) else {
        return ptr::null_mut();
    };
    let python = PYTHON.get_or_init(|| found);
    let method = |name: &CStr, function, flags| Method(name.as_ptr(), function, flags, ptr::null());
    let methods = Box::leak(Box::new([
        method(c"__enter__", enter as *const c_void, METH_NOARGS),
        method(c"__exit__", exit as *const c_void, METH_FASTCALL),
        Method(ptr::null(), ptr::null(), 0, ptr::null()),
    ]));
    let slots = [
        Slot(TP_NEW, new as *const c_void),
        Slot(TP_DEALLOC, dealloc as *const c_void),
        Slot(TP_METHODS, methods.as_ptr().cast()),
        Slot(0, ptr::null()),
    ];
    let bytes = (python.head_bytes + size_of::<Span>()) as c_int;
    let spec =
        TypeSpec(c"kerntape.NativeSpan".as_ptr(), bytes, 0, TPFLAGS_BASETYPE, slots.as_ptr());
    // SAFETY: the tables end in zeros, and those that CPython keeps are leaked.
    unsafe {
        (python.Py_IncRef)(normalize);
        (python.PyType_FromSpec)(&spec)
    }
}

impl Interpreter {
    fn span(&self, object: Object) -> *mut Span {
        object.wrapping_byte_add(self.head_bytes).cast()
    }

    /// `None` for an item that is no string, or is one that UTF-8 cannot hold.
    ///
    /// # Safety
    /// `tuple` must have the item, and outlive the text.
    unsafe fn text(&self, tuple: Object, item: isize) -> Option<&'static str> {
        let mut length = 0;
        // SAFETY: the caller's promise. A string keeps its UTF-8 for as long as it lives.
        unsafe {
            let start =
                (self.PyUnicode_AsUTF8AndSize)((self.PyTuple_GetItem)(tuple, item), &mut length);
            if start.is_null() {
                (self.PyErr_Clear)();
                return None;
            }
            Some(str::from_utf8_unchecked(slice::from_raw_parts(start, length)))
        }
    }

    /// `None` with an exception set.
    ///
    /// # Safety
    /// These must be a call's arguments.
    unsafe fn parse(&self, arguments: Object, keywords: Object) -> Option<Span> {
        let open = Mutex::default();
        // SAFETY: the span holds a reference to the tuple that its text is from.
        unsafe {
            if keywords.is_null()
                && (self.PyTuple_Size)(arguments) == 1
                && let Some(name) = self.text(arguments, 0)
            {
                (self.Py_IncRef)(arguments);
                return Some(Span {
                    arguments,
                    name,
                    fields: None,
                    kind: SpanKind::UserDefined,
                    open,
                });
            }
            let normalize = ptr::with_exposed_provenance_mut(self.normalize);
            let arguments = (self.PyObject_Call)(normalize, arguments, keywords);
            (!arguments.is_null()).then(|| {
                let kind = (self.PyLong_AsLong)((self.PyTuple_GetItem)(arguments, 1));
                let kind = SpanKind::from_number(kind as u8).unwrap_or(SpanKind::UserDefined);
                let (name, fields) =
                    (self.text(arguments, 0).unwrap_or_default(), self.text(arguments, 2));
                Span { arguments, name, fields, kind, open }
            })
        }
    }
}

impl Span {
    fn enter(&self) {
        let guard = SpanGuard::begin_with_json(self.kind, self.name, self.fields);
        self.open.lock().push((this_thread(), guard));
    }

    /// A generator may have been resumed by another thread than the one that entered.
    fn exit(&self) {
        let mut open = self.open.lock();
        let own = open.iter().rposition(|(thread, _)| *thread == this_thread());
        if let Some(last) = own.or(open.len().checked_sub(1)) {
            drop(open.remove(last));
        }
    }
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}

unsafe extern "C" fn new(class: Object, arguments: Object, keywords: Object) -> Object {
    let python = PYTHON.wait();
    // SAFETY: these are `tp_new`'s arguments, and the class has room for a `Span` after its head.
    unsafe {
        let Some(span) = python.parse(arguments, keywords) else { return ptr::null_mut() };
        let object = (python.PyType_GenericAlloc)(class, 0);
        if object.is_null() {
            (python.Py_DecRef)(span.arguments);
        } else {
            python.span(object).write(span);
        }
        object
    }
}

unsafe extern "C" fn dealloc(object: Object) {
    let python = PYTHON.wait();
    // SAFETY: only `new` makes an instance, and this is its last use.
    unsafe {
        let Span { arguments, open, .. } = python.span(object).read();
        contain(|| drop(open));
        (python.Py_DecRef)(arguments);
        let class = (python.PyObject_Type)(object);
        if let Some(free) = (python.PyType_GetSlot)(class, TP_FREE) {
            free(object);
        }
        // One reference is from just above, and one was the instance's own.
        (python.Py_DecRef)(class);
        (python.Py_DecRef)(class);
    }
}

unsafe extern "C" fn enter(object: Object, _: Object) -> Object {
    let python = PYTHON.wait();
    // SAFETY: CPython has checked that the object is an instance, and holds it.
    let span = unsafe {
        (python.Py_IncRef)(object);
        &*python.span(object)
    };
    contain(|| span.enter());
    object
}

unsafe extern "C" fn exit(object: Object, _: *const Object, _: isize) -> Object {
    let python = PYTHON.wait();
    // SAFETY: as in `enter`. False lets any exception go on.
    unsafe {
        let span = &*python.span(object);
        contain(|| span.exit());
        (python.PyBool_FromLong)(0)
    }
}
