"""MPI's ping-pong latency and message rate with one MPICH, on Culvert's libucp and on the system's."""

import shutil

from .libraries import TRANSPORTS, compiled
from .report import Report
from .session import Session
from .system import BENCH, Failure, call, quoted
from .turns import printing
from .yardstick import targets

# On UCX 1.13 over TCP, MPICH sometimes hangs in MPI_Finalize. Its rows have been printed by then.
LAUNCHER = "timeout 20 mpiexec.mpich -n 2"


def where_installed(session: Session, report: Report) -> None:
    if shutil.which("mpicc.mpich"):
        mpi(session, report)
    else:
        report.note("SKIPPED: MPI needs mpicc.mpich.")


def mpi(session: Session, report: Report) -> None:
    if not shutil.which("mpicc.mpich"):
        raise Failure("it needs an MPICH that is built on UCX, such as Debian's mpich and libmpich-dev")
    ours = session.libraries.ours / "ucp/lib"
    program = compiled("mpicc.mpich", BENCH / "mpi_bench.c")
    chosen = f"LD_LIBRARY_PATH={quoted(ours)}"
    if f"{ours}/libucp.so.0" not in call(f"{chosen} ldd {program}"):
        raise Failure(f"this MPICH does not load {ours}/libucp.so.0")
    for transport in TRANSPORTS:
        command = f"UCX_TLS={'tcp,self' if transport == 'tcp' else 'all'} {LAUNCHER} {program}"
        sides = [printing("Culvert", f"{chosen} {command}"), printing("UCX", f"LD_LIBRARY_PATH= {command}", peer=True)]
        report.compare(f"mpi-{transport}", sides, targets(session, "mpi"), session.runs, "UCX")
