"""Driving a ucx_perftest, ours or UCX's, over loopback."""

import itertools
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .system import LIMITED, Failure, call, quoted, two_cpus

LISTENING = "0A"

_ports = itertools.cycle(range(20000, 30000))


def _is_listening(port: int) -> bool:
    # Listeners come first, and the closed connections after them can be thousands.
    with open("/proc/self/net/tcp") as table:
        sockets = map(str.split, itertools.islice(table, 1, None))
        listeners = itertools.takewhile(lambda words: words[3] == LISTENING, sockets)
        return any(words[1].endswith(f":{port:04X}") for words in listeners)


def message_ns(line: str) -> float:
    """The time of one message, from a final line of CSV."""
    cells = line.split(",")
    ns, rate = float(cells[-5]) * 1e3, float(cells[-1])
    # Both are rounded to whole numbers, so the larger is the more exact.
    return ns if ns > rate else 1e9 / rate


@dataclass(frozen=True)
class Perftest:
    name: str
    # Variables, as a shell sets them.
    settings: str
    program: Path

    def run(self, options: str, server_options: str = "", client_under: str = "") -> list[str]:
        """The client's final lines of CSV."""
        port, (server_cpu, client_cpu) = next(_ports), two_cpus()
        start = f"exec env {self.settings} UCX_NET_DEVICES=lo {LIMITED}"
        program = f"{quoted(self.program)} -p {port}"
        with subprocess.Popen(
            f"{start} {program} -c {server_cpu} {server_options}", shell=True, stdout=subprocess.DEVNULL
        ) as server:
            try:
                while not _is_listening(port):
                    if server.poll() is not None:
                        raise Failure(f"the server of {self.program} exited with {server.returncode}")
                    time.sleep(0.001)
                output = call(f"{start} {client_under} {program} 127.0.0.1 -c {client_cpu} {options} -f -v")
            except BaseException:
                server.terminate()
                raise
        lines = [line for line in output.splitlines() if line.count(",") >= 7 and line[-1].isdigit()]
        if server.returncode != 0 or not lines:
            raise Failure(f"{output}{self.program} {options} did not finish")
        return lines
