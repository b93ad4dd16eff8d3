//! What the names of spans, calls and device work say about them.

use trace_model::conventions::{
    Meaning, Pause, Phase, launches_graph, waits_for_device, without_numbers,
};
use trace_model::{CopyKind, Detail, Dictionary, Enqueues, MemoryKind, SpanKind, Work};

use super::Job;
use super::labels::Label;
use crate::wording::function_name;

/// What a span is to the analyses.
#[derive(Clone, Copy, Debug)]
pub struct Role {
    pub label: Label,
    /// For a range or a step, its name without numbers.
    pub family: Label,
    /// By a profiler's mark, or else by the pattern for steps if there is one.
    pub is_step: bool,
    pub is_optimizer_step: bool,
    pub is_operator: bool,
    /// An operator that came as an NVTX range is both.
    pub is_range: bool,
    /// It lies in every collective of PyTorch's, and would hide which one that is.
    is_bookkeeping: bool,
    pub says_prefill: bool,
    pub phase: Option<Phase>,
    pub pause: Option<Pause>,
}

impl Role {
    pub fn of(name: &str, kind: SpanKind, job: &Job) -> Role {
        let Meaning { kind, is_operator, is_range, phase, pause, bare, .. } =
            Meaning::of(name, kind);
        let is_step = job
            .scope
            .step
            .as_ref()
            .map_or(kind == SpanKind::ProfileStep, |step| step.is_match(name));
        let label = job.labels.of(if job.scope.exact_names { name } else { bare });
        let has_family = is_step || is_range && !is_operator;
        Role {
            label,
            family: if has_family { job.labels.of(&without_numbers(bare)) } else { label },
            is_optimizer_step: kind == SpanKind::Optimization,
            is_step: is_step && !kind.is_instant(),
            is_operator,
            is_range,
            is_bookkeeping: bare == "record_param_comms",
            says_prefill: has_family && says_prefill(name),
            phase,
            pause,
        }
    }

    /// An operator that time can be put down to.
    pub fn is_telling_operator(&self) -> bool {
        self.is_operator && !self.is_bookkeeping
    }

    /// A range of the program's own, and no step.
    pub fn is_plain_range(&self) -> bool {
        self.is_range && !self.is_operator && !self.is_step
    }
}

/// vLLM names each step after how many of its requests are in their context phase.
fn says_prefill(name: &str) -> bool {
    let contexts = name.strip_prefix("execute_").and_then(|rest| rest.split_once("context_"));
    name.to_lowercase().contains("prefill")
        || contexts.is_some_and(|(_, count)| !count.starts_with('0'))
}

/// Why a call can keep its thread from launching more work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// It waits for the device.
    Sync,
    /// It uploads from pageable memory, through a buffer of the driver's.
    Copy,
    Allocation,
    /// It compiles or loads code for the device.
    Loading,
}

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub label: Label,
    pub blocks: Option<Blocks>,
    pub launches: bool,
    pub launches_graph: bool,
}

impl Function {
    pub fn of(name: &str, job: &Job) -> Function {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let allocators = [
            "alloc",
            "Alloc",
            "Free",
            "HostRegister",
            "HostUnregister",
            "MemCreate",
            "MemRelease",
            "MemMap",
            "MemUnmap",
            "MemSetAccess",
        ];
        let blocks = if has(&["Graph"]) {
            None
        } else if waits_for_device(name) {
            Some(Blocks::Sync)
        } else if has(&["ModuleLoad", "LibraryLoad", "LinkComplete"]) {
            Some(Blocks::Loading)
        } else {
            has(&allocators).then_some(Blocks::Allocation)
        };
        Function {
            label: job.labels.of(name),
            blocks,
            launches: Enqueues::of(name) != Enqueues::Nothing,
            launches_graph: launches_graph(name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Compute,
    Communication,
    /// A copy or a memset.
    Transfer,
    /// A graph that was recorded without its kernels.
    Graph,
}

impl Activity {
    pub fn key(self) -> &'static str {
        match self {
            Activity::Compute => "compute",
            Activity::Communication => "communication",
            Activity::Transfer => "copy",
            Activity::Graph => "graph",
        }
    }

    pub fn is_kernel(self) -> bool {
        matches!(self, Activity::Compute | Activity::Communication)
    }
}

/// What a kernel's name says.
#[derive(Clone, Copy, Debug)]
pub struct KernelName {
    /// Demangled.
    pub label: Label,
    /// Its function, without arguments or numbers.
    pub family: Label,
    pub communicates: bool,
    pub says_prefill: bool,
}

impl KernelName {
    pub fn of(recorded: &str, job: &Job) -> KernelName {
        let name = trace_model::demangle(recorded);
        let function = function_name(&name);
        KernelName {
            label: job.labels.of(&name),
            family: job.labels.of(&without_numbers(&function)),
            communicates: job.scope.kernels.communicates(&name),
            says_prefill: says_prefill(&function),
        }
    }
}

/// What the analyses need to know of a [`Work`].
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// Demangled.
    pub label: Label,
    pub family: Label,
    pub says_prefill: bool,
    pub activity: Activity,
    pub device: u32,
    pub stream: u32,
    /// For a copy to or from pageable memory: how it holds up its call.
    pub pageable: Option<Blocks>,
}

impl Task {
    /// `None` for a wait, which is no work.
    pub fn of(work: &Work, dictionary: &Dictionary, job: &Job) -> Option<Task> {
        let KernelName { label, family, communicates, says_prefill } =
            job.kernel(&dictionary[work.name]);
        let activity = match work.detail {
            Detail::Kernel(_) if communicates => Activity::Communication,
            Detail::Kernel(_) => Activity::Compute,
            Detail::Memcpy(_) | Detail::Memset(_) => Activity::Transfer,
            Detail::Graph => Activity::Graph,
            Detail::Wait(_) => return None,
        };
        let pageable = match work.detail {
            Detail::Memcpy(copy) if copy.kind == CopyKind::HostToHost => None,
            Detail::Memcpy(copy) if copy.source == MemoryKind::Pageable => Some(Blocks::Copy),
            Detail::Memcpy(copy) if copy.destination == MemoryKind::Pageable => Some(Blocks::Sync),
            _ => None,
        };
        Some(Task {
            label,
            family,
            says_prefill,
            activity,
            device: work.device,
            stream: work.stream,
            pageable,
        })
    }
}
