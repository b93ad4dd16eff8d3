use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use kerntape_inspect::{Keep, Process};
use proptest::test_runner::{Config, RngSeed};
use trace_model::tape::Encoder;
use trace_model::tree::Builder;
use trace_model::{Detail, DeviceEvent, Dictionary, Events, Kernel, ProcessInfo, Work};

pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |more| more.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn read_all(trace: impl AsRef<[u8]>) -> Vec<Process> {
    kerntape_inspect::read(trace.as_ref(), Keep::Events).unwrap()
}

/// The only process of a trace.
pub fn read(trace: impl AsRef<[u8]>) -> Process {
    let [process] = read_all(trace).try_into().unwrap();
    process
}

pub fn refusal(trace: impl AsRef<[u8]>) -> String {
    kerntape_inspect::read(trace.as_ref(), Keep::Events).unwrap_err().to_string()
}

pub fn works(process: &Process) -> Vec<Work> {
    process.events.device.iter().map(|event| process.dictionary[event.work]).collect()
}

pub fn spans(process: &Process) -> Vec<(&str, u64, u64)> {
    let spans = process.events.spans.iter();
    spans.map(|span| (&process.dictionary[span.name], span.start, span.end)).collect()
}

pub fn work(dictionary: &mut Dictionary, name: &str, device: u32, detail: Detail) -> Work {
    let name = dictionary.name(name);
    Work { name, device, context: 1, stream: 7, graph: 0, graph_node: 0, detail, args: None }
}

pub fn device_event(dictionary: &mut Dictionary, work: Work, start: u64, end: u64) -> DeviceEvent {
    DeviceEvent { start, end, correlation: None, work: dictionary.work(work), cuda_event: 0 }
}

/// Kernels that last 10 ns.
pub fn kernels(dictionary: &mut Dictionary, starts: impl IntoIterator<Item = u64>) -> Events {
    let work = work(dictionary, "_Z4stepPf", 0, Detail::Kernel(Kernel::default()));
    let kernel = |start| device_event(dictionary, work, start, start + 10);
    Events { device: starts.into_iter().map(kernel).collect(), ..Events::default() }
}

/// The tape of a process that exited normally: one segment for each batch.
pub fn segments(info: &ProcessInfo, dictionary: &Dictionary, batches: &[Events]) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::default();
    let segment = |(number, batch)| {
        let mut bytes = Vec::new();
        encoder.start_segment(info, dictionary, &mut bytes).unwrap();
        encoder.events(batch, dictionary, &mut bytes).unwrap();
        let complete = number + 1 == batches.len();
        encoder.info(&ProcessInfo { complete, ..info.clone() }, &mut bytes).unwrap();
        bytes
    };
    batches.iter().enumerate().map(segment).collect()
}

pub fn chrome_json(info: &ProcessInfo, dictionary: &Dictionary, events: &Events) -> Vec<u8> {
    let mut writer = trace_model::chrome::Writer::new(Vec::new(), info).unwrap();
    writer.window(dictionary, &Builder::build(events.clone(), dictionary)).unwrap();
    writer.finish().unwrap()
}
