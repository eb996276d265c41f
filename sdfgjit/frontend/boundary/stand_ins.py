"""What the tracer calls in place of a function that sdfgjit or Numba has compiled, or of a marker of Numba's."""

import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from sdfgjit.markers import Jitted, prange

_FASTMATH_FLAGS_THAT_WE_USE = frozenset({"reassoc", "contract", "arcp"})
# How higher layers give stand-ins for other compilers' functions: a test for such a function, and what translates it.
TRANSLATORS: list[tuple[Callable[[Any], bool], Callable[[Any], Any]]] = []


def stand_in(value: Any) -> Any:
    """The function or type to trace in place of the value, or None if it needs none.

    The value's type decides, because `functools.wraps` copies attributes such as `py_func`.
    """
    if isinstance(value, Jitted):
        return value.traced_function
    for recognizes, translate in TRANSLATORS:
        if recognizes(value):
            return translate(value)
    if numba := sys.modules.get("numba"):
        if value is numba.prange:
            return prange
        if isinstance(value, (numba.types.Number, numba.types.Boolean)):
            return np.dtype(value.name).type
    return None


def is_numba_function(value: Any) -> bool:
    """Whether one of Numba's decorators has made the value."""
    # Nobody can have one unless Numba is loaded, and loading it is slow.
    registry = sys.modules.get("numba.core.registry")
    return isinstance(value, getattr(registry, "CPUDispatcher", ()))


def is_numba_ufunc(value: Any) -> bool:
    """Whether the value is a `DUFunc` or a `GUFunc`, which `vectorize` and `guvectorize` make."""
    return isinstance(value, getattr(sys.modules.get("numba.np.ufunc.ufunc_base"), "UfuncBase", ()))


def permits_fastmath(flags: Collection[str]) -> bool:
    """Whether Numba's flags permit all that our `fastmath` does. A flag permits, and does not demand."""
    return "fast" in flags or _FASTMATH_FLAGS_THAT_WE_USE.issubset(flags)
