"""Right: the trace shows what the job did, and the job's results do not change."""

import json
import math
import os
import subprocess
import sys
import time

from .case import Run, Skipped, case, check
from .compare import check_known_work, check_like_torch
from .host import BUNDLE
from .jobs import Tool, agent, framework, kerntape, native
from .origins import check_origins
from .trace import WORK, Trace, recorded

# The case whose trace is always kept.
SAMPLE = "right/known-work"
ALL_WORK = "known-work --all --threads 4 --streams 2 --launches 50 --graph-replays 20"


@case(seconds=30)
def known_work(run: Run) -> None:
    output = run.folder / "agent"
    # The agent can read only a living thread's name.
    job = native(run, f"{ALL_WORK} --worker-linger-ms 1500", agent(output))
    report = job.report()
    job.finish()
    trace = recorded(output)
    trace.check_nothing_lost()
    check_known_work(trace, report, thread_names=True)
    run.findings["events"] = len(trace.of(*WORK))

    starts = [event.start_ns for event in trace.events]
    check(job.started_ns < min(starts) < max(starts) < time.time_ns(), "the clock is wrong")
    big = next(kernel for kernel in trace.of("kernel") if kernel.name == "big_shared")
    check(big.args.get("est. achieved occupancy %"), "no occupancy above 48 KiB of shared memory")
    (summary,) = json.loads(kerntape("summary", "--json", output))["processes"]
    memory = [event.args["Bytes"] for event in trace.of("cpu_instant_event")]
    check(memory and memory[0] > 0, "there are no allocations")
    check(
        all(event.thread for event in trace.of("cpu_instant_event")), "an allocation has no thread"
    )
    run.findings["allocations, frees, and bytes left"] = [
        sum(it > 0 for it in memory),
        sum(it < 0 for it in memory),
        sum(memory),
    ]
    counts = [summary[key] for key in ("kernels", "memcpys", "memsets")]
    check(counts == [len(trace.of(cat)) for cat in WORK], f"the summary counts {counts}")


@case(seconds=30)
def doctor(run: Run) -> None:
    # PyTorch's own libcupti cannot attach to the simulator.
    cupti = {"KERNTAPE_CUPTI": run.host.libcupti} if run.host.simulated else {}
    command = [str(BUNDLE / "kerntape"), "doctor", "--json", "--python", sys.executable]
    ended = subprocess.run(command, env=os.environ | cupti, stdout=subprocess.PIPE)
    checks = json.loads(ended.stdout)["checks"]
    run.findings = {it["subject"]: it["message"] for it in checks}
    check(ended.returncode == 0, "it finds a problem")
    gpus = [it["message"] for it in checks if it["subject"] == "GPU"]
    check(len(gpus) == len(run.host.devices), f"it shows the GPUs {gpus}")
    check(run.findings["trace"].startswith("recorded a kernel"), run.findings["trace"])


@case(seconds=40)
def profiling_crate(run: Run) -> None:
    job = native(run, "profile-cases", Tool())
    report = job.report()
    job.finish()
    run.findings["cases"] = report["cases"]
    check(not report["failures"], "; ".join(report["failures"][:5]))


@case(seconds=30)
def two_gpus(run: Run) -> None:
    if len(run.host.devices) < 2:
        raise Skipped("there is one GPU")
    output = run.folder / "agent"
    job = native(run, f"{ALL_WORK} --devices 2", agent(output))
    report = job.report()
    job.finish()
    trace = recorded(output)
    trace.check_nothing_lost()
    check_known_work(trace, report)
    run.findings["peer copies"] = sum("toDevice" in copy.args for copy in trace.of("gpu_memcpy"))


@case(seconds=30)
def train(run: Run) -> None:
    """Here the agent must find a libcupti by itself."""
    output = run.folder / "agent"
    untraced = native(run, "train --steps 500").finish()
    traced = native(run, "train --steps 500", agent(output), name_cupti=False).finish()
    check(traced == untraced, f"the job printed {traced!r}, and untraced {untraced!r}")
    if not run.host.simulated:
        run.findings["last loss"] = loss = float(traced.split()[-1])
        check(0 < loss < 0.003, "the network did not learn")
    trace = recorded(output)
    trace.check_nothing_lost()
    kernels = trace.of("kernel")
    check(len(kernels) == 500 * 10, f"there are {len(kernels)} kernels, not 10 a step")


@case(seconds=150, needs=["torch"], each=["eager", "graphs", "compiled", "nccl"])
def torch(run: Run, variant: str) -> None:
    like_torch_profiler(run, variant)


@case(seconds=60, needs=["torch", "triton"])
def triton(run: Run) -> None:
    like_torch_profiler(run, "triton")


@case(seconds=60, needs=["torch", "jax"])
def jax(run: Run) -> None:
    like_torch_profiler(run, "jax")


@case(seconds=60, needs=["torch", "cupy"])
def cupy(run: Run) -> None:
    like_torch_profiler(run, "cupy")


@case(seconds=60, needs=["torch", "triton"])
def python_lines(run: Run) -> None:
    """Triton launches outside any operator, and the sum after it inside one."""
    job = framework(run, "triton", 5, agent(run.folder / "agent", trace="all"))
    job.report()
    report = job.ask()
    job.finish()
    trace = recorded(run.folder / "agent")
    holders = trace.holders(trace.work_during(report), "python_function")
    lines = {" ".join(line.name.rpartition("/")[2] for line in lines) for lines in holders}
    run.findings["lines"] = sorted(lines)
    files = {line.partition("(")[0] for line in lines}
    check(
        files == ({"simulated.py"} if run.host.simulated else {"workloads.py", "serve.py"}),
        f"{lines}",
    )


def like_torch_profiler(run: Run, workload: str) -> None:
    output, reference = run.folder / "agent", run.folder / "torch.json"
    reports = []
    for tool, request in [(None, f"torch {reference}"), (agent(output), "plain")]:
        job = framework(run, workload, 20, tool)
        job.report()
        reports.append(job.ask(request))
        job.finish()
    # Atomic additions make two runs differ a little.
    results = [report["result"] for report in reports]
    check(math.isclose(*results, rel_tol=1e-3), f"the job's result changed: {results}")

    trace = recorded(output)
    trace.check_nothing_lost()
    run.findings["filtered records"] = trace.process["filtered_records"]
    ours, theirs = trace.work_during(reports[1]), Trace.read(reference)
    check_like_torch(run, ours, theirs.of(*WORK))
    if not run.host.simulated:
        check_origins(run, workload, trace, ours, theirs)
