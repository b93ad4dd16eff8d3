//! Gives each span one id, though it can be an ancestor in many windows before its own.

use rustc_hash::FxHashMap;
use trace_model::tree::Window;

#[derive(Default)]
pub(super) struct SpanIds {
    last: i64,
    /// Of those still to come: by thread, start, and how many ancestors start with it. Their ends
    /// may be unknown yet, and the ids of their names may change.
    promised: FxHashMap<(u64, u64, u32), i64>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub id: i64,
    pub depth: u32,
    simultaneous_ancestors: u32,
}

impl SpanIds {
    pub fn next_process(&mut self) {
        self.promised.clear();
    }

    /// By the window's rows.
    pub fn places(&mut self, window: &Window) -> Vec<Place> {
        let mut places = vec![Place::default(); window.span_count()];
        for row in window.span_rows() {
            let (span, parent) = (window.span(row), window.span_parent(row));
            let simultaneous_ancestors = (parent.filter(|&it| window.span(it).start == span.start))
                .map_or(0, |parent| places[parent].simultaneous_ancestors + 1);
            let key = (span.thread, span.start, simultaneous_ancestors);
            let id = self.promised.remove(&key).unwrap_or_else(|| {
                self.last += 1;
                self.last
            });
            if row >= window.events().spans.len() {
                self.promised.insert(key, id);
            }
            let depth = parent.map_or(0, |parent| places[parent].depth + 1);
            places[row] = Place { id, depth, simultaneous_ancestors };
        }
        places
    }
}
