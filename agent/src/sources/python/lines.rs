//! A span for the line of Python that made each outermost operator or launch.
//!
//! A thread's frames cannot change while it is in a call, so it reads its own without the GIL.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use libloading::os::unix::Library;
use rustc_hash::FxHashMap;
use trace_model::SpanKind;

use super::layouts::{CHECKED, Layout};
use super::{Object, functions};
use crate::host::{self, Spelling};
use crate::sources::{self, symbol};

/// A line inside these says little: users want their own that called it.
const FRAMEWORKS: [&str; 5] = ["torch", "triton", "cupy", "jax", "numba"];
const MAX_FRAMES: usize = 64;
const MAX_KNOWN_LINES: usize = 1 << 14;
const TYPE_OFFSET: usize = 8;

functions! {
    fn Py_GetVersion() -> *const c_char;
    fn Py_IsInitialized() -> c_int;
    fn PyGILState_GetThisThreadState() -> Object;
    fn PyCode_Addr2Line(Object, c_int) -> c_int;
    fn PyUnicode_GetLength(Object) -> isize;
    fn PyUnicode_ReadChar(Object, isize) -> u32;
}

struct Python {
    functions: Functions,
    layout: Layout,
    code_type: usize,
}

/// An instruction. The names are here because a freed code object's address is used again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    code: Object,
    file: Object,
    function: Object,
    offset: c_int,
}

struct Line {
    text: String,
    is_in_framework: bool,
}

#[derive(Default)]
struct Thread {
    depth: usize,
    token: u64,
    known: FxHashMap<Place, Line>,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// Returns whether this interpreter's frames can be read.
pub(super) fn attach() -> bool {
    Python::find().map(|found| PYTHON.get_or_init(|| found)).is_some()
}

/// Call as an operator or a launch begins. Returns whether to call [`leave`] as it ends.
pub fn enter() -> bool {
    let Some(python) = PYTHON.get() else { return false };
    with_thread(|thread| {
        thread.depth += 1;
        if thread.depth == 1 && !sources::is_paused() {
            let begin = |line: &str| {
                host::begin(SpanKind::PythonFunction, Spelling::Plain, line.as_bytes(), &[])
            };
            thread.token = python.current_line(&mut thread.known).map_or(0, begin);
        }
    })
}

pub fn leave() {
    with_thread(|thread| {
        thread.depth = thread.depth.saturating_sub(1);
        if thread.depth == 0 {
            host::end(std::mem::take(&mut thread.token));
        }
    });
}

fn with_thread(change: impl FnOnce(&mut Thread)) -> bool {
    let change = |it: &RefCell<Thread>| it.try_borrow_mut().ok().map(|mut it| change(&mut it));
    THREAD.try_with(change).ok().flatten().is_some()
}

/// # Safety
/// A pointer must lie at `offset` in the object.
unsafe fn follow(object: Object, offset: usize) -> Object {
    // SAFETY: the caller's promise.
    unsafe { object.byte_add(offset).cast::<Object>().read() }
}

impl Python {
    fn find() -> Option<Python> {
        let functions = Functions::find()?;
        // SAFETY: the version is a static string, and of the type only the address is taken.
        let (version, code_type) = unsafe {
            let version = CStr::from_ptr((functions.Py_GetVersion)()).to_str().ok()?;
            (version, symbol::<Object>(&Library::this(), "PyCode_Type")?.addr())
        };
        let is_this = |minor| version.starts_with(&format!("3.{minor}."));
        let &(_, layout) = CHECKED.iter().find(|(minor, _)| is_this(minor))?;
        (!version.contains("free-threading")).then_some(Python { functions, layout, code_type })
    }

    fn current_line<'a>(&self, known: &'a mut FxHashMap<Place, Line>) -> Option<&'a str> {
        if known.len() >= MAX_KNOWN_LINES {
            known.clear();
        }
        let mut places = self.places().peekable();
        let innermost = *places.peek()?;
        let is_users = |place: &Place| {
            !known.entry(*place).or_insert_with(|| self.describe(*place)).is_in_framework
        };
        let chosen = places.find(is_users).unwrap_or(innermost);
        Some(&known[&chosen].text)
    }

    /// This thread's, from the innermost out.
    fn places(&self) -> impl Iterator<Item = Place> {
        let Python { functions, layout, .. } = self;
        let some = |object: Object| (!object.is_null()).then_some(object);
        // SAFETY: neither function needs the GIL.
        let state = unsafe {
            ((functions.Py_IsInitialized)() != 0)
                .then(|| (functions.PyGILState_GetThisThreadState)())
        };
        // SAFETY: the offsets are this release's, and the state and its frames are this thread's.
        let step = move |object, &offset: &usize| some(unsafe { follow(object, offset) });
        let innermost =
            state.and_then(some).and_then(|it| layout.innermost.iter().try_fold(it, step));
        let frames = std::iter::successors(innermost, move |&frame| step(frame, &layout.caller));
        // SAFETY: as above.
        frames.take(MAX_FRAMES).filter_map(|frame| unsafe { self.place(frame) })
    }

    /// `None` for a frame that only marks a call from C.
    ///
    /// # Safety
    /// `frame` must be one of this thread's.
    unsafe fn place(&self, frame: Object) -> Option<Place> {
        let layout = &self.layout;
        // SAFETY: the offsets are this release's, and a frame keeps its code alive.
        unsafe {
            // From 3.14 the low bits are a tag.
            let code = follow(frame, layout.code).map_addr(|address| address & !7);
            if code.is_null() || follow(code, TYPE_OFFSET).addr() != self.code_type {
                return None;
            }
            let offset = match layout.bytecode {
                Some(first) => follow(frame, layout.instruction)
                    .addr()
                    .wrapping_sub(code.addr() + first) as c_int,
                None => 2 * frame.byte_add(layout.instruction).cast::<c_int>().read(),
            };
            let [file, function] = [layout.file, layout.function].map(|at| follow(code, at));
            Some(Place { code, file, function, offset })
        }
    }

    #[cold]
    fn describe(&self, place: Place) -> Line {
        let Functions { PyCode_Addr2Line, PyUnicode_GetLength, PyUnicode_ReadChar, .. } =
            self.functions;
        // SAFETY: the code is running, and on a code object and its strings these only read.
        let (line, [file, function]) = unsafe {
            let text = |string| -> String {
                let characters =
                    (0..PyUnicode_GetLength(string)).map(|at| PyUnicode_ReadChar(string, at));
                characters
                    .map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            };
            (PyCode_Addr2Line(place.code, place.offset), [place.file, place.function].map(text))
        };
        let package = file.rsplit_once("-packages/").and_then(|(_, rest)| rest.split('/').next());
        // 3.12 marks a call from C with a frame of real code.
        let is_in_framework =
            file == "<shim>" || package.is_some_and(|it| FRAMEWORKS.contains(&it));
        Line { text: format!("{file}({line}): {function}"), is_in_framework }
    }
}
