"""Comparing only runs in which the two CPUs were equally far apart.

A virtual machine's CPUs move between the host's cores. On a processor with several caches that changes the time of a
cache line sevenfold, for seconds at a time.
"""

import functools
import os
import statistics
import time
from collections.abc import Callable
from typing import TypeVar

from .libraries import compiled
from .system import BENCH, call, warn

TOLERANCE = 2.0
LONGEST_WAIT_S = 30.0
ATTEMPTS = 3
FIRST_LOOKS = 9

Result = TypeVar("Result")


@functools.cache
def _probe() -> str:
    return f"{compiled('cc', BENCH / 'floor.c')} distance"


def _distance_ns() -> float:
    return float(call(_probe()).split()[-1]) if len(os.sched_getaffinity(0)) > 1 else 1.0


@functools.cache
def _usual_ns() -> float:
    if given := os.environ.get("BENCH_DISTANCE"):
        return float(given)
    # A rare placement, taken for the usual one, would have every run wait for its return.
    looks = []
    for _ in range(FIRST_LOOKS):
        looks.append(_distance_ns())
        time.sleep(0.2)
    return statistics.median(looks)


def _are_alike(one_ns: float, other_ns: float) -> bool:
    return 1 / TOLERANCE <= one_ns / other_ns <= TOLERANCE


def _is_usual() -> bool:
    return _are_alike(_distance_ns(), _usual_ns())


def at_one_distance(run: Callable[[], Result]) -> Result:
    """Run it, and again if the time of a cache line has changed meanwhile."""
    for _ in range(ATTEMPTS):
        before, result, after = _distance_ns(), run(), _distance_ns()
        if _are_alike(before, after):
            break
    return result


def at_usual_distance(run: Callable[[], Result]) -> Result:
    """Run it when a cache line takes as long as it did at first, and again if that has changed by its end."""
    for _ in range(ATTEMPTS):
        deadline = time.monotonic() + LONGEST_WAIT_S
        while not (was_usual := _is_usual()) and time.monotonic() < deadline:
            time.sleep(0.05)
        result = run()
        if was_usual and _is_usual():
            return result
    warn(f"a run is kept although a cache line did not take about {_usual_ns():.0f} ns between the CPUs")
    return result
