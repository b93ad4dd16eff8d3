//! Each step, with its critical path.

use super::Answer;
use super::grouped::{PROCESS, Query, process_cells};
use crate::analysis::Refusal;
use crate::analysis::critical_path::{CriticalPaths, Path};
use crate::analysis::scene::Needs;
use crate::cells;
use crate::table::Table;

pub fn steps(query: &Query) -> Result<Answer, Refusal> {
    let digests = query.read(|scan| {
        let mut paths = CriticalPaths::default();
        scan.run(Needs::Steps, |scene| paths.window(scene))?;
        Ok(Vec::from_iter(scan.steps().timed().map(|(id, step, _)| paths.of(id, step))))
    })?;
    let mut table = Table::new(&format!(
        "{PROCESS} step time_ns host_ns launch_ns compute_ns comm_ns copy_ns? backlog_ns? path_ns? kernels? \
         kernel_ns? start_ns? span_ns? name?"
    ));
    let mut notes = Vec::from_iter(digests.step_rule());
    for (process, named) in digests.processes.iter().zip(process_cells(&digests)) {
        for ((_, step, time), &Path(links)) in process.steps.timed().zip(&process.found) {
            let [backlog, host, launch, compute, comm, copy] = links;
            let path = cells![
                step.number,
                time,
                host,
                launch,
                compute,
                comm,
                copy,
                backlog,
                links.iter().sum::<u64>()
            ];
            let (start, kind) = (step.start_ns.saturating_sub(digests.start_ns), step.kind);
            let rest = cells![
                step.kernels,
                step.kernel_ns,
                start,
                step.span_ns(),
                kind.map(|kind| query.job.labels.text(kind))
            ];
            table.push(named.clone().into_iter().chain(path).chain(rest));
        }
    }
    if digests.processes.iter().any(|process| process.steps.paced_by_device) {
        notes.push("The GPU runs far behind the host, so a step's time is from the end of the work before to that of its own.".to_owned());
    }
    Ok(Answer { table, notes, warnings: digests.warnings })
}
