"""Runs rounds of a workload on request: serve.py WORKLOAD STEPS [SIMULATED_LIBCUPTI].

It prints a line of JSON after warming up. Each line on stdin then asks for a round of STEPS steps,
and gets a line back: `plain`; `range`, between cudaProfilerStart and cudaProfilerStop; or
`torch PATH`, `proton PATH` or `jax PATH` under a profiler.
On the simulator the workload runs on CPU tensors, and each step adds one simulated kernel.
"""

import contextlib
import ctypes
import json
import sys
import time
from collections.abc import Iterator
from typing import SupportsFloat

import simulated
from workloads import WORKLOADS, Step

# The idle time around a round, so that its work can be picked out of a trace by the clock alone.
MARGIN_SECONDS = 0.01


@contextlib.contextmanager
def profiler(name: str, path: str, device: str) -> Iterator[None]:
    if name == "torch":
        import torch

        activities = [torch.profiler.ProfilerActivity.CPU]
        if device == "cuda":
            torch.cuda.init()
            activities.append(torch.profiler.ProfilerActivity.CUDA)
        with torch.profiler.profile(activities=activities) as profile:
            yield
        profile.export_chrome_trace(path)
    elif name == "proton":
        import triton.profiler as proton

        # Proton cannot start without a GPU.
        if device == "cuda":
            proton.start(path)
        yield
        proton.finalize()
    elif name == "jax":
        import jax

        with jax.profiler.trace(path):
            yield
    elif name == "range":
        import torch

        driver = ctypes.CDLL("libcuda.so.1")
        torch.cuda.profiler.start() if device == "cuda" else driver.cuProfilerStart()
        yield
        torch.cuda.profiler.stop() if device == "cuda" else driver.cuProfilerStop()
    else:
        yield


def run_steps(step: Step, count: int) -> float:
    """Reading the last result waits for the GPU."""
    for _ in range(count - 1):
        step()
    return float(step())


def rehearsal(workload: str, libcupti: str) -> Step:
    run_kernel = simulated.open_gpu(libcupti)
    on_cpu = WORKLOADS[workload]("cpu")

    def step() -> SupportsFloat:
        run_kernel()
        return on_cpu()

    return step


def main() -> None:
    workload, steps, *simulated_libcupti = sys.argv[1:]
    device = "cpu" if simulated_libcupti else "cuda"
    step = (
        rehearsal(workload, *simulated_libcupti) if device == "cpu" else WORKLOADS[workload](device)
    )
    print(json.dumps({"result": run_steps(step, 3)}), flush=True)
    for request in sys.stdin:
        tool, _, path = request.rstrip("\n").partition(" ")
        with profiler(tool, path, device):
            opened = time.time_ns()
            time.sleep(MARGIN_SECONDS)
            started = time.monotonic_ns()
            result = run_steps(step, int(steps))
            round_ns = time.monotonic_ns() - started
            time.sleep(MARGIN_SECONDS)
            closed = time.time_ns()
        times = {"round_ns": round_ns, "stop_ns": time.time_ns() - closed}
        print(json.dumps({"result": result, "window_ns": [opened, closed]} | times), flush=True)


if __name__ == "__main__":
    main()
