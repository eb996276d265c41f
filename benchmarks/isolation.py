"""Runs a job in a fresh interpreter, so that crashes, thread pools and memory stay its own."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_ROOT = Path(__file__).resolve().parent.parent


class JobError(Exception):
    """The job raised, crashed or ran out of time. The message is one line."""


def run_isolated(job: Callable[[], T], scratch: Path, timeout: float, log: Path) -> T:
    """Calls the picklable `job` in the folder `scratch`. Its output is kept in `log` only if it fails."""
    job_file, reply_file = scratch / "job.pickle", scratch / "reply.pickle"
    job_file.write_bytes(pickle.dumps(job))
    reply_file.unlink(missing_ok=True)
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-m", "benchmarks.worker", job_file, reply_file],
            cwd=scratch,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise JobError(f"timed out after {timeout:g} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the group, to end any C++ compiler that it started
            process.wait()

    if not reply_file.exists():
        raise JobError(f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}")
    result, reason = pickle.loads(reply_file.read_bytes())
    if reason:
        raise JobError(reason)
    log.unlink()
    return result


def _environment(scratch: Path) -> dict[str, str]:
    def prepend(variable: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))

    return os.environ | {
        "PYTHONPATH": prepend("PYTHONPATH", _ROOT),
        "PATH": prepend("PATH", Path(sys.executable).parent),  # DaCe needs the cmake and ninja installed with it
        "TMPDIR": str(scratch),
        "DACE_default_build_folder": str(scratch / "dace-build"),
        "DACE_BUILD_CACHE_DIR": str(scratch / "dace-headers"),
        "NUMBA_CACHE_DIR": str(scratch / "numba-cache"),
        "SDFGJIT_CACHE_DIR": str(scratch / "sdfgjit-cache"),
    }
