"""What every script does around its parts: the command line, the peers, and saving the tables."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .libraries import Launch, Libraries, has_gasnet, has_perftest, has_shmem, installed_prefixes
from .report import Report, output_folder
from .system import Failure, isolate, positive, say, warn
from .turns import Side, printing

KINDS = (has_shmem, has_gasnet, has_perftest)


@dataclass(frozen=True)
class Session:
    libraries: Libraries
    runs: int
    # If there are any, only the rows that start with one of these.
    rows: Sequence[str] = ()


Part = Callable[[Session, Report], None]


def sides(launches: Sequence[Launch], ranks: int, arguments: str, within: str = "", expected: str = "") -> list[Side]:
    """Ours is the first. Each launcher runs `within` that tool."""
    return [
        printing(launch.name, f"{within} {launch.command(ranks, arguments)}", peer=index > 0, expected=expected)
        for index, launch in enumerate(launches)
    ]


def prefix_holding(what: str, *kinds: Callable[[Path], bool]) -> Callable[[str], Path]:
    """A type for argparse."""

    def prefix(text: str) -> Path:
        if not text or not any(holds(Path(text)) for holds in kinds):
            raise argparse.ArgumentTypeError(f"'{text}' is not a prefix that holds {what}")
        return Path(text).resolve()

    return prefix


def command_line(description: str | None, runs: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("ours", metavar="OUR_PREFIX", type=prefix_holding("Culvert", *KINDS))
    default = os.environ.get("RUNS") or runs
    parser.add_argument("--runs", type=positive, default=default, help=f"the number of turns (RUNS, or {runs})")
    return parser


def add_any_peers(parser: argparse.ArgumentParser) -> None:
    peer = prefix_holding("Open MPI's bin/oshcc, GASNet's smp conduit or bin/ucx_perftest", *KINDS)
    parser.add_argument("peers", metavar="PEER_PREFIX", type=peer, nargs="*")
    parser.add_argument("--named-only", action="store_true", help="do not look for installed peers")


def with_any_peers(args: argparse.Namespace) -> Session:
    """The named peers, and the installed ones of every kind of which none is named."""
    peers = list(dict.fromkeys(args.peers))
    lacking = [holds for holds in KINDS if not args.named_only and not any(map(holds, peers))]
    installed = installed_prefixes() if lacking else []
    return Session(Libraries(args.ours, peers, [(p, holds) for p in installed for holds in lacking]), args.runs)


def run_parts(session: Session, parts: Mapping[str, Part], summary: str | None = None) -> int:
    """Run each part even if one before it failed, and return the exit status."""
    isolate()
    texts, outcomes, status = [], [], 0
    for name, part in parts.items():
        report, began = Report(), time.monotonic()
        try:
            part(session, report)
            outcome = f"{len(report.missed)} missed" if report.missed else "none missed"
        except Failure as failure:
            warn(str(failure))
            report.note(outcome := f"The part {name} failed.")
            status = 1
        except KeyboardInterrupt:
            sys.exit("interrupted")
        status |= bool(report.missed)
        texts.append(report.save(name))
        outcomes.append(f"{name:10}{time.monotonic() - began:5.0f} s  {outcome}")
    if summary:
        (output_folder() / summary).write_text("\n".join(texts))
        say("\n".join(["== summary", *outcomes, f"The tables and plots are in {output_folder()}"]))
    return status


def beside_named_peers(
    description: str | None, peer: str, holds: Callable[[Path], bool], parts: Mapping[str, Part], rows: bool = False
) -> int:
    """The whole of a script that needs a peer of one kind. It takes several, or with `rows` one and some rows."""
    parser = command_line(description)
    parser.add_argument("peers", metavar="PEER_PREFIX", type=prefix_holding(peer, holds), nargs=1 if rows else "+")
    if rows:
        parser.add_argument("rows", metavar="ROW", nargs="*", default=[], help="only rows that start like this")
    args = parser.parse_intermixed_args()
    return run_parts(Session(Libraries(args.ours, args.peers), args.runs, args.rows if rows else ()), parts)
