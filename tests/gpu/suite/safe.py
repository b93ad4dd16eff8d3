"""Safe: however the job ends, it ends as it would have, and its finished work is on the tape."""

import signal
import time

from .case import Run, case, check
from .compare import check_known_work, check_like_torch, check_spins
from .jobs import agent, framework, native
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
    trace.check_nothing_lost()
    run.findings["our events after theirs has stopped"] = len(trace.work_during(after))
    check_like_torch(run, trace.work_during(before), Trace.read(theirs).of(*WORK))
