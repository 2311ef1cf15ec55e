"""Running the sides of a comparison in turn."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .placement import at_usual_distance
from .system import Failure, attempt, complaint, progress, warn

Rows = dict[str, float]
# For each row, its time in every run.
Samples = dict[str, list[float]]


@dataclass(frozen=True)
class Side:
    name: str
    run: Callable[[], Rows]


def rows(text: str) -> Rows:
    """The lines of the form NAME NUMBER."""
    found = {}
    for words in map(str.split, text.splitlines()):
        if len(words) == 2 and words[1].replace(".", "", 1).isdigit():
            found[words[0]] = float(words[1])
    return found


def printing(name: str, command: str, *, peer: bool = False, expected: str = "") -> Side:
    """A side whose rows a shell command prints, if it also prints what is `expected`."""

    def run() -> Rows:
        done = attempt(command)
        measured = rows(done.stdout) if expected in done.stdout else {}
        if done.returncode == 0 and expected in done.stdout:
            return measured
        # Some peers crash on their way out.
        if peer and measured:
            warn(f"{name} exited with {done.returncode} after {len(measured)} rows, which are kept")
            return measured
        raise Failure(done.stdout[-500:] + complaint(done))

    return Side(name, run)


def take_turns(title: str, sides: Sequence[Side], runs: int, essential: int = 1) -> list[Samples]:
    """The samples of each side. Only a failure of one of the first `essential` sides, which are ours, is fatal."""
    samples: list[Samples] = [defaultdict(list) for _ in sides]
    for turn in range(runs):
        for index, side in enumerate(sides):
            progress(f"{title}, run {turn + 1} of {runs}: {side.name}")
            try:
                for row, ns in at_usual_distance(side.run).items():
                    samples[index][row].append(ns)
            except Failure as failure:
                if index < essential:
                    raise
                warn(f"{side.name} failed: {failure}")
    return samples


def medians(samples: Samples) -> Rows:
    return {name: statistics.median(values) for name, values in samples.items()}


def best(peers: Sequence[Rows], row: str) -> float | None:
    return min((peer[row] for peer in peers if row in peer), default=None)
