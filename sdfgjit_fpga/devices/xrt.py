"""XRT's C API. Its Python binding would silently skip floats and 64-bit integers."""

import ctypes
import os
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import DeviceUnavailable
from sdfgjit.ir.data import DType
from sdfgjit_fpga.devices.errors import KernelError

MISSING = "the runtime XRT is not installed, or not in $XILINX_XRT/lib"
TO_DEVICE, FROM_DEVICE = 0, 1
# Of `ert_cmd_state`.
COMPLETED, UNDER_WAY = 4, (1, 2, 3, 7)
FAILURES = {5: "error", 6: "aborted", 8: "timeout", 9: "no response"}
# The result, and then the parameters.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "xrtDeviceOpen": (c_void_p, c_uint),
    "xrtDeviceClose": (c_int, c_void_p),
    "xrtDeviceLoadXclbinFile": (c_int, c_void_p, c_char_p),
    "xrtDeviceGetXclbinUUID": (c_int, c_void_p, c_char_p),
    "xrtPLKernelOpen": (c_void_p, c_void_p, c_char_p, c_char_p),
    "xrtKernelArgGroupId": (c_int, c_void_p, c_int),
    "xrtKernelClose": (c_int, c_void_p),
    "xrtBOAlloc": (c_void_p, c_void_p, c_size_t, c_uint64, c_uint),
    "xrtBOMap": (c_void_p, c_void_p),
    "xrtBOSync": (c_int, c_void_p, c_int, c_size_t, c_size_t),
    "xrtBOFree": (c_int, c_void_p),
    "xrtRunOpen": (c_void_p, c_void_p),
    "xrtRunSetArg": (c_int, c_void_p, c_int),  # And the value, as a variadic argument.
    "xrtRunStart": (c_int, c_void_p),
    "xrtRunWaitFor": (c_int, c_void_p, c_uint),
    "xrtRunState": (c_int, c_void_p),
    "xrtRunClose": (c_int, c_void_p),
}


class Installation(NamedTuple):
    """The folder that XRT is installed in, and the path of its core library."""

    root: str
    library: str


def installation() -> Installation | None:
    """Return where XRT is, or None.

    Debian's multiarch folder does not count: there XRT misses its own driver library and aborts the process.
    """
    chosen = os.environ.get("XILINX_XRT")
    for root in [chosen] if chosen else ["/opt/xilinx/xrt", "/usr/local", "/usr"]:
        for folder in "lib", "lib64":
            library = f"{root}/{folder}/libxrt_coreutil.so.2"
            if os.path.exists(library):
                return Installation(root, library)
    return None


class Runtime:
    """The loaded library. Calling this object calls one of its functions."""

    def __init__(self) -> None:
        if (found := installation()) is None:
            raise DeviceUnavailable(MISSING)
        os.environ["XILINX_XRT"] = found.root  # Without it, XRT aborts the process.
        try:
            # XRT's plug-ins look for its symbols.
            self.library = ctypes.CDLL(found.library, ctypes.RTLD_GLOBAL, use_errno=True)
            for name, (result, *parameters) in _FUNCTIONS.items():
                function = getattr(self.library, name)
                function.restype, function.argtypes = result, parameters
        except (OSError, AttributeError) as error:
            raise DeviceUnavailable(f"XRT cannot be loaded: {error}") from None

    def __call__(self, purpose: str, name: str, *arguments: object) -> int:
        """Return the result of the function `name`. If that fails, raise KernelError that XRT cannot do `purpose`."""
        ctypes.set_errno(0)
        result: int | None = getattr(self.library, name)(*arguments)
        if result is None or result < 0:
            reason = f" ({os.strerror(abs(code))})" if (code := ctypes.get_errno()) else ""
            raise KernelError(f"XRT cannot {purpose}: {name} has failed{reason}; see XRT's message on standard error")
        return result


def variadic(value: Any, dtype: DType) -> tuple[object, ...]:
    """Return the arguments that pass a number to `xrtRunSetArg`.

    XRT takes a double if the xclbin spells the type `float` or `double`, and the bits for any other spelling. The two
    travel in different registers, so a float is passed both ways.
    """
    number = np.array(value, dtype)
    bits = c_uint64(int(number.view(f"u{dtype.itemsize}")))
    return (c_double(float(number)), bits) if dtype.kind == "f" else (bits,)
