//! What a job's tape holds, to be set against what the simulator emitted.

use std::collections::{HashMap, HashSet};
use std::fs;

use serde_json::Value;
use trace_model::tape::{Error, Tape, split_segment_name};
use trace_model::{Detail, GapCause, ProcessInfo, UNFINISHED};

use crate::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// `call`, `kernel` or `other`.
    pub kind: &'static str,
    pub correlation: u64,
    pub start: u64,
    pub end: u64,
}

pub struct Recorded {
    pub process: ProcessInfo,
    pub events: Vec<Event>,
    allocations: usize,
}

impl Recorded {
    /// Of a job with one recorded process.
    #[track_caller]
    pub fn of(outcome: &Outcome) -> Recorded {
        Recorded::try_of(outcome).unwrap_or_else(|error| panic!("{error}\n{}", outcome.stderr))
    }

    pub fn try_of(outcome: &Outcome) -> Result<Recorded, Error> {
        let mut files = outcome.files(".tape");
        files.sort_by_key(|file| split_segment_name(file.to_str().unwrap()).unwrap().1);
        let segments: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
        let tape = Tape::open(segments.iter().map(Vec::as_slice))?;
        let (mut events, mut allocations) = (Vec::new(), 0);
        tape.windows(0..=u64::MAX, |dictionary, window| {
            allocations += window.events().memory.len();
            for call in &window.events().calls {
                let (correlation, start, end) = (call.correlation.into(), call.start, call.end);
                events.push(Event { kind: "call", correlation, start, end });
            }
            for (row, work) in window.events().device.iter().enumerate() {
                let correlation = work.correlation.unwrap();
                assert!(window.launch(row).is_none_or(|call| call.correlation == correlation));
                let is_kernel = matches!(dictionary[work.work].detail, Detail::Kernel(_));
                let kind = if is_kernel { "kernel" } else { "other" };
                let correlation = correlation.into();
                events.push(Event { kind, correlation, start: work.start, end: work.end });
            }
            Ok::<_, Error>(())
        })?;
        Ok(Recorded { process: tape.process().clone(), events, allocations })
    }

    /// How many have finished.
    pub fn kernels(&self) -> usize {
        self.events.iter().filter(|e| e.kind == "kernel" && e.end != UNFINISHED).count()
    }

    pub fn unfinished(&self) -> usize {
        self.events.iter().filter(|event| event.end == UNFINISHED).count()
    }

    pub fn has_gap(&self, cause: GapCause) -> bool {
        self.process.gaps.iter().any(|gap| gap.cause == cause)
    }

    /// Nothing is made up, each missing kernel or launch lies in a gap, and where the tape claims to
    /// have counted every record, it has.
    #[track_caller]
    pub fn assert_accounts_for(&self, ledger: &[Value]) {
        let ProcessInfo { gaps, losses, filtered_records, omitted_events, .. } = &self.process;
        let emitted: Vec<Event> = ledger.iter().map(event_of).collect();
        let known: HashSet<&Event> = emitted.iter().collect();
        for event in self.events.iter().filter(|event| event.end != UNFINISHED) {
            assert!(known.contains(event), "{event:?} was never emitted");
        }

        let is_launch = |line: &Value| line["name"].as_str().is_some_and(|n| n.contains("Launch"));
        let launches = ledger.iter().zip(&emitted).filter(|(line, _)| is_launch(line));
        let launches: HashMap<_, _> = launches.map(|(_, call)| (call.correlation, call)).collect();
        let found: HashSet<_> = self.events.iter().map(|e| (e.kind, e.correlation)).collect();
        let first = self.events.iter().map(|event| event.start).min().unwrap_or(u64::MAX);
        for event in
            emitted.iter().filter(|event| !found.contains(&(event.kind, event.correlation)))
        {
            if let Some(launch) = launches.get(&event.correlation) {
                let marked =
                    gaps.iter().any(|g| g.from_ns <= launch.end && launch.start <= g.end_ns());
                let omitted = *omitted_events > 0 && launch.start <= first;
                assert!(marked || omitted, "{event:?} of {launch:?} is in none of {gaps:?}");
            }
        }

        let is_open_ended = gaps.iter().any(|gap| gap.to_ns.is_none());
        if !is_open_ended && losses.unreadable_bytes == 0 {
            let others = filtered_records + losses.records() + omitted_events;
            let counted = self.events.len() + self.allocations + others as usize;
            // Work that was pending in a stall is counted twice if the disk lost its notice too.
            let twice = self.process.resumed.events.min(losses.disk) as usize;
            let is_exact = (ledger.len()..=ledger.len() + twice).contains(&counted);
            assert!(is_exact, "{counted} of {}: {:?}", ledger.len(), self.process);
        }
    }
}

fn event_of(line: &Value) -> Event {
    let kind = match line["kind"].as_str().unwrap() {
        "driver" | "runtime" => "call",
        "kernel" => "kernel",
        _ => "other",
    };
    let [correlation, start, end] =
        ["correlation", "start", "end"].map(|k| line[k].as_u64().unwrap());
    Event { kind, correlation, start, end }
}
