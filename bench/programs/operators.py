"""For each line on stdin, runs COUNT operators of WORK, a loop or modules, under PROFILER.

That is plain, torch, or stack for torch.profiler with stacks. For each round it prints the
nanoseconds for an operator: while recording, and with the profiler's stop and export.
"""

import contextlib
import json
import sys
import time

import gpu
import torch


class Loop(torch.nn.Module):
    def forward(self, values: torch.Tensor) -> None:
        for _ in range(250):
            # relu calls clamp_min, so this is four operators, one of them nested.
            (values + values).relu().neg()


def main(work: str, profiler: str, count: int) -> None:
    gpu.launch()
    modules = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(500)))
    model, values = Loop() if work == "loop" else modules, torch.ones(4)
    cpu = [torch.profiler.ProfilerActivity.CPU]
    for _ in sys.stdin:
        profile = torch.profiler.profile(activities=cpu, with_stack=profiler == "stack")
        with contextlib.nullcontext() if profiler == "plain" else profile:
            started = time.perf_counter_ns()
            for _ in range(count // 1000):
                model(values)
            recording = time.perf_counter_ns() - started
        if profiler == "torch":
            profile.export_chrome_trace("trace.json")
        in_all = time.perf_counter_ns() - started
        print(json.dumps([recording / count, in_all / count]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
