//! One span in the crate, beside Rust's fastest profilers.
//!
//! Each thread makes batches of spans under an outer one, as all the peers need for their best
//! speed. Afterwards each profiler must have every span.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Result, anyhow, ensure};
use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use kerntape::{Profiler, span};

use crate::table::{in_turns, print_row, stdout_of};

const BATCH: usize = 1000;

#[derive(Clone, Copy)]
struct Load {
    threads: usize,
    batches: usize,
}

impl Load {
    fn spans(self) -> usize {
        self.threads * self.batches * (BATCH + 1)
    }

    /// The nanoseconds that one span takes on the slowest thread.
    fn time(self, batch: impl Fn() + Sync) -> f64 {
        let start = Barrier::new(self.threads);
        let work = || {
            start.wait();
            let began = Instant::now();
            (0..self.batches).for_each(|_| batch());
            began.elapsed().as_nanos() as f64 / (self.spans() / self.threads) as f64
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..self.threads).map(|_| scope.spawn(work)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
        })
    }
}

/// The first argument of a process that measures one contender.
pub const CONTENDER: &str = "--span-contender";

/// Each gets a process of its own, or one would be helped by the heap that another has warmed.
fn measure(contender: &str, load: Load) -> Result<[f64; 2]> {
    let mut command = Command::new(env::current_exe()?);
    command.args([CONTENDER, contender, &load.threads.to_string(), &load.batches.to_string()]);
    Ok(serde_json::from_str(&stdout_of(&mut command)?)?)
}

/// Prints the nanoseconds for each span in the loop, and afterwards for those that do more then.
pub fn contend(contender: &str, threads: usize, batches: usize) -> Result<()> {
    let load = Load { threads, batches };
    let figures = match contender {
        "literal" => ours(load, literal_spans)?,
        "named" => ours(load, named_spans)?,
        "fields" => ours(load, spans_with_fields)?,
        "off" => [load.time(literal_spans), 0.0],
        "puffin" => [puffin(load)?, 0.0],
        "measureme" => [measureme(load)?, 0.0],
        "fastrace" => fastrace(load)?,
        _ => {
            let clock = quanta::Clock::new();
            let two_reads = |_| _ = black_box((clock.raw(), clock.raw()));
            [load.time(|| (0..=BATCH).for_each(two_reads)), 0.0]
        }
    };
    println!("{figures:?}");
    Ok(())
}

pub fn run() -> Result<()> {
    for threads in [1, thread::available_parallelism()?.get()] {
        for batches in [100, 3000] {
            let time = |contender| measure(contender, Load { threads, batches });
            let [ours, stop, puffin, measureme, fastrace, flush, limit] = in_turns(|| {
                let ([ours, stop], [fastrace, flush]) = (time("literal")?, time("fastrace")?);
                Ok([
                    ours,
                    stop,
                    time("puffin")?[0],
                    time("measureme")?[0],
                    fastrace,
                    flush,
                    time("limit")?[0],
                ])
            })?;
            let [puffin, measureme, fastrace, limit] =
                [puffin, measureme, fastrace, limit].map(|sample| sample.median());
            let ratio = puffin.min(measureme).min(fastrace) / ours.median();
            print_row(
                &format!("One span in Rust: {batches}k a thread, on {threads}"),
                &format!("{ours} ns, {ratio:.1}x; {:.0} ns more in `stop`", stop.median()),
                &format!(
                    "puffin: {puffin:.0} ns; measureme: {measureme:.0}; fastrace: {fastrace:.0}, \
                     and {:.0} in `flush`; two counter reads: {limit:.0}",
                    flush.median()
                ),
                "2x the best",
                ratio >= 2.0,
            );
        }
    }

    let time = |contender| measure(contender, Load { threads: 1, batches: 1000 }).map(|t| t[0]);
    let [off, named, fields] = in_turns(|| Ok([time("off")?, time("named")?, time("fields")?]))?;
    print_row(
        "One span in Rust, off",
        &format!("{off:.2} ns"),
        "",
        "about 1 ns",
        off.median() < 1.5,
    );
    println!("| With a run-time name; with two fields | {named:.0} ns; {fields:.0} ns | | | |");
    Ok(())
}

fn literal_spans() {
    let _outer = span!("outer");
    for _ in 0..BATCH {
        let _inner = span!("inner");
    }
}

fn named_spans() {
    (0..=BATCH).for_each(|_| drop(span!(black_box("attention"))));
}

fn spans_with_fields() {
    (0..=BATCH).for_each(|layer| drop(span!("attention", layer = layer, split = "train")));
}

/// The nanoseconds for each span in the loop, and in `stop`, which builds the trees.
fn ours(load: Load, batch: fn()) -> Result<[f64; 2]> {
    let profiler = Profiler::builder().gpu(false).start()?;
    let time = load.time(batch);
    let stopping = Instant::now();
    let trace = profiler.stop()?;
    let stop = stopping.elapsed().as_nanos() as f64 / load.spans() as f64;
    let finished = trace.spans().filter(|span| span.duration().is_some()).count();
    ensure!(finished == load.spans(), "kerntape has {finished} spans");
    Ok([time, stop])
}

fn puffin(load: Load) -> Result<f64> {
    let frames = Arc::new(Mutex::new(Vec::new()));
    let kept = frames.clone();
    let sink = puffin::GlobalProfiler::lock()
        .add_sink(Box::new(move |frame| kept.lock().unwrap().push(frame)));
    puffin::set_scopes_on(true);
    let time = load.time(|| {
        puffin::profile_scope!("outer");
        for _ in 0..BATCH {
            puffin::profile_scope!("inner");
        }
    });
    puffin::GlobalProfiler::lock().new_frame();
    puffin::GlobalProfiler::lock().remove_sink(sink);
    let scopes: usize = frames.lock().unwrap().iter().map(|frame| frame.meta().num_scopes).sum();
    ensure!(scopes == load.spans(), "puffin has {scopes} spans");
    Ok(time)
}

fn measureme(load: Load) -> Result<f64> {
    const EVENT_BYTES: u64 = 24;
    let folder = tempfile::tempdir()?;
    let profiler = measureme::Profiler::new(folder.path().join("a")).map_err(|e| anyhow!(e))?;
    let kind = profiler.alloc_string("span");
    let id = measureme::EventId::from_label(profiler.alloc_string("name"));
    let time = load.time(|| {
        let _outer = profiler.start_recording_interval_event(kind, id, 0);
        for _ in 0..BATCH {
            let _inner = profiler.start_recording_interval_event(kind, id, 0);
        }
    });
    drop(profiler);
    let events = fs::metadata(folder.path().join("a.mm_profdata"))?.len() / EVENT_BYTES;
    ensure!(events >= load.spans() as u64, "measureme has {events} spans");
    Ok(time)
}

struct Count(&'static AtomicUsize);

impl Reporter for Count {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        self.0.fetch_add(spans.len(), Ordering::Relaxed);
    }
}

fn fastrace(load: Load) -> Result<[f64; 2]> {
    static REPORTED: AtomicUsize = AtomicUsize::new(0);
    fastrace::set_reporter(Count(&REPORTED), Config::default());
    let time = load.time(|| {
        let outer = fastrace::Span::root("outer", SpanContext::random());
        let _parent = outer.set_local_parent();
        for _ in 0..BATCH {
            let _inner = fastrace::local::LocalSpan::enter_with_local_parent("inner");
        }
    });
    let flushing = Instant::now();
    fastrace::flush();
    let spans = REPORTED.load(Ordering::Relaxed);
    ensure!(spans == load.spans(), "fastrace has {spans} spans");
    Ok([time, flushing.elapsed().as_nanos() as f64 / spans as f64])
}
