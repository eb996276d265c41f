"""A digest of everything that decides what an SDFG is compiled to. No path is part of it, nor for the CPU any line."""

import hashlib
import marshal
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, partial
from operator import attrgetter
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
        # What `_encoded_object` has given, by `id`. The values are kept, so that no `id` is reused.
        self._encodings: dict[int, list[Any]] = {}
        self._kept: list[object] = []
        whole = self._encoded((versions(), machine, request.fastmath, target, request.sdfg))
        # Another target may spell out line numbers, as CUDA does in the names that a profiler shows for its kernels.
        numbers = [each.number for each in self.objects if backend.name != CPU and isinstance(each, SourceLine)]
        self.text = hashlib.sha256(marshal.dumps((whole, list(self._records), numbers), _MARSHAL_VERSION)).hexdigest()

    def position(self, value: object) -> int | None:
        """Return the place of a value in `objects`, if it has one."""
        return self._positions.get(value if isinstance(value, SourceLine) else id(value))

    def _encoded(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """Return for each value a form that `marshal` can write."""
        encodings, forms = self._encodings, []
        for value in values:
            kind: Any = type(value)
            if kind in _PLAIN:
                forms.append(value)
            elif kind is tuple:
                forms.append(value and self._encoded(value))
            elif known := encodings.get(id(value)):
                forms.append(known)
            else:
                self._kept.append(value)
                form = encodings[id(value)] = self._encoded_object(value)
                forms.append(form)
        return tuple(forms)

    def _encoded_object(self, value: Any) -> list[Any]:
        """Return the form of a value that `marshal` does not know. It is a list, unlike that of any other."""
        kind: type = type(value)
        if read_record := _record_reader(kind):
            record = marshal.dumps(self._encoded(read_record(value)), _MARSHAL_VERSION)
            return [self._records.setdefault(record, len(self._records))]
        if isinstance(value, SourceLine):
            return ["line", self._placed(value, value)]
        if isinstance(value, (str, int, float, bytes, Enum, np.dtype)):
            return [repr(value)]
        if isinstance(value, tuple):
            return ["tuple", self._encoded(value)]
        if isinstance(value, frozenset):
            return ["set", self._encoded(sorted(value, key=repr))]
        if isinstance(value, Mapping):
            return ["mapping", self._encoded(value.items())]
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
def _record_reader(kind: Any) -> Callable[[Any], tuple[Any, ...]] | None:
    """Return what gives the class's name and the public fields of a dataclass, unless its instances are callable."""
    if not is_dataclass(kind) or issubclass(kind, Callable):  # type: ignore[arg-type]
        return None
    names = [field.name for field in fields(kind) if not field.name.startswith("_")]
    return attrgetter("__class__.__qualname__", *names) if names else lambda value: (type(value).__qualname__,)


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
            content = _content(path)
            digest.update(os.fsencode(f"{path.removeprefix(place)} {len(content)} "))
            digest.update(content)
    return digest.hexdigest()


def _content(path: str) -> bytes:
    """Return the bytes of a file. For hundreds of small ones, `open` would take longer than reading them."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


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
