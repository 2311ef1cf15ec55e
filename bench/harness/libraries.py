"""Finding the libraries under their prefixes, and building and starting programs with each."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .perftest import Perftest
from .system import LIMITED, attempt, call, progress, quoted

TRANSPORTS = {"shm": "shared memory", "tcp": "TCP"}


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="culvert-bench-")


def scratch_file(name: str) -> Path:
    """A new path in a folder that lasts until the script ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name)) / name


@cache
def compiled(compiler: str, source: Path, libraries: str = "") -> str:
    progress(f"compiling {source.name}")
    program = quoted(scratch_file(source.stem))
    call(f"{compiler} -O2 {quoted(source)} -o {program} {libraries}")
    return program


def gasnet_package(prefix: Path, conduit: str) -> Path:
    return prefix / f"lib/pkgconfig/gasnet-{conduit}-{os.environ.get('MODE') or 'seq'}.pc"


def has_shmem(prefix: Path) -> bool:
    return os.access(prefix / "bin/oshcc", os.X_OK)


def has_gasnet(prefix: Path) -> bool:
    return gasnet_package(prefix, "smp").is_file()


def has_perftest(prefix: Path) -> bool:
    return os.access(prefix / "bin/ucx_perftest", os.X_OK)


def is_culvert(prefix: Path) -> bool:
    return (prefix / "lib/libgasnet-culvert.a").exists() or (prefix / "include/shmem/inline.h").exists()


def installed_prefixes() -> list[Path]:
    """Where PATH and pkg-config lead to a peer."""
    programs = filter(None, map(shutil.which, ["oshcc", "ucx_perftest", "gasnet_trace"]))
    prefixes = [Path(program).resolve().parent.parent for program in programs]
    if gasnet := attempt("pkg-config --variable=GASNET_PREFIX gasnet-smp-seq").stdout.strip():
        prefixes.append(Path(gasnet).resolve())
    return [prefix for prefix in dict.fromkeys(prefixes) if not is_culvert(prefix)]


def _named(product: str, version_command: str) -> str:
    version = re.search(r"\d+\.\d+\.\d+", attempt(version_command).stdout)
    return f"{product} {version[0]}" if version else product


@dataclass(frozen=True)
class Launch:
    """One way to run a program with one library."""

    name: str
    # In these two, {RANKS} stands for the number of ranks.
    settings: str
    launcher: str
    program: str

    def command(self, ranks: int, arguments: str, under: str = "") -> str:
        """For a shell. Each rank runs `under` that tool."""
        start = f"env {self.settings} {LIMITED} {self.launcher}".replace("{RANKS}", str(ranks))
        return f"{start} {under} {self.program} {arguments}"


@dataclass(frozen=True)
class Libraries:
    """Our prefix and the peers'. Each method lists ours first. Another build of Culvert can be a peer too."""

    ours: Path
    peers: Sequence[Path] = ()
    # Installed prefixes, each with the one kind of library that is wanted from it.
    fallbacks: Sequence[tuple[Path, Callable[[Path], bool]]] = ()

    def _having(self, holds: Callable[[Path], bool]) -> list[tuple[Path, str | None]]:
        """The prefixes, with a name for those that are Culvert's."""
        prefixes = filter(holds, [*self.peers, *(prefix for prefix, kind in self.fallbacks if kind is holds)])
        peers = [(peer, f"Culvert in {peer}" if is_culvert(peer) else None) for peer in prefixes]
        return [(self.ours, "Culvert"), *peers]

    def alone(self) -> "Libraries":
        return Libraries(self.ours)

    def shmem(
        self,
        source: Path,
        transport: str,
        *,
        heap: str,
        flags: str = "",
        mpi: str = "",
        tuned: bool = True,
        bound: bool = True,
    ) -> list[Launch]:
        """`flags` are for the compiler, and `mpi` for Open MPI's launcher. If `tuned`, Open MPI also runs with
        only the transports that map memory."""
        launches = []
        settings = f"SHMEM_SYMMETRIC_SIZE={heap}" + (" UCX_TLS=tcp,self" if transport == "tcp" else "")
        for prefix, name in self._having(has_shmem):
            program = compiled(f"OSHMEM_CC=cc {quoted(prefix / 'bin/oshcc')} {flags}", source, "-lm -pthread")
            oshrun = quoted(prefix / "bin/oshrun") + ("" if bound else " --bind-to none")
            if name:
                launches.append(Launch(name, settings, oshrun + " -n {RANKS}", program))
                continue
            name = _named("Open MPI", f"{oshrun} --version")
            oshrun += f" {mpi} --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any --mca pml ob1"
            if transport == "tcp":
                oshrun += " --mca btl self,tcp --mca btl_tcp_if_include lo"
            oshrun += " -n {RANKS}"
            as_root = f"{settings} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
            launches.append(Launch(name, as_root, oshrun, program))
            if transport == "shm" and tuned:
                launches.append(Launch(f"{name}, posix", f"{as_root} UCX_TLS=posix,sysv,self", oshrun, program))
        return launches

    def gasnet(self, source: Path, transport: str) -> list[Launch]:
        launches = []
        apart = "GASNET_SUPERNODE_MAXSIZE=1 UCX_TLS=tcp,self" if transport == "tcp" else ""
        for prefix, name in self._having(has_gasnet):
            gasnetrun = quoted(prefix / "bin/gasnetrun_ucx")
            if name:
                program = _gasnet_program(gasnet_package(prefix, "ucx"), source)
                launches.append(Launch(name, apart, gasnetrun + " -n {RANKS}", program))
                continue
            here = f"{apart} GASNET_MASTERIP=127.0.0.1"
            conduits = {"smp": ("GASNET_PSHM_NODES={RANKS}", "")}
            if transport == "tcp":
                ssh = f"GASNET_SSH_CMD={_local_ssh()} GASNET_SSH_SERVERS=localhost"
                conduits = {
                    "udp": (f"{here} GASNET_SPAWNFN=L", quoted(prefix / "bin/amudprun") + " -np {RANKS}"),
                    "ucx": (f"{here} {ssh}", gasnetrun + " -spawner=ssh -n {RANKS}"),
                }
            for conduit, (settings, launcher) in conduits.items():
                if (package := gasnet_package(prefix, conduit)).is_file():
                    launches.append(Launch(f"GASNet {conduit}", settings, launcher, _gasnet_program(package, source)))
        return launches

    def perftests(self, transport: str) -> list[Perftest]:
        found = []
        for prefix, name in self._having(has_perftest):
            folders = [prefix / "lib", prefix / "lib64", prefix / f"lib/{platform.machine()}-linux-gnu"]
            settings = f"LD_LIBRARY_PATH={':'.join(map(quoted, folders))}"
            name = name or _named("UCX", f"{settings} {quoted(prefix / 'bin/ucx_info')} -v")
            settings += f" UCX_TLS={'tcp' if transport == 'tcp' else 'all'}"
            found.append(Perftest(name, settings, prefix / "bin/ucx_perftest"))
        return found


@cache
def _local_ssh() -> str:
    """GASNet's spawner calls ssh even for this host. The command to run is the last argument."""
    shell = scratch_file("shell")
    shell.write_text('#!/bin/bash\nexec sh -c "${*: -1}"\n')
    shell.chmod(0o755)
    return quoted(shell)


@cache
def _gasnet_program(package: Path, source: Path) -> str:
    def ask(option: str) -> str:
        return call(f"pkg-config {option} {quoted(package)}").strip()

    program = compiled(f"cc -c {ask('--cflags')}", source)
    call(f"{ask('--variable=GASNET_LD')} {program} {ask('--libs')} -o {program}.linked")
    return f"{program}.linked"
