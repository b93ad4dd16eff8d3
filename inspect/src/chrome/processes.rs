//! Shares a file's events out among its processes, and puts them on the clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_model::chrome::PIDS_PER_PROCESS;
use trace_model::{DeviceEvent, Dictionary, Events, ProcessInfo, Producer, Renumbering, SpanKind};

use super::collection::{Collection, Group};
use super::figures::TIME_ZERO;
use super::header::Header;
use super::{Process, edges, ids, paddle, xprof};
use crate::Cause;

type Groups = BTreeMap<u64, Group>;

pub(super) fn split(
    header: &Header,
    mut dictionary: Dictionary,
    collection: Collection,
) -> Result<Vec<Process>, Cause> {
    let Collection { mut groups, mut untimed, .. } = collection;
    let producer = (!header.is_ours()).then(|| producer(&groups));
    groups.values_mut().for_each(|group| edges::pair(group, &mut dictionary));
    paddle::refine_times(&mut groups);

    // Without a base, negative times move the whole trace later.
    let earliest = groups.values().filter_map(|group| Some(group.events.time_range()?.0)).min();
    let base = header.base_time()?.max(TIME_ZERO.saturating_sub(earliest.unwrap_or(TIME_ZERO)));

    let mut hosts = match (producer, header.merged()?) {
        (None, Some(infos)) => unmerge(groups, infos),
        (None, None) => vec![(header.process()?, join(groups.into_values()))],
        (Some(producer), _) => {
            let hosts = match producer {
                Producer::Xprof => xprof::hosts(groups, &mut dictionary),
                _ => hosts(groups),
            };
            describe(hosts, header.process()?, producer)
        }
    };
    if hosts.is_empty() {
        hosts.push((header.process()?, Group::default()));
    }

    let is_alone = hosts.len() == 1;
    let process = |(mut info, Group { mut events, .. }): (ProcessInfo, Group)| {
        events.shift(i128::from(base) - i128::from(TIME_ZERO));
        let losses = &mut info.losses;
        losses.no_timestamp = losses.no_timestamp.saturating_add(std::mem::take(&mut untimed));
        let mut own = Dictionary::default();
        if is_alone {
            std::mem::swap(&mut own, &mut dictionary);
        } else {
            Renumbering::default().apply(&mut events, &dictionary, &mut own);
        }
        let process = Process { info, dictionary: own, events, is_ours: producer.is_none() };
        match producer {
            Some(producer) => process.recorded_by(producer),
            None => process,
        }
    };
    Ok(hosts.into_iter().map(process).collect())
}

fn producer(groups: &Groups) -> Producer {
    let any = |is_it: fn(&Group) -> bool| groups.values().any(is_it);
    if any(|group| !group.offsets.is_empty()) {
        Producer::Paddle
    } else if any(|group| group.is_host || !group.events.device.is_empty()) {
        Producer::Kineto
    } else if any(|group| xprof::plane(group).is_some()) {
        Producer::Xprof
    } else {
        Producer::Other
    }
}

fn describe(
    hosts: Vec<(u64, Group)>,
    common: ProcessInfo,
    producer: Producer,
) -> Vec<(ProcessInfo, Group)> {
    let describe = |(pid, mut group): (u64, Group)| {
        let thread_names = std::mem::take(&mut group.thread_names);
        let mut info = ProcessInfo { pid, thread_names, ..common.clone() };
        match producer {
            Producer::Paddle => crate::paddle::name_threads(&mut info),
            Producer::Xprof => info.host = group.name.take().unwrap_or_default(),
            _ => info.command.extend(group.name.take()),
        }
        (info, group)
    };
    hosts.into_iter().map(describe).collect()
}

/// In a merged trace of ours, each process has a run of pids.
fn unmerge(mut groups: Groups, infos: Vec<ProcessInfo>) -> Vec<(ProcessInfo, Group)> {
    let with_groups = |(position, info)| {
        (info, join(groups.split_off(&((position as u64 + 1) * PIDS_PER_PROCESS)).into_values()))
    };
    let mut hosts: Vec<_> = infos.into_iter().enumerate().rev().map(with_groups).collect();
    hosts.reverse();
    hosts
}

fn join(groups: impl Iterator<Item = Group>) -> Group {
    let mut joined = Group::default();
    groups.for_each(|group| joined.events.append(group.events));
    joined
}

fn hosts(mut groups: Groups) -> Vec<(u64, Group)> {
    let gpus: Vec<_> = (groups.values_mut().map(|group| std::mem::take(&mut group.events.device)))
        .filter(|work| !work.is_empty())
        .collect();
    let is_kinetos = !gpus.is_empty() || groups.values().any(|group| group.is_host);
    let has_slices =
        |group: &Group| group.events.spans.iter().any(|span| span.kind != SpanKind::Mark);
    let any_has_slices = groups.values().any(has_slices);
    let is_process = |group: &Group| match is_kinetos {
        true => group.is_host,
        // An instant that concerns the whole trace has any pid, or none.
        false => has_slices(group) || !any_has_slices && !group.events.is_empty(),
    };
    let (mut hosts, rows): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|(_, group)| is_process(group));
    if hosts.is_empty() {
        hosts.push(Default::default());
    }
    if is_kinetos {
        adopt_strays(&mut hosts);
    }
    // Kineto's instants of that kind only say when it began and ended.
    for (pid, group) in rows.into_iter().filter(|(_, group)| !is_kinetos || has_slices(group)) {
        adopt_rows(&mut hosts[0].1, pid, group);
    }
    share_out(gpus, &mut hosts);
    hosts
}

/// Each track of a pid that is no process becomes a made-up thread of one that is.
pub(super) fn adopt_rows(host: &mut Group, pid: u64, rows: Group) {
    for mut span in rows.events.spans {
        let tid = span.thread;
        span.thread = ids::made_up((pid, tid));
        host.thread_names.entry(span.thread).or_insert_with(|| {
            let process = rows.name.clone().unwrap_or_else(|| format!("pid {pid}"));
            let track = rows.thread_names.get(&tid).cloned().unwrap_or_else(|| tid.to_string());
            format!("{process}: {track}")
        });
        host.events.spans.push(span);
    }
}

/// Kineto records one process, but files the Python threads that it does not know under pid 0,
/// and some annotations under other pids. Only calls prove that a file holds several processes.
fn adopt_strays(hosts: &mut Vec<(u64, Group)>) {
    let callers = hosts.iter().filter(|(_, group)| !group.events.calls.is_empty()).count();
    let rank = |(pid, group): &(u64, Group)| (group.events.calls.len(), *pid != 0);
    let Some(main) = hosts.iter().max_by_key(|host| rank(host)).map(|(pid, _)| *pid) else {
        return;
    };
    let mut strays = Events::default();
    let is_stray = |(pid, group): &mut (u64, Group)| {
        *pid != main && group.events.calls.is_empty() && (callers == 1 || *pid == 0)
    };
    hosts.extract_if(.., is_stray).for_each(|(_, group)| strays.append(group.events));
    if let Some((_, group)) = hosts.iter_mut().find(|(pid, _)| *pid == main) {
        group.events.append(strays);
    }
}

/// A device event does not name its process. It goes to the only one that has a call with its
/// correlation id, or else to the one that got most of its GPU's work that way.
fn share_out(gpus: Vec<Vec<DeviceEvent>>, hosts: &mut [(u64, Group)]) {
    if let [(_, only)] = hosts {
        only.events.device = gpus.concat();
        return;
    }
    let mut callers: FxHashMap<u32, Option<usize>> = FxHashMap::default();
    for (host, (_, group)) in hosts.iter().enumerate() {
        for call in &group.events.calls {
            callers.entry(call.correlation).or_insert(Some(host)).take_if(|other| *other != host);
        }
    }
    let caller = |event: &DeviceEvent| *callers.get(&event.correlation?)?;
    for work in gpus {
        let mut launches = vec![0usize; hosts.len()];
        work.iter().filter_map(caller).for_each(|host| launches[host] += 1);
        let claim =
            |&host: &usize| (launches[host], hosts[host].1.events.calls.len(), Reverse(host));
        let owner = (0..hosts.len()).max_by_key(claim).unwrap_or(0);
        for event in work {
            hosts[caller(&event).unwrap_or(owner)].1.events.device.push(event);
        }
    }
}
