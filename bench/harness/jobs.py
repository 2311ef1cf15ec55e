"""Whole programs, crowded cores, threads and idle peers."""

from collections.abc import Sequence

from .libraries import TRANSPORTS, Launch
from .report import Report
from .session import Session
from .system import BENCH, Failure, attempt, complaint, quoted, two_cpus
from .turns import Rows, Side, medians, printing, rows, take_turns

EXAMPLES = ("heat", "random_updates", "sort")
CROWDS = (8, 32)
CROWD_BATCH_MS = 20
THREAD_GAIN = 1.8
IDLE_PEERS = 64
IDLE_TARGET = 1.2


def _joined(name: str, members: Sequence[tuple[str, Side]]) -> Side:
    """Runs several sides as one. Each comes with a name for its rows, in which {} is the one that they had."""
    return Side(name, lambda: {form.format(row): ns for form, side in members for row, ns in side.run().items()})


def _example(launch: Launch) -> Side:
    def run() -> Rows:
        done = attempt(launch.command(2, ""))
        if done.returncode != 0 or ": correct" not in done.stdout:
            raise Failure(done.stdout + complaint(done))
        return rows(done.stdout)

    return Side(launch.name, run)


def programs(session: Session, report: Report) -> None:
    flags = f"-include {quoted(BENCH / 'whole_program.h')}"
    for transport in TRANSPORTS:
        built = [
            session.libraries.shmem(BENCH.parent / f"examples/{name}.c", transport, heap="16M", flags=flags)
            for name in EXAMPLES
        ]
        every = [_joined(launches[0].name, list(zip(EXAMPLES, map(_example, launches)))) for launches in zip(*built)]
        report.compare(f"programs-{transport}", every, dict.fromkeys(EXAMPLES, 1.0), session.runs, "Open MPI")


def _on_two_cpus(launch: Launch, ranks: int, arguments: str) -> Side:
    first, second = two_cpus()
    return printing(launch.name, f"taskset -c {first},{second} {launch.command(ranks, arguments)}")


def crowding(session: Session, report: Report) -> None:
    # Open MPI yields by itself only if the whole host has too few cores.
    yielding = "--oversubscribe --mca mpi_yield_when_idle 1"
    launches = session.libraries.shmem(
        BENCH / "shmem_sweep.c", "shm", heap="16M", mpi=yielding, tuned=False, bound=False
    )
    for pes in CROWDS:
        every = [_on_two_cpus(launch, pes, f"{CROWD_BATCH_MS} 8 barrier reduce") for launch in launches]
        renamed = [_renamed(side, {"barrier/8": "barrier", "reduce/8": "reduce_8"}) for side in every]
        halves = {"barrier": 0.5, "reduce_8": 0.5}
        report.compare(f"crowding, {pes} PEs on two CPUs", renamed, halves, session.runs, "Open MPI")
    every = [_on_two_cpus(launch, 8, "barrier") for launch in session.libraries.gasnet(BENCH / "gex_bench.c", "shm")]
    report.compare("crowding, 8 GASNet ranks on two CPUs", every, {"barrier": 1.0}, session.runs, "GASNet")


def _renamed(side: Side, names: dict[str, str]) -> Side:
    return Side(side.name, lambda: {names[row]: ns for row, ns in side.run().items()})


def _against_itself(session: Session, report: Report, title: str, pair: Sequence[Side], target: float) -> None:
    """Hold the first side's times over the second's against one target."""
    report.heading(title)
    first, second = map(medians, take_turns(title, pair, session.runs, essential=2))
    names = pair[0].name, pair[1].name
    report.ratios(first, [second], dict.fromkeys(second, target), names, names)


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
