"""Turns one rank's bad input to a collective call into an error on all of them, where it would be a hang."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

import numpy as np
from mpi4py import MPI


def require_intracommunicator(comm: object) -> MPI.Intracomm:
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise TypeError(f"`comm` must be an MPI intracommunicator that is not null, not {comm!r}")
    return comm


@contextmanager
def agreement(comm: MPI.Intracomm, call: str) -> Iterator[dict[str, object]]:
    """Run a block so that all ranks raise if it raises on one, or if they put different terms into the dict.

    When all is well it costs one small Allreduce.
    """
    terms: dict[str, object] = {}
    problem = None
    try:
        yield terms
    except Exception as error:
        problem = error
    text = f"{call}({', '.join(f'{name}={value}' for name, value in terms.items())})"
    digest = int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
    votes = np.array([digest, -digest, problem is not None], np.int64)
    comm.Allreduce(MPI.IN_PLACE, votes, MPI.MAX)
    if votes[0] == -votes[1] and not votes[2]:
        return
    reports = comm.allgather((text, problem and (type(problem), str(problem))))
    for rank, (_, failure) in enumerate(reports):
        if failure:
            raise failure[0](f"{call}, on rank {rank}: {failure[1]}") from problem
    other = next(rank for rank, report in enumerate(reports) if report != reports[0])
    raise ValueError(f"the ranks disagree: rank 0 calls {reports[0][0]}, and rank {other} calls {reports[other][0]}")
