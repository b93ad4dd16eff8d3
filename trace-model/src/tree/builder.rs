use super::carry::{Bounds, take_unsettled};
use super::join::join;
use super::lanes::Lanes;
use super::window::Links;
use super::{Window, nest, order};
use crate::{Dictionary, Events, Renumbering};

/// Builds the trees of one process, a window at a time, in O(n log n).
///
/// ```
/// use kerntape_trace_model::{tree::Builder, Dictionary, Events, Span, SpanKind};
///
/// let mut dictionary = Dictionary::default();
/// let mut span = |name, start, end| Span {
///     name: dictionary.name(name), fields: None, kind: SpanKind::Operator, thread: 1, start, end,
/// };
/// let spans = vec![span("matmul", 20, 30), span("linear", 10, 40)];
///
/// let window = Builder::build(Events { spans, ..Events::default() }, &dictionary);
/// let forest = window.forest();
/// let names: Vec<_> = forest.roots().flat_map(|root| root.depth_first())
///     .map(|node| node.name(&dictionary)).collect();
/// assert_eq!(names, ["root node", "linear", "matmul"]);
/// ```
#[derive(Debug, Default)]
pub struct Builder {
    bounds: Bounds,
    /// Batches that no sealing has needed yet, each with its earliest start.
    queued: Vec<(u64, Events)>,
    carried: Events,
    lanes: Lanes,
    skips_lanes: bool,
    sealed_at: u64,
}

impl Builder {
    pub fn with_bounds(bounds: Bounds) -> Builder {
        Builder { bounds, ..Builder::default() }
    }

    pub(crate) fn bounded_by(self, bounds: Bounds) -> Builder {
        Builder { bounds, ..self }
    }

    /// Faster, but its windows are not for a Chrome trace: slices that partly overlap get no lanes.
    pub fn without_lanes() -> Builder {
        Builder { skips_lanes: true, ..Builder::default() }
    }

    /// The trees of a whole trace, as one window.
    pub fn build(events: Events, dictionary: &Dictionary) -> Window {
        Builder { carried: events, ..Builder::default() }.finish(dictionary)
    }

    pub fn push(&mut self, batch: Events) {
        if let Some((earliest, _)) = batch.time_range() {
            self.queued.push((earliest, batch));
        }
    }

    /// How many events it holds.
    pub fn pending(&self) -> usize {
        self.carried.len() + self.queued.iter().map(|(_, batch)| batch.len()).sum::<usize>()
    }

    /// Yields and frees what ended before `time`, except launches that still await their work
    /// (within the [`Bounds`]) and the spans around them.
    ///
    /// The time is valid if every event that began before it has been pushed; for a span that was
    /// still open then, its notice will do. A late event is still kept, in the next window.
    pub fn seal(&mut self, time: u64, dictionary: &Dictionary) -> Window {
        let (mut window, inner_calls) = self.link(time, dictionary);
        self.carried = take_unsettled(&mut window, &inner_calls, time, self.bounds, dictionary);
        window.device_horizon = self.carried.device.first().map_or(time, |e| e.start.min(time));
        let begun = self.carried.calls.iter().filter(|call| window.times.contains(&call.start));
        window.waiting_calls = begun.copied().collect();
        window
    }

    /// Yields all that is left.
    pub fn finish(mut self, dictionary: &Dictionary) -> Window {
        self.link(u64::MAX, dictionary).0
    }

    /// Moves what it holds to another dictionary.
    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        for events in self.queued.iter_mut().map(|(_, batch)| batch).chain([&mut self.carried]) {
            by.apply(events, from, to);
        }
    }

    fn link(&mut self, time: u64, dictionary: &Dictionary) -> (Window, Vec<u32>) {
        let mut events = std::mem::take(&mut self.carried);
        let due: Vec<_> = self.queued.extract_if(.., |(earliest, _)| *earliest <= time).collect();
        events.spans.reserve_exact(due.iter().map(|(_, batch)| batch.spans.len()).sum());
        events.calls.reserve_exact(due.iter().map(|(_, batch)| batch.calls.len()).sum());
        events.device.reserve_exact(due.iter().map(|(_, batch)| batch.device.len()).sum());
        for (_, batch) in due {
            events.append(batch);
        }
        order::close_spans(&mut events.spans);
        order::sort(&mut events, dictionary);

        let Events { spans, calls, device, memory, supplements } = &events;
        let joined = join(calls, device);
        let links = Links {
            spans: nest::span_parents(spans),
            calls: nest::call_parents(spans, calls),
            device: joined.launches,
            memory: nest::point_parents(spans, memory.iter().map(|e| (e.thread, e.time))),
            supplements: nest::point_parents(spans, supplements.iter().map(|e| (e.thread, e.time))),
        };
        let displaced = match self.skips_lanes {
            true => Default::default(),
            false => self.lanes.place(&events, dictionary, time),
        };
        let times = self.sealed_at..time.max(self.sealed_at);
        self.sealed_at = times.end;
        let (continuing, waiting_calls) = (Vec::new(), Vec::new());
        let window = Window {
            events,
            continuing,
            waiting_calls,
            links,
            displaced,
            device_horizon: time,
            times,
        };
        (window, joined.inner_calls)
    }
}
