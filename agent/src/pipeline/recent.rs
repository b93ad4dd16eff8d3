//! The event-tree builder, and the latest windows that it has sealed: the trace at exit.

use std::cmp::Reverse;
use std::collections::VecDeque;

use trace_model::tree::{Builder, Window};
use trace_model::{Dictionary, Events, Renumbering};

/// How many of a run's last events its Chrome trace holds, about what viewers can open.
pub const EVENTS_AT_EXIT: usize = 1_000_000;

/// Buffers come back in any order, so sealing stays this many events behind. It never goes by the
/// clock: a slow job's buffer can be minutes late.
const LAG_EVENTS: usize = 1 << 17;
const WINDOW_EVENTS: usize = 1 << 16;

#[derive(Default)]
pub struct Recent {
    builder: Builder,
    /// The earliest start and the size of each batch that no sealing has reached.
    unsealed: Vec<(u64, usize)>,
    windows: VecDeque<Window>,
    /// Of the events in the builder and the windows.
    held: usize,
    omitted: u64,
}

impl Recent {
    pub fn push(&mut self, batch: Events, dictionary: &Dictionary) {
        let Some((earliest, _)) = batch.time_range() else { return };
        self.unsealed.push((earliest, batch.len()));
        self.held += batch.len();
        self.builder.push(batch);
        if self.unsealed.iter().map(|(_, size)| size).sum::<usize>() >= LAG_EVENTS + WINDOW_EVENTS {
            self.seal_all_but(LAG_EVENTS, dictionary);
        }
        while (self.windows.front()).is_some_and(|w| self.held - w.events().len() >= EVENTS_AT_EXIT)
        {
            self.forget_oldest();
        }
    }

    /// Moves to another dictionary, without the old windows that would fill it again.
    pub fn renumber(&mut self, by: &mut Renumbering, from: &Dictionary, to: &mut Dictionary) {
        self.seal_all_but(0, from);
        self.builder.renumber(by, from, to);
        let mut moved = 0;
        for window in self.windows.iter_mut().rev() {
            if to.bytes() > Dictionary::FULL_BYTES / 2 {
                break;
            }
            window.renumber(by, from, to);
            moved += 1;
        }
        while self.windows.len() > moved {
            self.forget_oldest();
        }
    }

    /// The windows, oldest first, and how many events came before them.
    pub fn finish(mut self, dictionary: &Dictionary) -> (VecDeque<Window>, u64) {
        self.windows.push_back(self.builder.finish(dictionary));
        (self.windows, self.omitted)
    }

    /// Seals at the start of the latest batches that hold `lag` events.
    fn seal_all_but(&mut self, lag: usize, dictionary: &Dictionary) {
        self.unsealed.sort_unstable_by_key(|&(earliest, _)| Reverse(earliest));
        let mut later = 0;
        let Some(last) = self.unsealed.iter().position(|(_, size)| {
            later += size;
            later >= lag
        }) else {
            return;
        };
        let time = self.unsealed[last].0;
        self.unsealed.truncate(last + 1);
        self.windows.push_back(self.builder.seal(time, dictionary));
    }

    fn forget_oldest(&mut self) {
        let size = self.windows.pop_front().map_or(0, |window| window.events().len());
        self.held -= size;
        self.omitted += size as u64;
    }
}
