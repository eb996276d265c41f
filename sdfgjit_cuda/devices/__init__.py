"""What runs kernels: a GPU through CuPy, or the emulator."""

from sdfgjit_cuda.devices.selection import current_device

__all__ = ["current_device"]
