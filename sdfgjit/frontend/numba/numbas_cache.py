"""Numba's disk cache, for a function with `cache=True` that Numba runs for us.

Numba's own key misses a change to a global, or to a helper in another file. This one covers those.
"""

import hashlib
import os
import pickle
from collections.abc import Mapping, Set
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.core.caching import FunctionCache

from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.numba import frozen
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.markers import Jitted


class Cache(FunctionCache):  # type: ignore[misc]
    """The cache of one dispatcher. `digests` must have each signature before it is compiled."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function)
        self.digests: dict[Any, str | None] = {}

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, target_context) if self.digests[sig] else None

    def save_overload(self, sig: Any, data: Any) -> None:
        if self.digests[sig]:
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple(), self.digests[sig]


def digest(function: FunctionType, options: Mapping[str, Any], scope: Scope, signature: object) -> str | None:
    """A hash of all that Numba compiles the function from, or None if another process could not repeat it."""
    if " at 0x" in repr(signature):  # A function is among the arguments.
        return None
    try:
        described = _Describer().function(function, options, scope), repr(signature)
    except (pickle.PicklingError, AttributeError, TypeError, OSError):
        return None
    return hashlib.sha256(repr(described).encode()).hexdigest()


class _Describer:
    """Makes plain data of what a function reads, and of what its helpers read."""

    def __init__(self) -> None:
        self._seen: dict[FunctionType, int] = {}

    def function(self, function: FunctionType, options: Mapping[str, Any], scope: Scope | None = None) -> object:
        if function in self._seen:
            return self._seen[function]
        self._seen[function] = len(self._seen)
        read = frozen.freeze(function) if scope is None else scope
        return self._value((function.__code__, function.__defaults__, dict(options), read))

    def _value(self, value: Any) -> object:
        if isinstance(value, Jitted):
            numba = value.options.numba
            return self.function(value.py_func, {**numba.keywords, "signatures": numba.signatures} if numba else {})
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, self._value(value.co_consts)
        if isinstance(value, dict):
            return [(name, self._value(each)) for name, each in value.items()]
        if isinstance(value, (tuple, list)):
            return getattr(value, "_fields", None), list(map(self._value, value))
        if isinstance(value, Set):
            return sorted(map(repr, value))
        if isinstance(value, ModuleType):
            return value.__name__, self._value(frozen.used_members(value))
        if type(value).__module__.startswith("numba.core.typ"):  # A type or a signature.
            return repr(value)
        return self._callable(value) if callable(value) else hashlib.sha256(pickle.dumps(value)).digest()

    def _callable(self, value: Any) -> object:
        """A library's function by its name. Any other may have an overload, so its file's date counts too."""
        inner = getattr(value, "py_func", None) or getattr(value, "__wrapped__", value)
        if not isinstance(inner, FunctionType) or is_library(inner):
            members = self._value([each.value for each in getattr(value, "__members__", {}).values()])
            return getattr(value, "__module__", None), value.__name__, getattr(value, "_fields", None), members
        return self.function(inner, getattr(value, "targetoptions", {})), os.path.getmtime(inner.__code__.co_filename)
