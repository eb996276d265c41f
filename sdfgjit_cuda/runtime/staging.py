"""Takes the buffers of MPI's calls through host memory. Each gets a copy of its own, with the same strides."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from sys import modules
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit_cuda.devices.windows import extent
from sdfgjit_cuda.runtime.headers import Unprinted, anchored, header, window_of
from sdfgjit_cuda.runtime.state import Call, current

PATIENCE_SECONDS = 30.0
# Those that have outlived their call, and whose memory MPI may still use.
_left_behind: list[Flight] = []


class Stage:
    """`reach` is the header that covers whatever MPI may touch, given the header `array`."""

    def __init__(self, call: Call, array: NDArray[Any], reach: NDArray[Any], is_written: bool) -> None:
        self._reach, (self._start, size) = reach, extent(window_of(reach))
        self._bytes = np.empty(size, np.uint8)
        if size:  # For a receive too, since the message may be shorter.
            call.device.download(self._bytes, self._start)
        self.before = self._bytes.copy() if is_written and size else None
        address = self._bytes.ctypes.data + window_of(array).address - self._start
        self.array = header(self._bytes, address, array, array.flags.writeable)

    def receives_into(self, array: NDArray[Any]) -> bool:
        """Whether MPI may store within the span of this header."""
        start, size = extent(window_of(array))
        return self.before is not None and start < self._start + self._bytes.size and self._start < start + size

    def receives_in_sight(self, call: Call) -> bool:
        """Whether MPI may store to an array that Python holds, and that any callback may therefore read."""
        is_held = call.mirrors.mirror_of(self._reach) is not None or anchored(self._reach)[1].block.is_foreign
        return self.before is not None and is_held

    def deliver(self, call: Call, is_current: bool) -> None:
        """Unless the copy `is_current`, the device may have stored between the bytes that MPI has changed."""
        if self.before is None or not (changed := self._bytes != self.before).any():
            return
        span = slice(first := int(changed.argmax()), changed.size - int(changed[::-1].argmax()))
        content = self._bytes[span]
        if not (is_current or changed[span].all()):
            call.device.download(present := np.empty_like(content), self._start + first)
            content = np.where(changed[span], content, present)
        call.device.upload(self._start + first, content)
        call.mirrors.load(self._reach, is_written=True)
        call.note_work(False)


@dataclass(frozen=True, eq=False)
class Flight:
    request: Any
    stages: Sequence[Stage]

    @property
    def is_over(self) -> bool:
        """It leaves the request to the program, whose own wait raises any error."""
        try:
            return not self.request or bool(self.request.Get_status())
        except modules["mpi4py.MPI"].Exception:
            return True


@dataclass(frozen=True)
class Staged:
    """A call of the MPI plug-in's. `arrays` and `written` are positions among the arguments."""

    function: Callable[..., Any]
    name: str
    arrays: tuple[int, ...]
    written: tuple[int, ...]

    def __call__(self, *given: Any) -> Any:
        (call := current.get()).enter_python()
        arguments, stages = list(given), list[Stage]()
        for position in (k for k in self.arrays if given[k] is not None):
            array = given[position]
            if (mirror := call.mirrors.mirror_of(array)) and not mirror.is_loaded:  # No kernel uses it.
                arguments[position] = call.mirrors.on_host(array)
            else:
                reach = array if self._stays_inside(given, position) else anchored(array)[0]
                stages.append(Stage(call, array, reach, position in self.written and array.flags.writeable))
                arguments[position] = stages[-1].array
        returned = self.function(*arguments)
        requests = _instances((*given, *(returned or ())), "Request")
        if stages and requests:
            call.flights.append(Flight(requests[0], stages))
        else:
            for stage in stages:
                stage.deliver(call, len(self.written) == 1)
        land(call)
        return returned

    def _stays_inside(self, given: Sequence[Any], position: int) -> bool:
        """With a datatype of the user's, a view may only mark where the message starts."""
        if not _instances(given, "Datatype"):
            return True
        if "send" not in self.name.lower() and "recv" not in self.name.lower():
            return False
        array, count, datatype = given[position : position + 3]
        if isinstance(datatype, int):  # It was implied by the array.
            return True
        start, size = extent(window_of(array))
        low, high = datatype.true_lb, datatype.true_ub + max(count - 1, 0) * datatype.extent
        return bool(datatype.extent >= 0 and 0 <= window_of(array).address - start + low <= size - (high - low))


@dataclass(frozen=True)
class StagedMethod(Staged):
    """A callback that may be to a communicator's method. If its owner turns out to be none, `otherwise` runs."""

    otherwise: Callable[..., Any]

    def __call__(self, *given: Any) -> Any:
        given = Unprinted(given)
        if not _instances(given, "Comm"):
            return self.otherwise(*given)
        if self.name.endswith("_init"):
            raise NotImplementedError(f"{self.name} in a function for CUDA: use a request that is not persistent")
        return super().__call__(*given)

    def _stays_inside(self, given: Sequence[Any], position: int) -> bool:
        return False


@dataclass(frozen=True)
class Freeing:
    """A callback that may be to a request's `Free`. After that, nothing would tell when MPI is done with a stage."""

    function: Callable[..., Any]

    def __call__(self, *given: Any) -> Any:
        given = Unprinted(given)
        flights = (*current.get().flights, *_left_behind)
        if any(flight.request is each and not flight.is_over for flight in flights for each in given):
            raise NotImplementedError("freeing an active request in a function for CUDA: wait for it instead")
        return self.function(*given)


def land(call: Call) -> None:
    """Brings to the device the messages that have arrived."""
    for flight in [each for each in call.flights if each.is_over]:
        call.flights.remove(flight)
        for stage in flight.stages:
            stage.deliver(call, False)


def finish(call: Call, has_failed: bool) -> None:
    """Nothing could deliver a message after the call, so it waits for those that are still to come."""
    receives = [each for each in call.flights if any(stage.before is not None for stage in each.stages)]
    _wait_for(call, () if has_failed else receives)
    # Only the request is asked, since MPI may have been finalized.
    _left_behind[:] = [each for each in (*_left_behind, *call.flights) if each.request]


def receives_unseen_by(call: Call, given: Sequence[Any], arrays: Sequence[int], is_wait: bool) -> list[Flight]:
    """The receives that a callback could wait for, and would then not find in the arrays that it can reach.

    One whose array and request it is given is not among them, since that is first completed and delivered here.
    A callback that `is_wait` reads no array after it has completed the requests that it is given.
    """
    into_arrays = [
        flight
        for flight in call.flights
        if any(stage.receives_into(given[k]) for stage in flight.stages for k in arrays)
    ]
    requests = {id(member) for each in given for member in (each if isinstance(each, (list, tuple)) else (each,))}
    _wait_for(call, [flight for flight in into_arrays if id(flight.request) in requests])
    return [
        flight
        for flight in call.flights
        if flight in into_arrays or any(stage.receives_in_sight(call) for stage in flight.stages)
        if not (is_wait and id(flight.request) in requests)
    ]


def _wait_for(call: Call, flights: Sequence[Flight]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    land(call)
    while any(each in call.flights for each in flights):
        if time.monotonic() > deadline:
            deadline = float("inf")
            warnings.warn(
                "a function for CUDA cannot leave compiled code until its nonblocking receives are complete, and is "
                "still waiting; if the sender waits for this rank, post the receive after the send",
                RuntimeWarning,
                stacklevel=1,
            )
        land(call)


def _instances(values: Sequence[Any], kind: str) -> list[Any]:
    """mpi4py is not imported here, since that would start MPI."""
    return [each for each in values if isinstance(each, getattr(modules.get("mpi4py.MPI"), kind, ()))]
