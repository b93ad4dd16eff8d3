"""A case: how it is declared, what it is given, and how it ends."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .host import Host

Json = dict[str, Any]
T = TypeVar("T")


class Failed(Exception):
    """A check did not hold."""


class Skipped(Exception):
    """The case cannot run on this host. The message says why."""


def check(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


@dataclass
class Run:
    """One run of a case."""

    host: Host
    folder: Path
    findings: Json = field(default_factory=dict)
    # "passed", "recorded" where there is no right answer, or "rehearsed" on CPU tensors.
    verdict: str = "passed"

    def size(self, on_gpu: T, on_simulator: T) -> T:
        return on_simulator if self.host.simulated else on_gpu


@dataclass(frozen=True)
class Case:
    body: Callable[[Run], None]
    seconds: int
    needs: tuple[str, ...]


CASES: dict[str, Case] = {}


def case(
    seconds: int, needs: Iterable[str] = (), each: Iterable[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Declares the case `MODULE/FUNCTION`, or `MODULE/FUNCTION-VARIANT` for each variant.

    It is killed after `seconds`, and skipped unless the Python modules of `needs` are installed.
    """

    def declare(body: Callable[..., None]) -> Callable[..., None]:
        name = f"{body.__module__.rpartition('.')[2]}/{body.__name__.replace('_', '-')}"
        variants = {f"{name}-{variant}": partial(body, variant=variant) for variant in each}
        for full_name, variant_body in (variants or {name: partial(body)}).items():
            CASES[full_name] = Case(variant_body, seconds, tuple(needs))
        return body

    return declare
