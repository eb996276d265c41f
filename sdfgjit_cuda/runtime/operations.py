"""The operations that a host's program calls. Those with results return a tuple, as every callback does.

What is known at compile time is a field of a class, or a leading parameter that `functools.partial` binds.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdfgjit_cuda.devices.interface import Pointer
from sdfgjit_cuda.nodes import BLOCK_THREADS, WARP
from sdfgjit_cuda.runtime.headers import Unprinted, anchored, dense_header, downloaded, window_of
from sdfgjit_cuda.runtime.staging import land, receives_unseen_by
from sdfgjit_cuda.runtime.state import current


@dataclass(frozen=True)
class Launch:
    """Launches the kernel at `position`, with `groups` groups of `lanes` threads each."""

    position: int
    has_lanes: bool
    may_fail: bool

    def __call__(self, groups: int, lanes: int, *arguments: int | float) -> None:
        if groups > 0:
            call, per_block = current.get(), BLOCK_THREADS // lanes if lanes <= WARP else 1
            shape = (lanes, per_block) if self.has_lanes else (BLOCK_THREADS, 1)
            blocks = -(-groups // per_block)
            call.kernels[self.position](blocks, *shape, call.state, next(call.numbers), groups, *arguments)
            call.note_work(self.may_fail)


def call_routine(name: str, kinds: tuple[str | bool, ...], *values: Any) -> None:
    """Queue a BLAS or LAPACK routine. For each argument, `kinds` has a flag's letter, or whether it is a pointer."""
    call, rest = current.get(), iter(values)
    call.check()
    arguments = [kind if isinstance(kind, str) else Pointer(next(rest)) if kind else next(rest) for kind in kinds]
    call.device.routine(name, arguments)
    call.note_work(False)


def call_on_stream(function: Callable[..., Any], arrays: Sequence[int], written: Sequence[int], *given: Any) -> None:
    """Make a `StreamCall`, with device arrays. `arrays` and `written` are positions among the arguments."""
    call, arguments = current.get(), list(given)
    call.check()
    for position in arrays:
        array = given[position]
        call.mirrors.load(array, position in written)
        arguments[position] = call.device.array(window_of(array, anchored(array)[1].block.owner))
    function(*arguments)
    call.note_work(False)


def allocate(dtype: np.dtype[Any], order: tuple[int, ...], *shape: int) -> tuple[Any]:
    """Allocate an array of a given shape on the device."""
    return (dense_header(current.get().device, dtype, [max(extent, 0) for extent in shape], order),)


def fetch_slot(dtype: np.dtype[Any], offset: int) -> tuple[Any]:
    """Read a scalar that a kernel has left in the call's cells."""
    call = current.get()
    call.check()
    call.fetch_cells()
    return (np.frombuffer(call.cells, dtype, 1, offset).item(),)


def fetch_element(dtype: np.dtype[Any], address: int) -> tuple[Any]:
    """Read one element of device memory."""
    call = current.get()
    call.check()
    return (downloaded(call.device, address, dtype.itemsize).view(dtype).item(),)


def copy_in(position: int, is_written: bool, is_overwritten: bool) -> None:
    """Make the argument at `position` ready on the device. One that `is_overwritten` need not be uploaded."""
    call = current.get()
    array = call.arguments[position]
    call.mirrors.load(array, is_written and array.flags.writeable, is_overwritten)
    call.has_written_device_arrays |= is_written and anchored(array)[1].block.is_foreign


def begin_graph() -> None:
    """Start recording launches, in place of queueing them."""
    call = current.get()
    call.device.begin_capture()
    call.is_capturing = True


def end_graph(replays: int) -> None:
    """Queue the recorded launches so many times."""
    call = current.get()
    call.is_capturing = False
    call.device.end_capture(replays)


@dataclass(frozen=True)
class Python:
    """Calls a callback of the user's, and keeps the arrays on both sides in step around it.

    `arrays` has the positions of the array arguments. `results` has the position of each array result, and whether the
    device may store to it.
    """

    function: Callable[..., Any]
    arrays: tuple[int, ...]
    results: tuple[tuple[int, bool], ...]
    is_visible: bool  # It may store to arrays.
    is_confined: bool  # It touches only its arguments.
    is_library: bool  # It is a library's function, which may not know device arrays.
    is_wait: bool  # It is named like a method with which mpi4py completes requests.

    def __call__(self, *given: Any) -> Any:
        given = Unprinted(given)
        call, lent = current.get(), [position for position in self.arrays if given[position] is not None]
        unseen = receives_unseen_by(call, given, lent, self.is_wait) if call.flights and not self.is_confined else ()
        call.enter_python()
        mirrors, arguments = call.mirrors, list(given)
        for position in lent:
            # A library gets NumPy's arrays, since few know any others.
            arguments[position] = call.for_python(given[position], not (self.is_confined or self.is_library))
        if not self.is_confined:
            mirrors.write_back()
        try:
            with nullcontext() if self.is_confined else call.handed_back():
                returned = self.function(*arguments)
        finally:
            if self.is_visible:
                reached = {mirrors.mirror_of(given[position]) for position in lent}
                mirrors.reload(filter(None, reached) if self.is_confined else None)
        if not all(flight.request for flight in unseen):
            raise NotImplementedError(
                "a callback of a function for CUDA has completed a receive into an array that it can reach; "
                "pass it the request and the array as arguments, or wait in the function itself"
            )
        if self.results:
            returned = list(returned)
            for position, is_written in self.results:
                if returned[position] is not None:
                    returned[position] = mirrors.of_result(returned[position], is_written)
            returned = tuple(returned)
        mirrors.forget_foreign()
        land(call)  # It may have completed a request.
        return returned
