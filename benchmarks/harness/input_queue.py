"""Makes each kernel's inputs and NumPy's results ahead of its turn. At large sizes they take longer than the rest."""

import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks.harness import inputs
from benchmarks.harness.case import Case
from benchmarks.harness.errors import JobError
from benchmarks.harness.jobs import Pool, Workspace

# Some of NPBench's initializers are Python loops over millions of elements.
_TIMEOUT = 1800.0
# The copies that a call gets, its results and its temporaries, as a multiple of the stored data.
_MEMORY_PER_BYTE = 3


class InputQueue:
    """The kernels that are yet to be measured. One can be taken once its data is on disk, in `cache` if there is one.

    With `background_jobs`, that many jobs run at once and at low priority. Without, one runs at normal priority.
    """

    def __init__(self, cases: list[Case], workspace: Workspace, cache: Path | None, background_jobs: int) -> None:
        self._storage = cache or workspace.scratch
        self._keeps_data = cache is not None
        self._pool = Pool(workspace, max(1, background_jobs))
        self._by_job = {f"{case.name}.inputs": case for case in cases}
        self._ready: list[Case] = []
        self.failures: dict[str, str] = {}  # why a kernel has no data
        for name, case in self._by_job.items():
            if inputs.exists(self.folder(case)):
                self._ready.append(case)
            else:
                self._pool.add(partial(_create, case, self.folder(case), background_jobs > 0), name, _TIMEOUT)

    def __len__(self) -> int:
        return len(self._pool) + len(self._ready)

    def folder(self, case: Case) -> Path:
        return self._storage / inputs.folder_name(case)

    def poll(self, lookahead: int) -> None:
        """Starts jobs until `lookahead` kernels are ready or under way: a whole suite's data may not fit on disk."""
        for name, outcome in self._pool.collect():
            if isinstance(outcome, JobError):
                self.failures[self._by_job[name].name] = f"no inputs or reference: {outcome}"
            else:
                self._ready.append(self._by_job[name])
        self._pool.start(most=lookahead - len(self._ready))

    def is_busy(self) -> bool:
        return bool(self._pool.running)

    def take(self, most: int, memory_bytes: float) -> list[Case]:
        """Up to `most` ready kernels that one framework can hold together in `memory_bytes`, or else a single one."""
        taken: list[Case] = []
        while self._ready and len(taken) < most:
            stored_bytes = sum(file.stat().st_size for file in self.folder(self._ready[0]).iterdir())
            memory_bytes -= _MEMORY_PER_BYTE * stored_bytes
            if taken and memory_bytes < 0:
                break
            taken.append(self._ready.pop(0))
        return taken

    def release(self, case: Case) -> None:
        """Deletes the data of a kernel that has been measured, unless it is in the cache."""
        if not self._keeps_data:
            shutil.rmtree(self.folder(case))

    def close(self) -> None:
        self._pool.close()


def _create(case: Case, folder: Path, in_background: bool) -> None:
    if in_background:
        os.nice(19)  # so that the host's side of a timed call does not wait for a core
    inputs.create(case, folder)
