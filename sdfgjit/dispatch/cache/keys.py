"""A digest of everything that decides what an SDFG is compiled to."""

import hashlib
import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from sdfgjit.cpu.machine import Machine
from sdfgjit.ir.names import Names
from sdfgjit.ir.sdfg import SDFG

_PACKAGE = Path(__file__).parents[2]


class Key:
    """`objects` are the functions and exception classes in the SDFG. Code depends only on their places in that list."""

    def __init__(self, sdfg: SDFG, machine: Machine, fastmath: bool, device: tuple[str, ...] = ()) -> None:
        self.objects: list[Any] = []
        self._digests: dict[int, tuple[Any, str]] = {}
        self.text = self._digest((versions(), machine, fastmath, device, sdfg))

    def _digest(self, value: Any) -> str:
        if value is None or isinstance(value, (str, int, float, bytes, Enum, np.dtype)):
            return repr(value)
        if id(value) not in self._digests:  # Expressions share their operands, and as trees could be huge.
            self._digests[id(value)] = value, hashlib.sha256(repr(self._parts(value)).encode()).hexdigest()
        return self._digests[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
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
    return stamp(_PACKAGE), sys.version, np.__version__, llvmlite.__version__, platform.libc_ver()


@cache
def stamp(package: Path) -> str:
    """A package's files count by size and time, since a checkout changes without a new version number."""
    files = (f"{folder}/{name}" for folder, _, names in os.walk(package) for name in names)
    sources = sorted(path for path in files if path.endswith((".py", ".ll", ".h", ".cuh", ".cpp")))
    return repr([(path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in sources])
