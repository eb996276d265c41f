"""Arrays that belong to a target, such as those on a GPU. A trace sees only their headers, which are NumPy arrays."""

from functools import lru_cache
from typing import Any

import numpy as np

from sdfgjit.targets.interface import Backend
from sdfgjit.targets.registry import backend_for, declared


def home_of(value: Any) -> Backend | None:
    """Return the target that the value is an array of, or None."""
    for backend in _possible_homes(type(value)):  # type: ignore[arg-type]
        if backend.recognizes(value):
            return backend
    return None


def with_header(value: Any) -> Any:
    """Return the header of a target's array, and any other value as it is."""
    home = home_of(value)
    return home.header(value) if home else value


@lru_cache(maxsize=1024)
def _possible_homes(kind: type) -> tuple[Backend, ...]:
    """Return the targets that a class's instances may belong to. A plug-in's own class names its target."""
    if hasattr(kind, "__sdfgjit_target__"):
        return (backend_for(kind.__sdfgjit_target__),)
    if issubclass(kind, np.ndarray):  # It has DLPack too, but is always in host memory.
        return ()
    attributes = declared("ARRAY_ATTRIBUTES")
    return tuple(backend_for(name) for name in attributes if any(hasattr(kind, each) for each in attributes[name]))
