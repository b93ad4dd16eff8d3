//! How much the launching threads were kept from running, as counters.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use trace_model::{Dictionary, Events, Span, SpanKind};

use crate::clock;
use crate::disk::Disk;

const PERIOD: Duration = Duration::from_secs(1);
const MAX_THREADS: usize = 64;

struct Sample {
    name: String,
    thread: u64,
    time: u64,
    percent: f64,
}

/// The pipeline's side. Files are read on the disk's thread, whose descriptors are its own.
pub struct Stalls {
    /// Those that have made a call since the last sample.
    threads: FxHashSet<u64>,
    due: Instant,
    sampler: Arc<Mutex<Sampler>>,
    samples: (Sender<Sample>, Receiver<Sample>),
}

/// Holds the last readings, each a total and what it is a share of.
#[derive(Default)]
struct Sampler {
    delays: FxHashMap<u64, [u64; 2]>,
    cgroups: Option<Vec<(PathBuf, Option<[u64; 2]>)>>,
}

impl Stalls {
    pub fn new() -> Stalls {
        let (threads, samples) =
            (FxHashSet::default(), crossbeam_channel::bounded(4 * MAX_THREADS));
        Stalls { threads, due: Instant::now(), sampler: Arc::default(), samples }
    }

    pub fn note_call(&mut self, thread: u64) {
        if self.threads.len() < MAX_THREADS {
            self.threads.insert(thread);
        }
    }

    /// Adds the samples that have come, and asks for the next if they are due.
    pub fn poll(&mut self, disk: &Disk, dictionary: &mut Dictionary, out: &mut Events) {
        for Sample { name, thread, time, percent } in self.samples.1.try_iter() {
            let fields = Some(dictionary.name(&format!(r#"{{"value":{percent:.1}}}"#)));
            let (name, kind) = (dictionary.name(&name), SpanKind::Counter);
            out.spans.push(Span { start: time, end: time, thread, name, fields, kind });
        }
        let is_sampling = Arc::strong_count(&self.sampler) > 1;
        if !self.threads.is_empty() && !is_sampling && Instant::now() >= self.due {
            self.due = Instant::now() + PERIOD;
            let (threads, sampler) = (mem::take(&mut self.threads), self.sampler.clone());
            let to = self.samples.0.clone();
            disk.read_files(move || sampler.lock().sample(&threads, |it| drop(to.try_send(it))));
        }
    }
}

impl Sampler {
    fn sample(&mut self, threads: &FxHashSet<u64>, mut send: impl FnMut(Sample)) {
        let time = clock::now_ns();
        let readings = threads.iter().filter_map(|&it| Some((it, [run_queue_delay(it)?, time])));
        let before = mem::replace(&mut self.delays, readings.collect());
        for (&thread, &reading) in &self.delays {
            if let Some(percent) = before.get(&thread).and_then(|&before| share(before, reading)) {
                send(Sample {
                    name: format!("run-queue delay % (thread {thread})"),
                    thread,
                    time,
                    percent,
                });
            }
        }

        let cgroups = self.cgroups.get_or_insert_with(|| {
            let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
            cpu_statistics(&membership).filter(|file| file.exists()).map(|it| (it, None)).collect()
        });
        let shares = cgroups.iter_mut().filter_map(|(file, last)| {
            let reading = throttled_periods(&fs::read_to_string(file).ok()?)?;
            share(last.replace(reading)?, reading)
        });
        if let Some(percent) = shares.reduce(f64::max) {
            let thread = std::process::id().into();
            send(Sample { name: "cgroup throttled %".into(), thread, time, percent });
        }
    }
}

fn share([part_before, whole_before]: [u64; 2], [part, whole]: [u64; 2]) -> Option<f64> {
    let whole = whole.checked_sub(whole_before).filter(|&whole| whole > 0)?;
    Some((100.0 * part.checked_sub(part_before)? as f64 / whole as f64).min(100.0))
}

/// The nanoseconds for which the thread has been ready to run, but not running.
fn run_queue_delay(thread: u64) -> Option<u64> {
    let figures = fs::read_to_string(format!("/proc/self/task/{thread}/schedstat")).ok()?;
    figures.split_whitespace().nth(1)?.parse().ok()
}

/// The files of the process's cgroup and of those above it, as the quota can be on any.
fn cpu_statistics(membership: &str) -> impl Iterator<Item = PathBuf> {
    let place = |line| {
        let (controllers, path) = str::split_once(line, ':')?.1.split_once(":/")?;
        let has_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
        has_cpu.then(|| (Path::new("/sys/fs/cgroup").join(controllers), Path::new(path)))
    };
    (membership.lines().filter_map(place))
        .flat_map(|(root, path)| path.ancestors().map(move |it| root.join(it).join("cpu.stat")))
}

fn throttled_periods(statistics: &str) -> Option<[u64; 2]> {
    let figure = |key| statistics.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    Some([figure("nr_throttled ")?, figure("nr_periods ")?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_is_read_from_either_version_of_cgroups() {
        let membership = "3:cpuset:/x\n2:cpu,cpuacct:/pod\n0::/slurm/job\n";
        let files = ["cpu,cpuacct/pod/", "cpu,cpuacct/", "slurm/job/", "slurm/", ""];
        let files = files.map(|folder| PathBuf::from(format!("/sys/fs/cgroup/{folder}cpu.stat")));
        assert_eq!(Vec::from_iter(cpu_statistics(membership)), files);

        let reading = throttled_periods("usage_usec 9\nnr_periods 110\nnr_throttled 7\n").unwrap();
        assert_eq!(share([4, 100], reading), Some(30.0));
        assert_eq!(share(reading, reading), None);
    }
}
