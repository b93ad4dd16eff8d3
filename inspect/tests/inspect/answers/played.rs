//! A process in memory, cut into windows wherever a test likes.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};

use kerntape_inspect::Error;
use kerntape_inspect::analysis::Source;
use trace_model::tree::{Bounds, Builder, Window};
use trace_model::{Dictionary, Events, ProcessInfo, Span};

pub struct Played {
    pub info: ProcessInfo,
    pub dictionary: Dictionary,
    pub windows: Vec<Window>,
}

impl Played {
    /// As on a tape, a span that is open at a sealing comes first as a notice.
    pub fn sealed(
        info: ProcessInfo,
        dictionary: Dictionary,
        events: &Events,
        seals: &BTreeSet<u64>,
        bounds: Bounds,
    ) -> Played {
        let (mut builder, mut windows, mut from) = (Builder::with_bounds(bounds), Vec::new(), 0);
        for &time in seals.iter().chain([&u64::MAX]) {
            let is_new = |start: u64| (from..time).contains(&start);
            let is_open = |span: &Span| time != u64::MAX && span.end >= time;
            let mut batch = events.clone();
            batch.retain(|start, _| is_new(start));
            batch
                .spans
                .iter_mut()
                .filter(|span| is_open(span))
                .for_each(|span| *span = span.opened());
            let closed = events.spans.iter().filter(|span| span.start < from && is_new(span.end));
            batch.spans.extend(closed);
            builder.push(batch);
            from = time;
            if time != u64::MAX {
                windows.push(builder.seal(time, &dictionary));
            }
        }
        windows.push(builder.finish(&dictionary));
        Played { info, dictionary, windows }
    }
}

impl Source for Played {
    fn info(&self) -> &ProcessInfo {
        &self.info
    }

    fn last_quarter_ns(&self) -> Option<u64> {
        Some(self.windows[self.windows.len() * 3 / 4].times().start)
    }

    fn play(
        &self,
        times: RangeInclusive<u64>,
        visit: &mut dyn FnMut(&Dictionary, &Window) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let mut windows = self.windows.iter().filter(|it| it.times().end > *times.start());
        let _ = windows.try_for_each(|window| visit(&self.dictionary, window));
        Ok(())
    }
}
