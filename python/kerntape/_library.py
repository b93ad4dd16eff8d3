"""Finds libkerntape.so, and declares the functions of kerntape.h."""

from __future__ import annotations

import ctypes
import os
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_double, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from . import _command
from ._command import Error

VERSION = "0.1.0"
NAME = "libkerntape.so"
# No span, or an unknown length of time.
NONE = 2**64 - 1
ALL_SPANS = NONE - 1


def _find() -> str | None:
    """None if the process has it already: a second copy would not share the preloaded agent."""
    if hasattr(ctypes.CDLL(None), "kerntape_version"):
        return None
    if named := os.environ.get("KERNTAPE_LIBRARY"):
        return named
    if (own := Path(__file__).resolve().with_name(NAME)).is_file():
        return str(own)
    return os.fsdecode(_command.run("run", "--print-lib").stdout).removesuffix("\n")


try:
    _path = _find()
    # Calls that can wait let go of the GIL. The others keep it, which is faster.
    waiting, quick = ctypes.CDLL(_path), ctypes.PyDLL(_path)
except (OSError, Error) as error:
    raise ImportError(
        f"cannot load {NAME}: {error}. Install kerntape's wheel, or build the library with "
        "`cargo build --release` and name it in KERNTAPE_LIBRARY"
    ) from error


def _integers(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class StepTimes(ctypes.Structure):
    _fields_ = _integers("total_ns mean_ns min_ns max_ns")


class StepTiming(ctypes.Structure):
    _fields_ = (
        *_integers("steps samples"),
        ("samples_per_second", c_double),
        ("step", StepTimes),
        ("loading", StepTimes),
        ("line", c_char_p),
    )


class SpanInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_void_p),
        ("name_length", c_size_t),
        ("fields", c_void_p),
        ("fields_length", c_size_t),
        ("kind", c_uint8),
        *_integers("thread start_ns duration_ns parent"),
    )


class GpuTotals(ctypes.Structure):
    _fields_ = _integers("kernels copies memsets unfinished time_ns bytes_to_host bytes_to_device")


OnTrace = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)


def _declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, f"kerntape_{name}")
    function.restype, function.argtypes = result, arguments
    return function


def _checked(name: str, result: Any, *arguments: Any) -> Any:
    """A function that can wait, and that fails by returning null or false."""

    def check(answer: Any, *_: Any) -> Any:
        if answer is None or answer is False:
            raise Error(last_error().decode())
        return answer

    function = _declare(waiting, name, result, *arguments)
    function.errcheck = check
    return function


if (_version := _declare(quick, "version", c_char_p)().decode()) != VERSION:
    raise ImportError(f"{NAME} is version {_version} and this package {VERSION}: upgrade the older")

last_error = _declare(quick, "last_error", c_char_p)
span_class = _declare(quick, "python_span_class", ctypes.py_object, c_size_t, ctypes.py_object)
is_recording = _declare(quick, "is_recording", c_bool)
mark = _declare(quick, "mark", None, c_char_p, c_char_p)
counter = _declare(quick, "counter", None, c_char_p, c_double)
step = _declare(waiting, "step", None, c_uint64)

builder_new = _checked("builder_new", c_void_p)
builder_set = _declare(quick, "builder_set", None, c_void_p, c_char_p, c_char_p)
builder_schedule = _declare(quick, "builder_schedule", None, c_void_p, *[c_uint64] * 5)
builder_on_trace = _declare(quick, "builder_on_trace", None, c_void_p, OnTrace, c_void_p)
builder_timer_only = _declare(quick, "builder_timer_only", None, c_void_p, c_bool)
builder_gpu = _declare(quick, "builder_gpu", None, c_void_p, c_bool)
builder_timeout = _declare(quick, "builder_timeout", None, c_void_p, c_uint64)
builder_describe = _checked("builder_describe", c_char_p, c_void_p)
builder_free = _declare(quick, "builder_free", None, c_void_p)

start = _checked("start", c_void_p, c_void_p)
profiler_step = _declare(waiting, "profiler_step", None, c_void_p, c_uint64)
add_loading_time = _declare(waiting, "profiler_add_loading_time", None, c_void_p, c_uint64)
timing = _declare(waiting, "profiler_timing", StepTiming, c_void_p, c_bool)
snapshot = _checked("profiler_snapshot", c_void_p, c_void_p, c_uint64)
stop = _checked("profiler_stop", c_void_p, c_void_p)
profiler_free = _declare(waiting, "profiler_free", None, c_void_p)

write_chrome = _checked("trace_write_chrome", c_bool, c_void_p, c_char_p)
write_tape = _checked("trace_write_tape", c_bool, c_void_p, c_char_p)
why_no_gpu = _declare(quick, "trace_why_no_gpu", c_char_p, c_void_p)
process_json = _checked("trace_process_json", c_char_p, c_void_p)
describe = _checked("trace_describe", c_char_p, c_void_p)
span_count = _declare(quick, "trace_span_count", c_uint64, c_void_p)
span_info = _declare(quick, "trace_span", c_bool, c_void_p, c_uint64, POINTER(SpanInfo))
gpu = _declare(quick, "trace_gpu", GpuTotals, c_void_p, c_uint64)
gpu_json = _checked("trace_gpu_json", c_char_p, c_void_p, c_uint64)
trace_free = _declare(quick, "trace_free", None, c_void_p)


def free_with(owner: object, free: Any, handle: int) -> None:
    """Not at exit, when another exit handler may yet use it."""
    finalizer: Any = weakref.finalize(owner, free, handle)
    finalizer.atexit = False


def text(value: str) -> bytes:
    """As a C string. What that cannot hold is spelled out."""
    return value.replace("\0", "\\0").encode(errors="backslashreplace")


def path(value: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a NUL in it")
    return encoded


def count(value: int, what: str) -> int:
    """ctypes would let a negative number wrap around."""
    if value < 0:
        raise ValueError(f"{what} cannot be negative")
    return min(value, NONE)


def nanoseconds(seconds: float, what: str) -> int:
    return count(round(min(seconds * 1e9, NONE)), what)
