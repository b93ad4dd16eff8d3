//! The span of each step.

use trace_model::SpanKind;

use crate::{Fields, SpanGuard};

pub fn name(step: u64) -> String {
    format!("ProfileStep#{step}")
}

#[derive(Default)]
pub struct Steps {
    /// Counted from 0.
    pub number: u64,
    span: SpanGuard,
}

impl Steps {
    pub fn begin(&mut self) {
        if crate::is_recording() {
            self.span = SpanGuard::begin(SpanKind::ProfileStep, &name(self.number), Fields::new());
        }
    }

    pub fn end(&mut self) {
        self.span = SpanGuard::default();
        self.number += 1;
    }
}
