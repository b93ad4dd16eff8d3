//! Where CPython keeps a thread's frames. Its own functions for that need the GIL, which operators
//! run without. `tests/jobs/python_layout.c` prints a release's figures from its headers.

/// Offsets in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The pointers to follow from a thread's state to its innermost frame.
    pub innermost: &'static [usize],
    /// In a frame.
    pub caller: usize,
    pub code: usize,
    pub instruction: usize,
    /// In a code object. Without `bytecode`, a frame has its instruction's number, not its address.
    pub bytecode: Option<usize>,
    pub file: usize,
    pub function: usize,
}

/// By minor release of Python 3.
#[rustfmt::skip]
pub const CHECKED: &[(u32, Layout)] = &[
    (10, Layout { innermost: &[24], caller: 24, code: 32, instruction: 96, bytecode: None, file: 104, function: 112 }),
    (11, Layout { innermost: &[56, 8], caller: 48, code: 32, instruction: 56, bytecode: Some(184), file: 112, function: 120 }),
    (12, Layout { innermost: &[56, 0], caller: 8, code: 0, instruction: 56, bytecode: Some(192), file: 112, function: 120 }),
    (13, Layout { innermost: &[72], caller: 8, code: 0, instruction: 56, bytecode: Some(200), file: 112, function: 120 }),
    (14, Layout { innermost: &[72], caller: 8, code: 0, instruction: 56, bytecode: Some(208), file: 112, function: 120 }),
];
