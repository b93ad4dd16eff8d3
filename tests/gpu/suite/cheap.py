"""Cheap: what recording costs, beside the peers. Only figures from a GPU are judged."""

import json
import math
import time

from .case import Run, case, check
from .jobs import Job, agent, framework, kerntape
from .probe import LISTED, Probe
from .timing import Rounds, alternate, launch_bound, medians

# By name: our figure, the peer's, and the most that ours may be as a share of the peer's.
Targets = dict[str, tuple[float, float, float]]


def judge(run: Run, targets: Targets) -> None:
    missed = [name for name, (ours, peer, share) in targets.items() if ours > share * peer]
    for name, (ours, peer, share) in targets.items():
        run.findings[name] = {"ratio": round(ours / peer, 3) if peer > 0 else None, "limit": share}
    if not run.host.simulated:
        check(not missed, f"missed: {'; '.join(missed)}")
    elif run.verdict == "passed":
        run.verdict = "recorded"


def race(
    run: Run, jobs: dict[str, Job], requests: dict[str, str] | None = None
) -> tuple[Rounds, dict[str, int]]:
    """Returns the jobs' reports, and how many nanoseconds each took to exit."""
    # Later results drift apart, as atomic additions have no fixed order.
    results = [job.report().get("result", 0) for job in jobs.values()]
    check(math.isclose(min(results), max(results), rel_tol=1e-3), f"results differ: {results}")
    rounds, exit_ns = alternate(run, jobs, requests), {}
    for name, job in jobs.items():
        started = time.monotonic_ns()
        job.finish()
        exit_ns[name] = time.monotonic_ns() - started
    # A recorder that has given up costs nothing.
    (summary,) = json.loads(kerntape("summary", "--json", run.folder / "agent"))["processes"]
    check(summary["kernels"] and summary["complete"], "the agent did not record the job")
    check(not summary["lost_records"], f"the agent lost {summary['lost_records']} records")
    return rounds, exit_ns


def added(figures: dict[str, float]) -> dict[str, float]:
    return {name: figure - figures["untraced"] for name, figure in figures.items()}


@case(seconds=45)
def launch(run: Run) -> None:
    tools = {"untraced": None, "bare": Probe(run, LISTED), "agent": agent(run.folder / "agent")}
    rounds, _ = race(run, {name: launch_bound(run, tool) for name, tool in tools.items()})
    cost = added(medians(run, rounds, "ns_per_launch"))
    medians(run, rounds, "ns_per_graph_kernel")
    judge(run, {"time added to a launch, to bare CUPTI's": (cost["agent"], cost["bare"], 1.1)})


@case(seconds=90, needs=["torch"])
def torch_launch_bound(run: Run) -> None:
    tools = {
        "untraced": None,
        "bare": Probe(run, LISTED),
        "agent": agent(run.folder / "agent"),
        "no operators": agent(run.folder / "no-operators", trace="cuda"),
        "torch": None,
    }
    jobs = {name: framework(run, "eager", 50, tool) for name, tool in tools.items()}
    rounds, exit_ns = race(run, jobs, {"torch": f"torch {run.folder / 'torch.out'}"})

    cost = added(medians(run, rounds, "round_ns"))
    whole = {
        name: sum(report["round_ns"] + report["stop_ns"] for report in reports) + exit_ns[name]
        for name, reports in rounds.items()
    }
    run.findings["ns for all rounds, with stopping, writing and exiting"] = whole
    ours, bare, torch = cost["agent"], cost["bare"], cost["torch"]
    in_all = added(whole)
    targets = {
        "time added, to torch.profiler's": (ours, torch, 0.5),
        "time added above bare CUPTI, to torch.profiler's": (ours - bare, torch - bare, 0.5),
        "time added with writing, to torch.profiler's": (in_all["agent"], in_all["torch"], 0.1),
        "time added with no operators, to bare CUPTI's": (cost["no operators"], bare, 1.1),
    }
    judge(run, targets)


@case(seconds=60, needs=["torch", "triton"])
def proton(run: Run) -> None:
    """Proton records no operators, so here the agent does not."""
    tools = {"untraced": None, "agent": agent(run.folder / "agent", trace="cuda"), "proton": None}
    jobs = {name: framework(run, "eager", 50, tool) for name, tool in tools.items()}
    rounds, _ = race(run, jobs, {"proton": f"proton {run.folder / 'proton'}"})
    cost = added(medians(run, rounds, "round_ns"))
    judge(run, {"time added, to Proton's": (cost["agent"], cost["proton"], 0.5)})


@case(seconds=60, needs=["torch"], each=["large", "graphs"])
def torch_step(run: Run, variant: str) -> None:
    """A GPU-bound step, and a step that is one graph."""
    steps, options = (200, {"cuda_graph_trace": "graph"}) if variant == "graphs" else (10, {})
    tools = {"untraced": None, "agent": agent(run.folder / "agent", **options)}
    jobs = {name: framework(run, variant, steps, tool) for name, tool in tools.items()}
    times = medians(run, race(run, jobs)[0], "round_ns")
    judge(run, {"a step, to an untraced one": (times["agent"], times["untraced"], 1.01)})
