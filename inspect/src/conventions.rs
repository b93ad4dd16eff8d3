//! What frameworks mean by the names that they give to their ranges.

use rustc_hash::FxHashMap;
use trace_model::conventions::kind_of;
use trace_model::{Dictionary, Span, SpanKind};

/// Gives plain operators and ranges the kind that their names stand for.
pub(crate) fn classify(spans: &mut [Span], dictionary: &Dictionary) {
    let mut kinds = FxHashMap::default();
    for span in spans {
        if matches!(span.kind, SpanKind::Operator | SpanKind::UserDefined) {
            let kind = kinds.entry(span.name).or_insert_with(|| kind_of(&dictionary[span.name]));
            span.kind = kind.unwrap_or(span.kind);
        }
    }
}
