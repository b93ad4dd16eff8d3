//! What can be set, defined once for the variables and for the flags of `kerntape run`.

mod windows;

use std::env;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB};

pub use self::windows::{CaptureRange, Windows, parse_number_range};
use crate::sources::Sources;

const DEFAULT_KEEP: u64 = 2 * GIB;

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The run's folder.
    pub output: PathBuf,
    /// How many bytes of tape a process keeps.
    pub keep: u64,
    /// With this, the tape is bounded by it instead.
    pub keep_time: Option<Duration>,
    /// Whether to write a Chrome trace at exit.
    pub json: bool,
    /// The ranks to record. Empty for all.
    pub ranks: Vec<RangeInclusive<u32>>,
    /// The libcupti to use, in place of the one that the search finds.
    pub cupti: Option<PathBuf>,
    pub graph_trace: GraphTrace,
    /// How long the GPU may make no progress before its unfinished work is recorded.
    pub hang_timeout: Option<Duration>,
    /// Whether a profiler that the job starts gets CUPTI.
    pub handover: bool,
    /// What to record. The agent and a profiler each have their own default.
    pub sources: Option<Sources>,
    pub windows: Windows,
    /// How many times its running median a step must take to be saved.
    pub slow_factor: Option<f64>,
}

/// How replays of CUDA graphs are recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphTrace {
    /// As `Node` until a graph's kernel lacks its timestamps, and from then on as `Graph`.
    Auto,
    /// Each kernel.
    Node,
    /// One event for each replay.
    Graph,
}

impl GraphTrace {
    pub(crate) fn name(self) -> &'static str {
        match self {
            GraphTrace::Auto => "auto",
            GraphTrace::Node => "node",
            GraphTrace::Graph => "graph",
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        let run = env::var("SLURM_JOB_ID")
            .unwrap_or_else(|_| chrono::Local::now().format("%Y%m%d-%H%M%S").to_string());
        Options {
            output: format!("kerntape-{run}").into(),
            keep: DEFAULT_KEEP,
            keep_time: None,
            json: true,
            ranks: Vec::new(),
            cupti: None,
            graph_trace: GraphTrace::Auto,
            hang_timeout: Some(Duration::from_secs(20)),
            handover: true,
            sources: None,
            windows: Windows::default(),
            slow_factor: None,
        }
    }
}

impl Options {
    /// Reads the `KERNTAPE_*` variables. One with a bad value keeps its default, and gets a message
    /// under its setting's name.
    pub fn from_env() -> (Options, Vec<(&'static str, String)>) {
        let mut options = Options::default();
        let complaint = |setting: &Setting| {
            let applied =
                setting.apply_as(&setting.variable(), &mut options, &setting.value_in_env()?);
            Some((setting.name, applied.err()?))
        };
        let complaints = SETTINGS.iter().filter_map(complaint).collect();
        (options, complaints)
    }

    /// The most bytes that the tape may have.
    pub(crate) fn tape_bytes(&self) -> u64 {
        if self.keep_time.is_some() { u64::MAX } else { self.keep }
    }

    pub fn make_output_absolute(&mut self) {
        if let Ok(absolute) = std::path::absolute(&self.output) {
            self.output = absolute;
        }
    }

    /// The variables that hold paths, made absolute, as the job may change directory.
    pub fn paths(&self) -> Vec<(String, PathBuf)> {
        let paths = [(Setting::OUTPUT, Some(&self.output)), (Setting::CUPTI, self.cupti.as_ref())];
        let absolute = |path: &PathBuf| std::path::absolute(path).ok();
        (paths.into_iter())
            .filter_map(|(setting, path)| Some((setting.variable(), absolute(path?)?)))
            .collect()
    }

    /// A process with no rank counts as rank 0.
    pub(crate) fn records_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.is_empty() || self.ranks.iter().any(|ranks| ranks.contains(&rank.unwrap_or(0)))
    }
}

/// One option: the flag `--NAME` and the variable `KERNTAPE_NAME`.
pub struct Setting {
    pub name: &'static str,
    pub short: Option<char>,
    /// `None` for a switch, whose variable is 1 or 0.
    pub value_name: Option<&'static str>,
    pub help: &'static str,
    /// Fails with what the value must be.
    apply: fn(&mut Options, &OsStr) -> Result<(), &'static str>,
    /// `None` for one that only the preloaded agent has.
    pub(crate) show: Option<fn(&Options) -> String>,
}

impl Setting {
    pub(crate) const OUTPUT: Setting = Setting {
        name: "output",
        short: Some('o'),
        value_name: Some("DIR"),
        help: "The run's folder [default: kerntape-DATE-TIME, or kerntape-JOB_ID under Slurm]",
        apply: |options, folder| {
            options.output = folder.into();
            Ok(())
        },
        show: Some(|options| options.output.display().to_string()),
    };

    const CUPTI: Setting = Setting {
        name: "cupti",
        short: None,
        value_name: Some("FILE"),
        help: "The libcupti to use [default: the job's own]",
        apply: |options, file| {
            let file = std::path::absolute(file).ok().filter(|file| file.is_file());
            options.cupti = Some(file.ok_or("it must be the path of a libcupti file")?);
            Ok(())
        },
        show: Some(|options| {
            options.cupti.as_ref().map_or("the job's own".into(), |file| file.display().to_string())
        }),
    };

    /// Fails with a message that calls the setting `label`.
    pub fn apply_as(
        &self,
        label: &str,
        options: &mut Options,
        value: &OsStr,
    ) -> Result<(), String> {
        (self.apply)(options, value)
            .map_err(|expected| format!("{label} is {value:?}, but {expected}"))
    }

    pub(crate) fn value_in_env(&self) -> Option<OsString> {
        env::var_os(self.variable()).filter(|value| !value.is_empty())
    }

    pub fn variable(&self) -> String {
        format!("KERNTAPE_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

pub const SETTINGS: &[Setting] = &[
    Setting::OUTPUT,
    Setting {
        name: "keep",
        short: None,
        value_name: Some("SIZE|TIME"),
        help: "How much tape each process keeps, such as 500MiB, 10m or `all` [default: 2GiB]",
        apply: |options, amount| {
            let expected =
                "it must be `all`, a size from 1MiB up or a time from 1s up, such as 20GB or 10m";
            (options.keep, options.keep_time) =
                parse_keep(&amount.to_string_lossy()).ok_or(expected)?;
            Ok(())
        },
        show: Some(|options| match (options.keep, options.keep_time) {
            (_, Some(time)) => humantime::format_duration(time).to_string(),
            (u64::MAX, _) => "all".into(),
            (bytes, _) => ByteSize(bytes).to_string(),
        }),
    },
    Setting {
        name: "no-json",
        short: None,
        value_name: None,
        help: "Write only the tape, and no Chrome trace",
        apply: |options, on| {
            options.json = !parse_switch(on)?;
            Ok(())
        },
        show: Some(|options| (!options.json).to_string()),
    },
    Setting {
        name: "ranks",
        short: None,
        value_name: Some("LIST"),
        help: "Record only these ranks, such as 0,4-7",
        apply: |options, list| {
            options.ranks = parse_ranks(&list.to_string_lossy())
                .ok_or("it must be a list of ranks such as 0,4-7")?;
            Ok(())
        },
        show: Some(|options| {
            let ranges =
                options.ranks.iter().map(|ranks| format!("{}-{}", ranks.start(), ranks.end()));
            ranges.reduce(|list, next| format!("{list},{next}")).unwrap_or("all".into())
        }),
    },
    Setting {
        name: "trace",
        short: Some('t'),
        value_name: Some("LIST"),
        help: "What to record: cuda, nvtx, pytorch, memory, gc, stalls, python (lines), `default` \
               or `all` [default: all but python]",
        apply: |options, list| {
            let expected = "it must be a list of cuda, nvtx, pytorch, memory, gc, stalls, python, default and all";
            options.sources = Some(list.to_string_lossy().parse().map_err(|()| expected)?);
            Ok(())
        },
        show: Some(|options| options.sources.unwrap_or(Sources::CUDA).to_string()),
    },
    Setting::CUPTI,
    Setting {
        name: "cuda-graph-trace",
        short: None,
        value_name: Some("auto|node|graph"),
        help: "Record each kernel of a CUDA graph (node), or one event for each replay (graph). \
               auto moves from the first to the second if timestamps go missing [default: auto]",
        apply: |options, mode| {
            let mut modes = [GraphTrace::Auto, GraphTrace::Node, GraphTrace::Graph].into_iter();
            let named = modes.find(|known| known.name() == mode);
            options.graph_trace = named.ok_or("it must be auto, node or graph")?;
            Ok(())
        },
        show: Some(|options| options.graph_trace.name().into()),
    },
    Setting {
        name: "hang-timeout",
        short: None,
        value_name: Some("TIME"),
        help: "Record the GPU's unfinished work once it has made no progress for this long, \
               or `off` [default: 20s]",
        apply: |options, time| {
            let expected = "it must be `off` or a time from 1s up, such as 20s or 5m";
            let parse = || humantime::parse_duration(time.to_str()?).ok();
            let parsed = parse().filter(|time| time.as_secs() > 0).ok_or(expected);
            options.hang_timeout = (time != "off").then_some(parsed).transpose()?;
            Ok(())
        },
        show: Some(|options| {
            let shown = |time| humantime::format_duration(time).to_string();
            options.hang_timeout.map_or("off".into(), shown)
        }),
    },
    Setting {
        name: "no-handover",
        short: None,
        value_name: None,
        help: "Keep recording when the job starts its own profiler, which then sees no GPU",
        apply: |options, on| {
            options.handover = !parse_switch(on)?;
            Ok(())
        },
        show: Some(|options| (!options.handover).to_string()),
    },
    windows::DELAY,
    windows::DURATION,
    windows::EVERY,
    windows::STEPS,
    windows::CAPTURE_RANGE,
    windows::NVTX_CAPTURE,
    windows::START_LATER,
    windows::ON_SLOW_STEP,
];

fn parse_switch(on: &OsStr) -> Result<bool, &'static str> {
    match on.to_ascii_lowercase().to_str() {
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some("0" | "false" | "no" | "off") => Ok(false),
        _ => Err("it must be 1 or 0"),
    }
}

fn parse_keep(amount: &str) -> Option<(u64, Option<Duration>)> {
    // A lower-case m is minutes.
    match amount.parse::<ByteSize>().ok().filter(|_| !amount.ends_with('m')) {
        _ if amount == "all" => Some((u64::MAX, None)),
        Some(ByteSize(bytes)) => (bytes >= MIB).then_some((bytes, None)),
        None => {
            let time = humantime::parse_duration(amount).ok().filter(|time| time.as_secs() > 0)?;
            Some((DEFAULT_KEEP, Some(time)))
        }
    }
}

fn parse_ranks(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    list.split(',').map(|item| parse_rank_range(item).ok()).collect()
}

/// One item of a list of ranks, such as `3` or `4-7`.
pub fn parse_rank_range(item: &str) -> Result<RangeInclusive<u32>, Box<dyn Error + Send + Sync>> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let range = first.trim().parse()?..=last.trim().parse()?;
    if range.is_empty() { Err("a range of ranks must count up".into()) } else { Ok(range) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_have_units_and_a_floor() {
        assert_eq!(parse_keep("500MiB"), Some((500 << 20, None)));
        assert_eq!(parse_keep("1.5 GB"), Some((1_500_000_000, None)));
        assert_eq!(parse_keep("10M"), Some((10_000_000, None)));
        assert_eq!(parse_keep("all"), Some((u64::MAX, None)));
        assert_eq!(parse_keep("10m").unwrap().1, Some(Duration::from_mins(10)));
        for bad in ["100", "5ms", "-1G", "lots", ""] {
            assert_eq!(parse_keep(bad), None, "{bad}");
        }
    }

    #[test]
    fn ranks_are_numbers_and_ranges() {
        let options = Options { ranks: parse_ranks("0, 4-6").unwrap(), ..Options::default() };
        let recorded: Vec<u32> = (0..9).filter(|&rank| options.records_rank(Some(rank))).collect();
        assert_eq!(recorded, [0, 4, 5, 6]);
        assert!(options.records_rank(None));
        for bad in ["", "3-1", "1,,2", "x", "-1"] {
            assert_eq!(parse_ranks(bad), None, "{bad}");
        }
    }
}
