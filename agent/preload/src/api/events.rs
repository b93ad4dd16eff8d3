//! What the program records.

use agent::injection::contain;
use agent::{Allocation, MemoryEventKind, SpanGuard, SpanKind};

use super::{Text, answer, given};

/// Whether spans are being recorded now. Ask before work that only a span needs.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_is_recording() -> bool {
    agent::is_recording()
}

/// Begins a span, and returns the number to end it with. Names are UTF-8, and are copied.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_span_begin(name: Text) -> u64 {
    kerntape_span_begin_with(SpanKind::UserDefined as u8, name, Text(std::ptr::null()))
}

/// As `kerntape_span_begin`, with a `KerntapeSpanKind`, and fields: a JSON object, or null.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_span_begin_with(kind: u8, name: Text, fields: Text) -> u64 {
    if !agent::is_recording() {
        return 0;
    }
    let begin = || {
        let kind = SpanKind::from_number(kind).unwrap_or(SpanKind::UserDefined);
        let name = name.get().unwrap_or_default();
        SpanGuard::begin_with_json(kind, &name, fields.get().as_deref()).into_token()
    };
    contain(begin).unwrap_or(0)
}

/// Ends a span, from any thread and in any order. Ending one again does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_span_end(span: u64) {
    contain(|| drop(SpanGuard::from_token(span)));
}

/// Records that something happened now. `fields` is a JSON object, or null.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_mark(name: Text, fields: Text) {
    kerntape_span_begin_with(SpanKind::Mark as u8, name, fields);
}

/// Records a counter's value now. One that is not finite is left out.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_counter(name: Text, value: f64) {
    contain(|| agent::counter(&name.get().unwrap_or_default(), value));
}

/// Ends one step and begins the next, for the running profiler or the preloaded agent.
/// `samples` is how many the step had, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_step(samples: u64) {
    contain(|| agent::step(samples));
}

/// What an allocator did, with its totals afterwards.
#[repr(C)]
pub struct MemoryEvent {
    /// A `KerntapeMemoryEventKind`.
    kind: u8,
    /// Such as "GPU:0" or "CPU".
    place: Text,
    address: u64,
    /// The block's size, for a free too.
    bytes: u64,
    current_allocated: u64,
    current_reserved: u64,
    peak_allocated: u64,
    peak_reserved: u64,
}

/// Records an allocation or a free, under the span that is open on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_record_memory(event: Option<&MemoryEvent>) -> bool {
    answer(|| {
        let event = given(event, "event")?;
        let kind =
            MemoryEventKind::ALL.get(usize::from(event.kind)).ok_or("there is no such kind")?;
        agent::record_memory(Allocation {
            kind: *kind,
            place: &event.place.get().unwrap_or_default(),
            address: event.address,
            bytes: event.bytes,
            current_allocated: event.current_allocated,
            current_reserved: event.current_reserved,
            peak_allocated: event.peak_allocated,
            peak_reserved: event.peak_reserved,
        });
        Ok(true)
    })
}

/// Attaches an operator's details to the span that is open on this thread. `json` has any of:
/// `{"op_type": "matmul", "op_id": 1, "input_shapes": {"X": [[64, 128]]}, "dtypes": {"X": ["f32"]},
/// "callstack": "...", "attributes": {"transpose": "true"}}`
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_record_supplement(json: Text) -> bool {
    answer(|| {
        agent::record_supplement(&serde_json::from_str(&given(json.get(), "JSON")?)?);
        Ok(true)
    })
}
