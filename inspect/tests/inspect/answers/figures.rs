use std::collections::BTreeSet;
use std::fs;

use kerntape_inspect::analysis::{DeviceTimes, Input, Scope};
use kerntape_inspect::summary::{FindingKind, KernelNames, Process, Summary};
use proptest::collection::vec;
use proptest::prelude::*;
use trace_model::tree::{Bounds, Builder};
use trace_model::*;

use super::played::Played;
use crate::common::{chrome_json, device_event, kernels, seeded, segments, work};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Compute,
    Comm,
    Copy,
    Memset,
    Wait,
    Graph,
}

/// Kind, device, start and end.
type Item = (Kind, u32, u64, u64);

fn build(items: &[Item]) -> (Dictionary, Events) {
    let (mut dictionary, mut events) = (Dictionary::default(), Events::default());
    let name = dictionary.name("cudaGraphLaunch");
    let api = dictionary.api(Api { name, domain: ApiDomain::Runtime, callback_id: 0, args: None });
    for (row, &(kind, device, start, end)) in (0..).zip(items) {
        let (name, detail) = match kind {
            Kind::Compute => ("gemm", Detail::Kernel(Kernel::default())),
            Kind::Comm => ("_Z13ncclDevKernelv", Detail::Kernel(Kernel::default())),
            Kind::Copy => ("copy", Detail::Memcpy(Memcpy::default())),
            Kind::Memset => ("memset", Detail::Memset(Memset::default())),
            Kind::Wait => ("wait", Detail::Wait(WaitKind::Stream)),
            Kind::Graph => ("graph", Detail::Graph),
        };
        let work = work(&mut dictionary, name, device, detail);
        // Work that shares a launch is held back together, and so comes out of order.
        let correlation = Some(row / 2).filter(|id| id % 2 == 0);
        events
            .device
            .push(DeviceEvent { correlation, ..device_event(&mut dictionary, work, start, end) });
        if row % 4 == 0 {
            events.calls.push(Call { start: 0, end: 0, thread: 1, correlation: row / 2, api });
        }
    }
    (dictionary, events)
}

fn summarise(played: &Played) -> Process {
    Summary::within(Input::open([played]), &Scope::default()).unwrap().processes.remove(0)
}

fn fold(items: &[Item], seals: &BTreeSet<u64>) -> Process {
    let (dictionary, events) = build(items);
    let bounds = Bounds { gap_ns: 20, ..Bounds::default() };
    summarise(&Played::sealed(ProcessInfo::default(), dictionary, &events, seals, bounds))
}

/// Looks at every nanosecond.
fn naive_device(items: &[Item], id: u32) -> Option<(u32, DeviceTimes)> {
    use Kind::*;
    let of = |kinds: &[Kind]| -> Vec<_> {
        let counts = |item: &&Item| kinds.contains(&item.0) && item.1 == id && item.3 != UNFINISHED;
        items.iter().filter(counts).map(|item| item.2..item.3).collect()
    };
    let covered = |kinds: &[Kind]| of(kinds).into_iter().flatten().collect::<BTreeSet<u64>>();
    let all = of(&[Compute, Comm, Copy, Memset]);
    let first = all.iter().map(|range| range.start).min().unwrap_or(0);
    let work = covered(&[Compute, Comm, Copy, Memset]);
    let with_graphs = of(&[Compute, Comm, Copy, Memset, Graph]);
    let whole =
        with_graphs.iter().map(|it| it.end).max()? - with_graphs.iter().map(|it| it.start).min()?;
    Some((
        id,
        DeviceTimes {
            span_ns: all.iter().map(|range| range.end).max().unwrap_or(0) - first,
            busy_ns: work.len() as u64,
            idle_ns: whole - work.union(&covered(&[Graph])).count() as u64,
            compute_ns: covered(&[Compute]).len() as u64,
            comm_ns: covered(&[Comm]).len() as u64,
            exposed_comm_ns: covered(&[Comm]).difference(&covered(&[Compute])).count() as u64,
            copy_ns: covered(&[Copy, Memset]).len() as u64,
            exposed_copy_ns: work.difference(&covered(&[Compute, Comm])).count() as u64,
            graph_ns: covered(&[Graph]).len() as u64,
            ..DeviceTimes::default()
        },
    ))
}

fn items() -> impl Strategy<Value = Vec<Item>> {
    use Kind::*;
    let kind =
        proptest::sample::select(vec![Compute, Compute, Comm, Comm, Copy, Memset, Wait, Graph]);
    let length = prop_oneof![12 => 0..40_u64, 1 => 0..300_u64, 1 => Just(UNFINISHED)];
    let item = (kind, 0..2_u32, 0..400_u64, length).prop_map(|(kind, device, start, length)| {
        (kind, device, start, start.saturating_add(length))
    });
    vec(item, 0..60)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_figures_equal_a_naive_computation(items in items()) {
        let found = fold(&items, &BTreeSet::new());
        let devices = Vec::from_iter(found.devices.iter().map(|device| (device.id, device.times)));
        prop_assert_eq!(devices, Vec::from_iter((0..2).filter_map(|id| naive_device(&items, id))));
        let lengths = |kinds: &[Kind]| -> Vec<u64> {
            let finished = items.iter().filter(|item| kinds.contains(&item.0) && item.3 != UNFINISHED);
            finished.map(|item| item.3 - item.2).collect()
        };
        let kernels = lengths(&[Kind::Compute, Kind::Comm]);
        let counts = [kernels.len(), lengths(&[Kind::Copy]).len(), lengths(&[Kind::Memset]).len()];
        prop_assert_eq!([found.kernels, found.memcpys, found.memsets], counts.map(|n| n as u64));
        prop_assert_eq!(found.kernel_ns, kernels.iter().sum::<u64>());
        for kernel in found.top_kernels {
            let own = lengths(&[if &*kernel.name == "ncclDevKernel()" { Kind::Comm } else { Kind::Compute }]);
            prop_assert_eq!((kernel.count, kernel.total_ns), (own.len() as u64, own.iter().sum()));
        }
        let unfinished = items.iter().filter(|item| item.0 != Kind::Wait && item.3 == UNFINISHED);
        prop_assert_eq!(found.unfinished_count, unfinished.count() as u64);
    }

    #[test]
    fn the_figures_are_the_same_however_it_is_windowed(
        items in items(),
        seals in proptest::collection::btree_set(1..500_u64, 1..30),
    ) {
        prop_assert_eq!(fold(&items, &seals), fold(&items, &BTreeSet::new()));
    }
}

#[test]
fn work_that_comes_after_its_time_was_added_up_is_owned_up_to() {
    let (mut builder, mut dictionary) = (Builder::default(), Dictionary::default());
    builder.push(kernels(&mut dictionary, [100]));
    let first = builder.seal(200, &dictionary);
    builder.push(kernels(&mut dictionary, [50]));
    let windows = vec![first, builder.finish(&dictionary)];
    let process = summarise(&Played { info: ProcessInfo::default(), dictionary, windows });
    assert_eq!((process.late_events, process.kernels, process.devices[0].span_ns), (1, 2, 60));
}

#[test]
fn a_tape_of_many_windows_gives_exact_figures() {
    let (folder, mut dictionary) = (tempfile::tempdir().unwrap(), Dictionary::default());
    let batches: Vec<_> = (0..4)
        .map(|n| kernels(&mut dictionary, (n * 50_000..(n + 1) * 50_000).map(|k| k * 25)))
        .collect();
    for (bytes, number) in segments(&ProcessInfo::default(), &dictionary, &batches).iter().zip(0..)
    {
        fs::write(folder.path().join(tape::segment_name("a", number)), bytes).unwrap();
    }
    let summary = Summary::of(&[folder.path()], &KernelNames::default()).unwrap();
    let device = &summary.processes[0].devices[0];
    assert_eq!((device.busy_ns, device.span_ns), (2_000_000, 4_999_985));
    assert_eq!(
        (&*summary.top_kernels[0].name, summary.top_kernels[0].count),
        ("step(float*)", 200_000)
    );
}

fn findings(info: ProcessInfo, items: &[Item]) -> Vec<FindingKind> {
    let (dictionary, events) = build(items);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, chrome_json(&info, &dictionary, &events)).unwrap();
    let summary = Summary::of(&[file.path()], &KernelNames::default()).unwrap();
    summary.findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn findings_are_made_only_where_the_figures_bear_them_out() {
    use FindingKind::*;
    const MS: u64 = 1_000_000;
    let whole = || ProcessInfo { complete: true, ..ProcessInfo::default() };
    let lossy = ProcessInfo { losses: Losses { cupti_dropped: 1, ..Losses::default() }, ..whole() };
    let busy = (Kind::Compute, 0, 0, 10 * MS);
    let much_later = (Kind::Compute, 0, 90 * MS, 91 * MS);

    assert_eq!(findings(whole(), &[busy, (Kind::Comm, 0, MS, 10 * MS)]), []);
    assert_eq!(findings(whole(), &[busy, (Kind::Comm, 0, MS, 12 * MS)]), [ExposedComm]);
    assert_eq!(findings(whole(), &[busy, much_later]), [IdleGpu]);
    assert_eq!(findings(whole(), &[(Kind::Copy, 0, 0, 1), (Kind::Copy, 0, 900, 901)]), []);
    assert_eq!(findings(lossy, &[busy, much_later]), [LostRecords]);
    let replay = (Kind::Graph, 0, 10 * MS, 90 * MS);
    assert_eq!(findings(whole(), &[busy, replay, much_later]), [WholeGraphs]);
    assert_eq!(findings(whole(), &[]), [NoGpuWork]);
    let hung = (Kind::Comm, 0, 10 * MS, UNFINISHED);
    assert_eq!(findings(ProcessInfo::default(), &[busy, hung]), [Incomplete, Unfinished]);
}
