"""Makes the inputs and NumPy's results in the background, since at large sizes they take longer than all the rest."""

import os
from functools import partial
from pathlib import Path

from benchmarks import store
from benchmarks.case import Case
from benchmarks.gpu.pool import Pool
from benchmarks.isolation import JobError, Process

# The copies that a call gets, its results and its temporaries, as a multiple of the stored data.
_MEMORY_PER_BYTE = 3


class References:
    def __init__(self, cases: list[Case], storage: Path, scratch: Path, logs: Path, jobs: int, timeout: float) -> None:
        self._cases, self._storage, self._jobs = {case.name: case for case in cases}, storage, jobs
        self._pool, self._ready = Pool[str](jobs), list[Case]()
        self.failures: dict[str, str] = {}
        for case in cases:
            if store.exists(folder := self.folder(case)):
                self._ready.append(case)
            else:
                job, log = partial(_create, case, folder), logs / f"{case.name}.inputs.log"
                self._pool.add(case.name, partial(Process, job, scratch, timeout, log))

    def __len__(self) -> int:
        """The kernels that are yet to be taken."""
        return len(self._pool) + len(self._ready)

    def folder(self, case: Case) -> Path:
        return self._storage / store.folder_name(case)

    def poll(self) -> None:
        # A whole suite's data may not fit on the disk.
        for name, outcome in self._pool.poll(may_start=len(self._ready) < 2 * self._jobs):
            if isinstance(outcome, JobError):
                self.failures[name] = f"no inputs or reference: {outcome}"
            else:
                self._ready.append(self._cases[name])

    def take(self, most: int, memory_bytes: int) -> list[Case]:
        """Kernels that are ready, and that one framework can run at the same time in this much memory."""
        taken: list[Case] = []
        while self._ready and len(taken) < most:
            memory_bytes -= _MEMORY_PER_BYTE * sum(
                each.stat().st_size for each in self.folder(self._ready[0]).iterdir()
            )
            if taken and memory_bytes < 0:
                break
            taken.append(self._ready.pop(0))
        return taken

    def close(self) -> None:
        self._pool.close()


def _create(case: Case, folder: Path) -> None:
    os.nice(19)  # so that the host's side of a timed call does not wait for a core
    store.create(case, folder)
