//! Random small jobs, crowded into so few nanoseconds that ties and overlaps are the rule.

use kerntape_trace_model::tree::{Bounds, Builder, Window};
use kerntape_trace_model::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// A real time of day, which no f64 holds to the nanosecond.
pub const EPOCH: u64 = 1_790_000_000_123_456_789;
/// Nothing of the first round of correlation ids is left by the time they come round again.
const ROUND: u64 = 100;

#[derive(Clone, Debug)]
pub struct Job(Vec<Item>);

#[derive(Clone, Debug)]
struct Item {
    start: u64,
    length: u64,
    thread: u64,
    what: What,
}

#[derive(Clone, Debug)]
enum What {
    Span {
        kind: SpanKind,
        ends: bool,
    },
    Launch {
        inner_call: Option<(u64, u64)>,
        work: Vec<Piece>,
        call_is_lost: bool,
        next_round: bool,
    },
    Memory,
    Supplement,
}

#[derive(Clone, Debug)]
struct Piece {
    /// From the start of the call. A skewed clock makes it negative.
    delay: i64,
    length: Option<u64>,
    stream: u32,
}

pub fn job() -> impl Strategy<Value = Job> {
    let length = || prop_oneof![0..3u64, 0..25u64];
    let span = (select(&SpanKind::ALL[..SpanKind::Mark as usize]), prop::bool::weighted(0.9))
        .prop_map(|(kind, ends)| What::Span { kind, ends });
    let piece = (-3..20i64, prop::option::weighted(0.9, length()), 7..9u32)
        .prop_map(|(delay, length, stream)| Piece { delay, length, stream });
    let inner_call = prop::option::of((0..3u64, 0..3u64));
    let launch = (inner_call, vec(piece, 0..4), prop::bool::weighted(0.1), any::<bool>()).prop_map(
        |(inner_call, work, call_is_lost, next_round)| What::Launch {
            inner_call,
            work,
            call_is_lost,
            next_round,
        },
    );
    let what =
        prop_oneof![4 => span, 3 => launch, 1 => Just(What::Memory), 1 => Just(What::Supplement)];
    let item = (0..30u64, length(), 1..3u64, what).prop_map(|(start, length, thread, what)| Item {
        start: EPOCH + start,
        length,
        thread,
        what,
    });
    vec(item, 0..40).prop_map(Job)
}

impl Job {
    /// No two of them are equal.
    pub fn events(&self, dictionary: &mut Dictionary) -> Events {
        let mut events = Events::default();
        for (number, item) in (0..).zip(&self.0) {
            let Item { start, length, thread, .. } = *item;
            match item.what {
                What::Span { kind, ends } => {
                    let name = dictionary.name(&format!("span {number}"));
                    let end = if ends { start + length } else { UNFINISHED };
                    let fields =
                        (number % 3 == 0).then(|| dictionary.name(&format!("{{\"n\":{number}}}")));
                    events.spans.push(Span { start, end, thread, name, fields, kind });
                }
                What::Launch { next_round, call_is_lost, .. } => {
                    item.launch(number, 0, dictionary, &mut events);
                    if next_round && !call_is_lost {
                        item.launch(number, ROUND, dictionary, &mut events);
                    }
                }
                What::Memory => {
                    let event = allocation(start, thread, dictionary);
                    events.memory.push(MemoryEvent { address: number.into(), ..event });
                }
                What::Supplement => events.supplements.push(Supplement {
                    thread,
                    time: start,
                    op_id: number.into(),
                    ..Supplement::default()
                }),
            }
        }
        events
    }
}

impl Item {
    fn launch(&self, number: u32, shift: u64, dictionary: &mut Dictionary, events: &mut Events) {
        let What::Launch { inner_call, ref work, call_is_lost, next_round } = self.what else {
            return;
        };
        let (start, thread) = (self.start + shift, self.thread);
        let (end, correlation) = (start + self.length, number.wrapping_sub(10));
        if !call_is_lost {
            let name = if work.len() > 1 { "cudaGraphLaunch" } else { "cudaLaunchKernel" };
            let api = api(name, ApiDomain::Runtime, dictionary);
            events.calls.push(Call { start, end, thread, correlation, api });
        }
        if let Some((before, after)) = inner_call.filter(|_| !call_is_lost) {
            let start = end.min(start + before);
            let api = api("cuLaunchKernel", ApiDomain::Driver, dictionary);
            events.calls.push(Call {
                start,
                end: start.max(end - after),
                thread,
                correlation,
                api,
            });
        }
        for (node, piece) in (0..).zip(work) {
            // Where an id is used twice, skew would hand the work to the other call.
            let delay = if next_round { piece.delay.max(0) } else { piece.delay };
            let start = start.wrapping_add_signed(delay);
            let graph_node = u64::from(number) << 32 | node;
            let work = Work { stream: piece.stream, graph_node, ..kernel("kernel", dictionary) };
            events.device.push(DeviceEvent {
                start,
                end: piece.length.map_or(UNFINISHED, |length| start + length),
                correlation: (!call_is_lost || node == 0).then_some(correlation),
                work: dictionary.work(work),
                cuda_event: 0,
            });
        }
    }
}

pub fn api(name: &str, domain: ApiDomain, dictionary: &mut Dictionary) -> ApiId {
    let name = dictionary.name(name);
    dictionary.api(Api { name, domain, callback_id: 0, args: None })
}

pub fn kernel(name: &str, dictionary: &mut Dictionary) -> Work {
    let (name, detail) = (dictionary.name(name), Detail::Kernel(Kernel::default()));
    Work { name, device: 0, context: 1, stream: 7, graph: 0, graph_node: 0, detail, args: None }
}

pub fn span(name: &str, start: u64, end: u64, dictionary: &mut Dictionary) -> Span {
    Span {
        start,
        end,
        thread: 1,
        name: dictionary.name(name),
        fields: None,
        kind: SpanKind::UserDefined,
    }
}

pub fn spans(spans: impl IntoIterator<Item = Span>) -> Events {
    Events { spans: spans.into_iter().collect(), ..Events::default() }
}

pub fn allocation(time: u64, thread: u64, dictionary: &mut Dictionary) -> MemoryEvent {
    MemoryEvent {
        time,
        thread,
        kind: MemoryEventKind::Allocate,
        address: 4096,
        increase_bytes: 50,
        place: dictionary.name("GPU:0"),
        current_allocated: 50,
        current_reserved: 50,
        peak_allocated: 100,
        peak_reserved: 100,
    }
}

/// Launches of one kernel each, 100 ns apart.
pub fn launches(numbers: std::ops::Range<u32>, name: &str, dictionary: &mut Dictionary) -> Events {
    let api = api("cudaLaunchKernel", ApiDomain::Runtime, dictionary);
    let work = kernel(name, dictionary);
    let work = dictionary.work(work);
    let mut events = Events::default();
    for correlation in numbers {
        let start = launch_time(correlation);
        events.calls.push(Call { start, end: start + 10, thread: 1, correlation, api });
        let (start, end, correlation) = (start + 20, start + 90, Some(correlation));
        events.device.push(DeviceEvent { start, end, correlation, work, cuda_event: 0 });
    }
    events
}

pub fn launch_time(number: u32) -> u64 {
    EPOCH + 100 * u64::from(number)
}

/// When a job's events arrive, and when the builder is sealed.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Rising.
    times: Vec<u64>,
    choices: Vec<usize>,
    /// Whether each event arrives before every sealing that needs it.
    valid: bool,
}

pub fn schedule(valid: bool) -> impl Strategy<Value = Schedule> {
    let time = prop_oneof![3 => 0..60u64, 1 => 0..2 * ROUND].prop_map(|time| EPOCH + time);
    (vec(time, 0..8), vec(0..1000usize, 97)).prop_map(move |(mut times, choices)| {
        times.sort();
        Schedule { times, choices, valid }
    })
}

impl Schedule {
    const BATCHES_PER_SEALING: usize = 3;

    /// Some spans come first as notices, and later with their ends.
    pub fn batches(&self, events: &Events) -> Vec<Events> {
        let count = (self.times.len() + 1) * Self::BATCHES_PER_SEALING;
        let mut batches = vec![Events::default(); count];
        let mut choices = self.choices.iter().cycle();
        let mut batch_for = |needed_after: u64| {
            let sealings = self.times.partition_point(|&time| time <= needed_after) + 1;
            let limit = if self.valid { sealings * Self::BATCHES_PER_SEALING } else { count };
            // Mostly at the last moment, which is when faults show.
            let choice = choices.next().unwrap();
            let reach = if choice.is_multiple_of(4) { limit } else { Self::BATCHES_PER_SEALING };
            limit - 1 - choice / 4 % reach
        };
        for (row, &span) in events.spans.iter().enumerate() {
            let ties =
                events.spans.iter().filter(|s| (s.thread, s.start) == (span.thread, span.start));
            let mut batch = batch_for(span.start);
            if span.end != UNFINISHED && ties.count() == 1 && row % 3 != 0 {
                batches[batch].spans.push(span.opened());
                batch = batch.max(batch_for(span.end));
            }
            batches[batch].spans.push(span);
        }
        events.calls.iter().for_each(|&e| batches[batch_for(e.start)].calls.push(e));
        events.device.iter().for_each(|&e| batches[batch_for(e.start)].device.push(e));
        events.memory.iter().for_each(|&e| batches[batch_for(e.time)].memory.push(e));
        for supplement in &events.supplements {
            batches[batch_for(supplement.time)].supplements.push(supplement.clone());
        }
        batches
    }

    pub fn windows(&self, events: &Events, bounds: Bounds, dictionary: &Dictionary) -> Vec<Window> {
        let mut builder = Builder::with_bounds(bounds);
        let mut batches = self.batches(events).into_iter();
        let mut windows = Vec::new();
        for &time in &self.times {
            batches.by_ref().take(Self::BATCHES_PER_SEALING).for_each(|batch| builder.push(batch));
            windows.push(builder.seal(time, dictionary));
        }
        batches.for_each(|batch| builder.push(batch));
        windows.push(builder.finish(dictionary));
        windows
    }
}
