"""A digest of everything that decides what an SDFG is compiled to. No path is part of it, nor for the CPU any line."""

import hashlib
import marshal
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any

import llvmlite
import numpy as np

from sdfgjit.cpu.machine import Machine
from sdfgjit.errors import SourceLine
from sdfgjit.ir.names import Names
from sdfgjit.targets.interface import CPU, Request

_SOURCE_SUFFIXES = (".py", ".ll", ".h", ".cuh", ".cpp")
# The types that `marshal` writes as they are.
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
# The last version in which the bytes do not depend on which equal values are one object.
_MARSHAL_VERSION = 2


class Key:
    """The name of a request's entry in the cache, in `text`.

    `objects` are the functions, exception classes and source lines in the SDFG. Code depends only on their places in
    that list, so a program that has moved finds its code, and that code names the lines of today.
    """

    def __init__(self, request: Request, machine: Machine) -> None:
        backend = request.backend
        target = backend.name, backend.cache_key(), _source_stamp(type(backend))
        self.objects: list[Any] = []
        # By `id`, or for a line by its value, since each node has a copy.
        self._positions: dict[object, int] = {}
        # The number of each distinct dataclass's record. Expressions share their operands, and as trees could be huge.
        self._records: dict[bytes, int] = {}
        # By `id`: what `_encoded` has given, and the value, which keeps that `id` from being reused.
        self._encodings: dict[int, tuple[object, object]] = {}
        whole = self._encoded((versions(), machine, request.fastmath, target, request.sdfg))
        # Another target may spell out line numbers, as CUDA does in the names that a profiler shows for its kernels.
        numbers = [each.number for each in self.objects if backend.name != CPU and isinstance(each, SourceLine)]
        self.text = hashlib.sha256(marshal.dumps((whole, list(self._records), numbers), _MARSHAL_VERSION)).hexdigest()

    def position(self, value: object) -> int | None:
        """Return the place of a value in `objects`, if it has one."""
        return self._positions.get(value if isinstance(value, SourceLine) else id(value))

    def _encoded(self, value: Any) -> Any:
        """Return a form of the value that `marshal` can write."""
        if type(value) in _PLAIN:
            return value
        if type(value) is tuple:
            return tuple([each if type(each) in _PLAIN else self._encoded(each) for each in value])
        if id(value) not in self._encodings:
            self._encodings[id(value)] = self._encoded_object(value), value
        return self._encodings[id(value)][0]

    def _encoded_object(self, value: Any) -> list[Any]:
        """Return the form of a value that `marshal` does not know. It is a list, unlike that of any other."""
        kind: type = type(value)
        if (names := _field_names(kind)) is not None:
            parts = kind.__qualname__, *[getattr(value, name) for name in names]
            record = marshal.dumps(self._encoded(parts), _MARSHAL_VERSION)
            return [self._records.setdefault(record, len(self._records))]
        if isinstance(value, SourceLine):
            return ["line", self._placed(value, value)]
        if isinstance(value, (str, int, float, bytes, Enum, np.dtype)):
            return [repr(value)]
        if isinstance(value, tuple):
            return ["tuple", self._encoded(tuple(value))]
        if isinstance(value, frozenset):
            return ["set", self._encoded(tuple(sorted(value, key=repr)))]
        if isinstance(value, Mapping):
            return ["mapping", self._encoded(tuple(value.items()))]
        if isinstance(value, Names):
            return []
        assert callable(value), f"a {kind.__name__} in an SDFG has no digest"
        return ["object", self._placed(value, id(value))]

    def _placed(self, value: object, identity: object) -> int:
        """Return the place of a value in `objects`, to which it is added if it is new."""
        position = self._positions.setdefault(identity, len(self.objects))
        if position == len(self.objects):
            self.objects.append(value)
        return position


@cache
def _field_names(kind: Any) -> list[str] | None:
    """Return the public fields of a dataclass, or None if its instances are callable or it is another class."""
    if not is_dataclass(kind) or issubclass(kind, Callable):  # type: ignore[arg-type]
        return None
    return [field.name for field in fields(kind) if not field.name.startswith("_")]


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
    """Return a digest of the source in these files or folders, wherever they are: a checkout has no version number."""
    digest = hashlib.sha256()
    for place in places:
        for path in _source_files(place):
            with open(path, "rb", buffering=0) as file:
                content = file.read()
            digest.update(os.fsencode(f"{path.removeprefix(place)} {len(content)} "))
            digest.update(content)
    return digest.hexdigest()


def _source_files(place: str) -> Iterator[str]:
    """Yield a file, or the source files under a folder, in a fixed order."""
    if not os.path.isdir(place):
        yield place
        return
    for entry in sorted(os.scandir(place), key=lambda entry: entry.name):
        if entry.name.endswith(_SOURCE_SUFFIXES) and entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
            yield from _source_files(entry.path)
