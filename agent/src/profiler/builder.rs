use std::ffi::OsStr;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use trace_model::Trace;

use super::{Error, Profiler, Schedule};
use crate::{GraphTrace, Options, SETTINGS, Setting};

pub(super) type Callback = Box<dyn FnMut(Trace) + Send>;

/// A [`Profiler`]'s settings. They begin as the `KERNTAPE_*` variables have them.
///
/// It prints as the settings that are in effect:
///
/// ```
/// let builder = kerntape::Profiler::builder().keep(64 << 20).gpu(false);
/// println!("{builder}");
/// assert!(builder.to_string().contains("keep: 64.0 MiB\n"));
/// ```
#[must_use = "nothing is recorded until `start` is called"]
pub struct Builder {
    pub(super) options: Options,
    pub(super) writes_files: bool,
    pub(super) gpu: bool,
    pub(super) timer_only: bool,
    pub(super) timeout: Duration,
    pub(super) schedule: Option<Schedule>,
    pub(super) on_trace: Option<Callback>,
    /// By setting, so that a value from the program replaces a bad one from a variable.
    complaints: Vec<(&'static str, String)>,
}

/// Those that a profiler has, each with what shows its value.
fn settings() -> impl Iterator<Item = (&'static Setting, fn(&Options) -> String)> {
    SETTINGS.iter().filter_map(|setting| Some((setting, setting.show?)))
}

impl Builder {
    pub(super) fn from_env() -> Builder {
        let (options, mut complaints) = Options::from_env();
        complaints.retain(|(name, _)| settings().any(|(setting, _)| setting.name == *name));
        Builder {
            options,
            writes_files: Setting::OUTPUT.value_in_env().is_some(),
            gpu: true,
            timer_only: false,
            timeout: Duration::from_secs(10),
            schedule: None,
            on_trace: None,
            complaints,
        }
    }

    /// Records only some steps. Each cycle's trace goes to [`on_trace`](Self::on_trace); without
    /// that, [`Profiler::stop`] returns them all as one.
    pub fn schedule(mut self, schedule: Schedule) -> Builder {
        self.schedule = Some(schedule);
        self
    }

    /// Has `callback` called with each finished trace, in order, on a thread of the profiler's own.
    ///
    /// ```
    /// use kerntape::{Profiler, Schedule};
    ///
    /// let (sender, traces) = std::sync::mpsc::channel();
    /// let profiler = Profiler::builder()
    ///     .schedule(Schedule { closed: 7, ready: 1, record: 2, ..Schedule::default() })
    ///     .on_trace(move |trace| sender.send(trace).unwrap())
    ///     .start()?;
    /// for _ in 0..30 {
    ///     let _span = kerntape::span!("forward");
    ///     profiler.step();
    /// }
    /// profiler.stop()?;
    /// let counts: Vec<_> = traces.iter().map(|trace| trace.spans_named("forward").count()).collect();
    /// assert_eq!(counts, [2, 2, 2]);
    /// # Ok::<(), kerntape::Error>(())
    /// ```
    pub fn on_trace(mut self, callback: impl FnMut(Trace) + Send + 'static) -> Builder {
        self.on_trace = Some(Box::new(callback));
        self
    }

    /// Records no events, starts no thread and leaves CUPTI alone, but still gives
    /// [`Profiler::timing`].
    pub fn timer_only(mut self, timer_only: bool) -> Builder {
        self.timer_only = timer_only;
        self
    }

    /// With `false`, records host events alone and leaves CUPTI to others.
    pub fn gpu(mut self, gpu: bool) -> Builder {
        self.gpu = gpu;
        self
    }

    /// How long `stop` and `snapshot` wait for the GPU to finish. The default is 10 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Builder {
        self.timeout = timeout;
        self
    }

    /// Also writes a tape to this folder as the job runs, which outlives a crash, and a Chrome trace
    /// at `stop`. Without it, or `KERNTAPE_OUTPUT`, nothing goes to disk.
    pub fn output(self, folder: impl Into<PathBuf>) -> Builder {
        self.set(Setting::OUTPUT.name, folder.into())
    }

    /// With `false`, [`output`](Self::output) gets only the tape.
    pub fn json(self, json: bool) -> Builder {
        self.set("no-json", if json { "0" } else { "1" })
    }

    /// How many bytes of events stay in memory, and on the tape. Past that the oldest go, and the
    /// trace says how many. The default is 2 GiB, or about 50 million events.
    pub fn keep(self, bytes: u64) -> Builder {
        self.set("keep", bytes.to_string())
    }

    /// Records only in processes of these ranks. The others only time their steps.
    pub fn ranks(self, ranks: RangeInclusive<u32>) -> Builder {
        self.set("ranks", format!("{}-{}", ranks.start(), ranks.end()))
    }

    /// The libcupti to use, in place of the job's own.
    pub fn cupti(self, library: impl Into<PathBuf>) -> Builder {
        self.set("cupti", library.into())
    }

    /// How replays of CUDA graphs are recorded.
    pub fn graph_trace(self, mode: GraphTrace) -> Builder {
        self.set("cuda-graph-trace", mode.name())
    }

    /// Sets an option of `kerntape run`, by its name there, other than its windows and
    /// `on-slow-step`. A bad one makes `start` fail.
    ///
    /// ```
    /// let error = kerntape::Profiler::builder().set("keep", "lots").start().unwrap_err();
    /// assert!(error.to_string().starts_with(r#"keep is "lots", but it must be"#));
    /// ```
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Builder {
        let Some((setting, _)) = settings().find(|(setting, _)| setting.name == name) else {
            let names: Vec<_> = settings().map(|(setting, _)| setting.name).collect();
            let complaint = format!("there is no setting {name:?}, only {}", names.join(", "));
            self.complaints.push(("", complaint));
            return self;
        };
        self.complaints.retain(|(about, _)| *about != name);
        if let Err(complaint) = setting.apply_as(name, &mut self.options, value.as_ref()) {
            self.complaints.push((setting.name, complaint));
        }
        self.writes_files |= name == Setting::OUTPUT.name;
        self
    }

    /// Starts recording, whether or not CUDA has started. With no GPU or no CUPTI it records the
    /// host alone.
    ///
    /// # Errors
    /// If a setting is bad, or another profiler is running.
    pub fn start(mut self) -> Result<Profiler, Error> {
        if let Some((_, complaint)) = self.complaints.pop() {
            return Err(Error::BadSetting(complaint));
        }
        if self.schedule.is_some_and(|schedule| schedule.record == 0) {
            return Err(Error::BadSetting("a schedule must record at least 1 step".into()));
        }
        self.options.make_output_absolute();
        Profiler::start(self)
    }
}

impl fmt::Display for Builder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (setting, show) in settings() {
            match self.complaints.iter().find(|(about, _)| *about == setting.name) {
                Some((name, complaint)) => writeln!(f, "{name}: bad ({complaint})")?,
                None if setting.name == Setting::OUTPUT.name && !self.writes_files => {
                    writeln!(f, "{}: none", setting.name)?;
                }
                None => writeln!(f, "{}: {}", setting.name, show(&self.options))?,
            }
        }
        match &self.schedule {
            Some(schedule) => writeln!(f, "schedule: {schedule}")?,
            None => writeln!(f, "schedule: every step")?,
        }
        let Builder { gpu, timer_only, timeout, .. } = self;
        writeln!(f, "on-trace: {}", if self.on_trace.is_some() { "set" } else { "none" })?;
        write!(f, "gpu: {gpu}\ntimer-only: {timer_only}\ntimeout: {timeout:?}")
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Builder {{ {} }}", self.to_string().replace('\n', ", "))
    }
}
