//! xprof's JSON, as JAX and TensorFlow give it.

use trace_model::{CopyKind, Detail, MemoryKind, Producer, SpanKind};

use crate::common::{read, spans, works};

/// The host repeats `kernel_details` on its launch, and `XLA Ops` repeats the kernel's time.
pub const JSON: &str = include_str!("../samples/xprof.json");

#[test]
fn work_counts_once_and_has_its_launch() {
    let process = read(JSON);
    assert_eq!(process.info.producer, Some(Producer::Xprof));
    let [kernel, copy] = works(&process).try_into().unwrap();
    assert_eq!((kernel.device, kernel.stream, kernel.context), (2, 14, 1));
    let (Detail::Kernel(shape), Detail::Memcpy(copy)) = (kernel.detail, copy.detail) else {
        panic!("{kernel:?} {copy:?}");
    };
    assert_eq!(
        (shape.grid, shape.registers_per_thread, shape.shared_memory()),
        ([160, 2, 1], 38, 16)
    );
    assert_eq!((copy.bytes, copy.kind), (4096, CopyKind::DeviceToHost));
    assert_eq!(copy.destination, MemoryKind::Pinned);
    let (event, call) = (process.events.device[0], process.events.calls[0]);
    assert_eq!((event.start, event.end, event.correlation), (4500, 6501, Some(call.correlation)));
    assert_eq!(&process.dictionary[process.dictionary[call.api].name], "LaunchKernel");
}

#[test]
fn steps_are_those_that_the_program_marked_or_else_derived() {
    let derived = read(JSON);
    assert_eq!(spans(&derived), [("train", 1000, 10_000), ("step 4", 2000, 8000)]);
    assert_eq!(derived.events.spans[1].kind, SpanKind::ProfileStep);
    let marked = read(JSON.replace(r#""train","args":{"#, r#""train","args":{"step_num":"12","#));
    assert_eq!(spans(&marked), [("train 12", 1000, 10_000)]);
    assert_eq!(marked.events.spans[0].kind, SpanKind::ProfileStep);
}

#[test]
fn a_name_with_a_dollar_is_a_python_function() {
    let kind = |name| read(JSON.replace("train", name)).events.spans[0].kind;
    assert_eq!(kind("$api.py:31 wait"), SpanKind::PythonFunction);
    assert_eq!(kind("wait"), SpanKind::UserDefined);
}
