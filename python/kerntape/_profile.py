"""Starting and stopping."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import TypeVar

from . import _library
from ._command import Error
from ._events import Kind, span
from ._trace import Trace

_Batch = TypeVar("_Batch")
_KEYWORDS_ONLY = {"kw_only": True} if sys.version_info >= (3, 10) else {}


@dataclass(frozen=True, **_KEYWORDS_ONLY)
class Schedule:
    """Which steps to record.

    After `skip_first` steps come `repeat` cycles, or with 0 no end of them. Each has `closed` steps
    that record nothing, `ready` steps that are thrown away, and `record` steps that make a trace.
    """

    skip_first: int = 0
    closed: int = 0
    ready: int = 0
    record: int = 1
    repeat: int = 0

    @classmethod
    def steps(cls, start: int, stop: int) -> Schedule:
        """Record range(start, stop) once, after one step of warming up if there is room."""
        ready = min(start, 1)
        return cls(closed=start - ready, ready=ready, record=stop - start, repeat=1)


@dataclass(frozen=True)
class StepTimes:
    """One length of time over several steps."""

    total_ns: int
    mean_ns: int
    min_ns: int
    max_ns: int


@dataclass(frozen=True)
class Timing:
    """The speed of some steps. It prints as a line."""

    steps: int
    samples: int
    samples_per_second: float | None
    step: StepTimes
    loading: StepTimes
    _line: str = field(repr=False)

    def __str__(self) -> str:
        return self._line


class Profiler:
    """Records all threads of the process, which has one at a time. `profile` makes one.

    It prints as the settings that are in effect.
    """

    def __init__(
        self, configure: Callable[[int], None], on_trace: Callable[[Trace], object] | None
    ) -> None:
        self._configure = configure
        self._handle: int | None = None
        self._started_in: int | None = None
        self._trace: Trace | None = None
        self._failures: list[BaseException] = []
        self._callback = _callback(on_trace, self._failures) if on_trace else None

    def start(self) -> Profiler:
        """Start recording, as entering a `with` block does. It can start again after a stop."""
        self._handle = _library.start(self._builder())
        _library.free_with(self, _library.profiler_free, self._started())
        self._trace, self._started_in = None, os.getpid()
        # The callback cannot run once the interpreter is shutting down.
        atexit.register(self.__exit__)
        return self

    def stop(self) -> Trace:
        """Stop, and return all work launched since the start. The wait for the GPU is bounded.

        With `on_trace` it waits for the callbacks, raises the first exception that one raised, and
        returns the last trace that they got.
        """
        self._trace = Trace(_library.stop(self._started()))
        self._started_in = None
        atexit.unregister(self.__exit__)
        if self._failures:
            raise self._failures.pop()
        return self._trace

    def __enter__(self) -> Profiler:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        if self._started_in == os.getpid():
            self.stop()

    @property
    def trace(self) -> Trace:
        """What `stop` returned, which is how to get it after a `with` block."""
        if self._trace is None:
            raise Error("there is no trace until the profiler stops: snapshot() gives one now")
        return self._trace

    def step(self, samples: int = 0) -> None:
        """End one step and begin the next. `samples` is how many the step had."""
        _library.profiler_step(self._started(), _library.count(samples, "samples"))

    def load(self, batches: Iterable[_Batch]) -> Iterator[_Batch]:
        """Give the items of `batches`. Getting each is a Dataloader span, and counts as loading.

        >>> with kerntape.profile(timer_only=True) as profiler:
        ...     for batch in profiler.load([[0.0] * 32] * 4):
        ...         profiler.step(samples=len(batch))
        >>> profiler.timing().samples
        128
        """
        loading, began = span("Dataloader", Kind.DATALOADER), time.perf_counter_ns()
        iterator = iter(batches)
        while True:
            try:
                with loading:
                    batch = next(iterator)
            except StopIteration:
                return
            _library.add_loading_time(self._started(), time.perf_counter_ns() - began)
            yield batch
            began = time.perf_counter_ns()

    def timing(self, *, recent: bool = False) -> Timing:
        """The speed of all steps so far or, if `recent`, of those since that was last asked for."""
        native = _library.timing(self._started(), recent)
        step, loading = (
            StepTimes(times.total_ns, times.mean_ns, times.min_ns, times.max_ns)
            for times in (native.step, native.loading)
        )
        rate = native.samples_per_second or None
        return Timing(native.steps, native.samples, rate, step, loading, native.line.decode())

    def snapshot(self, last: float) -> Trace:
        """The events of the `last` so many seconds, with their work. Recording goes on."""
        return Trace(_library.snapshot(self._started(), _library.nanoseconds(last, "last")))

    def __str__(self) -> str:
        builder = self._builder()
        try:
            return str(_library.builder_describe(builder).decode())
        finally:
            _library.builder_free(builder)

    def _started(self) -> int:
        if self._handle is None:
            raise Error("the profiler has not been started: use it in a `with` block")
        return self._handle

    def _builder(self) -> int:
        builder: int = _library.builder_new()
        self._configure(builder)
        if self._callback:
            _library.builder_on_trace(builder, self._callback, None)
        return builder


def _callback(on_trace: Callable[[Trace], object], failures: list[BaseException]) -> object:
    def deliver(handle: int, _data: int | None) -> None:
        try:
            on_trace(Trace(handle))
        except BaseException as error:
            failures[:] = failures or [error]

    return _library.OnTrace(deliver)


def profile(
    *,
    schedule: Schedule | None = None,
    on_trace: Callable[[Trace], object] | None = None,
    timer_only: bool = False,
    gpu: bool = True,
    timeout: float | None = None,
    **options: str | int | os.PathLike[str],
) -> Profiler:
    """A profiler, for a `with` block. It joins the preloaded agent if there is one.

    schedule:   record only some steps.
    on_trace:   is called with each finished trace, on a thread of the profiler's own.
    timer_only: record no events, and only time steps.
    gpu:        with False, record the host alone and leave CUPTI to others.
    timeout:    how many seconds a stop or a snapshot waits for the GPU. The default is 10.
    options:    those of `kerntape run`, such as output="runs" or keep="64MiB".

    >>> traces = []
    >>> cycle = kerntape.Schedule(closed=7, ready=1, record=2)
    >>> with kerntape.profile(schedule=cycle, on_trace=traces.append) as profiler:
    ...     for _ in range(20):
    ...         profiler.step()
    >>> [[step.name for step in trace.roots] for trace in traces]
    [['ProfileStep#8', 'ProfileStep#9'], ['ProfileStep#18', 'ProfileStep#19']]
    """
    counts = schedule and [_library.count(n, name) for name, n in asdict(schedule).items()]
    timeout_ns = None if timeout is None else _library.nanoseconds(timeout, "timeout")
    settings = {
        _library.text(name.replace("_", "-")): _library.path(
            str(value) if isinstance(value, int) else value
        )
        for name, value in options.items()
    }

    def configure(builder: int) -> None:
        for name, value in settings.items():
            _library.builder_set(builder, name, value)
        if counts:
            _library.builder_schedule(builder, *counts)
        if timeout_ns is not None:
            _library.builder_timeout(builder, timeout_ns)
        _library.builder_timer_only(builder, timer_only)
        _library.builder_gpu(builder, gpu)

    return Profiler(configure, on_trace)
