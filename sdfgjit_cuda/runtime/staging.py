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
from sdfgjit_cuda.runtime.headers import Unprinted, anchored, downloaded, header, window_of
from sdfgjit_cuda.runtime.state import Call, current

PATIENCE_SECONDS = 30.0
# Those that have outlived their call, and whose memory MPI may still use.
_left_behind: list[Flight] = []


class Stage:
    """The copy in host memory of one buffer of an MPI call. `array` is what MPI is given.

    `reach` is the header that covers whatever MPI may touch.
    """

    def __init__(self, call: Call, array: NDArray[Any], reach: NDArray[Any], is_written: bool) -> None:
        self.reach, (self.start, self.size) = reach, extent(window_of(reach))
        # For a receive too, since the message may be shorter.
        self._bytes = downloaded(call.device, self.start, self.size) if self.size else np.empty(0, np.uint8)
        # The bytes as they were, if MPI may store to them.
        self.before = self._bytes.copy() if is_written and self.size else None
        address = self._bytes.ctypes.data + window_of(array).address - self.start
        self.array = header(self._bytes, address, array, array.flags.writeable)

    def deliver(self, call: Call, is_current: bool) -> None:
        """Upload the bytes that MPI has changed.

        Unless the copy `is_current`, the device may have stored between them.
        """
        if self.before is None or not (changed := self._bytes != self.before).any():
            return
        first = int(changed.argmax())
        span = slice(first, changed.size - int(changed[::-1].argmax()))
        content = self._bytes[span]
        if not (is_current or changed[span].all()):
            content = np.where(changed[span], content, downloaded(call.device, self.start + first, content.size))
        call.device.upload(self.start + first, content)
        call.mirrors.load(self.reach, is_written=True)
        call.note_work(False)


@dataclass(frozen=True, eq=False)
class Flight:
    """A nonblocking call whose buffers are staged."""

    request: Any
    stages: Sequence[Stage]

    @property
    def receives(self) -> list[Stage]:
        """The buffers that MPI may store to."""
        return [stage for stage in self.stages if stage.before is not None]

    def receives_into(self, array: NDArray[Any]) -> bool:
        """Return whether MPI may store within the span of this header."""
        start, size = extent(window_of(array))
        return any(start < each.start + each.size and each.start < start + size for each in self.receives)

    def receives_in_sight(self, call: Call) -> bool:
        """Return whether MPI may store to an array that Python holds, and that any callback may therefore read."""
        reaches = (stage.reach for stage in self.receives)
        return any(call.mirrors.mirror_of(each) or anchored(each)[1].block.is_foreign for each in reaches)

    @property
    def is_over(self) -> bool:
        """Whether MPI is done with the buffers. The request is left to the program, whose own wait raises any error."""
        try:
            return not self.request or bool(self.request.Get_status())
        except modules["mpi4py.MPI"].Exception:
            return True


@dataclass(frozen=True)
class Staged:
    """Makes a call of the MPI plug-in's with staged buffers.

    `arrays` and `written` are positions among the arguments.
    """

    function: Callable[..., Any]
    name: str
    arrays: tuple[int, ...]
    written: tuple[int, ...]

    def __call__(self, *given: Any) -> Any:
        call = current.get()
        call.enter_python()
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
        """Return whether MPI touches only the view at `position`.

        With a datatype of the user's, a view may only mark where the message starts.
        """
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


def call_freeing(function: Callable[..., Any], *given: Any) -> Any:
    """Call what may be a request's `Free`. After that, nothing would tell when MPI is done with a stage."""
    given = Unprinted(given)
    flights = (*current.get().flights, *_left_behind)
    if any(flight.request is each and not flight.is_over for flight in flights for each in given):
        raise NotImplementedError("freeing an active request in a function for CUDA: wait for it instead")
    return function(*given)


def land(call: Call) -> None:
    """Bring to the device the messages that have arrived."""
    for flight in [each for each in call.flights if each.is_over]:
        call.flights.remove(flight)
        for stage in flight.stages:
            stage.deliver(call, False)


def finish(call: Call, has_failed: bool) -> None:
    """Wait for the messages that are still to come, since nothing could deliver them after the call."""
    _wait_for(call, () if has_failed else [each for each in call.flights if each.receives])
    # Only the request is asked, since MPI may have been finalized.
    _left_behind[:] = [each for each in (*_left_behind, *call.flights) if each.request]


def receives_unseen_by(call: Call, given: Sequence[Any], arrays: Sequence[int], is_wait: bool) -> list[Flight]:
    """Return the receives that a callback could wait for, and would then not find in the arrays that it can reach.

    One whose array and request it is given is not among them, since that is first completed and delivered here. A
    callback that `is_wait` reads no array after it has completed the requests that it is given.
    """
    into_arrays = [each for each in call.flights if any(each.receives_into(given[k]) for k in arrays)]
    requests = {id(member) for each in given for member in (each if isinstance(each, (list, tuple)) else (each,))}
    _wait_for(call, [flight for flight in into_arrays if id(flight.request) in requests])
    reachable = [each for each in call.flights if each in into_arrays or each.receives_in_sight(call)]
    return [flight for flight in reachable if not (is_wait and id(flight.request) in requests)]


def _wait_for(call: Call, flights: Sequence[Flight]) -> None:
    """Wait until these flights have landed, with a warning if that takes long."""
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
    """Return the values that are of one of mpi4py's classes. It is not imported here, since that would start MPI."""
    return [each for each in values if isinstance(each, getattr(modules.get("mpi4py.MPI"), kind, ()))]
