"""Paths, commands and the network namespace."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
# In the foreground, so that an interrupt reaches the job too.
LIMITED = "timeout --foreground --kill-after 5 300"


class Failure(Exception):
    """A benchmark could not be built or run."""


def isolate() -> None:
    """Go on in a network namespace that has only loopback."""
    if not os.environ.get("BENCH_ISOLATED"):
        os.execv(BENCH / "isolated", ["isolated", sys.executable, *sys.argv])
    call("ip link set lo up")


def two_cpus() -> tuple[int, int]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    return cpus[0], cpus[-1]


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def attempt(command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return f"{done.stderr[-2000:]}exit status {done.returncode} from: {done.args}"


def call(command: str) -> str:
    """The output of a shell command that must succeed."""
    done = attempt(command)
    if done.returncode != 0:
        raise Failure(complaint(done))
    return done.stdout


def progress(text: str) -> None:
    """Say what is being done, in a line that a terminal reuses. An empty text clears it."""
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(f"... {text}", file=sys.stderr, flush=True)


def say(text: str) -> None:
    progress("")
    print(text, flush=True)


def warn(text: str) -> None:
    progress("")
    print(f"{Path(sys.argv[0]).name}: {text}", file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
