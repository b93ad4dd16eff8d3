//! The `CUDA_SIM_*` variables.

use std::env;
use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crate::process::forbid;

pub struct Config {
    pub devices: usize,
    pub kernel_ns: u64,
    pub runtime_api: bool,
    pub ledger: Option<PathBuf>,
    pub forced_flush: ForcedFlush,
    pub first_correlation: u32,
    pub drop_every: Option<NonZeroU64>,
    pub zero_timestamps_every: Option<NonZeroU64>,
    pub unknown_kind_every: Option<NonZeroU64>,
    pub graph_leak_after: Option<u64>,
    /// From this time on, timestamps are ahead by so many nanoseconds.
    pub clock_step: Option<(u64, i64)>,
    failures: Faults,
    stalls: Faults,
}

impl Config {
    pub fn from_env() -> Self {
        Self {
            devices: variable("DEVICES").unwrap_or(1),
            kernel_ns: variable("KERNEL_NS").unwrap_or(2000),
            runtime_api: variable::<u8>("RUNTIME_API").is_some_and(|on| on != 0),
            ledger: variable("LEDGER"),
            forced_flush: variable("FORCED_FLUSH").unwrap_or(ForcedFlush::ZeroEnd),
            first_correlation: variable("FIRST_CORRELATION").unwrap_or(1),
            drop_every: variable("DROP_EVERY"),
            zero_timestamps_every: variable("ZERO_TIMESTAMPS_EVERY"),
            unknown_kind_every: variable("UNKNOWN_KIND_EVERY"),
            clock_step: variable("CLOCK_STEP_AT").zip(variable("CLOCK_STEP_NS")),
            graph_leak_after: variable("GRAPH_LEAK_AFTER"),
            failures: variable("FAIL").unwrap_or_default(),
            stalls: variable("STALL").unwrap_or_default(),
        }
    }

    /// Stalls or fails this call of `function`, if that was asked for.
    #[inline]
    pub fn inject_faults(&self, function: &str) -> Result<(), u32> {
        if let Some(milliseconds) = self.stalls.due(function) {
            thread::sleep(Duration::from_millis(milliseconds.into()));
        }
        self.failures.due(function).map_or(Ok(()), Err)
    }
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(format!("CUDA_SIM_{name}")).ok()?;
    Some(text.parse().unwrap_or_else(|_| forbid(&format!("CUDA_SIM_{name} cannot be {text:?}"))))
}

/// What a forced flush makes of work that has not ended. CUPTI's header allows either.
#[derive(Clone, Copy, PartialEq)]
pub enum ForcedFlush {
    /// Its record has a start and an end of zero, as on an H100 with CUPTI 13.0.
    ZeroEnd,
    /// Its record has no kind yet, so the rest of the buffer cannot be read.
    StopWalk,
}

impl FromStr for ForcedFlush {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text {
            "zero-end" => Ok(Self::ZeroEnd),
            "stop-walk" => Ok(Self::StopWalk),
            _ => Err(()),
        }
    }
}

/// A list such as `cuptiSubscribe=39,cuptiActivityFlushAll=999@3,cuInit=100@1-2`.
#[derive(Default)]
struct Faults(Vec<Fault>);

struct Fault {
    function: String,
    value: u32,
    due_at: RangeInclusive<u64>,
    calls: AtomicU64,
}

impl Faults {
    #[inline]
    fn due(&self, function: &str) -> Option<u32> {
        let fault = self.0.iter().find(|fault| fault.function == function)?;
        let call = fault.calls.fetch_add(1, Ordering::Relaxed) + 1;
        fault.due_at.contains(&call).then_some(fault.value)
    }
}

impl FromStr for Faults {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let fault = |item: &str| {
            let (function, rest) = item.split_once('=')?;
            let (value, calls) = rest.split_once('@').unwrap_or((rest, "1"));
            let due_at = match calls.split_once('-') {
                Some((first, last)) => first.parse().ok()?..=last.parse().ok()?,
                None => calls.parse().ok()?..=u64::MAX,
            };
            Some(Fault {
                function: function.to_owned(),
                value: value.parse().ok()?,
                due_at,
                calls: AtomicU64::new(0),
            })
        };
        text.split(',').map(fault).collect::<Option<_>>().map(Self).ok_or(())
    }
}
