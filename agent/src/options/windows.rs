//! The options that say when the agent records, and what it saves. A profiler has its schedule instead.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Options, Setting, parse_switch};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Windows {
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub every: Option<Duration>,
    pub steps: Option<RangeInclusive<u64>>,
    pub capture_range: Option<CaptureRange>,
    pub nvtx_capture: Option<String>,
    pub starts_later: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaptureRange {
    ProfilerApi,
    /// With no name, `--nvtx-capture` has it.
    Nvtx(Option<String>),
}

impl Windows {
    /// Why these cannot hold together.
    pub fn conflict(&self) -> Option<String> {
        let openers = [
            (
                self.delay.or(self.every).is_some(),
                if self.delay.is_some() { "delay" } else { "every" },
            ),
            (self.steps.is_some(), "steps"),
            (self.capture_range.is_some(), "capture-range"),
            (self.starts_later, "start-later"),
        ];
        let given = Vec::from_iter(openers.into_iter().filter(|it| it.0).map(|it| it.1));
        let conflict = match (&given[..], self.every, self.duration) {
            ([one, other, ..], ..) => {
                &format!("--{one} and --{other} both say when to start: give one")
            }
            (["steps"], _, Some(_)) => "--steps and --duration both say when to stop: give one",
            (_, Some(every), length) if length.is_none_or(|it| it >= every) => {
                "--every needs a --duration that is shorter"
            }
            _ if self.nvtx_capture.is_some()
                != (self.capture_range == Some(CaptureRange::Nvtx(None))) =>
            {
                "--capture-range nvtx and --nvtx-capture NAME go together"
            }
            _ => return None,
        };
        Some(conflict.into())
    }

    /// The name of the NVTX range that opens a window.
    pub(crate) fn nvtx_range(&self) -> Option<&str> {
        let CaptureRange::Nvtx(name) = self.capture_range.as_ref()? else { return None };
        name.as_deref().or(self.nvtx_capture.as_deref())
    }

    /// Whether something other than time opens the first window.
    pub(crate) fn waits_for_a_sign(&self) -> bool {
        self.steps.is_some() || self.capture_range.is_some() || self.starts_later
    }
}

/// As in nsys, a bare number is seconds.
fn parse_time(text: &OsStr) -> Result<Duration, &'static str> {
    let text = text.to_string_lossy();
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds
        .or_else(|| humantime::parse_duration(&text).ok())
        .ok_or("it must be a time, such as 90s or 5m")
}

/// `7`, `10-20` with both ends, or `10:20` without the last, as in Python.
pub fn parse_number_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    let number =
        |text: &str| text.trim().parse::<u64>().or(Err("give numbers, such as 5, 10-20 or 10:20"));
    let (first, last) = (number(first)?, number(last)?.checked_sub(text.contains(':').into()));
    last.filter(|&last| first <= last).map(|last| first..=last).ok_or("a range must count up")
}

const fn of_agent(
    name: &'static str,
    value_name: Option<&'static str>,
    help: &'static str,
    apply: fn(&mut Options, &OsStr) -> Result<(), &'static str>,
) -> Setting {
    Setting { name, short: None, value_name, help, apply, show: None }
}

pub(super) const DELAY: Setting = of_agent(
    "delay",
    Some("TIME"),
    "Start recording this long after the process starts",
    |options, time| parse_time(time).map(|time| options.windows.delay = Some(time)),
);

pub(super) const DURATION: Setting = of_agent(
    "duration",
    Some("TIME"),
    "Stop recording after this long. The job goes on",
    |options, time| {
        // In nsys 0 is no limit.
        parse_time(time)
            .map(|time| options.windows.duration = Some(time).filter(|it| !it.is_zero()))
    },
);

pub(super) const EVERY: Setting = of_agent(
    "every",
    Some("TIME"),
    "Record for --duration once in each such time",
    |options, time| parse_time(time).map(|time| options.windows.every = Some(time)),
);

pub(super) const STEPS: Setting = of_agent(
    "steps",
    Some("FROM:TO"),
    "Record only these steps: 100:110 is ten, from step 100",
    |options, range| {
        let range = parse_number_range(&range.to_string_lossy());
        options.windows.steps =
            Some(range.or(Err("it must be a range of steps, such as 100:110"))?);
        Ok(())
    },
);

pub(super) const CAPTURE_RANGE: Setting = of_agent(
    "capture-range",
    Some("cudaProfilerApi|NAME"),
    "Record only between cudaProfilerStart and cudaProfilerStop, or in the NVTX range of this name",
    |options, range| {
        let range = range.to_string_lossy();
        options.windows.capture_range = match &*range.to_lowercase() {
            "none" => None,
            "cudaprofilerapi" => Some(CaptureRange::ProfilerApi),
            "nvtx" => Some(CaptureRange::Nvtx(None)),
            _ => Some(CaptureRange::Nvtx(Some(range.into()))),
        };
        Ok(())
    },
);

pub(super) const NVTX_CAPTURE: Setting = of_agent(
    "nvtx-capture",
    Some("NAME[@DOMAIN]"),
    "The range for --capture-range nvtx, as in nsys",
    |options, name| {
        options.windows.nvtx_capture = Some(name.to_string_lossy().into());
        Ok(())
    },
);

pub(super) const START_LATER: Setting =
    of_agent("start-later", None, "Record nothing until `kerntape ctl start`", |options, on| {
        parse_switch(on).map(|on| options.windows.starts_later = on)
    });

pub(super) const ON_SLOW_STEP: Setting = of_agent(
    "on-slow-step",
    Some("FACTOR"),
    "Save the steps around one that takes this many times the running median of its kind, such as 2x",
    |options, factor| {
        let factor = factor.to_string_lossy().trim_end_matches('x').parse::<f64>().ok();
        let factor = factor.filter(|it| it.is_finite() && *it > 1.0);
        options.slow_factor = Some(factor.ok_or("it must be a factor above 1, such as 2x")?);
        Ok(())
    },
);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SETTINGS;

    fn conflict(flags: &str) -> Option<String> {
        let mut options = Options::default();
        for (name, value) in flags.split(' ').filter_map(|flag| flag.split_once('=')) {
            let setting = SETTINGS.iter().find(|it| it.name == name).unwrap();
            setting.apply_as(name, &mut options, value.as_ref()).unwrap();
        }
        options.windows.conflict()
    }

    #[test]
    fn one_thing_opens_a_window() {
        for flags in
            ["delay=1.5 every=1m duration=2s", "capture-range=nvtx nvtx-capture=a duration=3"]
        {
            assert_eq!(conflict(flags), None, "{flags}");
        }
        let bad = ["delay=1 steps=1:2", "every=2s", "every=2s duration=2", "capture-range=nvtx"];
        for flags in bad.into_iter().chain(["nvtx-capture=a", "steps=4 duration=1"]) {
            assert!(conflict(flags).is_some(), "{flags}");
        }
    }

    #[test]
    fn a_colon_leaves_the_last_number_out() {
        let ranges =
            ["100:110", "100-110", "7", "0:1"].map(|text| parse_number_range(text).unwrap());
        assert_eq!(ranges, [100..=109, 100..=110, 7..=7, 0..=0]);
        for bad in ["5:5", "0:0", "9-8", "1:", "a"] {
            assert!(parse_number_range(bad).is_err(), "{bad}");
        }
    }
}
