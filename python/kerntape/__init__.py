"""Profile a CUDA program from inside: mark what matters, and get back what it launched.

>>> import kerntape
>>> with kerntape.profile() as profiler:
...     for batch in range(3):
...         with kerntape.span("forward", batch=batch):
...             pass  # launch kernels
...         profiler.step()
>>> [span.fields["batch"] for span in profiler.trace.spans("forward")]
[0, 1, 2]
>>> profiler.trace.span("forward").gpu.bytes_to_host
0

Under `kerntape run`, spans, marks and steps go to the job's tape with no `profile` at all.
`load` gives a finished run to pandas or Polars.
"""

from ._command import Error
from ._events import Kind, counter, is_recording, mark, span, step
from ._profile import Profiler, Schedule, StepTimes, Timing, profile
from ._tables import Tables, load
from ._trace import GpuEvent, GpuWork, Span, Trace

__all__ = [
    "Error",
    "GpuEvent",
    "GpuWork",
    "Kind",
    "Profiler",
    "Schedule",
    "Span",
    "StepTimes",
    "Tables",
    "Timing",
    "Trace",
    "counter",
    "is_recording",
    "load",
    "mark",
    "profile",
    "span",
    "step",
]
