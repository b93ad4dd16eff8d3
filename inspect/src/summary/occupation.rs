//! How one device's time was filled: unions of intervals, added up as time goes by.

use super::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    Compute,
    Communication,
    /// A copy or a memset.
    Transfer,
    Graph,
}

/// The length of the union of intervals that come in the order of their starts.
#[derive(Default)]
struct Union {
    length: u64,
    end: u64,
}

impl Union {
    fn add(&mut self, start: u64, end: u64) {
        self.length += end.saturating_sub(start.max(self.end));
        self.end = self.end.max(end);
    }
}

#[derive(Default)]
pub(super) struct Occupation {
    /// Intervals that a later window may still put others in front of.
    pending: Vec<(u64, u64, Activity)>,
    /// The start of the last interval in the unions.
    reached: u64,
    /// Intervals that came after one that starts later. Of these, only the part past the unions counts.
    pub late: u64,
    first_start: Option<u64>,
    busy: Union,
    kernels: Union,
    compute: Union,
    communication: Union,
    graphs: Union,
}

impl Occupation {
    pub fn push(&mut self, start: u64, end: u64, activity: Activity) {
        self.pending.push((start, end, activity));
    }

    /// Adds up all that starts by `horizon`, before which nothing more will start.
    pub fn advance(&mut self, horizon: u64) {
        self.pending.sort_by_key(|&(start, ..)| start);
        let due = self.pending.partition_point(|&(start, ..)| start <= horizon);
        for (start, end, activity) in self.pending.drain(..due) {
            self.late += u64::from(start < self.reached);
            self.reached = self.reached.max(start);
            let own = match activity {
                Activity::Graph => {
                    self.graphs.add(start, end);
                    continue;
                }
                Activity::Compute => Some(&mut self.compute),
                Activity::Communication => Some(&mut self.communication),
                Activity::Transfer => None,
            };
            if let Some(own) = own {
                own.add(start, end);
                self.kernels.add(start, end);
            }
            self.busy.add(start, end);
            self.first_start = Some(self.first_start.map_or(start, |first| first.min(start)));
        }
    }

    /// The figures of what has been added up.
    pub fn figures(&self) -> Device {
        Device {
            span_ns: self.first_start.map_or(0, |first| self.busy.end - first),
            busy_ns: self.busy.length,
            compute_ns: self.compute.length,
            comm_ns: self.communication.length,
            exposed_comm_ns: self.kernels.length.saturating_sub(self.compute.length),
            graph_ns: self.graphs.length,
            ..Device::default()
        }
    }
}
