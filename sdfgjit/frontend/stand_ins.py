"""What the tracer calls in place of a function that sdfgjit or Numba has compiled, or of a marker of Numba's."""

import sys
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sdfgjit.frontend.signatures import Signature, read_signature, with_signatures
from sdfgjit.markers import Jitted, prange

_typed: WeakKeyDictionary[Any, FunctionType] = WeakKeyDictionary()


def stand_in(value: Any) -> Any:
    """None for any other value. The type decides, because `functools.wraps` copies attributes such as `py_func`."""
    if isinstance(value, Jitted):
        return value.traced_function
    if is_numba_function(value):
        if value.locals:  # Its variables have types that its source does not show.
            return None
        if value not in _typed and (signatures := explicit_signatures(value)):
            _typed[value] = with_signatures(value.py_func, signatures)
        return _typed.get(value, value.py_func)
    if numba := sys.modules.get("numba"):
        if value is numba.prange:
            return prange
        if isinstance(value, (numba.types.Number, numba.types.Boolean)):
            return np.dtype(value.name).type
    return None


def is_numba_function(value: Any) -> bool:
    # Nobody can have one unless Numba is loaded, and loading it is slow.
    registry = sys.modules.get("numba.core.registry")
    return isinstance(value, getattr(registry, "CPUDispatcher", ()))


def explicit_signatures(numba_function: Any) -> list[Signature]:
    is_explicit = not numba_function._can_compile
    return [read_signature(signature) for signature in numba_function.nopython_signatures] if is_explicit else []
