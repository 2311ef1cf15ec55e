"""The parts whose targets are in bench/targets."""

import time

from .libraries import TRANSPORTS, Launch, compiled
from .placement import at_usual_distance
from .report import Report, figure
from .session import Session, sides
from .system import BENCH, Failure, call, quoted, say
from .turns import Rows, Side, medians, printing, rows


def targets(session: Session, name: str) -> Rows:
    every = rows((BENCH / "targets" / name).read_text())
    return {row: target for row, target in every.items() if row.startswith(tuple(session.rows) or "")}


def floor(session: Session, report: Report) -> None:
    report.heading("floor, ns")
    command = compiled("cc", BENCH / "floor.c")
    runs = [rows(at_usual_distance(lambda: call(command))) for _ in range(session.runs)]
    times = medians({row: [run[row] for run in runs] for row in runs[0]})
    say("\n".join(f"{row} {ns:.2f}" for row, ns in times.items()))
    report.table(["Row", "No library, ns"], [[f"`{row}`", figure(ns)] for row, ns in times.items()])


def shmem(session: Session, report: Report) -> None:
    for transport in TRANSPORTS:
        name = f"shmem-{transport}"
        launches = session.libraries.shmem(BENCH / "shmem_bench.c", transport, heap="256M")
        every = sides(launches, 2, " ".join(session.rows))
        report.compare(name, every, targets(session, name), session.runs, "Open MPI")


def gex(session: Session, report: Report) -> None:
    had_peer = False
    for transport in TRANSPORTS:
        name = f"gex-{transport}"
        every = sides(session.libraries.gasnet(BENCH / "gex_bench.c", transport), 2, " ".join(session.rows))
        if had_peer and len(every) == 1:
            raise Failure("GASNet has neither the udp nor the ucx conduit, so nothing is measured over loopback")
        had_peer = len(every) > 1
        report.compare(name, every, targets(session, name), session.runs, "GASNet")


def ucp(session: Session, report: Report) -> None:
    driver = quoted(BENCH / "perftest-rows")
    for transport in TRANSPORTS:
        name = f"ucp-{transport}"
        every = [
            printing(tool.name, f"{tool.settings} {driver} {quoted(tool.program)}", peer=index > 0)
            for index, tool in enumerate(session.libraries.perftests(transport))
        ]
        report.compare(name, every, targets(session, name), session.runs, "UCX")


def _timed_starts(launch: Launch) -> Side:
    def start_ns(pes: int) -> float:
        began = time.monotonic_ns()
        call(launch.command(pes, ""))
        return time.monotonic_ns() - began

    return Side(launch.name, lambda: {f"start_{pes}": start_ns(pes) for pes in (2, 64)})


def startup(session: Session, report: Report) -> None:
    launches = session.libraries.shmem(BENCH / "empty.c", "shm", heap="16M", mpi="--oversubscribe", tuned=False)
    every = [_timed_starts(launch) for launch in launches]
    report.compare("startup", every, targets(session, "startup"), session.runs, "Open MPI")
    report.heading("PEs, and PE 0's private KiB and open files")
    lines = [[str(pes), *call(launches[0].command(pes, "footprint")).split()] for pes in (2, 16, 64, 256)]
    say("\n".join(map(" ".join, lines)))
    report.table(["PEs", "Private KiB", "Open files"], lines, words=())
