//! What an event stands for, by its phase and its category.

use trace_model::{ApiDomain, SpanKind};

use super::json::Event;
use super::paddle;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Arrows, and rows that repeat other events or describe the profiler itself.
    Ignored,
    Metadata,
    /// Of a category that Kineto or Paddle gives to host events.
    Span(SpanKind),
    /// Of any other.
    OtherSpan(SpanKind),
    Call(ApiDomain),
    Device(Activity),
    /// Of what an earlier event began.
    End,
    Memory,
    Supplement,
    Counter,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Kernel,
    Memcpy,
    Memset,
    Wait,
    Graph,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// It states its length.
    Whole,
    Begin,
    /// Anything else.
    Instant,
}

impl Phase {
    pub fn of(event: &Event) -> Phase {
        match event.ph.bare() {
            b"X" => Phase::Whole,
            b"B" | b"b" | b"S" => Phase::Begin,
            _ => Phase::Instant,
        }
    }
}

/// Whether its id, and not its thread, says what it belongs to. The capitals are the older form.
pub(super) fn is_async(event: &Event) -> bool {
    matches!(event.ph.bare(), b"b" | b"e" | b"n" | b"S" | b"F" | b"T" | b"p")
}

fn is_inferred_step(event: &Event) -> bool {
    event.name.bare().starts_with(b"ProfilerStep#")
        && !event.arg(trace_model::chrome::INFERRED).is_null()
}

impl Class {
    pub fn of(event: &Event) -> Class {
        match (event.ph.bare(), event.cat.bare()) {
            (b"X" | b"B", _) if paddle::thread(event).is_some() => paddle::class(event),
            (b"X", b"user_annotation") if is_inferred_step(event) => Class::Ignored,
            (b"X" | b"B", category) => Class::of_slice(category),
            (b"b" | b"S", _) => Class::OtherSpan(SpanKind::UserDefined),
            (b"E" | b"e" | b"F", _) => Class::End,
            (b"i" | b"I", b"op_supplement") => Class::Supplement,
            (b"i" | b"I", b"mark") => Class::Span(SpanKind::Mark),
            (b"i" | b"I", _) if event.name.bare() == b"[memory]" => Class::Memory,
            (b"i" | b"I", b"cpu_instant_event") => Class::Span(SpanKind::Mark),
            (b"i" | b"I" | b"R" | b"n" | b"T" | b"p", _) => Class::OtherSpan(SpanKind::Mark),
            // Our writer derives it from the memory events.
            (b"C", b"memory_counter") => Class::Ignored,
            (b"C", _) => Class::Counter,
            (b"M", _) => Class::Metadata,
            _ => Class::Ignored,
        }
    }

    fn of_slice(category: &[u8]) -> Class {
        match category {
            b"cpu_op" | b"Operator" | b"operator" => Class::Span(SpanKind::Operator),
            b"user_annotation" => Class::Span(SpanKind::UserDefined),
            b"python_function" => Class::Span(SpanKind::PythonFunction),
            b"cuda_runtime" | b"Runtime" | b"runtime" | b"xpu_runtime" | b"privateuse1_runtime" => {
                Class::Call(ApiDomain::Runtime)
            }
            b"cuda_driver" | b"xpu_driver" | b"privateuse1_driver" => {
                Class::Call(ApiDomain::Driver)
            }
            b"kernel" | b"Kernel" => Class::Device(Activity::Kernel),
            b"gpu_memcpy" | b"Memcpy" | b"memcpy" => Class::Device(Activity::Memcpy),
            b"gpu_memset" | b"Memset" | b"memset" => Class::Device(Activity::Memset),
            b"cuda_sync" => Class::Device(Activity::Wait),
            b"cuda_graph" => Class::Device(Activity::Graph),
            // A kernel's hardware counters, with times that are not the kernel's.
            b"cuda_profiler_range" => Class::OtherSpan(SpanKind::Kernel),
            b"gpu_user_annotation" | b"cuda_event" | b"Trace" | b"overhead" => Class::Ignored,
            _ => Class::OtherSpan(SpanKind::UserDefined),
        }
    }
}
