//! Which processes ended before the rest of their job.

use trace_model::ProcessInfo;

use super::waits::PATIENCE_NS;
use super::witness::Witness;

/// SIGHUP, SIGINT and SIGTERM, with which a launcher or a person ends a whole job.
const ASKED_TO_STOP: [i32; 3] = [1, 2, 15];
/// A busy machine makes a sign of life this late.
const LATENESS_NS: u64 = 1_000_000_000;

impl Witness {
    /// A time by which it had ended, if it has. Of a tape that just stops, that is when the next
    /// sign of life was due.
    pub fn ended_by_ns(&self) -> u64 {
        let last_ns = self.process.last_sign_ns;
        if self.info.complete || self.info.death.is_some() {
            return last_ns;
        }
        let silence_ns = ProcessInfo::longest_silence_ns(last_ns - self.last_event_ns);
        last_ns.saturating_add(silence_ns).saturating_add(LATENESS_NS)
    }

    fn status(&self) -> Option<i32> {
        self.info.death?.status
    }
}

/// Those that ended before a typical process did, with how long that one went on.
pub fn first_to_end(witnesses: &[Witness]) -> Vec<(usize, u64)> {
    // A worker that only has its parent's rank ends whenever its task does.
    let is_worker =
        |it: &Witness| it.process.who.needs_pid && it.series.is_empty() && it.info.complete;
    let mut ranks = Vec::from_iter(witnesses.iter().enumerate().filter(|(_, it)| !is_worker(it)));
    ranks.sort_by_key(|(_, it)| it.process.last_sign_ns);
    let Some(&(_, typical)) = ranks.get(ranks.len() / 2) else { return Vec::new() };
    let lead = |&(index, it): &(usize, &Witness)| {
        // A launcher kills the others within moments, so then the manner of death has to tell.
        let is_unlike = match it.status() {
            Some(status) => !ASKED_TO_STOP.contains(&status) && typical.status() != Some(status),
            None => it.info.complete && typical.info.death.is_some(),
        };
        let margin_ns = if is_unlike { 1 } else { PATIENCE_NS };
        let is_early = it.ended_by_ns().saturating_add(margin_ns) <= typical.process.last_sign_ns;
        (is_early && !(it.info.complete && typical.info.complete))
            .then(|| (index, typical.process.last_sign_ns - it.process.last_sign_ns))
    };
    ranks.iter().filter_map(lead).collect()
}
