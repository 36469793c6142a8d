"""What the benchmarks share: the clock, and the row of a table."""

import os
import re
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Starts a program. JAX is installed for dynamax alone, and ArviZ imports it if it is there.
WITHOUT_JAX = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "jax" else find(name, *rest)
"""


class Row(NamedTuple):
    """One comparison. `ours` and `theirs` are in `unit`; a `target` is for `ratio`."""

    what: str
    peer: str
    ours: float
    theirs: float
    unit: str = "s"
    target: float | None = None
    more_is_better: bool = False

    @property
    def ratio(self) -> float:
        """How many times better ours is."""
        return self.ours / self.theirs if self.more_is_better else self.theirs / self.ours


def seconds(*calls: Callable[[], object], budget: float = 1.0, rounds: int = 7) -> list[float]:
    """The time of each call: the best mean over rounds that take turns, after a call to warm up."""
    repeats = []
    for call in calls:
        call()
        began = time.perf_counter()
        call()
        repeats.append(max(1, int(budget / rounds / (time.perf_counter() - began))))
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            began = time.perf_counter()
            for _ in range(repeats[i]):
                call()
            best[i] = min(best[i], (time.perf_counter() - began) / repeats[i])
    return best


def peak_gigabytes() -> float:
    """Linux's own figure: getrusage would count what the parent held when it forked."""
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]
    return int(peak) * 1024 / 1e9


def child_cpu_seconds() -> float:
    """The CPU time of all the processes that this one has waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def new_process(command: list, **environment: str) -> tuple[float, str]:
    """A command's CPU seconds, and what it printed."""
    began = child_cpu_seconds()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return child_cpu_seconds() - began, done.stdout
