"""A digest of everything that decides what an SDFG is compiled to."""

import hashlib
import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any

import llvmlite
import numpy as np

from sdfgjit.cpu.machine import Machine
from sdfgjit.ir.names import Names
from sdfgjit.targets.interface import Request

_SOURCE_SUFFIXES = (".py", ".ll", ".h", ".cuh", ".cpp")


class Key:
    """The name of a request's entry in the cache, in `text`.

    `objects` are the functions and exception classes in the SDFG. Code depends only on their places in that list.
    """

    def __init__(self, request: Request, machine: Machine) -> None:
        backend = request.backend
        target = backend.name, backend.cache_key(), _source_stamp(type(backend))
        self.objects: list[Any] = []
        self._digests: dict[int, tuple[Any, str]] = {}
        self.text = self._digest((versions(), machine, request.fastmath, target, request.sdfg))

    def _digest(self, value: Any) -> str:
        if value is None or isinstance(value, (str, int, float, bytes, Enum, np.dtype)):
            return repr(value)
        if id(value) not in self._digests:  # Expressions share their operands, and as trees could be huge.
            self._digests[id(value)] = value, hashlib.sha256(repr(self._parts(value)).encode()).hexdigest()
        return self._digests[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        """Return what the digest of a compound value is made of."""
        if isinstance(value, tuple):
            return list(map(self._digest, value))
        if isinstance(value, frozenset):
            return ["set", *sorted(map(self._digest, value))]
        if isinstance(value, Mapping):
            return ["mapping", *map(self._digest, value.items())]
        if isinstance(value, Names):
            return []
        if callable(value):
            self.objects.append(value)
            return ["object", len(self.objects)]
        assert is_dataclass(value), f"a {type(value).__name__} in an SDFG has no digest"
        public = (field.name for field in fields(value) if not field.name.startswith("_"))
        return [type(value).__qualname__, *(self._digest(getattr(value, name)) for name in public)]


@cache
def versions() -> tuple[Any, ...]:
    """Return the versions of the software that all compiled code depends on."""
    return _source_stamp(Key), sys.version, np.__version__, llvmlite.__version__, platform.libc_ver()


@cache
def _source_stamp(defined: type) -> str:
    """Return a text that changes with the source of the package, or the lone module, that defines a class."""
    top = sys.modules.get(defined.__module__.partition(".")[0])
    places = tuple(getattr(top, "__path__", ())) or (getattr(top, "__file__", None),)
    # A class from a notebook has no file to tell a change by, so no other class may find its entries.
    return _files_stamp(places) if places[0] and os.path.exists(places[0]) else os.urandom(16).hex()


@cache
def _files_stamp(places: tuple[str, ...]) -> str:
    """Return the size and time of each source file in these files or folders: a checkout has no version number."""
    files = [f"{folder}/{name}" for place in places for folder, _, names in os.walk(place) for name in names]
    statuses = {path: os.stat(path) for path in sorted([*places, *files]) if path.endswith(_SOURCE_SUFFIXES)}
    return repr([(path, status.st_size, status.st_mtime_ns) for path, status in statuses.items()])
