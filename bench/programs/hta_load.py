"""Times HTA's load and temporal breakdown of a folder. Prints that, and the GPU's compute time."""

import os
import sys
import time

from hta.analyzers.breakdown_analysis import BreakdownAnalysis
from hta.common.trace import Trace

if __name__ == "__main__":
    # Otherwise it shrinks every event to whole microseconds, and drops the last step.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    started = time.perf_counter()
    trace = Trace(trace_dir=sys.argv[1])
    trace.load_traces(include_last_profiler_step=True)
    breakdown = BreakdownAnalysis.get_temporal_breakdown(trace, visualize=False)
    print(time.perf_counter() - started, breakdown["compute_time(us)"].sum() * 1000)
