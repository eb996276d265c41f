"""Starts real MPI jobs on the loopback interface, each with a timeout."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TIMEOUT = 240
# There are more ranks than cores, and those that wait for one that compiles would spin.
_SLEEP_WHEN_IDLE = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "64"}
# For another MPI library: SDFGJIT_TEST_MPIEXEC="mpiexec --oversubscribe".
MPIEXEC = shlex.split(os.environ.get("SDFGJIT_TEST_MPIEXEC", "")) or [
    str(Path(sys.executable).with_name("mpiexec")),
    *("-hosts", "127.0.0.1", "-iface", "lo" if sys.platform == "linux" else "lo0"),
]


def launch(ranks, *arguments, timeout=TIMEOUT, **environment):
    command = [*MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | _SLEEP_WHEN_IDLE | environment
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **options) as job:
        try:
            output, _ = job.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            raise AssertionError(f"the job hangs:\n{job.communicate()[0]}") from None
    return subprocess.CompletedProcess(command, job.returncode, output)


def passes(job, ranks, *names, **environment):
    """Runs the `check_` functions of a module in `jobs`, on every rank."""
    done = launch(ranks, "-m", "tests.mpi.jobs", job, *names, **environment)
    assert done.returncode == 0 and "all checks passed" in done.stdout, done.stdout
