//! The arguments that choose among the processes of a running job, and the table of their states.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use inspect::cells;
use inspect::live::{self, Latest};
use inspect::table::Cell;

/// The columns of [`status`].
pub const STATUS: &str = "rank? host? pid? state step? step_time_ns? lost";

#[derive(clap::Args)]
pub struct Running {
    /// A run's folder, or one process's tape
    #[arg(value_name = "RUN")]
    pub path: PathBuf,
    /// Only these ranks, such as 0,4-7
    #[arg(long, alias = "rank", value_delimiter = ',', value_parser = agent::parse_rank_range)]
    ranks: Vec<RangeInclusive<u32>>,
    /// Only the processes of this machine
    #[arg(long)]
    local: bool,
    /// Only the process with this id
    #[arg(long)]
    pid: Option<u64>,
}

impl Running {
    /// Those of the last attempt.
    pub fn processes(&self) -> Result<Vec<Latest>> {
        let (mut all, system) = (live::processes(&self.path)?, rustix::system::uname());
        live::keep_attempt(&mut all, None);
        all.retain(|Latest { info, .. }| {
            let has_rank =
                |ranks: &RangeInclusive<u32>| info.rank.is_some_and(|it| ranks.contains(&it));
            (self.ranks.is_empty() || self.ranks.iter().any(has_rank))
                && (!self.local || info.host == system.nodename().to_string_lossy())
                && self.pid.is_none_or(|pid| pid == info.pid)
        });
        Ok(all)
    }

    pub fn none_found(&self) -> String {
        format!("{} has no tape of such a process", self.path.display())
    }
}

/// The running median of the kind of step that has taken longest.
pub fn step_ns(process: &Latest) -> Option<u64> {
    Some(process.info.pace.as_ref()?.kinds.first()?.recent_ns)
}

pub fn status(process: &Latest) -> [Cell; 7] {
    let (info, state) = (&process.info, <&str>::from(process.state()));
    let step = info.pace.as_ref().map(|pace| pace.step);
    cells![info.rank, &*info.host, info.pid, state, step, step_ns(process), info.losses.records()]
}
