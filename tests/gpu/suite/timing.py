"""Timing one job under several tools. All the copies stay alive and take turns."""

from statistics import median, quantiles

from .case import Json, Run
from .jobs import Job, Tool, native

Rounds = dict[str, list[Json]]


def launch_bound(run: Run, tool: Tool | None) -> Job:
    launches = run.size(20_000, 500)
    options = f"--launches {launches} --graph-kernels 100 --graph-replays {launches // 100}"
    return native(run, f"known-work --launch-bound --repeat-on-input {options}", tool)


def alternate(run: Run, jobs: dict[str, Job], requests: dict[str, str] | None = None) -> Rounds:
    """Each job's reports. The jobs must have said that they are ready."""
    rounds: Rounds = {name: [] for name in jobs}
    for _ in range(run.size(9, 2)):
        for name, job in jobs.items():
            rounds[name].append(job.ask((requests or {}).get(name, "plain")))
    return rounds


def medians(run: Run, rounds: Rounds, key: str) -> dict[str, float]:
    """Also notes them, with their quartiles."""
    figures = {name: [report[key] for report in reports] for name, reports in rounds.items()}
    run.findings[f"{key} (lower quartile, median, upper quartile)"] = {
        name: [round(cut) for cut in quantiles(values, method="inclusive")]
        for name, values in figures.items()
    }
    return {name: median(values) for name, values in figures.items()}
