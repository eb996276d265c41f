"""NumPy's objects that build something when they are indexed."""

from collections.abc import Callable

import numpy as np

from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.numpy import grids
from sdfgjit.frontend.values import Value

Subscript = Callable[[Builder, Value], Value]

INDEX_OBJECTS: dict[str, Subscript] = {
    "mgrid": grids.mgrid,
    "s_": lambda b, key: key,
    "index_exp": lambda b, key: key if isinstance(key, tuple) else (key,),
}


def subscript_of(owner: Value) -> Subscript | None:
    return next((lower for name, lower in INDEX_OBJECTS.items() if owner is getattr(np, name)), None)
