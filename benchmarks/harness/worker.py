"""The child process of `jobs.Process`: runs one pickled job and pickles its outcome."""

import os
import pickle
import sys
import traceback
from pathlib import Path

from benchmarks.harness.errors import JobError

# Files in the job's own folder.
JOB, WAITING, REPLY = "job.pickle", "waiting", "reply.pickle"


def wait_for_turn() -> None:
    """Sleeps until the parent has the machine free for this job."""
    Path(WAITING).touch()
    if not sys.stdin.readline():
        sys.exit("the parent process has gone")


def _one_line(error: BaseException) -> str:
    # Numba opens every message with the name of its pipeline stage; the cause comes after.
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in ")]
    return ": ".join([type(error).__name__, *lines[:1]])[:300]


def main(folder: Path) -> None:
    try:
        outcome = pickle.loads((folder / JOB).read_bytes())()
    except Exception as error:
        traceback.print_exc()
        outcome = JobError(_one_line(error))
    # Every rank of an MPI job replies, and their writes must not mix.
    draft = folder / f"{REPLY}.{os.getpid()}"
    draft.write_bytes(pickle.dumps(outcome))
    draft.replace(folder / REPLY)


if __name__ == "__main__":
    main(Path.cwd())
