"""Runs jobs in fresh interpreters, so that crashes, thread pools and memory stay their own.

A job is any picklable callable. Its outcome is what it returns, or else a `JobError`.
"""

import contextlib
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.harness.errors import JobError
from benchmarks.harness.worker import JOB, REPLY, WAITING

ROOT = Path(__file__).resolve().parents[2]
POLL_SECONDS = 0.02

Job = Callable[[], Any]


@dataclass(frozen=True)
class Launcher:
    """How to start a job's interpreter. By default it is this one, and imports sdfgjit from this checkout."""

    python: str | None = None  # another interpreter, which imports the sdfgjit that is installed for it
    under: tuple[str, ...] = ()  # a command that runs the interpreter, such as a sanitizer; the job fails if that does
    environment: dict[str, str] = field(default_factory=dict)


DIRECT = Launcher()


def on_ranks(count: int, seconds: float) -> Launcher:
    """Starts an MPI job on the loopback interface, with one thread a rank. mpiexec ends it after `seconds`."""
    mpiexec = str(Path(sys.executable).with_name("mpiexec"))
    return Launcher(
        under=(mpiexec, "-hosts", "127.0.0.1", "-iface", "lo", "-n", str(count)),
        environment={"SDFGJIT_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": f"{seconds + 1:.0f}"},
    )


@dataclass(frozen=True)
class Workspace:
    """The folders that the jobs of one run share."""

    scratch: Path
    logs: Path  # keeps the output of the jobs that fail

    def log(self, job_name: str) -> Path:
        return self.logs / f"{job_name}.log"


@contextlib.contextmanager
def temporary_workspace(output: Path) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="sdfgjit-benchmarks-") as scratch:
        yield Workspace(Path(scratch), output / "logs")


class Process:
    """A job that has been started, in a folder of its own.

    The job may stop halfway, in `worker.wait_for_turn`, until `finish` is called. Each half has `timeout` seconds.
    """

    def __init__(self, job: Job, name: str, workspace: Workspace, timeout: float, launcher: Launcher = DIRECT) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=workspace.scratch))
        self._log = workspace.log(name)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._timed_out = False
        self._is_wrapped = bool(launcher.under)
        (self._folder / JOB).write_bytes(pickle.dumps(job))
        workspace.logs.mkdir(parents=True, exist_ok=True)
        python = launcher.python or sys.executable
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                [*launcher.under, python, "-X", "faulthandler", "-m", "benchmarks.harness.worker"],
                cwd=self._folder,
                env=_environment(launcher, workspace.scratch, self._folder),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def is_busy(self) -> bool:
        """Whether the job has neither ended nor begun to wait for its turn. Asking ends one that is over its limit."""
        if self._process.poll() is not None or (self._folder / WAITING).exists():
            return False
        if time.monotonic() > self._deadline:
            self._timed_out = True
            self._kill()
        return not self._timed_out

    def finish(self, timeout: float | None = None) -> Any:
        """Gives the job its turn, and returns its outcome. `timeout` replaces the limit for this half."""
        try:
            if not self._timed_out:
                self._timeout = self._timeout if timeout is None else timeout
                self._process.communicate(b"\n", self._timeout)
                return self._outcome()
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.close()
        return JobError(f"timed out after {self._timeout:.4g} s")

    def close(self) -> None:
        self._kill()
        if self._process.stdin:
            self._process.stdin.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # the group, to end any C++ compiler that it started
            self._process.wait()

    def _outcome(self) -> Any:
        code = self._process.returncode
        if (code and self._is_wrapped) or not (self._folder / REPLY).exists():
            return JobError(f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}")
        outcome = pickle.loads((self._folder / REPLY).read_bytes())
        if not isinstance(outcome, JobError):
            self._log.unlink()
        return outcome


class Pool:
    """Runs named jobs side by side. Nothing starts or ends except in a call to it."""

    def __init__(self, workspace: Workspace, at_once: int, launcher: Launcher = DIRECT) -> None:
        self._workspace, self._at_once, self._launcher = workspace, at_once, launcher
        self._queued: list[tuple[Job, str, float]] = []
        self.running: dict[str, Process] = {}

    def __len__(self) -> int:
        return len(self._queued) + len(self.running)

    def add(self, job: Job, name: str, timeout: float) -> None:
        self._queued.append((job, name, timeout))

    def start(self, most: float = math.inf) -> None:
        """Starts queued jobs until the pool is full, or `most` are running."""
        while self._queued and len(self.running) < min(most, self._at_once):
            job, name, timeout = self._queued.pop(0)
            self.running[name] = Process(job, name, self._workspace, timeout, self._launcher)

    def collect(self) -> list[tuple[str, Any]]:
        """The names and outcomes of the jobs that have ended since the last call."""
        ended = [name for name, process in self.running.items() if not process.is_busy()]
        return [(name, self.running.pop(name).finish()) for name in ended]

    def drain(self, until: float = math.inf) -> Iterator[tuple[str, Any]]:
        """The names and outcomes of all jobs as they end, up to the time `until` of the monotonic clock."""
        while self and time.monotonic() < until:
            self.start()
            time.sleep(POLL_SECONDS)
            yield from self.collect()

    def close(self) -> None:
        self._queued.clear()
        while self.running:
            self.running.popitem()[1].close()


def _environment(launcher: Launcher, scratch: Path, own: Path) -> dict[str, str]:
    """A job's variables. Compilers get empty caches, so that compile times are cold."""

    def prepend(variable: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))

    variables = {
        "PYTHONPATH": str(_benchmarks_alone(scratch)) if launcher.python else prepend("PYTHONPATH", ROOT),
        "PATH": prepend("PATH", Path(sys.executable).parent),  # DaCe needs the cmake and ninja installed with it
        "TMPDIR": str(scratch),
        "DACE_default_build_folder": str(own / "dace-build"),
        "DACE_BUILD_CACHE_DIR": str(scratch / "dace-headers"),
        "NUMBA_CACHE_DIR": str(scratch / "numba-cache"),
        "SDFGJIT_CACHE_DIR": str(own / "sdfgjit-cache"),
    }
    return os.environ | variables | launcher.environment


def _benchmarks_alone(scratch: Path) -> Path:
    """A folder from which this package can be imported, without the sdfgjit that stands beside it in the checkout."""
    folder = scratch / "import-path"
    if not folder.exists():
        folder.mkdir()
        (folder / "benchmarks").symlink_to(ROOT / "benchmarks")
    return folder
