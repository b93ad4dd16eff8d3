"""Long: windows, slow steps, ctl, top and postmortem."""

import json
import time

from .case import Json, Run, case, check
from .jobs import agent, framework, kerntape, native
from .trace import recorded

# With those of its warm-up, a round has steps 0 to 22.
STEPS = 20


def answer(run: Run, command: str, within: str = "") -> Json:
    return dict(json.loads(kerntape(*command.split(), "--json", run.folder / "agent" / within)))


@case(seconds=30)
def ctl(run: Run) -> None:
    """A process that has never recorded can be reached, and CUPTI goes on and off in mid-run."""
    job = native(run, "known-work --repeat-on-input", agent(run.folder / "agent", start_later="1"))
    job.report()
    time.sleep(1)
    for action, state in [("start", "recording"), ("stop", "paused")] * 2:
        (row,) = answer(run, f"ctl {action}")["rows"]
        check(row["state"] == state, f"after {action} it is {row['state']}")
        job.ask()
    (process,) = answer(run, "top")["processes"]
    job.finish()
    trace = recorded(run.folder / "agent")
    trace.check_nothing_lost(but_for="paused")
    check(len(trace.of("kernel")) == 20, f"there are {len(trace.of('kernel'))} kernels, not 20")
    check(process["top_kernel"], "top shows no kernel")


@case(seconds=30)
def postmortem(run: Run) -> None:
    options = "--launches 10 --ending hang --hang-ms 6000"
    job = native(run, f"known-work {options}", agent(run.folder / "agent", hang_timeout="1s"))
    job.report()
    time.sleep(4.5)
    (verdict,) = answer(run, "postmortem")["verdicts"]
    job.finish()
    check(verdict["kind"] == "stuck_in_kernel" and "spin" in verdict["message"], str(verdict))


@case(seconds=60, needs=["torch"])
def capture_range(run: Run) -> None:
    job = framework(run, "eager", 5, agent(run.folder / "agent", capture_range="cudaProfilerApi"))
    job.report()
    rounds = [job.ask(request) for request in ["plain", "range"] * 2]
    job.finish()
    trace = recorded(run.folder / "agent")
    trace.check_nothing_lost(but_for="paused")
    counts = [len(trace.work_during(report)) for report in rounds]
    check(counts[1] and counts == [0, counts[1]] * 2, f"the rounds have {counts} events")


@case(seconds=60, needs=["torch"])
def steps(run: Run) -> None:
    job = framework(run, "eager", STEPS, agent(run.folder / "agent", steps="10:13"))
    job.report()
    for _ in range(run.size(1, 8)):
        job.ask()
    job.finish()
    rows = answer(run, "stats steps")["rows"]
    check([row["step"] for row in rows] == [10, 11, 12], f"the steps are {rows}")
    counts = [row["kernels"] for row in rows]
    total = answer(run, "summary")["processes"][0]["kernels"]
    check(counts[0] and counts == counts[:1] * 3 and total == sum(counts), f"{counts} of {total}")


@case(seconds=60, needs=["torch"])
def slow_step(run: Run) -> None:
    job = framework(run, "eager", STEPS, agent(run.folder / "agent", on_slow_step="10x"))
    job.report()
    for pause in [0] * run.size(1, 8) + [5]:
        time.sleep(pause)
        job.ask()
    job.finish()
    pace = answer(run, "summary")["processes"][0]["whole_run"]
    saved = [step["number"] for step in (pace or {}).get("saved", []) if step["time_ns"] > 5e9]
    check(len(saved) == 1, f"the steps are {pace}")
    rows = answer(run, "stats steps", f"slow-step-{saved[0]}")["rows"]
    check(any(row["step"] == saved[0] and row["kernels"] for row in rows), f"it saved {rows}")
