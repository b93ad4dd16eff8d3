"""What the program records: spans, marks, counters and steps."""

from __future__ import annotations

import enum
import functools
import inspect
import json
import types
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeVar, cast

from . import _library

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Kind(enum.IntEnum):
    """A span's type. These are Paddle's, and then kerntape's own."""

    OPERATOR = 0
    DATALOADER = 1
    PROFILE_STEP = 2
    CUDA_RUNTIME = 3
    KERNEL = 4
    MEMCPY = 5
    MEMSET = 6
    USER_DEFINED = 7
    OPERATOR_INNER = 8
    FORWARD = 9
    BACKWARD = 10
    OPTIMIZATION = 11
    COMMUNICATION = 12
    PYTHON_OP = 13
    PYTHON_USER_DEFINED = 14
    DYGRAPH_KERNEL_LAUNCH = 15
    STATIC_KERNEL_LAUNCH = 16
    PYTHON_FUNCTION = 17
    MARK = 18
    COUNTER = 19


def _plain(value: object) -> object:
    """NumPy's numbers stay numbers. A tensor is not read, as that would wait for the GPU."""
    shape = getattr(value, "shape", None)
    if shape is None:
        return str(value)
    if shape == () and type(value).__module__ == "numpy":
        return cast(Any, value).item()
    return f"{type(value).__name__}{list(shape)}"


_encode = json.JSONEncoder(allow_nan=False, default=_plain, separators=(",", ":")).encode


def _fields(fields: dict[str, object]) -> str | None:
    """A value that JSON cannot hold, such as NaN, becomes its text."""

    def encode(value: object) -> str:
        try:
            return _encode(value)
        except (TypeError, ValueError):
            return _encode(str(value))

    pairs = ",".join([f"{_encode(key)}:{encode(value)}" for key, value in fields.items()])
    return f"{{{pairs}}}" if pairs else None


def _normalize(
    name: str, /, kind: Kind = Kind.USER_DEFINED, **fields: object
) -> tuple[str, int, str | None]:
    if not isinstance(name, str):
        raise TypeError(f'a span needs a name, as in span("forward"), and got {name!r}')
    return name.encode(errors="backslashreplace").decode(), Kind(kind), _fields(fields)


if TYPE_CHECKING:

    class _NativeSpan:
        def __init__(
            self, name: str, /, kind: Kind = Kind.USER_DEFINED, **fields: object
        ) -> None: ...
        def __enter__(self) -> span: ...
        def __exit__(self, *exception: object) -> None: ...

else:
    _NativeSpan = _library.span_class(object.__basicsize__, _normalize)


class span(_NativeSpan):
    """span(name, kind=Kind.USER_DEFINED, **fields): a context manager, and a decorator.

    >>> @span("attention", Kind.OPERATOR, heads=8)
    ... def attend() -> None:
    ...     with span("softmax"):
    ...         pass
    >>> with kerntape.profile() as profiler:
    ...     attend()
    >>> [child.name for child in profiler.trace.span("attention").children]
    ['softmax']

    On a generator or a coroutine function it makes a span of each stretch that the function runs
    for, so that work launched by others in between is not its own.
    """

    __slots__ = ()

    def __call__(self, function: _Function) -> _Function:
        if inspect.isasyncgenfunction(function):
            raise TypeError("span cannot decorate an async generator: use `with span` inside it")

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _in_pieces(self, function(*args, **kwargs)))

        async def wait(*args: Any, **kwargs: Any) -> Any:
            return await cast(Any, _in_pieces(self, function(*args, **kwargs)))

        wrapper: Callable[..., Any] = call
        if inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.iscoroutinefunction(function):
            wrapper = wait
        return cast(_Function, functools.wraps(function)(wrapper))


@types.coroutine
def _in_pieces(piece: span, suspended: Any) -> Generator[Any, Any, Any]:
    """Runs a generator or a coroutine, inside `piece` whenever it is not suspended."""
    resume, value = suspended.send, None
    while True:
        try:
            with piece:
                yielded = resume(value)
        except StopIteration as end:
            return end.value
        try:
            resume, value = suspended.send, (yield yielded)
        except BaseException as error:
            resume, value = suspended.throw, error


def is_recording() -> bool:
    """Whether spans are being recorded now. Ask before work that only a span needs."""
    return bool(_library.is_recording())


def mark(name: str, /, **fields: object) -> None:
    """Record that something happened now."""
    if _library.is_recording():
        encoded = _fields(fields)
        _library.mark(_library.text(name), encoded and encoded.encode())


def counter(name: str, value: SupportsFloat) -> None:
    """Record a counter's value now. One that is not finite is left out."""
    if _library.is_recording():
        _library.counter(_library.text(name), float(value))


def step(samples: int = 0) -> None:
    """End one step and begin the next, for the running profiler or the preloaded agent."""
    _library.step(_library.count(samples, "samples"))
