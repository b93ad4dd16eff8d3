//! Adds up what lies below each span, over however many windows that takes.

use rustc_hash::FxHashMap;
use trace_model::{Span, UNFINISHED};

use super::labels::Label;
use super::scene::Scene;

/// Of a span among some set of spans, such as the operators.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Below {
    /// The time of the set's spans that are next below it.
    pub nested_ns: u64,
    /// The plain sum of all the work that it launched.
    pub gpu_ns: u64,
    /// The part of that which no span of the set below it launched.
    pub self_gpu_ns: u64,
}

impl Below {
    fn add(&mut self, other: Below) {
        self.nested_ns = self.nested_ns.saturating_add(other.nested_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
        self.self_gpu_ns = self.self_gpu_ns.saturating_add(other.self_gpu_ns);
    }
}

pub fn length(span: &Span) -> Option<u64> {
    (span.end != UNFINISHED).then(|| span.end.saturating_sub(span.start))
}

#[derive(Default)]
pub struct Rollup {
    /// For the spans that go on, by thread, start, name and depth.
    carried: FxHashMap<(u64, u64, Label, u32), Below>,
}

impl Rollup {
    /// Gives `visit` the row of each of the window's own spans that `is_member` puts in the set.
    pub fn window(
        &mut self,
        scene: &Scene,
        is_member: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, Below),
    ) {
        let window = scene.window;
        if !window.span_rows().any(&is_member) {
            return;
        }
        let mut below = vec![Below::default(); window.span_count()];
        for run in scene.runs() {
            if let Some(row) = scene.launched_in(run.row) {
                below[row].add(Below {
                    nested_ns: 0,
                    gpu_ns: run.length(),
                    self_gpu_ns: run.length(),
                });
            }
        }
        let own = scene.events.spans.len();
        let mut depths = Vec::new();
        if own < window.span_count() || !self.carried.is_empty() {
            depths.resize(window.span_count(), 0);
            for row in window.span_rows() {
                depths[row] = window.span_parent(row).map_or(0, |parent| depths[parent] + 1);
            }
        }

        for row in window.span_rows().rev() {
            let mut passed_up = below[row];
            if is_member(row) {
                let (span, mut sum) = (window.span(row), passed_up);
                let key = || (span.thread, span.start, scene.roles[row].label, depths[row]);
                let nested_ns = length(span).filter(|_| row < own).unwrap_or(0);
                passed_up = Below { nested_ns, self_gpu_ns: 0, ..passed_up };
                if row < own {
                    if !self.carried.is_empty() && span.start < window.times().start {
                        sum.add(self.carried.remove(&key()).unwrap_or_default());
                    }
                    visit(row, sum);
                } else if sum != Below::default() {
                    // Most only wait for a launch's work, through many windows.
                    self.carried.entry(key()).or_default().add(sum);
                }
            }
            if passed_up != Below::default()
                && let Some(parent) = window.span_parent(row)
            {
                below[parent].add(passed_up);
            }
        }
    }
}
