//! The top of a page: its main figures, and the findings.

use std::collections::BTreeSet;

use serde::Serialize;

use super::texts::{Text, Texts};
use crate::analysis::noise::median;
use crate::diff::{Diff, Outcome};
use crate::summary::{Device, Finding, FindingKind, Summary};
use crate::wording::{count, duration, percent};

const MOST_FACTS: usize = 12;
const MOST_ALIKE: usize = 8;

#[derive(Serialize)]
pub struct Fact {
    figure: String,
    caption: Vec<Text>,
    outcome: Option<Outcome>,
}

/// Those of one kind, the worst first.
#[derive(Serialize)]
pub struct Findings {
    kind: FindingKind,
    messages: Vec<Text>,
    count: usize,
    advice: Option<Text>,
    at_stake_ns: Option<u64>,
}

pub fn of_run(summary: &Summary, texts: &mut Texts) -> Vec<Fact> {
    let gpus = || summary.devices().map(|(_, device)| device);
    let sum = |time: fn(&Device) -> u64| gpus().map(time).fold(0, u64::saturating_add);
    let processes = count(summary.processes.len() as u64, "process", "processes");
    let models = BTreeSet::from_iter(gpus().filter_map(|gpu| gpu.name.as_deref()));
    let mut facts = vec![(
        count(gpus().count() as u64, "GPU", "GPUs"),
        if models.is_empty() { processes } else { Vec::from_iter(models).join(", ") },
    )];

    let steps = || summary.processes.iter().filter_map(|process| process.steps.first());
    if let Some(usual) = median(steps().map(|it| it.median_ns).collect()) {
        let most = steps().map(|it| it.count).fold(0, u64::max);
        let caption = if most > 1 { &format!("median of {most} steps") } else { "the only step" };
        facts.push((duration(usual), caption.to_owned()));
    }
    if let Some(longest) = gpus().map(|gpu| gpu.span_ns).max().filter(|&span| span > 0) {
        let whole = sum(|it| it.span_ns);
        facts.push((
            percent(sum(|it| it.busy_ns), whole),
            format!("busy, over {}", duration(longest)),
        ));
        if sum(|it| it.comm_ns) > 0 {
            let exposed = percent(sum(|it| it.exposed_comm_ns), whole);
            facts.push((exposed, "in exposed communication".to_owned()));
        }
        let totals = summary.processes.iter().map(|process| (process.kernels, process.kernel_ns));
        let (kernels, time) = totals.fold((0_u64, 0_u64), |(kernels, time), more| {
            (kernels.saturating_add(more.0), time.saturating_add(more.1))
        });
        facts.push((duration(time), format!("in {}", count(kernels, "kernel", "kernels"))));
    }
    let fact = |(figure, caption): (String, String)| Fact {
        figure,
        caption: vec![texts.sentence(&caption)],
        outcome: None,
    };
    facts.into_iter().map(fact).collect()
}

pub fn of_diff(diff: &Diff, texts: &mut Texts) -> Vec<Fact> {
    let facts = diff.comparisons.iter().take(MOST_FACTS).map(|it| {
        let [before, after] = [it.before_ns, it.after_ns].map(|it| duration(it.unsigned_abs()));
        let lines =
            [format!("{}: {}", it.title(), it.outcome.words()), format!("{before} to {after}")];
        Fact {
            figure: format!("{:+.1}%", 100.0 * it.change_share),
            caption: lines.iter().map(|line| texts.sentence(line)).collect(),
            outcome: Some(it.outcome),
        }
    });
    facts.collect()
}

pub fn findings(summary: &Summary, texts: &mut Texts) -> Vec<Findings> {
    let mut kinds = Vec::<Vec<&Finding>>::new();
    for finding in summary.findings.iter().filter(|finding| !finding.is_explained) {
        match kinds.iter_mut().find(|alike| alike[0].kind == finding.kind) {
            Some(alike) => alike.push(finding),
            None => kinds.push(vec![finding]),
        }
    }
    let shown = |alike: Vec<&Finding>| Findings {
        kind: alike[0].kind,
        messages: alike.iter().take(MOST_ALIKE).map(|it| texts.sentence(&it.message)).collect(),
        count: alike.len(),
        advice: alike[0].advice.map(|advice| texts.sentence(advice)),
        at_stake_ns: alike[0].at_stake_ns,
    };
    kinds.into_iter().map(shown).collect()
}
