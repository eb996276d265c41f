"""One rank's program, and the calls to it. A warm cache needs no optimizer."""

import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mpi4py import MPI

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Failed, Program, Returned
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key, stamp
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.ir.data import DISTRIBUTED
from sdfgjit.ir.nodes import Outcome
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_mpi.distributed import complete, whole_of
from sdfgjit_mpi.nodes import MPIError
from sdfgjit_mpi.runtime import memory
from sdfgjit_mpi.runtime.agreement import require_same_call


class _RankImage(NamedTuple):
    image: Image
    # The positions of the NumPy arguments that are partitioned, each with the axis. None if the program
    # communicates by itself.
    partitioned: dict[int, int] | None


class RankProgram:
    def __init__(self, sdfg: SDFG, fastmath: bool, cache: bool) -> None:
        make = partial(_compile, sdfg, fastmath)
        setting = stamp(Path(__file__).parents[1]), str((int(MPI.IN_PLACE), memory.LARGEST_ALLOCATION))
        image, self._partitioned = (
            cached_image(Key(sdfg, host(), fastmath, setting), Store.default(), make) if cache else make()
        )
        self._name, self._program = sdfg.name, Program(image)
        self._digest = zlib.crc32(repr(sdfg).encode())
        self._are_distributed = [data.location == DISTRIBUTED for data in sdfg.arguments.values()]

    def __call__(self, arguments: Sequence[Any], threads: int) -> Returned | Failed:
        arrays = [whole_of(x) if is_split else x for x, is_split in zip(arguments, self._are_distributed, strict=True)]
        if self._partitioned is None:
            return self._program(arrays, threads)
        require_same_call(self._name, self._digest, arrays)
        outcome = self._program(arrays, threads)
        if isinstance(outcome, Failed) and _is_on_all_ranks(outcome):
            for position, axis in self._partitioned.items():
                array = arrays[position]
                complete(array.transpose(sorted(range(array.ndim), key=lambda k: (k != axis, -array.strides[k]))))
        return outcome


def _is_on_all_ranks(outcome: Failed) -> bool:
    """Checks are replicated. A guard fails before anything is stored, and the rest may strike one rank alone."""
    failure = outcome.site.failure
    return failure.outcome in (Outcome.RAISE, Outcome.RERUN) and failure.exception not in (MemoryError, MPIError)


def _compile(sdfg: SDFG, fastmath: bool) -> _RankImage:
    from sdfgjit.cpu.compilation import compile_image
    from sdfgjit_mpi.transforms import pipeline

    optimized, distribution = pipeline.optimize(sdfg, fastmath)
    if distribution is None:
        return _RankImage(compile_image(optimized, fastmath), {} if sdfg.stage else None)
    layouts, positions = distribution.layouts, list(sdfg.arguments)
    axes = {positions.index(name): layouts.axis(name) for name in layouts.plain if name in distribution.partitioned}
    return _RankImage(compile_image(pipeline.with_reservations(optimized, distribution), fastmath), axes)
