"""The machine code that a precompiled package holds, and when it may run.

It is made for a whole class of processors, and so serves small problems, where the wait for a
compiler would be most of the time. A large problem gets code that is tuned to this processor.
"""

import json
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parents[1] / "_precompiled"
RECORD = "processor.json"
LARGE = 100_000  # observed values

# Nearly every x86 processor since 2015 has these. Without them a kernel may take twice as long.
_COMMON_FEATURES = ("+avx", "+avx2", "+bmi", "+bmi2", "+fma")
_IS_LARGE = ContextVar("is_large", default=False)


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's terms."""

    platform: str
    name: str
    features: str

    def has(self, features: str) -> bool:
        return {x for x in features.split(",") if x.startswith("+")} <= {*self.features.split(",")}

    def generic(self) -> "Processor":
        """The class of processors that this one belongs to."""
        common = ",".join(_COMMON_FEATURES)
        return Processor(self.platform, "generic", common if self.has(common) else "")


@cache
def made_for() -> Processor | None:
    """What the precompiled code was made for, or None if there is none."""
    try:
        return Processor(*json.loads((FOLDER / RECORD).read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return None


@cache
def usable_on(host: Processor) -> Processor | None:
    """`made_for`, if `host` can run every instruction that the code may hold."""
    made = made_for()
    suits = made and made[:2] == (host.platform, "generic") and host.has(made.features)
    return made if suits else None


def set_size(observations: int) -> None:
    """Say how large the problem is that this thread now works on."""
    _IS_LARGE.set(observations >= LARGE)


def is_large() -> bool:
    return _IS_LARGE.get()
