"""Has torch.profiler record EVENTS operators, and times its stop and its export to TRACE."""

import json
import sys
import time
from pathlib import Path

import torch


def peak_mib() -> float:
    # Not `ru_maxrss`, which starts from the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main(events: int, trace: str) -> None:
    values = torch.ones(4)
    before = peak_mib()
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
    profiler.start()
    for _ in range(events // 4):
        # relu calls clamp_min, so this is four operators, one of them nested.
        (values + values).relu().neg()
    started = time.perf_counter()
    profiler.stop()
    profiler.export_chrome_trace(trace)
    print(json.dumps({"ms": (time.perf_counter() - started) * 1e3, "mib": peak_mib() - before}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
