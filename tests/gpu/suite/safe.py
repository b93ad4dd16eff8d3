"""Safe: however the job ends, it ends as it would have, and its finished work is on the tape."""

import json
import signal
import time

from .case import Json, Run, case, check
from .compare import check_known_work, check_like_torch, check_spins
from .jobs import agent, framework, kerntape, native
from .trace import WORK, Trace, recorded

STATUSES = {"kill": -signal.SIGKILL, "fault": 1}
HANG_MS = 3000


@case(
    seconds=30, each=["normal", "exit", "_exit", "kill", "fork", "fault", "hang", "exit-spinning"]
)
def ending(run: Run, variant: str) -> None:
    output = run.folder / "agent"
    abrupt = variant in ("_exit", "kill")
    # With no flush at exit, only the timer can bring the work to the tape.
    options = f"--ending {variant} --hang-ms {HANG_MS} --linger-ms {2000 if abrupt else 0}"
    job = native(run, f"known-work --all --graph-replays 5 {options}", agent(output))
    report = job.report()
    reported = time.monotonic()
    job.finish(STATUSES.get(variant, 0))
    run.findings["seconds to end"] = round(time.monotonic() - reported, 2)

    trace = recorded(output, exited_normally=not abrupt)
    pending = check_known_work(trace, report)
    if not report["pending"]:
        trace.check_nothing_lost()
        return
    losses = trace.process["losses"]
    run.findings["lengths of the pending kernels"] = {it.name: it.duration_ns for it in pending}
    run.findings["losses"] = {cause: count for cause, count in losses.items() if count}
    check(all(kernel.duration_ns != 0 for kernel in pending), "a pending kernel has length zero")
    if variant == "hang":
        check(len(pending) == 2 or any(losses.values()), "kernels are missing, and not counted")
        for kernel in pending:
            if kernel.name == "spin" and kernel.duration_ns:
                check_spins([kernel], HANG_MS * 1_000_000)


def summary(run: Run) -> Json:
    (process,) = json.loads(kerntape("summary", "--json", run.folder / "agent"))["processes"]
    return dict(process)


@case(seconds=30)
def stall(run: Run) -> None:
    """The tape names the stuck work while it is stuck, and no longer once it has ended."""
    output = run.folder / "agent"
    options = "--launches 10 --ending hang --hang-ms 6000"
    job = native(run, f"known-work {options}", agent(output, hang_timeout="1s"))
    job.report()
    time.sleep(4)
    during = summary(run)
    job.finish()
    after = summary(run)
    keys = ["kernels", "unfinished_count", "lost_records"]
    run.findings |= {"during": [during[key] for key in keys], "after": [after[key] for key in keys]}
    check(during["kernels"] == 10, "the work that had finished was not on the tape")
    check(during["unfinished_count"] == 2, "the tape did not show the two pending kernels")
    check(not after["unfinished_count"], "work that has ended is still shown as unfinished")
    check(after["kernels"] + after["lost_records"] >= 12, "kernels are missing, and not counted")


@case(seconds=30)
def idle(run: Run) -> None:
    """A job that does nothing for longer than the hang timeout is recorded on."""
    output = run.folder / "agent"
    job = native(run, "known-work --repeat-on-input", agent(output, hang_timeout="1s"))
    job.report()
    time.sleep(3)
    job.ask()
    job.finish()
    trace = recorded(output)
    trace.check_nothing_lost()
    check(len(trace.of("kernel")) == 20, f"there are {len(trace.of('kernel'))} kernels, not 20")


@case(seconds=90)
def graph_server(run: Run) -> None:
    """The GPU memory that recording takes does not grow with the replays."""
    options = f"--launches 0 --graph-kernels 500 --graph-replays {run.size(4000, 4)}"
    tool = agent(run.folder / "agent", no_json="1")
    job = native(run, f"known-work --launch-bound --repeat-on-input {options}", tool)
    free = [job.report()["free_bytes"], *(job.ask()["free_bytes"] for _ in range(5))]
    job.finish()
    run.findings["GPU bytes taken after each round"] = [free[0] - later for later in free]
    check(free[0] - free[-1] < 8 << 20, "the GPU's free memory keeps falling")
    check(not summary(run)["lost_records"], "records were lost")


@case(seconds=60, needs=["torch", "triton"])
def own_proton(run: Run) -> None:
    """Proton looks CUPTI's functions up by name, and must still get its kernels."""
    theirs = run.folder / "proton"
    job = framework(run, "eager", 5, agent(run.folder / "agent"))
    job.report()
    before = job.ask()
    job.ask(f"proton {theirs}")
    job.finish()
    trace = recorded(run.folder / "agent")
    trace.check_nothing_lost(but_for="handed_over")
    check(trace.work_during(before), "we lack the work from before it started")
    if not run.host.simulated:
        check("time (ns)" in theirs.with_suffix(".hatchet").read_text(), "Proton saw no kernel")


@case(seconds=60, needs=["jax"])
def own_jax_profiler(run: Run) -> None:
    theirs = run.folder / "jax"
    job = framework(run, "jax", 5, agent(run.folder / "agent"))
    job.report()
    before = job.ask()
    job.ask(f"jax {theirs}")
    job.finish()
    trace = recorded(run.folder / "agent")
    trace.check_nothing_lost(but_for="handed_over")
    check(trace.work_during(before), "we lack the work from before it started")
    (planes,) = theirs.rglob("*.xplane.pb")
    check(run.host.simulated or b"Stream #" in planes.read_bytes(), "JAX saw no kernel")


@case(seconds=60, needs=["torch"])
def data_loader(run: Run) -> None:
    """Its workers are forked from a process that is being recorded, and leave no files."""
    output = run.folder / "agent"
    job = framework(run, "loader", 3, agent(output))
    job.report()
    report = job.ask()
    job.finish()
    check(report["result"] == sum(range(64)), f"the job's result is {report['result']}")
    trace = recorded(output)
    trace.check_nothing_lost()
    copies = [event for event in trace.work_during(report) if "HtoD" in event.name]
    check(len(copies) == run.size(3 * 8, 0), f"{len(copies)} batches were uploaded, not 8 a step")


@case(seconds=60, needs=["torch"])
def own_profiler(run: Run) -> None:
    """The job starts torch.profiler. Ours must hold a round from before, and theirs the next."""
    output, theirs = run.folder / "agent", run.folder / "torch.json"
    job = framework(run, "eager", 20, agent(output))
    job.report()
    before = job.ask()
    job.ask(f"torch {theirs}")
    after = job.ask()
    job.finish()
    trace = recorded(output)
    trace.check_nothing_lost(but_for="handed_over")
    run.findings["our events after theirs has stopped"] = len(trace.work_during(after))
    check_like_torch(run, trace.work_during(before), Trace.read(theirs).of(*WORK))
