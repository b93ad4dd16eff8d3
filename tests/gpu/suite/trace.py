"""Reading a Chrome trace, ours or torch.profiler's."""

import json
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from .case import Json, check
from .jobs import kerntape

WORK = ("kernel", "gpu_memcpy", "gpu_memset")


@dataclass(frozen=True)
class Event:
    cat: str
    name: str
    start_ns: int
    # None if it is unfinished.
    duration_ns: int | None
    thread: int
    args: Json

    @property
    def end_ns(self) -> int:
        return self.start_ns + (self.duration_ns or 0)


@dataclass
class Trace:
    events: list[Event]
    arrows: int
    # The header under the key "kerntape".
    process: Json

    @staticmethod
    def read(path: Path) -> "Trace":
        trace = json.loads(path.read_bytes(), parse_float=Decimal)
        base = trace.get("baseTimeNanoseconds", 0)
        events = [
            Event(
                cat=event.get("cat", ""),
                name=event["name"],
                start_ns=base + int(event["ts"] * 1000),
                duration_ns=int(event["dur"] * 1000) if "dur" in event else None,
                thread=event.get("args", {}).get("thread", event["tid"]),
                args=event.get("args", {}),
            )
            for event in trace["traceEvents"]
            if event["ph"] in ("X", "B", "i") and "inferred" not in event.get("args", {})
        ]
        arrows = sum(event["ph"] == "f" for event in trace["traceEvents"])
        return Trace(events, arrows, trace.get("kerntape", {}))

    def of(self, *categories: str) -> list[Event]:
        return [event for event in self.events if event.cat in categories]

    def holders(self, work: list[Event], *categories: str) -> list[list[Event]]:
        """For each piece of work, the spans that hold its launch, from the outermost in."""
        calls = self.of("cuda_runtime", "cuda_driver")
        slices = [event for event in self.of(*categories) if event.duration_ns is not None]
        order = sorted([*slices, *calls], key=lambda it: (it.thread, it.start_ns, -it.end_ns))
        found: dict[int, list[Event]] = {}
        stack: list[Event] = []
        for event in order:
            stack = [it for it in stack if it.thread == event.thread and it.end_ns >= event.end_ns]
            if event.cat in categories:
                stack.append(event)
            else:
                found[event.args["correlation"]] = stack.copy()
        return [found.get(event.args["correlation"], []) for event in work]

    def work_during(self, report: Json) -> list[Event]:
        """The work of one of jobs/serve.py's rounds."""
        start, end = report["window_ns"]
        return [event for event in self.of(*WORK) if start <= event.start_ns <= end]

    def check_nothing_lost(self, but_for: str = "not_closed") -> None:
        losses = self.process["losses"]
        check(not any(losses.values()), f"records were lost: {losses}")
        gaps = [gap for gap in self.process.get("gaps", []) if gap["cause"] != but_for]
        check(not gaps, f"the trace has gaps: {gaps}")


def recorded(folder: Path, exited_normally: bool = True) -> Trace:
    """The trace of the one process that used the GPU: its own, or else one made from its tape."""
    tapes, traces = list(folder.glob("*.tape")), list(folder.glob("*.json"))
    check(len(tapes) == 1, f"there are {len(tapes)} tapes, not one")
    check(len(traces) == exited_normally, f"there are {len(traces)} Chrome traces")
    if not exited_normally:
        traces = [folder.with_suffix(".json")]
        kerntape("export", tapes[0], "-o", traces[0])
    trace = Trace.read(traces[0])
    complete = trace.process["complete"]
    check(complete == exited_normally, f"the trace says complete: {complete}")
    return trace
