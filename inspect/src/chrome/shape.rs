//! All of an event but its figures, in the terms of our model.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use trace_model::{Api, ApiId, Dictionary, MemoryEventKind, NameId, SpanKind, Supplement, WorkId};

use super::args::Args;
use super::class::{Class, Phase, is_async};
use super::ids::{EXTRA_LANES, id};
use super::json::Event;
use super::value::Value;
use super::{details, xprof};
use crate::Keep;

pub(super) struct Shape {
    pub pid: u64,
    pub tid: u64,
    /// Differs from `tid` on our writer's extra lanes.
    pub thread: u64,
    /// The `tid`, if that is a name.
    pub thread_name: Option<String>,
    pub phase: Phase,
    /// For an async event: what, beside its id, it shares with those that it belongs to.
    pub async_scope: Option<u64>,
    /// Whether its category says that its `pid` is a recorded process.
    pub is_on_host: bool,
    pub body: Body,
}

pub(super) enum Body {
    /// It has no phase, so it may be no trace event at all.
    Unknown,
    Ignored,
    ProcessName(String),
    ThreadName(String),
    Span(Label),
    /// xprof writes a launch and its work alike. Only their process's name tells them apart.
    SpanOrWork(Label, WorkId),
    Counters(Vec<Label>),
    End(Label),
    Call(ApiId),
    Device(WorkId),
    Memory(NameId, Option<MemoryEventKind>),
    Supplement(Box<Supplement>),
}

#[derive(Clone, Copy)]
pub(super) struct Label {
    pub name: NameId,
    pub fields: Option<NameId>,
    pub kind: SpanKind,
}

/// What is known of an event beside its text.
pub(super) struct Context<'a> {
    pub class: Class,
    pub name: Cow<'a, str>,
    pub args: Args<'a>,
    pub has_correlation: bool,
    pub keep: Keep,
}

impl Shape {
    pub fn of<'a>(event: &Event<'a>, context: Context<'a>, dictionary: &mut Dictionary) -> Shape {
        let tid = id(event.tid);
        let is_on_host = match context.class {
            Class::Span(_) | Class::Call(_) | Class::Memory | Class::Supplement => true,
            Class::Counter => event.cat.bare() == b"counter",
            _ => false,
        };
        let own_thread =
            (is_on_host && tid >= EXTRA_LANES).then(|| context.args.take("thread").integer());
        let is_named = event.tid.0.starts_with(b"\"") && event.tid.integer().is_none();
        // The older form, in capitals, pairs by name too.
        let name = event.ph.bare().iter().all(u8::is_ascii_uppercase).then_some(&context.name);
        let scope = || FxBuildHasher.hash_one((event.cat.text(), event.scope.text(), name));
        Shape {
            pid: id(event.pid),
            tid,
            thread: own_thread.flatten().map_or(tid, |thread| thread as u64),
            thread_name: is_named.then(|| event.tid.text().into()),
            phase: Phase::of(event),
            async_scope: is_async(event).then(scope),
            is_on_host,
            body: body(event, context, dictionary),
        }
    }
}

fn body<'a>(event: &Event<'a>, context: Context<'a>, dictionary: &mut Dictionary) -> Body {
    let Context { class, name, mut args, has_correlation, keep } = context;
    match class {
        Class::Ignored if event.ph.is_null() => Body::Unknown,
        Class::Ignored => Body::Ignored,
        Class::Metadata => match (&*name, event.arg("name").text()) {
            ("process_name", name) => Body::ProcessName(name.into()),
            ("thread_name", label) => Body::ThreadName(thread_name(&label).into()),
            _ => Body::Ignored,
        },
        Class::Span(kind) => Body::Span(span(event, kind, &name, &args, dictionary)),
        Class::OtherSpan(kind) => {
            args.add("cat", event.cat);
            let label = Label { name: dictionary.name(&name), fields: args.rest(dictionary), kind };
            match xprof::work(event, label, has_correlation, dictionary) {
                Some(work) => Body::SpanOrWork(label, work),
                None => Body::Span(label),
            }
        }
        Class::End => {
            let (name, fields) = (dictionary.name(&name), args.rest(dictionary));
            Body::End(Label { name, fields, kind: SpanKind::UserDefined })
        }
        Class::Counter => Body::Counters(counters(event, &name, dictionary)),
        Class::Call(domain) => {
            let (name, callback_id) = (dictionary.name(&name), args.number("cbid") as u32);
            let api = Api { name, domain, callback_id, args: args.rest(dictionary) };
            Body::Call(dictionary.api(api))
        }
        Class::Device(activity) => {
            if keep < Keep::AllArgs {
                details::DERIVED.iter().for_each(|key| _ = args.take(key));
            }
            let work = details::work(event, activity, &name, &args, dictionary);
            Body::Device(dictionary.work(work))
        }
        Class::Memory => {
            let (place, kind) = details::memory(event, dictionary);
            Body::Memory(place, kind)
        }
        Class::Supplement => Body::Supplement(Box::new(Supplement {
            op_id: args.number("op_id"),
            attributes: args.take("attributes").parse().unwrap_or_default(),
            ..supplement(&name, &args)
        })),
    }
}

/// Reads what our writer adds to Kineto's args.
fn span(
    event: &Event,
    kind: SpanKind,
    name: &str,
    args: &Args,
    dictionary: &mut Dictionary,
) -> Label {
    let stated = Some(event.arg("type")).filter(|kind| !kind.is_null());
    let stated = stated.and_then(|kind| kind.parse().ok()).inspect(|_| _ = args.take("type"));
    if !event.arg("input_dtypes").is_null() {
        // The supplement is also an event of its own.
        supplement(name, args);
    }
    let own = args.take("fields");
    let fields = match args.rest(dictionary) {
        None if !own.is_null() => Some(dictionary.name(&own.compact_text())),
        Some(_) if !own.is_null() => Args::of(event).rest(dictionary),
        rest => rest,
    };
    Label { name: dictionary.name(name), fields, kind: stated.unwrap_or(kind) }
}

pub(super) fn supplement(name: &str, args: &Args) -> Supplement {
    Supplement {
        op_type: name.to_owned(),
        input_shapes: args.take("input_shapes").parse().unwrap_or_default(),
        dtypes: args.take("input_dtypes").parse().unwrap_or_default(),
        callstack: args.take("callstack").text().into(),
        ..Supplement::default()
    }
}

/// Each arg is a series of its own.
fn counters(event: &Event, name: &str, dictionary: &mut Dictionary) -> Vec<Label> {
    let id = if event.id.is_null() { String::new() } else { format!("[{}]", event.id.text()) };
    let mut series = event.args.clone();
    series.sort_by_key(|&(key, _)| key);
    let sample = |(key, value): (&[u8], Value)| {
        let name = match key {
            b"value" => format!("{name}{id}"),
            _ => format!("{name}{id} {}", String::from_utf8_lossy(key)),
        };
        let mut fields = "{\"value\":".to_owned();
        // Chrome takes numbers in quotes.
        Some(Value(value.bare()))
            .filter(|bare| bare.parse::<serde_json::Number>().is_ok())
            .unwrap_or(value)
            .write_compact(&mut fields);
        let fields = Some(dictionary.name(&(fields + "}")));
        Label { name: dictionary.name(&name), fields, kind: SpanKind::Counter }
    };
    series.into_iter().map(sample).collect()
}

/// Kineto labels a thread `thread 12 (name)`, or `thread 12` if it has no name.
fn thread_name(label: &str) -> &str {
    let numbered =
        label.strip_prefix("thread ").map(|rest| rest.split_once(' ').unwrap_or((rest, "")));
    match numbered {
        Some((id, rest)) if id.parse::<i128>().is_ok() => {
            rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(rest)
        }
        _ => label,
    }
}
