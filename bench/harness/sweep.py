"""Time against size: the tables, the cliffs, the losses and the plots."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from .libraries import TRANSPORTS, compiled, scratch_file
from .perftest import Perftest, message_ns
from .plot import Chart, Times, draw, size_text
from .report import Report, figure, output_folder
from .session import Session, sides
from .system import BENCH, progress, quoted, say
from .turns import Rows, Samples, Side, medians, printing, take_turns

LARGEST = 64 << 20
# What the machine's noise can explain.
MARGIN = 1.15
# For the length of a run of ucx_perftest, which takes a count and no time.
NS_A_BYTE = {"shm": 0.1, "tcp": 0.2}
BATCHES_A_SIZE = 5
FEWEST_MESSAGES = 3


@dataclass(frozen=True)
class Series:
    title: str
    # How often an operation must cross between the two sides, on shared memory and on TCP. This sets its floor.
    crossings: tuple[int, int]


SERIES = {
    "shmem/put": Series("OpenSHMEM put and quiet", (0, 2)),
    "shmem/put_stream": Series("OpenSHMEM non-blocking puts", (0, 0)),
    "shmem/get": Series("OpenSHMEM get", (0, 2)),
    "shmem/broadcast": Series("OpenSHMEM broadcast and barrier", (1, 1)),
    "shmem/reduce": Series("OpenSHMEM sum of floats", (1, 1)),
    "shmem/fcollect": Series("OpenSHMEM fcollect", (1, 1)),
    "shmem/alltoall": Series("OpenSHMEM alltoall", (1, 1)),
    "gex/put": Series("GASNet blocking put", (0, 2)),
    "gex/get": Series("GASNet blocking get", (0, 2)),
    "gex/am_medium": Series("GASNet medium request and short reply", (2, 2)),
    "gex/am_medium_stream": Series("GASNet medium requests without replies", (0, 0)),
    "gex/am_long": Series("GASNet long request and short reply", (2, 2)),
    "ucp/tag_lat": Series("Tagged message, half a round trip", (1, 1)),
    "ucp/tag_bw": Series("Tagged messages, 32 in flight", (0, 0)),
}


def sizes_between(smallest: int, largest: int, steps: int) -> list[int]:
    """Each doubling is cut into even steps, so that twice a size is a size too."""
    every = {(1 << power) + step * ((1 << power) // steps) for power in range(27) for step in range(steps)}
    return sorted(size for size in every if smallest <= size <= largest)


@dataclass(frozen=True)
class Sweep:
    series: Sequence[str] = tuple(SERIES)
    transports: Sequence[str] = tuple(TRANSPORTS)
    sizes: Sequence[int] = tuple(sizes_between(1, LARGEST, 1))
    batch_ms: float = 1.0

    def __call__(self, session: Session, report: Report) -> None:
        # The floor of a stream and of half a round trip follows from other sizes.
        floor_sizes = sorted({1, 1 << 20, *self.sizes})
        command = f"{compiled('cc', BENCH / 'floor_sweep.c')} {self._arguments(floor_sizes, [])}"
        machine = medians(take_turns("sweep", [printing("no library", command)], session.runs)[0])
        findings: list[list[str]] = []
        for suite, group in itertools.groupby(self.series, lambda key: key.split("/")[0]):
            names = [key.split("/")[1] for key in group]
            charts: dict[str, list[Chart]] = {name: [] for name in names}
            for transport in self.transports:
                every = self._sides(session, suite, transport, names)
                samples = take_turns(f"sweep of {suite} on {transport}", every, session.runs)
                for name in names:
                    key, curves = f"{suite}/{name}", [_times(medians(each), name) for each in samples]
                    if curves[0]:
                        floor = _floor(machine, SERIES[key], transport, list(curves[0]))
                        named = dict(zip((side.name for side in every), curves))
                        chart = Chart(TRANSPORTS[transport], named, floor, _cliffs(samples[0], name))
                        charts[name].append(chart)
                        findings += _tabulate(report, f"{key} on {transport}", chart)
            for name in filter(charts.get, names):
                plot = draw(SERIES[f"{suite}/{name}"].title, charts[name])
                (output_folder() / f"{suite}-{name}.svg").write_text(plot)
        _conclude(report, findings)

    def _arguments(self, sizes: Sequence[int], names: Sequence[str]) -> str:
        return f"{self.batch_ms} {','.join(map(str, sizes))} {' '.join(names)}"

    def _sides(self, session: Session, suite: str, transport: str, names: Sequence[str]) -> list[Side]:
        arguments, libraries = self._arguments(self.sizes, names), session.libraries
        if suite == "shmem":
            heap = f"{6 * max(self.sizes) // 2**20 + 16}M"
            return sides(libraries.shmem(BENCH / "shmem_sweep.c", transport, heap=heap), 2, arguments)
        if suite == "gex":
            return sides(libraries.gasnet(BENCH / "gex_sweep.c", transport), 2, arguments)
        tools = libraries.perftests(transport)
        # Checking takes time, and UCX's tool cannot, so ours checks the data in a run of its own.
        progress(f"checking tagged messages on {transport}")
        _run_batch(tools[0], {f"{name}/{size}": "-n 1 -w 0 -O 1 -V" for name in names for size in self.sizes})
        return [self._perftest_side(tool, transport, names) for tool in tools]

    def _perftest_side(self, tool: Perftest, transport: str, names: Sequence[str]) -> Side:
        @cache
        def shortest() -> Rows:
            return _run_batch(tool, {f"{name}/1": "-n 2000 -w 1000" for name in names})

        def counts(name: str, size: int) -> str:
            ns = (shortest()[f"{name}/1"] + size * NS_A_BYTE[transport]) * (2 if name.endswith("_lat") else 1)
            count = max(int(BATCHES_A_SIZE * self.batch_ms * 1e6 / ns), FEWEST_MESSAGES)
            return f"-n {count} -w {1 + count // 2}"

        def run() -> Rows:
            return _run_batch(tool, {f"{name}/{size}": counts(name, size) for name in names for size in self.sizes})

        return Side(tool.name, run)


def _run_batch(tool: Perftest, options: dict[str, str]) -> Rows:
    """`options` has those for each row TEST/SIZE."""
    batch = scratch_file("batch")
    batch.write_text("".join(f"{row} -t {row.replace('/', ' -s ')} {more}\n" for row, more in options.items()))
    # UCX's tool wants the file on both sides, and a test on the command line too.
    both = f"-t tag_lat -b {quoted(batch)}"
    return {line.split(",")[0]: message_ns(line) for line in tool.run(both, both)}


def _times(measured: Rows, name: str) -> Times:
    return {int(row.split("/")[1]): ns for row, ns in measured.items() if row.startswith(f"{name}/")}


def _floor(machine: Rows, series: Series, transport: str, sizes: Sequence[int]) -> Times:
    if transport == "shm":
        latency = series.crossings[0] * machine["cache_line_one_way"]
        return {size: max(latency, machine[f"copy/{size}"]) for size in sizes}
    # These include an answer of one byte.
    answered = _times(machine, "tcp")
    if series.crossings[1] == 0:
        ns_a_byte = min(ns / size for size, ns in answered.items())
        return {size: max(size * ns_a_byte, machine[f"copy/{size}"]) for size in sizes}
    answer = min(answered.values()) / 2 if series.crossings[1] == 1 else 0
    return {size: answered[size] - answer for size in sizes}


def _cliffs(samples: Samples, name: str) -> list[int]:
    """The sizes that take longer than twice as much, both in the median and in the fastest run."""
    views = _times(medians(samples), name), _times({row: min(each) for row, each in samples.items()}, name)
    return [size for size in views[0] if 2 * size in views[0] and all(ns[size] > MARGIN * ns[2 * size] for ns in views)]


def _tabulate(report: Report, title: str, chart: Chart) -> list[list[str]]:
    """Print the chart's table, and return its cliffs and losses."""
    report.heading(f"{title}, ns")
    ours, *peers = chart.curves.values()
    ratios = {size: ns / min(rivals) for size, ns in ours.items() if (rivals := [p[size] for p in peers if size in p])}
    heads = ["Size", *chart.curves, "No library", "Ratio", ""]
    lines = [
        [
            size_text(size),
            *(figure(times.get(size)) for times in [ours, *peers, chart.floor]),
            f"{ratios[size]:.2f}" if size in ratios else "",
            "cliff" if size in chart.cliffs else "slower" if ratios.get(size, 0) > MARGIN else "",
        ]
        for size in ours
    ]
    for cells in [heads, *lines]:
        say("".join(f"{cell:>{max(len(head), 10) + 2}}" for cell, head in zip(cells, heads)).rstrip())
    report.table(heads, lines, words=(len(heads) - 1,))

    findings = [["cliff", title, size_text(size), f"{ours[size] / ours[2 * size]:.2f}"] for size in chart.cliffs]
    for is_slower, stretch in itertools.groupby(ratios, lambda size: ratios[size] > MARGIN):
        if is_slower:
            sizes = list(stretch)
            extent = " to ".join(map(size_text, sorted({sizes[0], sizes[-1]})))
            findings.append(["slower", title, extent, f"{max(ratios[size] for size in sizes):.2f}"])
    return findings


def _conclude(report: Report, findings: Sequence[Sequence[str]]) -> None:
    beyond = f"more than {MARGIN - 1:.0%} longer than"
    kinds = {
        "cliff": f"Cliffs: sizes that take {beyond} twice that size",
        "slower": f"Losses: sizes that take {beyond} with the best peer",
    }
    for kind, title in kinds.items():
        report.heading(title)
        lines = [cells[1:] for cells in findings if cells[0] == kind]
        for series, extent, ratio in lines:
            say(f"{series:32}{extent:>22}{ratio:>8}")
        if lines:
            report.table(["Series", "Size", "Highest ratio"], lines)
        else:
            report.note("None.")
    report.missed += [f"{series} at {extent}" for kind, series, extent, _ in findings if kind == "cliff"]
