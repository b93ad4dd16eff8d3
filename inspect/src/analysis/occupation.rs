//! How one device's time was filled: unions of intervals, added up as time goes by.

use super::idle::{Cause, Gap};
use super::meaning::Activity;
use super::timeline::Launched;

/// The length of the union of intervals that come in the order of their starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Union {
    pub length: u64,
    end: u64,
}

impl Union {
    #[inline]
    pub fn add(&mut self, start: u64, end: u64) {
        self.length += end.saturating_sub(start.max(self.end));
        self.end = self.end.max(end);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Occupation {
    /// The start of the last work.
    reached: u64,
    /// Work that came after some that starts later. Only its part past the unions counts.
    pub late: u64,
    /// From the first start to the last end, less the stretches that the filter leaves out.
    span: Union,
    first_start: Option<u64>,
    /// Whether unwanted work has run since the last that was wanted.
    interrupted: bool,
    busy: Union,
    kernels: Union,
    compute: Union,
    communication: Union,
    graphs: Union,
    transfers: Union,
    kernels_and_pageable: Union,
    idle_ns: u64,
    not_recorded_ns: u64,
    has_work: bool,
}

impl Occupation {
    /// Takes work in the order of its starts, each with the gap before it.
    #[inline]
    pub fn add(&mut self, work: &Launched, gap: Option<&Gap>) {
        let &Launched { start, end, task, .. } = work;
        for piece in gap.map_or(&[][..], |gap| gap.pieces) {
            let is_idle = piece.cause != Cause::NotRecorded;
            *(if is_idle { &mut self.idle_ns } else { &mut self.not_recorded_ns }) += piece.length;
        }
        if !work.is_wanted {
            self.interrupted = true;
            return;
        }
        self.late += u64::from(start < self.reached);
        self.reached = self.reached.max(start);
        self.has_work = true;
        match task.activity {
            Activity::Graph => return self.graphs.add(start, end),
            Activity::Compute => self.compute.add(start, end),
            Activity::Communication => self.communication.add(start, end),
            Activity::Transfer => self.transfers.add(start, end),
        }
        if task.activity.is_kernel() {
            self.kernels.add(start, end);
        }
        if task.activity.is_kernel() || task.pageable.is_some() {
            self.kernels_and_pageable.add(start, end);
        }
        self.busy.add(start, end);
        let is_resumed = std::mem::take(&mut self.interrupted) || self.first_start.is_none();
        let first = self.first_start.get_or_insert(start);
        self.span.length += first.saturating_sub(start);
        *first = start.min(*first);
        self.span.add(if is_resumed { start } else { self.span.end }, end);
    }

    pub fn is_empty(&self) -> bool {
        !self.has_work
    }

    pub fn times(&self) -> DeviceTimes {
        let beyond_kernels = |union: Union| union.length.saturating_sub(self.kernels.length);
        DeviceTimes {
            span_ns: self.span.length,
            busy_ns: self.busy.length,
            idle_ns: self.idle_ns,
            not_recorded_ns: self.not_recorded_ns,
            compute_ns: self.compute.length,
            comm_ns: self.communication.length,
            exposed_comm_ns: self.kernels.length.saturating_sub(self.compute.length),
            copy_ns: self.transfers.length,
            exposed_copy_ns: beyond_kernels(self.busy),
            exposed_pageable_ns: beyond_kernels(self.kernels_and_pageable),
            graph_ns: self.graphs.length,
        }
    }
}

/// docs/inspecting.md defines them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct DeviceTimes {
    pub span_ns: u64,
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub not_recorded_ns: u64,
    pub compute_ns: u64,
    pub comm_ns: u64,
    pub exposed_comm_ns: u64,
    pub copy_ns: u64,
    pub exposed_copy_ns: u64,
    pub exposed_pageable_ns: u64,
    pub graph_ns: u64,
}

impl DeviceTimes {
    pub(crate) fn since(&self, earlier: &DeviceTimes) -> DeviceTimes {
        let more = |time: fn(&DeviceTimes) -> u64| time(self).saturating_sub(time(earlier));
        DeviceTimes {
            span_ns: more(|it| it.span_ns),
            busy_ns: more(|it| it.busy_ns),
            idle_ns: more(|it| it.idle_ns),
            not_recorded_ns: more(|it| it.not_recorded_ns),
            compute_ns: more(|it| it.compute_ns),
            comm_ns: more(|it| it.comm_ns),
            exposed_comm_ns: more(|it| it.exposed_comm_ns),
            copy_ns: more(|it| it.copy_ns),
            exposed_copy_ns: more(|it| it.exposed_copy_ns),
            exposed_pageable_ns: more(|it| it.exposed_pageable_ns),
            graph_ns: more(|it| it.graph_ns),
        }
    }
}
