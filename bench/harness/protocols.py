"""The automatic choice of protocol against every forced one. bench/protocols describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .libraries import TRANSPORTS
from .perftest import Perftest, message_ns
from .placement import at_one_distance
from .report import Report, verdict
from .session import Session
from .system import say
from .turns import medians

TARGET = 1.15
CONTENDING = 1.7
RUN_NS = 20e6
FEWEST_ITERATIONS = 6
# The automatic choice learns from the first long messages, so a run has this many where that is affordable.
SETTLED_ITERATIONS = 128
AFFORDABLE_BYTES = 256 << 20

# The values of these variables that force each protocol.
VARIABLES = ("UCX_BCOPY_THRESH", "UCX_ZCOPY_THRESH", "UCX_RNDV_THRESH", "UCX_RNDV_SCHEME")
PROTOCOLS = {
    "auto": ("auto", "auto", "auto", "auto"),
    "short": ("inf", "inf", "inf", "auto"),
    "copy": ("0", "inf", "inf", "auto"),
    "zero-copy": ("auto", "0", "inf", "auto"),
    "rndv-am": ("auto", "auto", "0", "am"),
    "rndv-get": ("auto", "auto", "0", "get_zcopy"),
    "rndv-put": ("auto", "auto", "0", "put_zcopy"),
}
LONGEST_SHORT = {"shm": 16384, "tcp": 4096}
TESTS = ("tag_lat", "tag_bw")
SIZES = tuple(4**power for power in range(14))


@dataclass(frozen=True)
class Case:
    perftest: Path
    transport: str
    test: str
    size: int

    def __str__(self) -> str:
        return f"{self.transport}/{self.test}/{self.size}"

    def run(self, protocol: str, iterations: int) -> float:
        """Nanoseconds for one message."""
        forced = " ".join(f"{name}={value}" for name, value in zip(VARIABLES, PROTOCOLS[protocol]))
        tool = Perftest("Culvert", f"{forced} UCX_TLS={self.transport}", self.perftest)
        return message_ns(tool.run(f"-t {self.test} -s {self.size} -n {iterations} -w {4 + iterations // 4}")[-1])

    def run_pair(self, protocol: str, iterations: int) -> tuple[float, float]:
        return self.run("auto", iterations), self.run(protocol, iterations)

    def iterations(self) -> int:
        """How many last about RUN_NS with the automatic choice."""
        messages_each = 2 if self.test == "tag_lat" else 1
        count = FEWEST_ITERATIONS
        for _ in range(3):
            fitting = int(RUN_NS / (self.run("auto", count) * messages_each))
            # A run that was much too short has measured mostly its own start and end.
            if fitting < 10 * count:
                return max(fitting, FEWEST_ITERATIONS)
            count = fitting // 4
        return 4 * count

    def compare(self, pairs: int) -> tuple[dict[str, float], dict[str, float]]:
        """The time of each protocol, and the automatic choice's time over that of each contender."""
        forced = [name for name in PROTOCOLS if name != "auto"]
        forced = [name for name in forced if name != "short" or self.size <= LONGEST_SHORT[self.transport]]
        count = max(self.iterations(), min(SETTLED_ITERATIONS, AFFORDABLE_BYTES // self.size))
        brief = max(count // 4, FEWEST_ITERATIONS)
        tries = [{name: self.run(name, brief) for name in forced} for _ in range(2)]
        times = {name: [min(turn[name] for turn in tries)] for name in forced}
        contenders = [name for name in forced if any(t[name] <= CONTENDING * min(t.values()) for t in tries)]
        times |= {name: [] for name in ["auto", *contenders]}
        ratios: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(pairs):
            for name in contenders:
                automatic, other = at_one_distance(partial(self.run_pair, name, count))
                times["auto"].append(automatic)
                times[name].append(other)
                ratios[name].append(automatic / other)
        return medians(times), medians(ratios)


def _print_row(case: Case, times: dict[str, float], ratios: dict[str, float]) -> float:
    """Print a row, and return the automatic choice's time over the best forced one."""
    best, ratio = max(ratios.items(), key=lambda item: item[1])
    cells = "".join(f"{times[name]:13.1f}" if name in times else f"{'-':>13}" for name in PROTOCOLS)
    say(f"{case.size:9}{cells}{best:>11}{ratio:7.2f}{'  missed' if ratio > TARGET else ''}")
    return ratio


@dataclass(frozen=True)
class Protocols:
    transports: Sequence[str] = tuple(TRANSPORTS)
    tests: Sequence[str] = TESTS
    sizes: Sequence[int] = SIZES

    def __call__(self, session: Session, report: Report) -> None:
        lines, pairs = [], session.runs
        for transport in self.transports:
            ratios = {}
            for test in self.tests:
                say(f"== {transport} {test}: ns, {pairs} pairs; auto over best, against {TARGET}")
                say(f"{'bytes':>9}{''.join(f'{name:>13}' for name in PROTOCOLS)}{'best':>11}{'ratio':>7}")
                for size in self.sizes:
                    case = Case(session.libraries.ours / "bin/ucx_perftest", transport, test, size)
                    ratios[case] = _print_row(case, *case.compare(pairs))
            missed = [f"{case} {ratio:.2f}" for case, ratio in ratios.items() if ratio > TARGET]
            lines.append([TRANSPORTS[transport], str(len(ratios)), str(len(missed)), f"{max(ratios.values()):.2f}"])
            report.missed += missed
        report.paragraphs.append("### protocols")
        report.table(["Transport", "Cases", "Missed", "Highest ratio"], lines)
        report.note(verdict(report.missed))
