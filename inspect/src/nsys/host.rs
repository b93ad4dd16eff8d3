//! The tables of events on the host: API calls, NVTX, libraries' calls and allocations.

use rusqlite::types::ValueRef;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};
use trace_model::{
    Api, ApiDomain, Call, MemoryEvent, MemoryEventKind, MemoryKind, RangeName, Span, SpanKind,
};

use super::database::{Database, Row};
use super::device::memory_kind;
use super::{Session, low_half, process_of};
use crate::{Cause, Process};

const DRIVER_CLASS: u32 = 1;
/// Repeats a call, to give it a backtrace.
const BACKTRACE_CLASS: u32 = 67;

const THREAD_NAME: i64 = 39;
const DOMAIN_NAME: i64 = 75;
/// Each of NVTX's, and of the text files that nsys imports.
const MARKS: [i64; 2] = [34, 65];
const RANGES: [i64; 4] = [59, 60, 70, 71];

const LIBRARY_CALLS: [(&str, SpanKind); 6] = [
    ("CUBLAS_EVENTS", SpanKind::Operator),
    ("CUDNN_EVENTS", SpanKind::Operator),
    ("MPI_COLLECTIVES_EVENTS", SpanKind::Communication),
    ("MPI_P2P_EVENTS", SpanKind::Communication),
    ("MPI_START_WAIT_EVENTS", SpanKind::Communication),
    ("MPI_OTHER_EVENTS", SpanKind::Communication),
];

pub(super) fn read(database: &Database, session: &mut Session) -> Result<(), Cause> {
    calls(database, session)?;
    nvtx(database, session)?;
    for (table, kind) in LIBRARY_CALLS {
        database.each_row(table, "start end globalTid nameId textId", |row| {
            if let Some(((start, end, thread), recorded, strings)) = session.locate(&row) {
                let name = recorded.name(row.integer(3).or(row.integer(4)), strings);
                let span = Span { start, end, thread, name, fields: None, kind };
                recorded.process.events.spans.push(span);
            }
        })?;
    }
    allocations(database, session)
}

fn calls(database: &Database, session: &mut Session) -> Result<(), Cause> {
    let mut apis = FxHashMap::default();
    let columns = "start end globalTid correlationId nameId eventClass";
    database.each_row("CUPTI_ACTIVITY_KIND_RUNTIME", columns, |row| {
        let (name, class) = (row.integer(4), row.number(5));
        if class == BACKTRACE_CLASS {
            return;
        }
        let Some(((start, end, thread), recorded, strings)) = session.locate(&row) else { return };
        let Process { dictionary, events, .. } = &mut recorded.process;
        let api = *apis.entry((dictionary.identity(), name, class)).or_insert_with(|| {
            let domain = if class == DRIVER_CLASS { ApiDomain::Driver } else { ApiDomain::Runtime };
            let name = dictionary.name(without_version(&strings.get(name)));
            dictionary.api(Api { name, domain, callback_id: 0, args: None })
        });
        events.calls.push(Call { start, end, thread, correlation: row.number(3), api });
    })
}

/// `cudaLaunchKernel` of `cudaLaunchKernel_v7000`. The driver's own `_v2` is part of the name.
fn without_version(function: &str) -> &str {
    let is_release = |text: &str| text.parse::<u32>().is_ok_and(|release| release >= 1000);
    function
        .rsplit_once("_v")
        .filter(|(_, text)| is_release(text))
        .map_or(function, |(name, _)| name)
}

fn nvtx(database: &Database, session: &mut Session) -> Result<(), Cause> {
    const COLUMNS: &str = "start end globalTid eventType text textId domainId category jsonText \
        jsonTextId uint64Value int64Value uint32Value int32Value doubleValue floatValue";
    // A domain is created before it is used.
    let mut domains = FxHashMap::default();
    database.each_row("NVTX_EVENTS", COLUMNS, |row| {
        let (id, event_type) = (row.wide_number(2), row.integer(3).unwrap_or(RANGES[0]));
        let domain = (process_of(id), row.number(6));
        let text =
            || row.text(4).unwrap_or_else(|| session.strings.get(row.integer(5))).into_owned();
        let kind = match event_type {
            _ if RANGES.contains(&event_type) => SpanKind::UserDefined,
            _ if MARKS.contains(&event_type) => SpanKind::Mark,
            DOMAIN_NAME => return drop(domains.insert(domain, text())),
            THREAD_NAME => return drop(session.thread_names.insert(id, text())),
            _ => return,
        };
        let Some(((start, end, thread), recorded, strings)) = session.locate(&row) else { return };
        let text = row.text(4).unwrap_or_else(|| strings.get(row.integer(5)));
        // PyTorch's stay whole, with their ids, and count among the ranges as they do in nsys.
        let packed = RangeName::split(&text).filter(|it| !it.is_from_pytorch && !kind.is_instant());
        let (name, kind, mut fields) =
            packed.map_or((&*text, kind, Map::new()), |it| (it.name, it.kind, it.fields));
        let json = row.text(8).or_else(|| row.integer(9).map(|id| strings.get(Some(id))));
        fields
            .extend(json.iter().flat_map(|json| serde_json::from_str::<Map<_, _>>(json)).flatten());
        let known = [
            ("domain", domains.get(&domain).map(|name| name.as_str().into())),
            ("category", row.integer(7).filter(|&category| category != 0).map(Value::from)),
            ("payload", payload(&row)),
        ];
        fields.extend(known.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        let Process { dictionary, events, .. } = &mut recorded.process;
        let name = dictionary.name(name);
        let fields =
            (!fields.is_empty()).then(|| dictionary.name(&Value::from(fields).to_string()));
        let end = if kind.is_instant() { start } else { end };
        events.spans.push(Span { start, end, thread, name, fields, kind });
    })
}

fn payload(row: &Row) -> Option<Value> {
    const UNSIGNED: usize = 10;
    (UNSIGNED..UNSIGNED + 6).find_map(|column| match row.value(column) {
        ValueRef::Integer(number) if column == UNSIGNED => Some((number as u64).into()),
        ValueRef::Integer(number) => Some(number.into()),
        ValueRef::Real(number) => Some(number.into()),
        _ => None,
    })
}

/// From `--cuda-memory-usage`. They name no thread, so they go to the main one.
fn allocations(database: &Database, session: &mut Session) -> Result<(), Cause> {
    let columns = "start end globalPid deviceId address bytes memKind memoryOperationType";
    database.each_row("CUDA_GPU_MEMORY_USAGE_EVENTS", columns, |row| {
        let Some(((time, ..), recorded, _)) = session.locate(&row) else { return };
        let place = match memory_kind(row.integer(6)) {
            MemoryKind::Pageable | MemoryKind::Pinned => "CPU".to_owned(),
            _ => format!("GPU:{}", row.number(3)),
        };
        let (bytes, is_free) = (row.integer(5).unwrap_or(0), row.number(7) == 1);
        recorded.process.events.memory.push(MemoryEvent {
            time,
            thread: low_half(process_of(row.wide_number(2))),
            kind: if is_free { MemoryEventKind::Free } else { MemoryEventKind::Allocate },
            address: row.wide_number(4),
            increase_bytes: if is_free { bytes.saturating_neg() } else { bytes },
            place: recorded.process.dictionary.name(&place),
            current_allocated: 0,
            current_reserved: 0,
            peak_allocated: 0,
            peak_reserved: 0,
        });
    })?;
    for recorded in session.processes.values_mut() {
        let events = &mut recorded.process.events.memory;
        events.sort_by_key(|event| event.time);
        let mut levels = FxHashMap::<_, (u64, u64)>::default();
        for event in events {
            let (current, peak) = levels.entry(event.place).or_default();
            *current = current.saturating_add_signed(event.increase_bytes);
            *peak = *current.max(peak);
            (event.current_allocated, event.peak_allocated) = (*current, *peak);
        }
    }
    Ok(())
}
