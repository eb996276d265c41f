"""A compiled program for a GPU, and the calls to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdfgjit.ir.data import Array, Object
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Outcome
from sdfgjit.plugin import Failed, FailureSite, Image, Program, Returned, Runnable
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.interface import Device, Launcher
from sdfgjit_cuda.runtime import staging
from sdfgjit_cuda.runtime.headers import Unprinted, foreign_header, forget_headers
from sdfgjit_cuda.runtime.state import CELL_BYTES, Call, at_end_of_call, current


@dataclass(frozen=True)
class DeviceImage:
    """What the cache keeps of a program: the host's code, the device's binary, and what the kernels can report."""

    host: Image
    binary: bytes
    kernels: Sequence[tuple[str, str]]  # Names and signatures.
    failures: Sequence[FailureSite]
    state_bytes: int
    # Whether a callback may give a view of memory that is in use, such as more of an argument's base.
    shares_results: bool


class DeviceProgram:
    """An image that is loaded on one device. A call runs on whichever device is current, and may need another build."""

    def __init__(self, image: DeviceImage, build: Callable[[], Runnable]) -> None:
        """Load an image on the current device.

        `build` compiles and loads the same SDFG for another, when it is current.
        """
        self._image, self._host, self._build = image, Program(image.host), build
        self._device = current_device()
        self._on_other_devices: dict[Device, Runnable] = {}
        module = self._device.load(image.binary) if image.kernels else None
        self._kernels: list[Launcher] = [module.kernel(*each) for each in image.kernels if module]
        self._arrays = [position for position, data in enumerate(image.host.arguments) if isinstance(data, Array)]

    def __call__(self, arguments: Sequence[Any], threads: int) -> Any:
        device = current_device()
        if device is not self._device:
            if device not in self._on_other_devices:
                self._on_other_devices[device] = self._build()
            return self._on_other_devices[device](arguments, threads)
        try:
            outcome = self._call(arguments)
        except BaseException as error:
            forget_headers(error)
            raise
        if isinstance(outcome, Failed) and outcome.site.failure.outcome is Outcome.PROPAGATE:
            forget_headers(outcome.values[0])
        return outcome

    def _call(self, arguments: Sequence[Any]) -> Returned | Failed:
        """Run one call with a state of its own, and hand the device arrays back however it ends."""
        call = Call(self._device, self._kernels, self._image.state_bytes, bool(self._image.failures))
        call.arguments = Unprinted(self._headers(call, arguments))
        has_failed = True
        try:
            outcome = self._run(call)
            has_failed = isinstance(outcome, Failed) and outcome.site.failure.outcome is not Outcome.GUARD
            return outcome
        finally:
            self._device.hand_back(call.device_arrays)
            for observer in at_end_of_call:
                observer(has_failed)

    def _run(self, call: Call) -> Returned | Failed:
        """Run the host's program, and bring the results and the written arguments back from the device."""
        token = current.set(call)
        try:
            outcome = self._host(call.arguments, 1)
        finally:
            current.reset(token)
        if call.is_capturing:  # The host has failed, and what came before that still has to run.
            self._device.end_capture(1)
        if call.flights:
            staging.finish(call, isinstance(outcome, Failed) or call.failed_site() is not None)
        if (site := call.failed_site()) is not None:
            outcome = self._failure(call, site, isinstance(outcome, Failed) and outcome.has_written_arguments)
        if isinstance(outcome, Failed):
            has_written = outcome.has_written_arguments or call.has_written_device_arrays
            has_written |= call.mirrors.has_written_back
            if has_written or outcome.site.failure.outcome is not Outcome.RERUN:
                call.mirrors.write_back()
            return replace(outcome, has_written_arguments=has_written)
        call.mirrors.write_back()
        kinds = zip(self._image.host.returns[outcome.exit], outcome.values, strict=True)
        values = [call.for_python(x) if self._is_array(kind) and x is not None else x for kind, x in kinds]
        return Returned(outcome.exit, values)

    def _headers(self, call: Call, arguments: Sequence[Any]) -> list[Any]:
        """Return the arguments, with a header for each array."""
        on_host = [position for position in self._arrays if isinstance(arguments[position], np.ndarray)]
        mirrored = call.mirrors.of_arguments([arguments[k] for k in on_host], self._image.shares_results)
        headers = dict(zip(on_host, mirrored, strict=True))
        on_device = {k: arguments[k] for k in self._arrays if k not in headers}
        headers |= {k: foreign_header(self._device, array) for k, array in on_device.items()}
        call.device_arrays = list(on_device.values())
        return [headers.get(position, argument) for position, argument in enumerate(arguments)]

    def _is_array(self, value: object) -> bool:
        return isinstance(value, Memlet) and not isinstance(self._image.host.returned_data[value.container], Object)

    def _failure(self, call: Call, number: int, has_written: bool) -> Failed:
        """Return the outcome for a kernel's failure, with the values that it has left in the cells."""
        site = self._image.failures[number]
        cells = enumerate(site.failure.values, 1)
        values = [np.frombuffer(call.cells, each.dtype, 1, CELL_BYTES * k)[0] for k, each in cells]
        return Failed(site, values, has_written)
