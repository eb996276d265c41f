"""The builds of Python on which compiled code would go wrong."""

import sys

from sdfgjit.cpu.runtime.stacks import CAN_SWITCH_STACKS
from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.sdfg import SDFG

# The offsets in `abi` and in the runtime follow a header of this size.
_OBJECT_HEADER_BYTES = 16


def require_supported_python(sdfg: SDFG) -> None:
    """Raise `UnsupportedError` if the SDFG's code would go wrong on this build of Python."""
    # The runtime also counts on the GIL to guard its buffers while Python has them.
    if "t" in getattr(sys, "abiflags", "") or object.__basicsize__ != _OBJECT_HEADER_BYTES:
        raise UnsupportedError("anything on a free-threaded or debugging build of Python", "use the standard build")
    if sdfg.functions and not CAN_SWITCH_STACKS:
        raise UnsupportedError("recursion on Python 3.14.0", "upgrade to 3.14.1 or later")
