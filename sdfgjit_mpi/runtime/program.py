"""One rank's program, and the calls to it. A warm cache needs no optimizer."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from mpi4py import MPI

from sdfgjit.cpu.image import Image
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.program import Failed, Program, Returned
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key, stamp
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import DISTRIBUTED
from sdfgjit.ir.nodes import Callback, Outcome
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_mpi.distributed import complete, whole_of
from sdfgjit_mpi.nodes import MPIError
from sdfgjit_mpi.runtime import memory
from sdfgjit_mpi.runtime.agreement import require_same_call
from sdfgjit_mpi.runtime.handles import world

_COMMUNICATING = (MPI.Comm, MPI.Request, MPI.Win, MPI.File)


class _RankImage(NamedTuple):
    image: Image
    # The positions of the NumPy arguments that are partitioned, each with the axis. None if the program
    # communicates by itself.
    partitioned: dict[int, int] | None


class RankProgram:
    def __init__(self, sdfg: SDFG, fastmath: bool, cache: bool) -> None:
        self._sdfg, self._fastmath, self._cache = sdfg, fastmath, cache
        self._program, self._partitioned = self._loaded(may_spread=True)
        self._digest = zlib.crc32(repr(sdfg).encode())
        self._are_distributed = [data.location == DISTRIBUTED for data in sdfg.arguments.values()]
        callbacks = [node for node in walk(sdfg.bodies) if isinstance(node, Callback)]
        lent = {name for node in callbacks for name in node.lent}
        self._lent = [position for position, name in enumerate(sdfg.arguments) if name in lent]
        # Before any other callback, the arguments are made whole.
        self._confined_lines = {node.line for node in callbacks if node.is_confined}

    def __call__(self, arguments: Sequence[Any], threads: int) -> Returned | Failed:
        arrays = [whole_of(x) if is_split else x for x, is_split in zip(arguments, self._are_distributed, strict=True)]
        if self._partitioned is None:
            return self._program(arrays, threads)
        # The SDFG does not show that a callback such as `comm.allreduce` communicates.
        if any(isinstance(getattr(arrays[k], "__self__", arrays[k]), _COMMUNICATING) for k in self._lent):
            return self._unspread(arrays, threads)
        outcome = self._program(arrays, require_same_call(self._sdfg.name, self._digest, arrays, threads))
        if not isinstance(outcome, Failed) or not self._is_on_all_ranks(outcome):
            return outcome
        for position, axis in self._partitioned.items():
            array = arrays[position]
            complete(array.transpose(sorted(range(array.ndim), key=lambda k: (k != axis, -array.strides[k]))))
        # A rank that had no rows to store must not run the call again by itself.
        return replace(outcome, has_written_arguments=world().allreduce(outcome.has_written_arguments, MPI.LOR))

    @cached_property
    def _unspread(self) -> Program:
        return self._loaded(may_spread=False)[0]

    def _loaded(self, may_spread: bool) -> tuple[Program, dict[int, int] | None]:
        make = partial(_compile, self._sdfg, self._fastmath, may_spread)
        setting = stamp(Path(__file__).parents[1]), str((int(MPI.IN_PLACE), memory.LARGEST_ALLOCATION, may_spread))
        image, partitioned = (
            cached_image(Key(self._sdfg, host(), self._fastmath, setting), Store.default(), make)
            if self._cache
            else make()
        )
        return Program(image), partitioned

    def _is_on_all_ranks(self, outcome: Failed) -> bool:
        """Checks are replicated, and so is a library's refusal of its input. A guard fails before any store."""
        failure = outcome.site.failure
        if failure.outcome is Outcome.PROPAGATE:
            error = outcome.values[0]
            is_refusal = isinstance(error, Exception) and not isinstance(error, (MemoryError, OSError))
            return is_refusal and outcome.site.line in self._confined_lines
        return failure.outcome is not Outcome.GUARD and failure.exception not in (MemoryError, MPIError)


def _compile(sdfg: SDFG, fastmath: bool, may_spread: bool) -> _RankImage:
    from sdfgjit.cpu.compilation import compile_image
    from sdfgjit_mpi.transforms import pipeline

    optimized, distribution = pipeline.optimize(sdfg, fastmath, may_spread)
    if distribution is None:
        return _RankImage(compile_image(optimized, fastmath), {} if sdfg.scheduled_for else None)
    layouts, positions = distribution.layouts, list(sdfg.arguments)
    axes = {positions.index(name): layouts.axis(name) for name in layouts.plain if name in distribution.partitioned}
    return _RankImage(compile_image(pipeline.with_reservations(optimized, distribution), fastmath), axes)
