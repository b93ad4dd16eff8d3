//! What is particular to xprof's traces, which JAX and TensorFlow write.
//!
//! They have no categories. A process is a "plane", such as `/host:CPU` or `/device:GPU:0`. A GPU's
//! plane has its streams, and lanes derived from them that repeat the same time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_model::{
    Api, ApiDomain, Call, CopyKind, Detail, DeviceEvent, Dictionary, Kernel, Memcpy, MemoryKind,
    Memset, NameId, Span, SpanKind, Work, WorkId,
};

use super::collection::Group;
use super::ids::{id, made_up};
use super::json::Event;
use super::processes::adopt_rows;
use super::shape::Label;
use super::value::Value;

/// The work that the event is, or launches. [`hosts`] finds out which, and where.
pub(super) fn work(
    event: &Event,
    label: Label,
    has_correlation: bool,
    dictionary: &mut Dictionary,
) -> Option<WorkId> {
    let details = |key| Some(event.arg(key)).filter(|text| !text.is_null()).map(Value::text);
    let name = &dictionary[label.name];
    let detail = if let Some(details) = details("kernel_details") {
        Detail::Kernel(kernel(Details(&details)))
    } else if !has_correlation {
        return None;
    } else if name.starts_with("Memcpy") {
        Detail::Memcpy(memcpy(Details(&details("memcpy_details").unwrap_or_default()), name))
    } else if name.starts_with("Memset") {
        let text = details("memset_details").unwrap_or_default();
        let (bytes, memory) = (Details(&text).bytes(), Details(&text).memory("kind"));
        Detail::Memset(Memset { bytes, memory, value: 0 })
    } else {
        Detail::Graph
    };
    let number = |key| Value(event.arg(key).text().trim_start_matches('$').as_bytes()).integer();
    Some(dictionary.work(Work {
        name: label.name,
        device: 0,
        context: number("context_id").unwrap_or(0) as u32,
        stream: id(event.tid) as u32,
        graph: number("cuda_graph_id").unwrap_or(0) as u32,
        graph_node: 0,
        detail,
        args: label.fields,
    }))
}

/// Text such as `regs:38 grid:160,1,1`.
#[derive(Clone, Copy)]
struct Details<'a>(&'a str);

impl<'a> Details<'a> {
    /// Under the first of `keys` that it has, as they differ between releases.
    fn get(self, keys: &[&str]) -> &'a str {
        let mut pairs = self.0.split(' ').filter_map(|pair| pair.split_once(':'));
        pairs.find(|(key, _)| keys.contains(key)).map_or("", |(_, value)| value)
    }

    fn number(self, keys: &[&str]) -> u32 {
        self.get(keys).parse().unwrap_or(0)
    }

    fn bytes(self) -> u64 {
        self.get(&["size", "num_bytes"]).parse().unwrap_or(0)
    }

    fn memory(self, key: &str) -> MemoryKind {
        let label = self.get(&[key]).replace('_', " ");
        let mut kinds = MemoryKind::ALL.iter().copied();
        kinds.find(|kind| kind.label().eq_ignore_ascii_case(&label)).unwrap_or_default()
    }
}

fn kernel(details: Details) -> Kernel {
    let sides = |key| Value(format!("[{}]", details.get(&[key])).as_bytes()).sides();
    Kernel {
        grid: sides("grid"),
        block: sides("block"),
        static_shared_memory: details.number(&["static_shared", "shm", "group_mem"]),
        dynamic_shared_memory: details.number(&["dynamic_shared"]),
        registers_per_thread: details.number(&["regs"]),
        local_memory_per_thread: details.number(&["private_mem"]),
        ..Kernel::default()
    }
}

/// `name` is like `MemcpyH2D`.
fn memcpy(details: Details, name: &str) -> Memcpy {
    Memcpy {
        bytes: details.bytes(),
        kind: CopyKind::from_label(&name["Memcpy".len()..].replace('2', "to")),
        source: details.memory("kind_src"),
        destination: details.memory("kind_dst"),
        peers: None,
    }
}

/// The machine, which may be left out, and the rest of a plane's name.
pub(super) fn plane(group: &Group) -> Option<(&str, &str)> {
    let name = group.name.as_deref()?;
    let (machine, plane) = name.split_at(name.find("/host:").or_else(|| name.find("/device:"))?);
    Some((machine.trim(), plane))
}

fn gpu(plane: &str) -> Option<u32> {
    leading_number(plane.strip_prefix("/device:GPU:")?)
}

fn leading_number(text: &str) -> Option<u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// One process for each machine, named after it.
pub(super) fn hosts(
    groups: BTreeMap<u64, Group>,
    dictionary: &mut Dictionary,
) -> Vec<(u64, Group)> {
    let mut machines = BTreeMap::<String, Vec<(u64, String, Group)>>::new();
    for (pid, group) in groups {
        let (machine, name) = plane(&group).unwrap_or_default();
        let (machine, name) = (machine.to_owned(), name.to_owned());
        machines.entry(machine).or_default().push((pid, name, group));
    }
    let host = |(machine, mut planes): (String, Vec<(u64, String, Group)>)| {
        let cpu = planes.iter().position(|(_, name, _)| name.starts_with("/host:CPU"));
        let (pid, _, mut host) = cpu.map(|cpu| planes.remove(cpu)).unwrap_or_default();
        let mut steps = Steps::default();
        take_calls(&mut host, &mut steps, dictionary);
        // So its tracer of Python names them: `$api.py:3105 block_until_ready`.
        for span in host.events.spans.iter_mut().filter(|span| !span.kind.is_instant()) {
            if dictionary[span.name].starts_with('$') {
                span.kind = SpanKind::PythonFunction;
            }
        }
        for (pid, name, group) in planes {
            match gpu(&name).filter(|_| !group.doubles.is_empty()) {
                Some(gpu) => take_work(group, gpu, &mut host, &mut steps, dictionary),
                None => adopt_rows(&mut host, pid, group),
            }
        }
        steps.add_to(&mut host, dictionary);
        host.name = Some(machine);
        (pid, host)
    };
    machines.into_iter().map(host).filter(|(_, host)| !host.events.is_empty()).collect()
}

fn take_calls(host: &mut Group, steps: &mut Steps, dictionary: &mut Dictionary) {
    let mut is_call = vec![false; host.events.spans.len()];
    for (row, event) in host.doubles.iter().zip(&host.aside.device) {
        let span = host.events.spans[row.1];
        let name = &dictionary[span.name];
        let is_function =
            name.starts_with("cu") && !name.starts_with("cutlass") || name.starts_with("hip");
        // TensorFlow names a launch after its kernel.
        let is_kernel = matches!(dictionary[event.work].detail, Detail::Kernel(_));
        let name = match is_kernel && !(is_function && name.contains("Launch")) {
            true => dictionary.name("LaunchKernel"),
            false => span.name,
        };
        let api = dictionary.api(Api {
            name,
            domain: ApiDomain::Runtime,
            callback_id: 0,
            args: span.fields,
        });
        let Span { start, end, thread, .. } = span;
        let correlation = event.correlation.unwrap_or(0);
        host.events.calls.push(Call { start, end, thread, correlation, api });
        steps.launch(&span, dictionary);
        is_call[row.1] = true;
    }
    let mut is_call = is_call.into_iter();
    host.events.spans.retain(|_| is_call.next() == Some(false));
}

fn take_work(
    plane: Group,
    device: u32,
    host: &mut Group,
    steps: &mut Steps,
    dictionary: &mut Dictionary,
) {
    let lane = |tid: u64| plane.thread_names.get(&tid).map_or("", String::as_str);
    let mut placed = FxHashMap::default();
    for event in &plane.aside.device {
        let work = *placed.entry(event.work).or_insert_with(|| {
            let work = dictionary[event.work];
            let is_work =
                work.detail != Detail::Graph || dictionary[work.name].starts_with("CudaGraph");
            let stream = lane(work.stream.into()).strip_prefix("Stream #").and_then(leading_number);
            is_work.then(|| {
                dictionary.work(Work { device, stream: stream.unwrap_or(work.stream), ..work })
            })
        });
        host.events.device.extend(work.map(|work| DeviceEvent { work, ..*event }));
    }
    for span in plane.events.spans.iter().filter(|span| lane(span.thread) == "Steps") {
        steps.on_device(span, dictionary);
    }
}

/// A program can mark its steps on the host. Otherwise xprof derives them, on each GPU.
#[derive(Default)]
struct Steps {
    /// The `group_id` in some fields, which all events of one step share.
    groups: FxHashMap<Option<NameId>, Option<u64>>,
    first_launches: FxHashMap<u64, u64>,
    derived: BTreeMap<u64, Span>,
}

impl Steps {
    fn group(&mut self, span: &Span, dictionary: &Dictionary) -> Option<u64> {
        *self.groups.entry(span.fields).or_insert_with(|| number_in(span, "group_id", dictionary))
    }

    fn launch(&mut self, span: &Span, dictionary: &Dictionary) {
        if let Some(group) = self.group(span, dictionary) {
            let first = self.first_launches.entry(group).or_insert(span.start);
            *first = span.start.min(*first);
        }
    }

    fn on_device(&mut self, span: &Span, dictionary: &Dictionary) {
        if let Some(group) = self.group(span, dictionary) {
            let step = self.derived.entry(group).or_insert(*span);
            let launch = self.first_launches.get(&group).copied().unwrap_or(span.start);
            step.start = step.start.min(span.start).min(launch);
            step.end = step.end.max(span.end);
        }
    }

    fn add_to(self, host: &mut Group, dictionary: &mut Dictionary) {
        let (mut numbers, mut are_marked) = (FxHashMap::default(), false);
        for span in &mut host.events.spans {
            let number = numbers
                .entry(span.fields)
                .or_insert_with(|| number_in(span, "step_num", dictionary));
            if let Some(number) = *number {
                *span = step(*span, number, dictionary);
                are_marked = true;
            }
        }
        if are_marked || self.derived.is_empty() {
            return;
        }
        let thread = made_up("Steps");
        host.thread_names.insert(thread, "Steps".to_owned());
        let mut next_start = u64::MAX;
        for (group, span) in self.derived.into_iter().rev() {
            // The host runs ahead of the GPU.
            let end = span.end.min(next_start).max(span.start);
            host.events.spans.push(step(Span { thread, end, ..span }, group, dictionary));
            next_start = span.start;
        }
    }
}

/// Its name ends in its number.
fn step(span: Span, number: u64, dictionary: &mut Dictionary) -> Span {
    let name = &dictionary[span.name];
    let name = match name.parse::<u64>() {
        Ok(_) => format!("step {name}"),
        Err(_) if name.ends_with(|letter: char| letter.is_ascii_digit()) => name.to_owned(),
        Err(_) => format!("{name} {number}"),
    };
    Span { name: dictionary.name(&name), kind: SpanKind::ProfileStep, ..span }
}

fn number_in(span: &Span, key: &str, dictionary: &Dictionary) -> Option<u64> {
    let fields = dictionary.args(span.fields.filter(|&fields| dictionary[fields].contains(key)));
    Value(fields.get(key)?.to_string().as_bytes()).integer()?.try_into().ok()
}
