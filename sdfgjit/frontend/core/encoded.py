"""The base of the native values that are held as arrays of integers: text by its codes, records by their words."""

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.values import Value


class Encoded(NativeValue):
    """A value that only its own lowerings understand. To any other function's, it is as a Python object is."""

    has_hooks = False


def holds_encoded(value: Value) -> bool:
    """Whether the value is, or holds, an encoded one."""
    return any(isinstance(part, Encoded) for part in v.within(value))
