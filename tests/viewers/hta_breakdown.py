"""Prints Holistic Trace Analysis's temporal breakdown of a folder of traces, as JSON."""

import os
import sys

from hta.trace_analysis import TraceAnalysis

if __name__ == "__main__":
    # Otherwise it shrinks every event to whole microseconds.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    breakdown = TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
    print(breakdown.sort_values("rank").to_json(orient="records"))
