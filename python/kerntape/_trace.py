"""A finished trace, and the questions that it answers."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from . import _library
from ._events import Kind
from ._library import NONE


@dataclass(frozen=True)
class GpuEvent:
    """One piece of work: its `kind` is "kernel", "copy", "memset" or "graph"."""

    kind: str
    name: str
    device: int
    stream: int
    start_ns: int
    duration_ns: int | None
    """None if it was not seen to end."""


@dataclass(frozen=True)
class GpuWork:
    """How many kernels, copies and memsets there were, and what they took."""

    kernels: int
    copies: int
    memsets: int
    unfinished: int
    """What had not ended when the profiler stopped waiting."""
    time_ns: int
    """The sum of the lengths of all that finished."""
    bytes_to_host: int
    bytes_to_device: int
    _list: Callable[[], bytes] = field(repr=False, compare=False)

    @property
    def events(self) -> list[GpuEvent]:
        """The work, piece by piece."""
        return [GpuEvent(**event) for event in json.loads(self._list())]


@dataclass(eq=False)
class Span:
    """A span, mark or counter sample, in its place in a trace. Times are nanoseconds since 1970."""

    name: str
    kind: Kind
    fields: dict[str, Any]
    thread: int
    start_ns: int
    duration_ns: int | None
    """None if it was still open when the trace ended."""
    parent: Span | None = field(repr=False)
    children: list[Span] = field(repr=False)
    _native: _Native = field(repr=False)
    _index: int = field(repr=False)

    @property
    def gpu(self) -> GpuWork:
        """The work that its thread launched while it was open, whenever that work ran."""
        return self._native.gpu(self._index)


class _Native:
    """Owns the library's trace, which lives as long as anything refers to it."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        _library.free_with(self, _library.trace_free, handle)

    def gpu(self, span: int) -> GpuWork:
        totals = _library.gpu(self.handle, span)
        figures = {name: getattr(totals, name) for name, _ in totals._fields_}
        return GpuWork(**figures, _list=lambda: _library.gpu_json(self.handle, span))


class Trace:
    """The events of one process. It prints as a tree of spans, with their times on host and GPU."""

    def __init__(self, handle: int) -> None:
        self._native = _Native(handle)

    def write_chrome(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, for Perfetto and HTA. It is compressed if its name ends in .gz."""
        _library.write_chrome(self._native.handle, _library.path(path))

    def write_tape(self, path: str | os.PathLike[str]) -> None:
        """Write a tape, which is far smaller and which the kerntape command reads faster."""
        _library.write_tape(self._native.handle, _library.path(path))

    @property
    def why_no_gpu(self) -> str | None:
        """Why the GPU was not recorded, if it was not."""
        reason: bytes | None = _library.why_no_gpu(self._native.handle)
        return reason.decode() if reason else None

    @cached_property
    def process(self) -> dict[str, Any]:
        """Who was recorded: `devices`, `losses`, `span_index`, `complete` and more."""
        return dict(json.loads(_library.process_json(self._native.handle)))

    @property
    def gpu(self) -> GpuWork:
        """All work on all devices."""
        return self._native.gpu(_library.ALL_SPANS)

    def spans(self, name: str | None = None) -> list[Span]:
        """All spans, or those called `name`, by thread and then by start."""
        return [s for s in self._nodes if s.kind < Kind.MARK and name in (None, s.name)]

    def span(self, name: str) -> Span:
        """The first span called `name`. Raises KeyError if there is none."""
        if spans := self.spans(name):
            return min(spans, key=lambda span: span.start_ns)
        raise KeyError(name)

    @property
    def roots(self) -> list[Span]:
        """The spans that lie in no other."""
        return [span for span in self.spans() if span.parent is None]

    @property
    def marks(self) -> list[Span]:
        """All marks, by thread and then by time."""
        return [node for node in self._nodes if node.kind == Kind.MARK]

    def counter(self, name: str) -> list[tuple[int, float]]:
        """A counter's samples: the time and the value of each."""
        samples = [node for node in self._nodes if (node.kind, node.name) == (Kind.COUNTER, name)]
        return sorted((sample.start_ns, sample.fields["value"]) for sample in samples)

    def __str__(self) -> str:
        return str(_library.describe(self._native.handle).decode())

    @cached_property
    def _nodes(self) -> list[Span]:
        nodes: list[Span] = []
        handle, info = self._native.handle, _library.SpanInfo()
        for index in range(_library.span_count(handle)):
            _library.span_info(handle, index, info)
            fields = info.fields_length and ctypes.string_at(info.fields, info.fields_length)
            node = Span(
                name=ctypes.string_at(info.name, info.name_length).decode(),
                kind=Kind(info.kind),
                fields=json.loads(fields) if fields else {},
                thread=info.thread,
                start_ns=info.start_ns,
                duration_ns=None if info.duration_ns == NONE else info.duration_ns,
                parent=None if info.parent == NONE else nodes[info.parent],
                children=[],
                _native=self._native,
                _index=index,
            )
            if node.parent and node.kind < Kind.MARK:
                node.parent.children.append(node)
            nodes.append(node)
        return nodes
