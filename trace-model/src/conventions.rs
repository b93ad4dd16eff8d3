//! What frameworks mean by the names that they give to their ranges, and CUDA by those of its calls.

use crate::{RangeName, SpanKind};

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

/// Host code that holds a job up wherever it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pause {
    GarbageCollection,
    Compilation,
}

/// What a span's name and kind say about it.
#[derive(Clone, Copy, Debug)]
pub struct Meaning<'a> {
    /// Without what PyTorch and XLA pack into the name of an NVTX range.
    pub name: &'a str,
    /// Also without the number of a step.
    pub bare: &'a str,
    /// The kind that its name stands for, or else its own.
    pub kind: SpanKind,
    pub is_operator: bool,
    /// An operator that came as an NVTX range is both.
    pub is_range: bool,
    pub phase: Option<Phase>,
    pub pause: Option<Pause>,
}

impl<'a> Meaning<'a> {
    pub fn of(recorded: &'a str, kind: SpanKind) -> Self {
        use SpanKind::*;
        let packed = RangeName::split(recorded);
        let name = packed.as_ref().map_or(recorded, |packed| packed.name);
        let is_plain = matches!(kind, UserDefined | PythonUserDefined | Operator);
        let kind = kind_by_name(name).filter(|_| is_plain).unwrap_or(kind);
        let bare = match name.split_once('#') {
            Some((bare, _)) if kind == ProfileStep => bare,
            _ => name,
        };
        let is_operator = kind == Operator
            || kind == UserDefined && packed.is_some_and(|packed| packed.kind == Operator);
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
        let pause = match bare {
            "Python GC" => Some(Pause::GarbageCollection),
            "torch.compile" | "XlaCompile" | "backend_compile" => Some(Pause::Compilation),
            _ => bare.ends_with(" (dynamo_timed)").then_some(Pause::Compilation),
        };
        let is_range = !matches!(kind, Operator | PythonFunction) && !kind.is_instant();
        Meaning {
            name,
            bare,
            kind,
            is_operator,
            is_range,
            phase: phase.filter(|_| pause.is_none()),
            pause,
        }
    }
}

/// The kind of a range that PyTorch or TensorFlow has named.
pub fn kind_of(recorded: &str) -> Option<SpanKind> {
    kind_by_name(RangeName::split(recorded).map_or(recorded, |packed| packed.name))
}

fn kind_by_name(name: &str) -> Option<SpanKind> {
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

/// With `#` for each run of digits.
pub fn without_numbers(name: &str) -> String {
    let mut masked = String::new();
    for letter in name.chars() {
        if !letter.is_ascii_digit() {
            masked.push(letter);
        } else if !masked.ends_with('#') {
            masked.push('#');
        }
    }
    masked
}

/// Whether a call returns only once the device's work is done.
pub fn waits_for_device(function: &str) -> bool {
    let has = |part| function.contains(part);
    !has("Graph") && (has("Synchronize") || has("Memcpy") && !has("Async"))
}

pub fn launches_graph(function: &str) -> bool {
    function.contains("GraphLaunch")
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
    let is_nccl =
        name.strip_prefix("nccl").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    if is_nccl || name.starts_with("MPI_") {
        return Some(Phase::Communication);
    }
    let mut named = WORDS.iter().filter(|(_, phrases)| phrases.iter().any(has));
    let phase = named.next()?.0;
    (named.next().is_none() && !["pre", "post"].iter().any(has)).then_some(phase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvtx_ranges_of_pytorch_and_xla_mean_what_they_name() {
        for (recorded, bare, is_operator) in [
            ("aten::mm, seq = 4, op_id = 17, sizes = [[2, 2]]", "aten::mm", true),
            ("ProfilerStep#7, op_id = 1", "ProfilerStep", false),
            ("Thunk:#name=dot,hlo_op=fusion.1#", "fusion.1", true),
            ("XlaModule:#hlo_module=jit_step,program_id=3#", "jit_step", false),
            ("attention, seq = 512", "attention, seq = 512", false),
        ] {
            let meaning = Meaning::of(recorded, SpanKind::UserDefined);
            assert_eq!((meaning.bare, meaning.is_operator), (bare, is_operator));
        }
    }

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
