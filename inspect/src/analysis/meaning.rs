//! What the names of spans, calls and device work say about them.

use trace_model::{CopyKind, Detail, Dictionary, Enqueues, MemoryKind, SpanKind, Work};

use super::Job;
use super::labels::{Label, without_numbers};
use crate::conventions::{bare_name, kind_of, nvtx_operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    DataLoading,
    Forward,
    Backward,
    /// A node of PyTorch's autograd engine: the backward pass, where no range marks it.
    Autograd,
    Optimizer,
    Communication,
}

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
    pub phase: Option<Phase>,
}

impl Role {
    pub fn of(name: &str, kind: SpanKind, job: &Job) -> Role {
        use SpanKind::*;
        let operator = nvtx_operator(name).filter(|_| kind == UserDefined);
        let is_plain = matches!(kind, UserDefined | PythonUserDefined | Operator);
        let kind = kind_of(name).filter(|_| is_plain).unwrap_or(kind);
        let bare = bare_name(name, kind);
        let is_operator = kind == Operator || kind == UserDefined && operator.is_some();
        let phase = match kind {
            Dataloader => Some(Phase::DataLoading),
            Forward => Some(Phase::Forward),
            Backward => Some(Phase::Backward),
            Optimization => Some(Phase::Optimizer),
            Communication => Some(Phase::Communication),
            PythonFunction => phase_of_function(bare),
            _ if is_operator => phase_of_operator(bare),
            UserDefined | PythonUserDefined => phase_of_range(bare),
            _ => None,
        };
        let is_step =
            job.scope.step.as_ref().map_or(kind == ProfileStep, |step| step.is_match(name));
        let is_range = !matches!(kind, Operator | PythonFunction) && !kind.is_instant();
        let label = job.labels.of(if job.scope.exact_names { name } else { bare });
        let has_family = is_step || is_range && !is_operator;
        Role {
            label,
            family: if has_family { job.labels.of(&without_numbers(bare)) } else { label },
            is_optimizer_step: kind == Optimization,
            is_step: is_step && !kind.is_instant(),
            is_operator,
            is_range,
            phase,
        }
    }
}

fn phase_of_function(name: &str) -> Option<Phase> {
    if name.contains("/dataloader.py(") && name.ends_with("__next__") {
        Some(Phase::DataLoading)
    } else {
        name.starts_with("nn.Module: ").then_some(Phase::Forward)
    }
}

fn phase_of_operator(name: &str) -> Option<Phase> {
    let is_node =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit()).ends_with("Backward");
    if is_node || name.starts_with("autograd::engine::") || name.starts_with("torch::autograd::") {
        Some(Phase::Autograd)
    } else if name.starts_with("Optimizer.") {
        Some(Phase::Optimizer)
    } else {
        // Kineto before 2022 gives every range as an operator.
        phase_of_range(name).filter(|_| name.starts_with("##") || name.ends_with(".forward"))
    }
}

/// A range that names two phases, such as `forward-backward`, is neither.
fn phase_of_range(name: &str) -> Option<Phase> {
    const WORDS: &[(Phase, &[&str])] = &[
        (
            Phase::DataLoading,
            &[
                "dataloader",
                "data loader",
                "dataloading",
                "data loading",
                "data load",
                "load data",
                "next batch",
                "get batch",
                "load batch",
                "fetch batch",
                "batch generator",
            ],
        ),
        (Phase::Forward, &["forward", "fwd"]),
        (Phase::Backward, &["backward", "bwd"]),
        (Phase::Optimizer, &["optimizer", "optimiser", "optim"]),
    ];
    let words =
        format!(" {} ", name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), " "));
    let has = |phrase: &&str| {
        let is_whole =
            |at: usize| words[..at].ends_with(' ') && words[at + phrase.len()..].starts_with(' ');
        words.match_indices(phrase).any(|(at, _)| is_whole(at))
    };
    if words.trim() == "data" {
        return Some(Phase::DataLoading);
    }
    if name.starts_with("MPI_") {
        return Some(Phase::Communication);
    }
    let mut named = WORDS.iter().filter(|(_, phrases)| phrases.iter().any(has));
    let phase = named.next()?.0;
    (named.next().is_none() && !["pre", "post"].iter().any(has)).then_some(phase)
}

/// Why a call can keep its thread from launching more work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// It waits for the device.
    Sync,
    /// It uploads from pageable memory, through a buffer of the driver's.
    Copy,
    Allocation,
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
        } else if has(&["Synchronize"]) || has(&["Memcpy"]) && !has(&["Async"]) {
            Some(Blocks::Sync)
        } else {
            has(&allocators).then_some(Blocks::Allocation)
        };
        Function {
            label: job.labels.of(name),
            blocks,
            launches: Enqueues::of(name) != Enqueues::Nothing,
            launches_graph: has(&["GraphLaunch"]),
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

/// What the analyses need to know of a [`Work`].
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// Demangled.
    pub label: Label,
    pub activity: Activity,
    pub device: u32,
    pub stream: u32,
    /// For a copy to or from pageable memory: how it holds up its call.
    pub pageable: Option<Blocks>,
}

impl Task {
    /// `None` for a wait, which is no work.
    pub fn of(work: &Work, dictionary: &Dictionary, job: &Job) -> Option<Task> {
        let (label, communicates) = job.kernel(&dictionary[work.name]);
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
        Some(Task { label, activity, device: work.device, stream: work.stream, pageable })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_a_phase_if_it_names_just_one() {
        for (name, phase) in [
            ("## forward ##", Some(Phase::Forward)),
            ("DistributedDataParallel.forward", Some(Phase::Forward)),
            ("loss.backward()", Some(Phase::Backward)),
            ("get_batch", Some(Phase::DataLoading)),
            ("Optimizer.zero_grad#SGD.zero_grad", Some(Phase::Optimizer)),
            ("forward-backward", None),
            ("FSDP::pre_forward", None),
            ("feedforward", None),
            ("sparse_data_dist", None),
        ] {
            assert_eq!(phase_of_range(name), phase, "{name}");
        }
    }
}
