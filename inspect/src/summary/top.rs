//! The kernels and spans that took most time.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::LISTED;
use crate::analysis::labels::{Label, Labels};
use crate::analysis::meaning::Role;
use crate::analysis::rollup::{Rollup, length};
use crate::analysis::scene::Scene;
use crate::analysis::tally::{Merge, merging};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KernelTime {
    pub name: Arc<str>,
    pub count: u64,
    pub total_ns: u64,
}

/// Both times leave out the operators in an operator, and the ranges in a range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SpanTime {
    pub name: Arc<str>,
    pub count: u64,
    pub self_ns: u64,
    pub self_gpu_ns: u64,
}

merging! {
    #[derive(Clone, Copy)]
    pub struct Sums {
        pub count: u64,
        pub host_ns: u64,
        pub gpu_ns: u64,
    }
}

pub type ByName = FxHashMap<Label, Sums>;

#[derive(Default)]
pub struct SpanSums {
    rollup: Rollup,
    pub by_name: ByName,
}

impl SpanSums {
    pub fn window(&mut self, scene: &Scene, counts: impl Fn(&Role) -> bool) {
        self.rollup.window(
            scene,
            |row| counts(&scene.roles[row]),
            |row, below| {
                let span = scene.window.span(row);
                if let Some(length) =
                    length(span).filter(|_| scene.wants_host(span.thread, span.start))
                {
                    let host_ns = length.saturating_sub(below.nested_ns);
                    let sums = Sums { count: 1, host_ns, gpu_ns: below.self_gpu_ns };
                    self.by_name.entry(scene.roles[row].family).or_default().merge(sums);
                }
            },
        );
    }
}

pub fn kernels<'a>(each: impl IntoIterator<Item = &'a ByName>, labels: &Labels) -> Vec<KernelTime> {
    let time =
        |(name, sums): (_, Sums)| KernelTime { name, count: sums.count, total_ns: sums.gpu_ns };
    ranked(each, labels).into_iter().map(time).collect()
}

pub fn spans<'a>(each: impl IntoIterator<Item = &'a ByName>, labels: &Labels) -> Vec<SpanTime> {
    let time = |(name, Sums { count, host_ns, gpu_ns })| SpanTime {
        name,
        count,
        self_ns: host_ns,
        self_gpu_ns: gpu_ns,
    };
    ranked(each, labels).into_iter().map(time).collect()
}

/// By time on the device, then on the host.
fn ranked<'a>(
    each: impl IntoIterator<Item = &'a ByName>,
    labels: &Labels,
) -> Vec<(Arc<str>, Sums)> {
    let mut all = ByName::default();
    each.into_iter()
        .flatten()
        .for_each(|(&label, &sums)| all.entry(label).or_default().merge(sums));
    let mut named = Vec::from_iter(all.into_iter().map(|(label, sums)| (labels.text(label), sums)));
    named.sort_by_key(|(name, sums)| (Reverse((sums.gpu_ns, sums.host_ns)), name.clone()));
    named.truncate(LISTED);
    named
}
