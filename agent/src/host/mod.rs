//! What the program itself records: spans, marks, counters, memory events and supplements.
//!
//! Each thread appends to a log of its own, with no lock. The pipeline reads the logs as they grow.

mod clock;
mod counter;
mod entry;
mod fields;
mod hub;
mod log;
mod macros;
mod nesting;
mod reader;
mod recent;
mod site;

use std::borrow::Cow;

use trace_model::{MemoryEventKind, SpanKind, Supplement};

use self::entry::Record;
pub use self::entry::{Spelling, Tie};
pub use self::fields::Fields;
pub use self::hub::{Hub, is_recording};
pub use self::log::{begin_named as begin, begin_recent, count_lost, try_to_begin, try_to_end};
pub use self::reader::Reader;
pub use self::site::Site;

/// An open span, which ends when this is dropped. [`span!`](crate::span) makes one.
///
/// Guards may be dropped in any order, after the profiler has stopped, or on another thread. The
/// span stays on the thread that began it.
#[derive(Debug, Default)]
#[must_use = "the span ends when this is dropped, so bind it: `let _span = ...`"]
pub struct SpanGuard {
    /// 0 if the span is not being recorded.
    token: u64,
}

impl SpanGuard {
    /// Begins a span whose fields have keys that are only known at run time.
    pub fn begin(kind: SpanKind, name: &str, fields: Fields) -> SpanGuard {
        SpanGuard::begin_with_json(kind, name, fields.into_json().as_deref())
    }

    #[doc(hidden)]
    #[inline]
    pub fn begin_with_json(kind: SpanKind, name: &str, fields: Option<&str>) -> SpanGuard {
        SpanGuard {
            token: begin(
                kind,
                Spelling::Plain,
                name.as_bytes(),
                fields.unwrap_or_default().as_bytes(),
            ),
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn begin_at(kind: SpanKind, site: &'static Site) -> SpanGuard {
        SpanGuard { token: log::begin(kind, site) }
    }

    /// A number that stands for the guard, for callers that cannot hold one. Any number is safe.
    #[doc(hidden)]
    pub fn into_token(mut self) -> u64 {
        std::mem::take(&mut self.token)
    }

    #[doc(hidden)]
    pub fn from_token(token: u64) -> SpanGuard {
        SpanGuard { token }
    }
}

impl Drop for SpanGuard {
    #[inline]
    fn drop(&mut self) {
        end(self.token);
    }
}

#[inline]
pub fn end(token: u64) {
    if token != 0 {
        log::end(token);
    }
}

/// Records a counter's value now. Viewers draw each name as a graph.
///
/// A value that is not finite is left out, as viewers refuse it.
///
/// ```
/// let profiler = kerntape::Profiler::builder().start()?;
/// kerntape::counter("loss", 0.25);
/// assert_eq!(profiler.stop()?.counter("loss")[0].1, 0.25);
/// # Ok::<(), kerntape::Error>(())
/// ```
pub fn counter(name: &str, value: f64) {
    if is_recording() && value.is_finite() {
        drop(SpanGuard::begin(SpanKind::Counter, name, Fields::new().with("value", &value)));
    }
}

/// What an allocator did, with its state afterwards, for [`record_memory`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Allocation<'a> {
    /// Whether memory was allocated or freed, and whether for a caller or for the allocator's pool.
    pub kind: MemoryEventKind,
    /// Such as `GPU:0` or `CPU`.
    pub place: &'a str,
    /// The block's address.
    pub address: u64,
    /// The block's size, for a free too.
    pub bytes: u64,
    /// The bytes that callers now hold in this place.
    pub current_allocated: u64,
    /// The bytes that the allocator now holds in this place.
    pub current_reserved: u64,
    /// The most that callers have held.
    pub peak_allocated: u64,
    /// The most that the allocator has held.
    pub peak_reserved: u64,
}

impl<'a> Allocation<'a> {
    /// One with all four totals at 0.
    pub fn new(kind: MemoryEventKind, place: &'a str, address: u64, bytes: u64) -> Self {
        let [current_allocated, current_reserved, peak_allocated, peak_reserved] = [0; 4];
        Allocation {
            kind,
            place,
            address,
            bytes,
            current_allocated,
            current_reserved,
            peak_allocated,
            peak_reserved,
        }
    }
}

/// Records an allocation or a free, under the span that is open on this thread.
///
/// ```
/// use kerntape::{Allocation, MemoryEventKind};
///
/// let profiler = kerntape::Profiler::builder().start()?;
/// {
///     let _span = kerntape::span!("release");
///     kerntape::record_memory(Allocation::new(MemoryEventKind::Free, "GPU:0", 0x7f00, 4096));
/// }
/// let trace = profiler.stop()?;
/// let freed = trace.span("release").unwrap().memory_events().next().unwrap();
/// assert_eq!(freed.increase_bytes, -4096);
/// # Ok::<(), kerntape::Error>(())
/// ```
pub fn record_memory(allocation: Allocation) {
    log::record(&Record::Memory(allocation));
}

/// Attaches an operator's shapes, dtypes, call stack and attributes to the span that is open on
/// this thread. Its `thread` and `time` are filled in.
///
/// ```
/// use kerntape::Supplement;
///
/// let profiler = kerntape::Profiler::builder().start()?;
/// {
///     let _span = kerntape::span!(kind: Operator, "matmul");
///     let input_shapes = [("X".into(), vec![vec![64, 128]])].into();
///     kerntape::record_supplement(&Supplement { input_shapes, ..Supplement::default() });
/// }
/// let trace = profiler.stop()?;
/// let supplement = trace.span("matmul").unwrap().supplements().next().unwrap();
/// assert_eq!(supplement.input_shapes["X"], [[64, 128]]);
/// # Ok::<(), kerntape::Error>(())
/// ```
pub fn record_supplement(supplement: &Supplement) {
    log::record(&Record::Supplement(Cow::Borrowed(supplement)));
}
