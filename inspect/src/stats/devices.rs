//! A row for each device of each process: how its time was filled, and how it stands among ranks.

use std::collections::BTreeMap;

use super::Answer;
use super::grouped::{PROCESS, Query, process_cells};
use crate::analysis::collectives::Collectives;
use crate::analysis::idle::Idle;
use crate::analysis::noise::median;
use crate::analysis::occupation::Occupation;
use crate::analysis::scene::Needs;
use crate::analysis::standing::{groups, standings};
use crate::analysis::timeline::Moment;
use crate::analysis::verdict::sentences;
use crate::analysis::{DeviceTimes, Digests, Refusal};
use crate::cells;
use crate::table::Table;
use crate::wording::share;

struct Found {
    devices: Vec<(u32, DeviceTimes)>,
    collectives: Collectives,
}

fn read(query: &Query) -> Result<Digests<Found>, Refusal> {
    query.read(|scan| {
        let info = scan.source.info();
        let (mut idle, mut collectives) =
            (Idle::new(info, false, u64::MAX), Collectives::new(info));
        let mut devices = BTreeMap::<u32, Occupation>::new();
        scan.run(Needs::Steps, |scene| {
            collectives.window(scene);
            idle.window(scene, |moment, gap| {
                if let Moment::Work(work) = moment {
                    devices.entry(work.task.device).or_default().add(work, gap.as_ref());
                }
            });
        })?;
        let used = devices.into_iter().filter(|(_, occupation)| !occupation.is_empty());
        Ok(Found {
            devices: used.map(|(id, occupation)| (id, occupation.times())).collect(),
            collectives,
        })
    })
}

pub fn devices(query: &Query) -> Result<Answer, Refusal> {
    let digests = read(query)?;
    let mut table = Table::new(&format!(
        "{PROCESS} device span_ns busy_ns idle_ns compute_ns comm_ns exposed_comm_ns? overlap_share? copy_ns? \
         exposed_copy_ns? kernel_share? graph_ns? not_recorded_ns? name?"
    ));
    for (process, named) in digests.processes.iter().zip(process_cells(&digests)) {
        let steps_ns = process.steps.spans_ns();
        for &(id, times) in &process.found.devices {
            let overlap =
                (times.comm_ns > 0).then(|| 1.0 - share(times.exposed_comm_ns, times.comm_ns));
            let kernels =
                share(times.compute_ns + times.exposed_comm_ns, steps_ns.unwrap_or(times.span_ns));
            let [graphs, not_recorded] =
                [times.graph_ns, times.not_recorded_ns].map(|time| (time > 0).then_some(time));
            let name =
                process.info.device(id).map(|gpu| &*gpu.name).filter(|name| !name.is_empty());
            let main = cells![
                id,
                times.span_ns,
                times.busy_ns,
                times.idle_ns,
                times.compute_ns,
                times.comm_ns
            ];
            let rest = cells![
                times.exposed_comm_ns,
                overlap,
                times.copy_ns,
                times.exposed_copy_ns,
                kernels,
                graphs,
                not_recorded,
                name
            ];
            table.push(named.clone().into_iter().chain(main).chain(rest));
        }
    }
    Ok(Answer { table, notes: Vec::new(), warnings: digests.warnings })
}

pub fn ranks(query: &Query) -> Result<Answer, Refusal> {
    let mut digests = read(query)?;
    digests.warn(|process| process.found.collectives.warning());
    let standings = standings(&groups(&digests, |found| &found.collectives));
    let mut table = Table::new(&format!(
        "{PROCESS} device compute_ns idle_ns comm_ns waiting_ns? waited_for_ns? came_last? straggles_ns? step_ns? \
         matched? clock_offset_ns? host?"
    ));
    for (index, (process, named)) in
        digests.processes.iter().zip(process_cells(&digests)).enumerate()
    {
        let kinds = process.steps.kinds();
        let step_ns = median(kinds.iter().take(1).flatten().map(|&(_, _, time)| time).collect());
        let host = Some(&*process.info.host).filter(|host| !host.is_empty());
        for &(id, times) in &process.found.devices {
            let standing = standings.get(&(index, id));
            let rest = cells![
                id,
                times.compute_ns,
                times.idle_ns,
                times.comm_ns,
                standing.map(|it| it.waiting_ns),
                standing.map(|it| it.waited_for_ns),
                standing.map(|it| it.last),
                standing.and_then(|it| it.straggles).map(|it| it.delay_ns),
                step_ns,
                standing.map(|it| it.matched),
                standing.and_then(|it| it.clock_offset_ns),
                host,
            ];
            table.push(named.clone().into_iter().chain(rest));
        }
    }
    Ok(Answer { table, notes: sentences(&digests, &standings), warnings: digests.warnings })
}
