//! Shares a file's events out among its processes, and puts them on the clock.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use trace_model::{
    DeviceEvent, Dictionary, Events, ProcessInfo, Producer, Renumbering, UNFINISHED,
};

use super::Process;
use super::collection::{Collection, Group, TIME_ZERO};
use super::header::Header;
use crate::{Cause, conventions};

pub(super) fn split(header: &Header, collection: Collection) -> Result<Vec<Process>, Cause> {
    let Collection { mut dictionary, mut groups, mut untimed, .. } = collection;
    let common = header.process()?;

    // Without a base, negative times move the whole trace later.
    let earliest = groups.values().filter_map(|group| Some(group.events.time_range()?.0)).min();
    let base = header.base_time()?.max(TIME_ZERO.saturating_sub(earliest.unwrap_or(TIME_ZERO)));
    let mut gpus = Vec::new();
    for group in groups.values_mut() {
        group.pair_edges();
        set_base(&mut group.events, base);
        gpus.push(std::mem::take(&mut group.events.device));
    }

    // In Kineto's traces, a pid with only unknown categories is a device or a row of notes.
    let is_kinetos = groups.values().any(|group| group.is_kineto_host)
        || gpus.iter().any(|work| !work.is_empty());
    groups.retain(|_, group| group.is_kineto_host || !is_kinetos && !group.events.is_empty());
    let mut hosts: Vec<(u64, Group)> = groups.into_iter().collect();
    if hosts.is_empty() {
        hosts.push((common.pid, Group::default()));
    }
    if is_kinetos {
        adopt_strays(&mut hosts);
    }
    share_out(gpus, &mut hosts);

    let is_alone = hosts.len() == 1;
    let process = |(pid, Group { mut events, thread_names, .. })| {
        let mut info = ProcessInfo { pid, ..common.clone() };
        if !header.is_ours() {
            info.producer = Some(if is_kinetos { Producer::Kineto } else { Producer::Other });
            conventions::classify(&mut events.spans, &dictionary);
            info.thread_names = thread_names;
            info.start_ns = events.time_range().map_or(0, |(start, _)| start);
        }
        let losses = &mut info.losses;
        losses.no_timestamp = losses.no_timestamp.saturating_add(std::mem::take(&mut untimed));
        let mut own = Dictionary::default();
        if is_alone {
            std::mem::swap(&mut own, &mut dictionary);
        } else {
            Renumbering::default().apply(&mut events, &dictionary, &mut own);
        }
        Process { info, dictionary: own, events, is_ours: header.is_ours() }
    };
    Ok(hosts.into_iter().map(process).collect())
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

fn set_base(events: &mut Events, base: u64) {
    let shift = i128::from(base) - i128::from(TIME_ZERO);
    let set = |time: &mut u64| {
        if *time != UNFINISHED {
            *time = u64::try_from(i128::from(*time) + shift).unwrap_or(UNFINISHED);
        }
    };
    events.spans.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(set);
    events.calls.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(set);
    events.device.iter_mut().flat_map(|e| [&mut e.start, &mut e.end]).for_each(set);
    events.memory.iter_mut().map(|e| &mut e.time).for_each(set);
    events.supplements.iter_mut().map(|e| &mut e.time).for_each(set);
}

/// A device event does not name its process. It goes to the only one that has a call with its
/// correlation id, or else to the one that got most of its GPU's work that way.
fn share_out(gpus: Vec<Vec<DeviceEvent>>, hosts: &mut [(u64, Group)]) {
    if let [(_, only)] = hosts {
        for mut work in gpus {
            only.events.device.append(&mut work);
        }
        return;
    }
    let mut callers: FxHashMap<u32, Option<usize>> = FxHashMap::default();
    for (host, (_, group)) in hosts.iter().enumerate() {
        for call in &group.events.calls {
            callers.entry(call.correlation).or_insert(Some(host)).take_if(|other| *other != host);
        }
    }
    let caller = |event: &DeviceEvent| *callers.get(&event.correlation?)?;
    for work in gpus.into_iter().filter(|work| !work.is_empty()) {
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
