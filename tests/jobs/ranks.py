"""One rank of a job with a planted fault: `ranks.py PLAN`, where the plan is a JSON object.

Simulated kernels do not wait for other processes. So every rank works out the whole job's
timetable, and makes each of its collectives last until the timetable ends it, which may be never.
"""

import ctypes
import json
import math
import os
import signal
import sys
import threading
import time
from pathlib import Path

import gpu

COMPUTE = 0.03
TRANSFER = 0.01
WATCHDOG = 4.0
FOREVER = 1000.0

plan = json.loads(sys.argv[1])
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
attempt = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
fault = plan["faults"][attempt]
kind, culprit = fault["kind"], fault["rank"]
nvtx = ctypes.CDLL(plan["nvtx"]) if plan["nvtx"] else None

# Each phase of a step has the ranks in groups: all together, or tensor- and then data-parallel.
everyone = list(range(world))
phases = [[everyone]]
if plan["overlapping"]:
    half = world // 2
    phases = [[everyone[:half], everyone[half:]], [everyone[first::half] for first in range(half)]]


def compute_time(of, step, phase):
    if of != culprit or phase > 0 or (step != fault["step"] and kind != "slow_rank"):
        return COMPUTE
    planted = {"none": 0, "slow_rank": 0.08, "slow_step": 2.0, "mismatch": 0}
    return COMPUTE + planted.get(kind, math.inf)


def timetable():
    """For each step and phase: this rank's compute time, and when its collective ends."""
    clocks = [0.0] * world
    for step in range(plan["steps"]):
        for phase, groups in enumerate(phases):
            for group in groups:
                end = max(clocks[it] + compute_time(it, step, phase) for it in group) + TRANSFER
                if kind == "mismatch" and (step, phase) == (fault["step"], 0) and culprit in group:
                    end = math.inf
                for it in group:
                    clocks[it] = end
            yield step, phase, compute_time(rank, step, phase), clocks[rank]


def spin(name, seconds):
    gpu.use_kernel(name)
    gpu.enqueue(1, int(min(max(seconds, 1e-6), FOREVER) * 1e9))


def communicator(phase):
    number, group = next(it for it in enumerate(phases[phase]) if rank in it[1])
    return ctypes.c_uint64(0x100 * (phase + 1) + number), group


def collective(operation, phase, end):
    def launch():
        spin(f"ncclDevKernel_{operation}_spin", end - time.time())

    if nvtx:
        name, callback = f"nccl{operation}".encode(), ctypes.CFUNCTYPE(None)(launch)
        nvtx.collective(name, communicator(phase)[0], callback)
    else:
        launch()
    if end == math.inf:
        threading.Timer(WATCHDOG, os._exit, [1]).start()
    gpu.wait()


def misbehave():
    if kind == "stuck":
        spin("attention_spin", FOREVER)
        gpu.wait()
    if nvtx:
        nvtx.push(b"load batch")
    time.sleep(0.8 if kind == "killed" else FOREVER)
    os.kill(os.getpid(), signal.SIGKILL)


def common_start():
    Path(f"ready-{attempt}-{rank}").touch()
    gpu.await_that(lambda: len(list(Path().glob(f"ready-{attempt}-*"))) == world)
    start = max(it.stat().st_mtime for it in Path().glob(f"ready-{attempt}-*")) + 0.1
    time.sleep(max(start - time.time(), 0))
    return start


gpu.start()
for phase in range(len(phases) if nvtx else 0):
    id, group = communicator(phase)
    nvtx.join_communicator(id, len(group), group.index(rank))
start = common_start()
for step, phase, seconds, end in timetable():
    if nvtx and phase == 0:
        nvtx.push(f"step {step}".encode())
    if seconds == math.inf:
        misbehave()
    spin("gemm_spin", seconds)
    gpu.wait()
    is_odd = (kind, rank, step, phase) == ("mismatch", culprit, fault["step"], 0)
    collective("AllGather" if is_odd else "AllReduce", phase, start + end)
    if nvtx and phase == len(phases) - 1:
        nvtx.pop()
