//! A layer that records a program's [`tracing`](https://docs.rs/tracing) spans and events.

use std::fmt;
use std::thread::{self, ThreadId};

use serde_json::{Map, Value};
use trace_model::SpanKind;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::{Fields, SpanGuard, is_recording};

/// Makes a span of each stretch that a `tracing` span is entered for, and a mark of each event.
///
/// An async span is entered once for each poll, on whichever thread runs it, so work launched by
/// other tasks in between is never its own. Its pieces share their name and fields: add them up.
///
/// ```
/// use kerntape::GpuWork;
/// use tracing_subscriber::prelude::*;
///
/// let subscriber = tracing_subscriber::registry().with(kerntape::TracingLayer::new());
/// let _default = tracing::subscriber::set_default(subscriber);
///
/// let profiler = kerntape::Profiler::builder().start()?;
/// tracing::info_span!("decode", request = 7).in_scope(|| { /* launch kernels */ });
/// let trace = profiler.stop()?;
///
/// assert_eq!(trace.span("decode").unwrap().field("request").unwrap(), 7);
/// let work: GpuWork = trace.spans_named("decode").map(|piece| piece.gpu()).sum();
/// println!("{work}");
/// # Ok::<(), kerntape::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TracingLayer;

impl TracingLayer {
    /// It records while a [`Profiler`](crate::Profiler) does.
    pub fn new() -> TracingLayer {
        TracingLayer
    }
}

/// Kept with each span, also while nothing records: a long-lived one may be entered later.
#[derive(Default)]
struct Recorded {
    values: Values,
    /// A span can be entered on several threads at once, and again on one.
    entered: Vec<(ThreadId, SpanGuard)>,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        if !attributes.is_empty() {
            let mut values = Values::default();
            attributes.record(&mut values);
            edit(id, &context, |_, recorded| recorded.values = values);
        }
    }

    fn on_record(&self, id: &Id, record: &Record, context: Context<S>) {
        // Formatting runs the program's code, so the span is not locked for it.
        let mut values = Values::default();
        record.record(&mut values);
        edit(id, &context, |_, recorded| recorded.values.0.append(&mut values.0));
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        if is_recording() {
            edit(id, &context, |name, recorded| {
                let guard = SpanGuard::begin(SpanKind::UserDefined, name, recorded.values.fields());
                recorded.entered.push((thread::current().id(), guard));
            });
        }
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(Recorded { entered, .. }) = span.extensions_mut().get_mut()
            && let Some(last) = entered.iter().rposition(|(on, _)| *on == thread::current().id())
        {
            drop(entered.remove(last));
        }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if is_recording() {
            let mut values = Values::default();
            event.record(&mut values);
            let message = values.0.remove("message");
            let name = message.as_ref().and_then(Value::as_str).unwrap_or(event.metadata().name());
            drop(SpanGuard::begin(SpanKind::Mark, name, values.fields()));
        }
    }
}

fn edit<S>(id: &Id, context: &Context<S>, change: impl FnOnce(&str, &mut Recorded))
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let Some(span) = context.span(id) else { return };
    let mut extensions = span.extensions_mut();
    if extensions.get_mut::<Recorded>().is_none() {
        extensions.insert(Recorded::default());
    }
    if let Some(recorded) = extensions.get_mut() {
        change(span.name(), recorded);
    }
}

#[derive(Default)]
struct Values(Map<String, Value>);

impl Values {
    fn fields(&self) -> Fields {
        self.0.iter().fold(Fields::new(), |fields, (key, value)| fields.with(key, value))
    }
}

macro_rules! keep_as_json {
    ($($method:ident($type:ty);)*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.0.insert(field.name().into(), value.into());
        }
    )*};
}

impl Visit for Values {
    keep_as_json! {
        record_bool(bool);
        record_i64(i64);
        record_u64(u64);
        record_f64(f64);
        record_str(&str);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
