//! What frameworks mean by the names that they give to their ranges.

use rustc_hash::FxHashMap;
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

/// The kind of a range that PyTorch or TensorFlow has named.
pub fn kind_of(name: &str) -> Option<SpanKind> {
    let name = nvtx_operator(name).unwrap_or(name);
    let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if name.strip_prefix("ProfilerStep#").is_some_and(|number| number.parse::<u64>().is_ok()) {
        Some(SpanKind::ProfileStep)
    } else if begins(&["enumerate(DataLoader)#", "enumerate(DataPipe)#", "IteratorGetNextOp::"]) {
        Some(SpanKind::Dataloader)
    } else if begins(&["Optimizer.step#"]) {
        Some(SpanKind::Optimization)
    } else if begins(&["nccl:", "gloo:", "xccl:", "mpi:"]) {
        Some(SpanKind::Communication)
    } else {
        None
    }
}

/// `aten::mm` of `aten::mm, seq = 4, op_id = 17`, which is how PyTorch names operators in NVTX.
pub fn nvtx_operator(range: &str) -> Option<&str> {
    let (operator, rest) = range.split_once(", ")?;
    ["op_id = ", "seq = ", "sizes = "].iter().any(|key| rest.starts_with(key)).then_some(operator)
}

/// Without the number of a step or of an NVTX operator.
pub fn bare_name(name: &str, kind: SpanKind) -> &str {
    match kind_of(name).unwrap_or(kind) {
        SpanKind::ProfileStep => name.split_once('#').map_or(name, |(bare, _)| bare),
        _ => nvtx_operator(name).unwrap_or(name),
    }
}
