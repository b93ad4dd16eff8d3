"""Capture: raw activity buffers, with their strings and when each came back, for fixtures."""

import dataclasses
import json
import time

from .case import Run, case, check
from .jobs import native
from .probe import EVERYTHING, Probe, totals
from .right import ALL_WORK

FILE_NAME = "capture.jsonl"


@case(seconds=30)
def buffers(run: Run) -> None:
    """The file's first line describes the host and the job. The rest is the probe's log."""
    log = run.folder / "probe.jsonl"
    probe = Probe(run, [*EVERYTHING, "force-at-exit"], log, detail=True)
    options = f"--devices {min(len(run.host.devices), 2)} --repeat-on-input"
    job = native(run, f"{ALL_WORK} {options}", probe)
    reports = [job.report()]
    # Full buffers get time to come back by themselves.
    time.sleep(0.5)
    probe.do("flush")
    probe.do("enable graph")
    reports.append(job.ask())
    status = probe.do("status")
    job.finish()

    header = {"simulated": run.host.simulated, "host": dataclasses.asdict(run.host)}
    header |= status | {"reports": reports}
    (run.folder / FILE_NAME).write_text(f"{json.dumps(header)}\n{log.read_text()}")
    returned = probe.new_buffers()
    run.findings |= totals(returned) | {
        "buffers": len(returned),
        "bytes": sum(len(buffer["hex"]) // 2 for buffer in returned),
    }
    check(not status["dropped"], f"CUPTI dropped {status['dropped']} records")
    # In the second round a replay is to be one record, without its kernels.
    launched = [*reports[0]["work"], *(it for it in reports[1]["work"] if not it["in_graph"])]
    kernels = sum(work["count"] for work in launched if work["cat"] == "kernel")
    check(run.findings["timed_kernels"] >= kernels, f"{kernels} kernels were launched")
