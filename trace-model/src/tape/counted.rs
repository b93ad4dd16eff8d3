//! What a tape keeps about events that it no longer has, or never had: steps, and kernels' totals.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::Error;
use super::chunk::Chunk;
use crate::distribution::{Distribution, Precision};
use crate::steps::Step;
use crate::{Detail, DeviceEvent, Dictionary, WorkId, slot};

/// Each segment restates the names, so further ones share a row.
const MAX_NAME_BYTES: usize = 4 << 20;
const OTHER_KERNELS: &str = "(other names)";
const NO_ROW: u32 = u32::MAX;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelTotal {
    /// As recorded, so still mangled.
    pub name: String,
    /// For graphs that were recorded whole.
    pub is_graph: bool,
    #[serde(rename = "ns")]
    pub times: Distribution,
}

#[derive(Default)]
pub(super) struct KernelTotals {
    totals: IndexMap<(String, bool), Distribution, FxBuildHasher>,
    name_bytes: usize,
    /// By work, for the segment at hand.
    rows: Vec<Option<u32>>,
}

impl KernelTotals {
    pub fn add(&mut self, events: &[DeviceEvent], dictionary: &Dictionary) {
        for event in events {
            let row = match self.rows.get(event.work.index()) {
                Some(&Some(row)) => row,
                _ => self.new_row(event.work, dictionary),
            };
            if let Some(((_, times), length)) =
                self.totals.get_index_mut(row as usize).zip(event.duration())
            {
                times.add(length, Precision::Nothing);
            }
        }
    }

    #[cold]
    fn new_row(&mut self, id: WorkId, dictionary: &Dictionary) -> u32 {
        let work = &dictionary[id];
        let mut row = NO_ROW;
        if let Detail::Kernel(_) | Detail::Graph = work.detail {
            let mut key = (dictionary[work.name].to_owned(), work.detail == Detail::Graph);
            if !self.totals.contains_key(&key) {
                self.name_bytes += key.0.len();
                if self.name_bytes > MAX_NAME_BYTES {
                    key.0 = OTHER_KERNELS.into();
                }
            }
            let entry = self.totals.entry(key);
            row = entry.index() as u32;
            entry.or_default();
        }
        *slot(&mut self.rows, id.index()).insert(row)
    }

    /// Those so far. The events that follow may be of another dictionary.
    pub fn restate(&mut self) -> Vec<KernelTotal> {
        self.rows.clear();
        let total = |((name, is_graph), times): (&(String, bool), &Distribution)| KernelTotal {
            name: name.clone(),
            is_graph: *is_graph,
            times: times.clone(),
        };
        self.totals.iter().filter(|(_, times)| times.count > 0).map(total).collect()
    }
}

/// The payload of a steps chunk.
#[derive(Serialize, Deserialize)]
pub(super) struct StepRows {
    pub epoch: u32,
    /// The number, the thread, the time from the end of the row before, and the length.
    rows: Vec<[u64; 4]>,
}

impl StepRows {
    pub fn of(epoch: u32, steps: &[Step]) -> StepRows {
        let row = |reached: &mut u64, step: &Step| {
            let gap = step.start_ns.wrapping_sub(std::mem::replace(reached, step.end_ns));
            Some([step.number, step.thread, gap, step.end_ns.wrapping_sub(step.start_ns)])
        };
        StepRows { epoch, rows: steps.iter().scan(0, row).collect() }
    }

    pub fn read(chunk: &Chunk) -> Result<StepRows, Error> {
        Ok(postcard::from_bytes(&chunk.decompress()?)?)
    }

    pub fn steps(self) -> impl Iterator<Item = Step> {
        self.rows.into_iter().scan(0, |reached: &mut u64, [number, thread, gap, length]| {
            let start_ns = reached.wrapping_add(gap);
            *reached = start_ns.wrapping_add(length);
            Some(Step { number, thread, start_ns, end_ns: *reached })
        })
    }
}
