"""Questions about CUPTI that only a GPU can settle, numbered as in docs/hardware.md.

The answers are recorded, not judged. Those of the simulator say only what it was told to do.
"""

import time
from collections import Counter, defaultdict

from .case import Failed, Json, Run, case
from .jobs import Job, framework, native
from .probe import ATTACH, EVERYTHING, KERNELS, LISTED, PAUSE, Probe, records, totals
from .timing import alternate, launch_bound, medians
from .trace import Trace


def new_probe(run: Run, setup: list[str], detail: bool = True) -> Probe:
    run.verdict = "recorded"
    return Probe(run, setup, run.folder / "probe.jsonl", detail)


def start_hang(run: Run) -> tuple[Probe, Job]:
    """Two `empty` kernels have ended, `spin` is running, and a third `empty` is queued."""
    probe = new_probe(run, [*EVERYTHING, "force-at-exit"])
    options = f"--launch-bound --launches 2 --ending hang --hang-ms {run.size(3000, 1500)}"
    job = native(run, f"known-work {options}", probe)
    job.report()
    time.sleep(0.3)
    return probe, job


def kernel_states(buffers: list[Json]) -> list[str]:
    return [
        f"{record['name']}: start {'set' if record['start'] else 0}, "
        f"end {'set' if record['end'] else 0}, {len(buffer['records']) - index - 1} records follow"
        for buffer in buffers
        for index, record in enumerate(buffer["records"])
        if record["kind"] == "kernel"
    ]


@case(seconds=30)
def q1_forced_flush(run: Run) -> None:
    probe, job = start_hang(run)
    for command, label in [("flush", "a plain flush"), ("force", "a forced flush")]:
        started = time.monotonic()
        probe.do(command)
        buffers = probe.new_buffers()
        run.findings[label] = {
            "ms": round((time.monotonic() - started) * 1000),
            "kernels": kernel_states(buffers),
            "unreadable bytes": sum(buffer["unreadable_bytes"] for buffer in buffers),
        }
    job.finish()
    run.findings["delivered after the kernel's end"] = kernel_states(probe.new_buffers())


@case(seconds=30)
def q2_held_buffers(run: Run) -> None:
    probe, job = start_hang(run)
    run.findings["readable"] = kernel_states(probe.do("peek")["buffers"])
    probe.do("flush")
    run.findings["readable after a plain flush"] = kernel_states(probe.do("peek")["buffers"])
    job.finish()


@case(seconds=60)
def q3_launch_cost(run: Run) -> None:
    run.verdict = "recorded"
    paused = Probe(run, LISTED)
    tools = {
        "untraced": None,
        "kernels": Probe(run, KERNELS),
        "listed calls": Probe(run, LISTED),
        "listed calls, whole graphs": Probe(run, [*LISTED, "enable graph"]),
        "all calls": Probe(run, EVERYTHING),
        "paused": paused,
    }
    jobs = {name: launch_bound(run, tool) for name, tool in tools.items()}
    for job in jobs.values():
        job.report()
    paused.do(PAUSE)
    rounds = alternate(run, jobs)
    medians(run, rounds, "ns_per_launch")
    medians(run, rounds, "ns_per_graph_kernel")
    for job in jobs.values():
        job.finish()


@case(seconds=30, each=["normal", "exit", "exit-spinning"])
def q4_flush_at(run: Run, variant: str) -> None:
    probe = new_probe(run, [*LISTED, "force-at-exit"], detail=False)
    job = native(run, f"known-work --launches 100 --hang-ms 1000 --ending {variant}", probe)
    pending = job.report()["pending"]
    job.finish()
    run.findings["launched"] = {"finished": 100, "pending": len(pending)}
    run.findings["delivered"] = totals(probe.new_buffers())


@case(seconds=60, needs=["torch"])
def q5_hand_over(run: Run) -> None:
    """The probe steps aside for torch.profiler and then takes CUPTI back, twice."""
    probe = new_probe(run, LISTED)
    job = framework(run, "eager", 3, probe)
    job.report()

    def refusals(commands: list[str]) -> list[str]:
        return [answer["error"] for answer in map(probe.attempt, commands) if "error" in answer]

    def our_round() -> Json:
        refusals(["force"])
        probe.new_buffers()
        start, end = job.ask()["window_ns"]
        refusals(["force"])
        kernels = [it for it in records(probe.new_buffers()) if it["kind"] == "kernel"]
        on_time = sum(start <= kernel["start"] <= kernel["end"] <= end for kernel in kernels)
        return {"kernels": len(kernels), "on the right clock": on_time}

    run.findings["ours at first"] = our_round()
    for turn in (1, 2):
        path = run.folder / f"torch-{turn}.json"
        run.findings[f"refused in stepping aside {turn}"] = refusals([PAUSE, "unsubscribe"])
        report = job.ask(f"torch {path}")
        trace = Trace.read(path)
        run.findings[f"torch.profiler's {turn}"] = {
            "kernels": len(trace.of("kernel")),
            "on the right clock": sum(it.cat == "kernel" for it in trace.work_during(report)),
        }
        run.findings[f"refused in taking back {turn}"] = refusals([*ATTACH, *LISTED])
        run.findings[f"ours after {turn}"] = our_round()
    job.finish()


@case(seconds=30)
def q6_calls_cudarc(run: Run) -> None:
    probe = new_probe(run, [*EVERYTHING, "force-at-exit"])
    native(run, "known-work --all --graph-replays 2", probe).finish()
    note_calls(run, records(probe.new_buffers()))


@case(seconds=60, needs=["torch"], each=["eager", "graphs"])
def q6_calls_torch(run: Run, variant: str) -> None:
    framework_calls(run, variant)


@case(seconds=60, needs=["torch", "triton"])
def q6_calls_triton(run: Run) -> None:
    framework_calls(run, "triton")


def framework_calls(run: Run, workload: str) -> None:
    probe = new_probe(run, [*EVERYTHING, "force-at-exit"])
    job = framework(run, workload, 3, probe)
    job.report()
    start, end = job.ask()["window_ns"]
    job.finish()
    note_calls(run, [it for it in records(probe.new_buffers()) if start < it.get("start", 0) < end])


def note_calls(run: Run, all_records: list[Json]) -> None:
    calls = [record for record in all_records if record["kind"] in ("runtime", "driver")]
    by_correlation = defaultdict(list)
    for call in calls:
        by_correlation[call["correlation"]].append(call["name"])
    run.findings["calls"] = Counter(call["name"] for call in calls)
    run.findings["kernels, by the calls that share their correlation id"] = Counter(
        " + ".join(sorted(by_correlation[record["correlation"]]))
        for record in all_records
        if record["kind"] == "kernel"
    )
    nested: Counter[str] = Counter()
    latest_runtime: dict[int, Json] = {}
    for call in sorted(calls, key=lambda call: (call["start"], call["kind"] == "driver")):
        if call["kind"] == "runtime":
            latest_runtime[call["thread"]] = call
        elif (outer := latest_runtime.get(call["thread"])) and call["end"] <= outer["end"]:
            nested[f"{call['name']} in {outer['name']}"] += 1
    run.findings["driver calls inside runtime calls"] = nested


@case(seconds=100)
def q7_graph_leak(run: Run) -> None:
    """The leak was reported to take 1 GiB and all timestamps after 25 million graph kernels."""
    probe = new_probe(run, KERNELS, detail=False)
    options = f"--launches 0 --graph-kernels 500 --graph-replays {run.size(2000, 4)}"
    job = native(run, f"known-work --launch-bound --repeat-on-input {options}", probe)
    free_at_first = job.report()["free_bytes"]

    def one_round() -> dict[str, int]:
        taken = free_at_first - job.ask()["free_bytes"]
        probe.attempt("flush")
        return totals(probe.new_buffers()) | {"GPU bytes taken": taken}

    deadline, kernels = time.monotonic() + 60, 0
    for _ in range(run.size(30, 3)):
        last = one_round()
        kernels += last["timed_kernels"] + last["untimed_kernels"]
        if last["untimed_kernels"] or time.monotonic() > deadline:
            break
    run.findings[f"the last round, after {kernels} kernels"] = last
    remedies = {
        "a forced flush": ["force"],
        "kernel records off and on": ["disable kernel", "force", "enable kernel"],
        "a switch to one record per replay": ["enable graph"],
        "a switch back": ["disable graph"],
        "all records off": ["disable kernel", "force"],
    }
    for remedy, commands in remedies.items():
        refused = [answer for answer in map(probe.attempt, commands) if answer]
        run.findings[f"a round after {remedy}"] = one_round() | {"refused": refused}
    try:
        result = probe.do("finalize")
        run.findings["a round after cuptiFinalize"] = one_round() | result
        job.finish()
    except (Failed, OSError) as error:
        # Some releases are known to crash here.
        run.findings["cuptiFinalize"] = str(error)
