"""Prints the nanoseconds that each of COUNT spans takes, with PROFILER: kerntape or paddle."""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager


def time_spans(span: Callable[[str], AbstractContextManager[object]], count: int) -> float:
    started = time.perf_counter_ns()
    for _ in range(count):
        with span("inner"):
            pass
    return (time.perf_counter_ns() - started) / count


def with_kerntape(count: int) -> tuple[float, int]:
    import kerntape

    with kerntape.profile(gpu=False) as profiler:
        each = time_spans(kerntape.span, count)
    return each, len(profiler.trace.spans("inner"))


def with_paddle(count: int) -> tuple[float, int]:
    import paddle.profiler as paddle

    with paddle.Profiler(targets=[paddle.ProfilerTarget.CPU], on_trace_ready=id) as profiler:
        each = time_spans(paddle.RecordEvent, count)
    nodes, recorded = list(profiler.profiler_result.get_data().values()), 0
    while nodes:
        node = nodes.pop()
        recorded += node.name == "inner"
        nodes += node.children_node
    return each, recorded


if __name__ == "__main__":
    spans = int(sys.argv[2])
    nanoseconds, delivered = {"kerntape": with_kerntape, "paddle": with_paddle}[sys.argv[1]](spans)
    if delivered != spans:
        sys.exit(f"{delivered} of {spans} spans were recorded")
    print(nanoseconds)
