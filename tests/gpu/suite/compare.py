"""Is a trace right? Against what known-work says it did, or against torch.profiler's trace."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from statistics import median

from .case import Json, Run, check
from .jobs import REHEARSED_STEPS
from .trace import WORK, Event, Trace

COMPARED_ARGS = {
    "kernel": ["device", "grid", "block", "shared memory"],
    "gpu_memcpy": ["device", "bytes", "fromDevice", "toDevice"],
    "gpu_memset": ["device", "bytes", "value"],
}
# The timer that `spin` reads ticks about once a microsecond on some GPUs.
TIMER_TICK_NS = 1100
# What a kernel takes to start and to end, around its spinning.
KERNEL_EDGES_NS = 5000


def check_same(what: str, found: Iterable[Hashable], expected: Iterable[Hashable]) -> None:
    ours, theirs = Counter(found), Counter(expected)
    missing, extra = (theirs - ours).most_common(3), (ours - theirs).most_common(3)
    check(ours == theirs, f"{what} differ. Missing: {missing}. Extra: {extra}")


def check_known_work(trace: Trace, report: Json, thread_names: bool = False) -> list[Event]:
    """Returns the events that come after the reported work, which are the ending's."""
    expected = [run for run in report["work"] for _ in range(run["count"])]
    events = sorted(trace.of(*WORK), key=lambda event: event.args["correlation"])
    events, later = events[: len(expected)], events[len(expected) :]
    calls = {call.args["correlation"]: call for call in trace.of("cuda_driver", "cuda_runtime")}
    orphans = [event.name for event in events if event.args["correlation"] not in calls]
    check(not orphans, f"{len(orphans)} events have no launch, such as {orphans[:1]}")
    check(trace.arrows >= len(events), f"{trace.arrows} arrows for {len(events)} events")
    check(all(event.duration_ns for event in events), "finished work has no length")

    def describe(cat: str, name: str, args: Json, in_graph: bool, thread: str) -> str:
        shown = {key: args[key] for key in COMPARED_ARGS[cat] if key in args}
        return f"{name} {shown}{' in a graph' * in_graph}{f' by {thread}' * thread_names}"

    def seen(event: Event) -> str:
        thread = trace.process["thread_names"].get(str(calls[event.args["correlation"]].thread))
        return describe(event.cat, event.name, event.args, "graph id" in event.args, thread)

    def said(run: Json) -> str:
        return describe(run["cat"], run["name"], run["args"], run["in_graph"], run["thread"])

    check_same("kernels, copies and memsets", map(seen, events), map(said, expected))
    strays = [event.name for event in later if event.name not in report["pending"]]
    check(not strays and len(later) <= len(report["pending"]), f"too much work: {later[:3]}")

    # The driver may run graphs and peer copies on streams of its own, and does a copy within the
    # host during its call, ahead of the stream.
    found_streams, expected_streams = defaultdict(list), defaultdict(list)
    for event in sorted(events, key=lambda event: event.start_ns):
        if not event.args.keys() & {"graph id", "toDevice"} and "HtoH" not in event.name:
            found_streams[event.args["device"], event.args["stream"]].append(seen(event))
    for run in expected:
        if not run["in_graph"] and "toDevice" not in run["args"] and "HtoH" not in run["name"]:
            expected_streams[run["stream"]].append(said(run))
    check_same("streams", map(tuple, found_streams.values()), map(tuple, expected_streams.values()))

    # CUPTI may add waits that the driver makes itself.
    waits: dict[str, int] = report["waits"]
    missing = Counter(waits) - Counter(wait.name for wait in trace.of("cuda_sync"))
    check(not missing, f"waits are missing: {dict(missing)}")
    for asked in {run["spin_ns"] for run in expected if "spin_ns" in run}:
        check_spins([event for event in events if event.name == "spin"], asked)
    return later


def check_spins(spins: list[Event], asked_ns: int) -> None:
    lengths = [spin.duration_ns or 0 for spin in spins]
    check(
        min(lengths) >= asked_ns * 0.98 - TIMER_TICK_NS
        and median(lengths) <= asked_ns * 1.02 + KERNEL_EDGES_NS,
        f"spins of {asked_ns} ns show {min(lengths)} at least, with a median of {median(lengths)}",
    )


def check_like_torch(run: Run, ours: list[Event], theirs: list[Event]) -> None:
    """Takes the work of one round each. torch.profiler sees nothing on the simulator."""
    if run.host.simulated:
        check_same("kernels", (event.name for event in ours), ["stand_in"] * REHEARSED_STEPS)
    else:
        check(theirs, "torch.profiler saw no work on the GPU")
        # A graph that was made before CUPTI attached shows its copies as the driver's own kernels.
        if as_kernels := sum(event.name.startswith("memcpy32") for event in theirs):
            copies = [it for it in ours if it.cat == "gpu_memcpy" and "graph id" in it.args]
            check(len(copies) == as_kernels, f"{len(copies)} copies in graphs, not {as_kernels}")
            ours = [event for event in ours if event not in copies]
            theirs = [event for event in theirs if not event.name.startswith("memcpy32")]
        run.findings |= check_like_reference(ours, theirs)


def check_like_reference(ours: list[Event], reference: list[Event]) -> Json:
    """Checks the same work as two profilers saw it, and returns how close their durations are."""

    def shape(event: Event) -> str:
        if event.cat == "kernel":
            return f"{function_name(event.name)} {event.args['grid']} {event.args['block']}"
        # CUPTI cannot always tell what kind of memory a graph's node touches.
        return f"{event.name.partition(' (')[0]} {event.args['bytes']}"

    def counts(events: list[Event]) -> list[Hashable]:
        """Instances of one template stay apart, although their names are cut short."""
        by_name = Counter((shape(event), event.cat == "kernel" and event.name) for event in events)
        return [(short, count) for (short, _), count in by_name.items()]

    def medians(events: list[Event]) -> dict[str, float]:
        lengths = defaultdict(list)
        for event in events:
            if event.cat == "kernel":
                lengths[shape(event)].append(event.duration_ns or 0)
        return {kernel: median(values) for kernel, values in lengths.items()}

    check_same("names, counts or sizes", counts(ours), counts(reference))
    found, expected = medians(ours), medians(reference)
    gaps = {kernel: abs(found[kernel] - expected[kernel]) for kernel in expected}
    apart = {
        kernel: (found[kernel], expected[kernel])
        for kernel, gap in gaps.items()
        if gap > max(1000, 0.02 * expected[kernel])
    }
    check(not apart, f"{len(apart)} of {len(gaps)} median durations differ (ours, theirs): {apart}")
    return {"events": len(ours), "widest gap in ns": max(gaps.values(), default=0)}


def function_name(kernel: str) -> str:
    """Without namespaces, template arguments and parameters, which demanglers print differently.

    PyTorch's demangler gives up on long names, so the name may still be mangled.
    """
    if mangled := re.match(r"_Z(N?)", kernel):
        name, rest = kernel, kernel[mangled.end() :]
        while length := re.match(r"L?(\d+)", rest):
            end = length.end() + int(length[1])
            name, rest = rest[length.end() : end], rest[end:] if mangled[1] else ""
        return name
    name, removed = kernel.replace("(anonymous namespace)", "_"), 1
    while removed:
        name, removed = re.subn(r"<[^<>]*>", "", name)
    return re.split(r"::| ", name.partition("(")[0])[-1]
