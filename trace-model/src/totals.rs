//! Counts that stay exact for a whole run, after its oldest events have been deleted.

use serde::{Deserialize, Serialize};

use crate::{Detail, Dictionary, Events, UNFINISHED};

/// Finished events, by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub events: u64,
    pub kernels: u64,
    pub memcpys: u64,
    pub memsets: u64,
    /// The plain sum of the kernels' durations.
    pub kernel_ns: u64,
}

impl Totals {
    pub fn add(&mut self, events: &Events, dictionary: &Dictionary) {
        let mut unfinished = events.spans.iter().filter(|span| span.end == UNFINISHED).count();
        for event in &events.device {
            match (event.duration(), &dictionary[event.work].detail) {
                (None, _) => unfinished += 1,
                (Some(duration), Detail::Kernel(_)) => {
                    self.kernels += 1;
                    self.kernel_ns = self.kernel_ns.saturating_add(duration);
                }
                (_, Detail::Memcpy(_)) => self.memcpys += 1,
                (_, Detail::Memset(_)) => self.memsets += 1,
                (_, Detail::Wait(_) | Detail::Graph) => {}
            }
        }
        self.events += (events.len() - unfinished) as u64;
    }
}
