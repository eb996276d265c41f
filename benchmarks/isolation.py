"""Runs a job in a fresh interpreter, so that crashes, thread pools and memory stay its own."""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.worker import JOB, REPLY, WAITING

T = TypeVar("T")
ROOT = Path(__file__).resolve().parent.parent


class JobError(Exception):
    """The job raised, crashed or ran out of time. The message is one line."""


class Process:
    """Calls the picklable `job` in a new folder in `scratch`. Its output is kept in `log` only if it fails.

    The job may stop halfway, in `worker.wait_for_turn`. Each half has `timeout` seconds.
    `under` is a command that runs the interpreter, such as a sanitizer; the job fails if that does.
    """

    def __init__(
        self, job: Callable[[], Any], scratch: Path, timeout: float, log: Path, under: Sequence[str] = ()
    ) -> None:
        self._folder, self._timeout, self._log = Path(tempfile.mkdtemp(dir=scratch)), timeout, log
        self._deadline, self._timed_out = time.monotonic() + timeout, False
        self._is_wrapped = bool(under)
        (self._folder / JOB).write_bytes(pickle.dumps(job))
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*under, sys.executable, "-X", "faulthandler", "-m", "benchmarks.worker"],
                cwd=self._folder,
                env=_environment(scratch, self._folder),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def is_busy(self) -> bool:
        """Whether it has neither ended nor begun to wait for its turn."""
        if self._process.poll() is not None or (self._folder / WAITING).exists():
            return False
        if time.monotonic() > self._deadline:
            self._timed_out = True
            self._kill()
        return not self._timed_out

    def finish(self, timeout: float | None = None) -> Any:
        """Gives the job its turn, and waits for its result. `timeout` is another limit for this half."""
        try:
            if not self._timed_out:
                self._timeout = self._timeout if timeout is None else timeout
                self._process.communicate(b"\n", self._timeout)
                return self._result()
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.close()
        raise JobError(f"timed out after {self._timeout:.4g} s")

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

    def _result(self) -> Any:
        code = self._process.returncode
        if (code and self._is_wrapped) or not (self._folder / REPLY).exists():
            raise JobError(f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}")
        result, reason = pickle.loads((self._folder / REPLY).read_bytes())
        if reason:
            raise JobError(reason)
        self._log.unlink()
        return result


def run_isolated(job: Callable[[], T], scratch: Path, timeout: float, log: Path) -> T:
    return Process(job, scratch, timeout, log).finish()


def _environment(scratch: Path, own: Path) -> dict[str, str]:
    def prepend(variable: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))

    return os.environ | {
        "PYTHONPATH": prepend("PYTHONPATH", ROOT),
        "PATH": prepend("PATH", Path(sys.executable).parent),  # DaCe needs the cmake and ninja installed with it
        "TMPDIR": str(scratch),
        "DACE_default_build_folder": str(own / "dace-build"),
        "DACE_BUILD_CACHE_DIR": str(scratch / "dace-headers"),
        "NUMBA_CACHE_DIR": str(scratch / "numba-cache"),
        "SDFGJIT_CACHE_DIR": str(own / "sdfgjit-cache"),
    }
