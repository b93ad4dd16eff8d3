//! A made-up training job, for the tests of `export` and `sql`.

use std::fs;
use std::path::PathBuf;

use kerntape_inspect::export::{self, Choice, Format};
use kerntape_inspect::table::Cell;
use kerntape_inspect::{open_keeping, sql};
use tempfile::TempDir;
use trace_model::{
    Api, ApiDomain, Call, Detail, DeviceEvent, Dictionary, Events, Kernel, ProcessInfo, Span,
    SpanKind,
};

use crate::common::{chrome_json, device_event, work};

pub const START: u64 = 1_700_000_000_000_000_000;
pub const GEMM: &str = "gemm(float*)";

pub struct Training(TempDir);

/// Steps are of unequal length, so that collectives can be told apart.
pub fn step_start(step: u64) -> u64 {
    step * 1_000_000 + step * step * 7919 % 300_000
}

/// An epoch holds the steps. In each, an operator launches a gemm of 100 us, and an all-reduce of
/// 50 us that runs only once the next step has begun.
fn events(steps: u64, dictionary: &mut Dictionary) -> Events {
    let mut events = Events::default();
    let mut span = |name: &str, kind, start, end| {
        let name = dictionary.name(name);
        events.spans.push(Span { start, end, thread: 1, name, fields: None, kind });
    };
    span("epoch; 1\n", SpanKind::UserDefined, 0, step_start(steps));
    for step in 0..steps {
        let (start, end) = (step_start(step), step_start(step + 1));
        span(&format!("ProfilerStep#{step}"), SpanKind::ProfileStep, start, end);
        span("aten::mm", SpanKind::Operator, start, start + 40_000);
    }
    let name = dictionary.name("cudaLaunchKernel");
    let api = dictionary.api(Api { name, domain: ApiDomain::Runtime, callback_id: 0, args: None });
    for (step, correlation) in (0..steps).zip((1..).step_by(2)) {
        let start = step_start(step);
        for (name, correlation, launch, run, length) in [
            ("_Z4gemmPf", correlation, start + 1000, start + 100_000, 100_000),
            (
                "ncclDevKernel_AllReduce",
                correlation + 1,
                start + 20_000,
                step_start(step + 1),
                50_000,
            ),
        ] {
            events.calls.push(Call {
                start: launch,
                end: launch + 5000,
                thread: 1,
                correlation,
                api,
            });
            let work = work(dictionary, name, 0, Detail::Kernel(Kernel::default()));
            let event = device_event(dictionary, work, run, run + length);
            events.device.push(DeviceEvent { correlation: Some(correlation), ..event });
        }
    }
    events
}

impl Training {
    /// In `run`, a Chrome trace for each rank, whose clock is ahead by so much.
    pub fn new(steps: u64, clocks_ns: &[i64]) -> Training {
        let training = Training(tempfile::tempdir().unwrap());
        fs::create_dir(training.path("run")).unwrap();
        for (rank, &clock) in (0..).zip(clocks_ns) {
            let info = ProcessInfo {
                rank: Some(rank),
                host: format!("node{rank}"),
                pid: 40,
                start_ns: START.saturating_add_signed(clock),
                complete: true,
                ..ProcessInfo::default()
            };
            let mut dictionary = Dictionary::default();
            let mut events = events(steps, &mut dictionary);
            events.shift(info.start_ns.into());
            let trace = chrome_json(&info, &dictionary, &events);
            fs::write(training.path(&format!("run/{rank}.json")), trace).unwrap();
        }
        training
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns how many events it wrote.
    pub fn export(&self, input: &str, choice: &Choice, output: &str) -> u64 {
        let (_, format) = Format::EXTENSIONS.into_iter().find(|it| output.ends_with(it.0)).unwrap();
        let inputs = open_keeping(&[self.path(input)], format.keep(), Ok).unwrap();
        let selection = choice.of(&inputs.processes).unwrap();
        export::write(&selection.parts, format, &self.path(output)).unwrap()
    }

    /// The rows, with `|` between cells.
    #[track_caller]
    pub fn query(&self, input: &str, query: &str) -> Vec<String> {
        let answer = sql::query(query, &[self.path(input)], &Choice::default()).unwrap();
        let text = |cell: &Cell| match cell {
            Cell::Text(text) => text.to_string(),
            other => serde_json::to_string(other).unwrap(),
        };
        answer.table.rows.iter().map(|row| Vec::from_iter(row.iter().map(text)).join("|")).collect()
    }
}
