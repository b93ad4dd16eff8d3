//! The types of spans and of memory events. `kerntape.h` takes its enums from this file.

use serde::{Deserialize, Serialize};

/// Paddle's event types under Paddle's numbers, then our own. Tapes store the position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum SpanKind {
    /// A framework's operator.
    Operator,
    /// Getting the next batch.
    Dataloader,
    /// One step of the program, from one call of `step` to the next.
    ProfileStep,
    /// Host code around a call of CUDA.
    CudaRuntime,
    /// Host code around a kernel.
    Kernel,
    /// Host code around a copy.
    Memcpy,
    /// Host code around a memset.
    Memset,
    /// Anything else. This is the default.
    UserDefined,
    /// A part of an operator, such as working out its shapes.
    OperatorInner,
    /// A model's forward pass.
    Forward,
    /// Its backward pass.
    Backward,
    /// The optimiser's update.
    Optimization,
    /// Exchanging data with other ranks.
    Communication,
    /// An operator as Python calls it.
    PythonOp,
    /// Anything else, in Paddle's Python.
    PythonUserDefined,
    /// Launching an operator's kernel in eager mode.
    DygraphKernelLaunch,
    /// Launching an operator's kernel from a static graph.
    StaticKernelLaunch,
    /// A call of a Python function.
    PythonFunction,
    /// Something that happened at one moment.
    Mark,
    /// One sample of a counter, with its figure in the field `value`.
    Counter,
}

impl SpanKind {
    /// Every kind, at the index of its number.
    pub const ALL: [SpanKind; 20] = {
        use SpanKind::*;
        [
            Operator,
            Dataloader,
            ProfileStep,
            CudaRuntime,
            Kernel,
            Memcpy,
            Memset,
            UserDefined,
            OperatorInner,
            Forward,
            Backward,
            Optimization,
            Communication,
            PythonOp,
            PythonUserDefined,
            DygraphKernelLaunch,
            StaticKernelLaunch,
            PythonFunction,
            Mark,
            Counter,
        ]
    };

    /// The kind with this number.
    #[inline]
    pub fn from_number(number: u8) -> Option<SpanKind> {
        Self::ALL.get(usize::from(number)).copied()
    }

    /// Whether it ends where it starts.
    #[inline]
    pub fn is_instant(self) -> bool {
        matches!(self, SpanKind::Mark | SpanKind::Counter)
    }
}

/// What an allocator did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum MemoryEventKind {
    /// It gave a block to a caller.
    Allocate,
    /// A caller gave a block back.
    Free,
    /// It took memory from the system, for its pool.
    ReservedAllocate,
    /// It gave memory back to the system.
    ReservedFree,
}

impl MemoryEventKind {
    /// Every kind, at the index of its number.
    pub const ALL: [Self; 4] =
        [Self::Allocate, Self::Free, Self::ReservedAllocate, Self::ReservedFree];
}
