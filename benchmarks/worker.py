"""The child process of isolation.py: runs one pickled job and pickles its result."""

import pickle
import sys
import traceback
from pathlib import Path

# Files in the job's own folder.
JOB, WAITING, REPLY = "job.pickle", "waiting", "reply.pickle"


def wait_for_turn() -> None:
    """Sleeps until the parent has the machine free for this job."""
    Path(WAITING).touch()
    if not sys.stdin.readline():
        sys.exit("the parent process has gone")


def one_line(error: BaseException) -> str:
    # Numba opens every message with the name of its pipeline stage; the cause comes after.
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in ")]
    return ": ".join([type(error).__name__, *lines[:1]])[:300]


def main(job_file: Path, reply_file: Path) -> None:
    reply: tuple[object, str | None]
    try:
        reply = pickle.loads(job_file.read_bytes())(), None
    except Exception as error:
        traceback.print_exc()
        reply = None, one_line(error)
    reply_file.write_bytes(pickle.dumps(reply))


if __name__ == "__main__":
    main(Path(JOB).resolve(), Path(REPLY).resolve())
