"""Chooses the device. Each is imported only when it is wanted, since CuPy is optional and slow to import."""

import os
from collections.abc import Callable
from functools import cache

from sdfgjit_cuda.devices.interface import Device


def current_device() -> Device:
    """Return the emulator if `SDFGJIT_CUDA_EMULATE=1`, or else CuPy's current GPU. Raises DeviceUnavailable."""
    return _chooser(os.environ.get("SDFGJIT_CUDA_EMULATE") == "1")()


@cache
def _chooser(emulate: bool) -> Callable[[], Device]:
    if emulate:
        from sdfgjit_cuda.devices.emulator.device import the_emulator

        return the_emulator
    from sdfgjit_cuda.devices.gpu import gpu_chooser

    return gpu_chooser()
