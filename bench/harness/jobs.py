"""Whole programs, crowded cores, threads and idle peers."""

from collections.abc import Sequence

from .libraries import TRANSPORTS
from .report import Report
from .session import Session, sides
from .system import BENCH, quoted, two_cpus
from .turns import Side, medians, printing, take_turns

EXAMPLES = ("heat", "random_updates", "sort")
CROWDS = (8, 32)
CROWD_BATCH_MS = 20
THREAD_GAIN = 1.8
IDLE_PEERS = 64
IDLE_TARGET = 1.2


def _joined(name: str, members: Sequence[tuple[str, Side]]) -> Side:
    """Runs several sides as one. Each comes with a name for its rows, in which {} is the one that they had."""
    return Side(name, lambda: {form.format(row): ns for form, side in members for row, ns in side.run().items()})


def programs(session: Session, report: Report) -> None:
    # Where the linker happens to put a program's own inner loop must not decide the comparison.
    flags = f"-falign-loops=64 -falign-functions=64 -include {quoted(BENCH / 'whole_program.h')}"

    def example(name: str, transport: str) -> list[Side]:
        launches = session.libraries.shmem(BENCH.parent / f"examples/{name}.c", transport, heap="16M", flags=flags)
        return sides(launches, 2, "", expected=": correct")

    for transport in TRANSPORTS:
        by_library = zip(*(example(name, transport) for name in EXAMPLES))
        every = [_joined(examples[0].name, list(zip(EXAMPLES, examples))) for examples in by_library]
        report.compare(f"programs-{transport}", every, dict.fromkeys(EXAMPLES, 1.0), session.runs, "Open MPI")


def crowding(session: Session, report: Report) -> None:
    libraries, confined = session.libraries, "taskset -c {},{}".format(*two_cpus())
    # Open MPI yields by itself only if the whole host has too few cores.
    yielding = "--oversubscribe --mca mpi_yield_when_idle 1"
    launches = libraries.shmem(BENCH / "shmem_sweep.c", "shm", heap="16M", mpi=yielding, tuned=False, bound=False)
    for pes in CROWDS:
        every = [_renamed(side) for side in sides(launches, pes, f"{CROWD_BATCH_MS} 8 barrier reduce", confined)]
        halves = {"barrier": 0.5, "reduce_8": 0.5}
        report.compare(f"crowding, {pes} PEs on two CPUs", every, halves, session.runs, "Open MPI")
    every = sides(libraries.gasnet(BENCH / "gex_bench.c", "shm"), 8, "barrier", confined)
    report.compare("crowding, 8 GASNet ranks on two CPUs", every, {"barrier": 1.0}, session.runs, "GASNet")


def _renamed(side: Side) -> Side:
    """Gives the sweep's rows the names that they have in shmem_bench."""
    names = {"barrier/8": "barrier", "reduce/8": "reduce_8"}
    return Side(side.name, lambda: {names.get(row, row): ns for row, ns in side.run().items()})


def _against_itself(session: Session, report: Report, title: str, pair: Sequence[Side], target: float) -> None:
    """Hold the first side's times over the second's against one target. The row no_library is their floor."""
    report.heading(title)
    first, second = map(medians, take_turns(title, pair, session.runs, essential=2))
    names, floor = (pair[0].name, pair[1].name), second.pop("no_library", None)
    report.ratios(first, [second], dict.fromkeys(second, target), names, names)
    if floor:
        report.note(f"With no library the ratio is {first['no_library'] / floor:.3f}.")


def threads(session: Session, report: Report) -> None:
    (ours,) = session.libraries.alone().shmem(BENCH / "shmem_threads.c", "shm", heap="16M", bound=False)
    pair = [printing("2 threads", ours.command(2, "2")), printing("1 thread", ours.command(2, "1"))]
    _against_itself(session, report, "threads on private contexts", pair, 1 / THREAD_GAIN)


def idle(session: Session, report: Report) -> None:
    libraries = session.libraries.alone()
    launches = [
        (transport + "/{}", launch)
        for transport in TRANSPORTS
        for launch in libraries.shmem(BENCH / "shmem_idle.c", transport, heap="1M")
        + libraries.gasnet(BENCH / "gex_idle.c", transport)
    ]

    def side(name: str, ranks: int, manner: str) -> Side:
        return _joined(name, [(form, printing(name, launch.command(ranks, manner))) for form, launch in launches])

    for manner, where in {"asleep": "asleep", "waiting": "waiting in a barrier"}.items():
        pair = [side(f"{IDLE_PEERS} idle", 2 + IDLE_PEERS, manner), side("none", 2, manner)]
        _against_itself(session, report, f"idle peers, {where}", pair, IDLE_TARGET)
