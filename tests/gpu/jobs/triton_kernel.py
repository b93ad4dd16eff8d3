"""A module of its own, as Triton looks up a kernel's names among its module's globals."""

import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def halve_and_add_one(values, block: tl.constexpr):  # type: ignore[no-untyped-def]
    places = values + tl.program_id(0) * block + tl.arange(0, block)
    tl.store(places, tl.load(places) / 2 + 1)
