"""What a shortcut knows at run time. Its callback's function keeps that up to date, each time that it runs."""

import ctypes
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.boundary.sources import Global, Part
from sdfgjit.frontend.boundary.watched_state import WatchedState, Watchlist
from sdfgjit.frontend.callbacks.inplace.iterators import READERS
from sdfgjit.frontend.callbacks.result_checks import ResultCheck
from sdfgjit.frontend.core.retracing import Feedback, Treatment
from sdfgjit.frontend.core.types import method_names
from sdfgjit.frontend.core.values import Source
from sdfgjit.frontend.introspection.classes import MISSING, is_container, is_traceable
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.layout import CLASS_RECORDS, ClassRecord
from sdfgjit.ir.objects.shortcuts import Word

# The hint that no array may cross by a shortcut, since a hook may change its header.
WATCH_ARRAYS = Treatment.WATCH, "arrays"
_IMMUTABLE_CLASS = 1 << 8


@dataclass(eq=False)
class Program:
    """What the shortcuts of one trace have to know of all of it. It is complete by the time that they run.

    As a source, it gives the `Stores` of a call.
    """

    feedback: Feedback
    # The inputs that are in another target's memory.
    homes: Mapping[str, object]
    # Whether some callback without a shortcut may do anything. Python then has to see each array that crosses.
    runs_unknown_code: bool = False
    passes_arrays: bool = False
    # Whether a loop compares outside state at its polls.
    polls: bool = False
    # The watched attributes that shortcuts assign: the source of each owner, and the name.
    stores: list[tuple[Source, str]] = field(default_factory=list)

    def __call__(self, arguments: tuple[Any, ...]) -> "Stores":
        return Stores([(source(arguments), name) for source, name in self.stores if self.may_store_watched])

    @property
    def may_store_watched(self) -> bool:
        """Whether only shortcuts check outside state. They alone first tell it of one another's stores."""
        return not (self.runs_unknown_code or self.polls)


@dataclass
class Stores:
    """The watched attributes that shortcuts may have assigned in one call."""

    places: list[tuple[Any, str]]
    # Whether a hook has run since they were last accepted, and may have assigned them too.
    follows_hook: bool = False

    def accept(self, state: WatchedState) -> None:
        """Before Python code runs: have the state take what they now hold for compiled code's own doing."""
        for owner, name in () if self.follows_hook else self.places:
            state.note_store(owner, name, getattr(owner, name, MISSING))
        self.follows_hook = False


class Site:
    """The words that one shortcut reads: those that `Word` names, and then its constants."""

    def __init__(self, program: Program, check: ResultCheck | None, attribute: str, is_store: bool) -> None:
        self._program, self._check = program, check
        self._attribute, self._is_store = attribute, is_store
        self.passes_arrays = self.is_watched_store = False
        # The classes of results whose instances could hide a method.
        self.result_classes: list[type] = []
        self._classes, self._result_classes = _new_table(), _new_table()
        self._constants: list[Any] = [np.ndarray, type(iter([])), READERS, _before_hook]
        self._runs = 0

    def word_for(self, constant: Any) -> int:
        """The position of a word with the address of this object."""
        self._constants.append(constant)
        return Word.ARRAY + len(self._constants) - 1

    def finish(self) -> int:
        """Make the words, and return their address."""
        tables = map(ctypes.addressof, (self._classes, self._result_classes))
        words = [0, *tables, *map(id, self._constants)]
        self._words = (ctypes.c_int64 * len(words))(*words)
        return ctypes.addressof(self._words)

    def prepare(self, owner: Any = None) -> None:
        """Get the shortcut ready for the next time. `owner` is the object whose attribute is wanted now."""
        program = self._program
        self._runs += 1
        if self._attribute:
            self._learn_attribute(type(owner))
        for kind in self.result_classes:
            self._learn_names(kind)
        is_unfit = bool(program.homes) or (self.passes_arrays and program.runs_unknown_code)
        is_unfit |= self.is_watched_store and not program.may_store_watched
        self._words[Word.READY] = not (is_unfit or (self._check and self._check.seeks_finalizer))

    def must_stop(self) -> bool:
        """After a miss that may have run any code: whether it could have changed an array that nothing watches."""
        program = self._program
        is_at_risk = self._runs > 2 and program.passes_arrays and not (program.runs_unknown_code or program.homes)
        if is_at_risk:
            program.feedback.learn(WATCH_ARRAYS)
        return is_at_risk

    def _learn_attribute(self, kind: type) -> None:
        version, name = layout.version_of(kind), self._attribute
        record = self._classes[version % CLASS_RECORDS]
        if not version or record.version == version or not is_plain_attribute(kind, name, self._is_store):
            return
        found, keys = inspect.getattr_static(kind, name, None), layout.shared_keys(kind)
        address, place = 0, -1
        if isinstance(found, MemberDescriptorType):
            place = layout.slot_offset(found) if _is_slot(kind, found) else -1
        elif keys and name in keys.names:
            address, place = keys.address, layout.WORD * keys.names.index(name)
        # This is one step, since compiled code may be running on another thread.
        self._classes[version % CLASS_RECORDS] = ClassRecord(version, address, place, layout.dict_offset(kind))

    def _learn_names(self, kind: type) -> None:
        version, keys = layout.version_of(kind), layout.shared_keys(kind)
        if version and keys and method_names(kind).isdisjoint(keys.names):
            self._result_classes[version % CLASS_RECORDS] = ClassRecord(version, keys.address, len(keys.names), 0)


def _new_table() -> Any:
    """A table in which no record is of any class."""
    return (ClassRecord * CLASS_RECORDS).from_buffer_copy(b"\xff" * (CLASS_RECORDS * ctypes.sizeof(ClassRecord)))


def is_plain_attribute(kind: type, name: str, is_store: bool = False) -> bool:
    """Whether reading the attribute of an instance, or assigning it, runs no code."""
    bases = [base for base in kind.__mro__ if base not in (object, SimpleNamespace)]
    if any(base.__flags__ & _IMMUTABLE_CLASS for base in bases) or layout.dict_offset(kind) is None:
        return False
    hooks = ("__setattr__", "__delattr__") if is_store else ("__getattr__", "__getattribute__")
    if any(hook in vars(base) for base in bases for hook in hooks):
        return False
    found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    is_descriptor = hasattr(type(found), "__get__") or hasattr(type(found), "__set__")
    return not is_descriptor or _is_slot(kind, found)


def _is_slot(kind: type, found: Any) -> bool:
    """Whether a class's attribute stands for one of its `__slots__`."""
    is_member = isinstance(found, MemberDescriptorType) and found.__objclass__ in kind.__mro__
    return is_member and "__slots__" in vars(found.__objclass__)


def _before_hook(escapes: Escapes, state: WatchedState, stores: Stores) -> None:
    """Do what a callback that may run any code does first."""
    stores.accept(state)
    stores.follows_hook = True
    escapes.record_headers(state.arrays)


@dataclass(frozen=True, eq=False)
class Watched:
    """A source for the objects that a shortcut must not change, since the trace has read from them.

    `kind` is the name of the attribute that is assigned, or else the container's class: `list`, `dict` or `object`.
    """

    watchlist: Watchlist
    kind: type | str

    def __call__(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple({id(each): each for each in self._objects(arguments)}.values())

    def _objects(self, arguments: tuple[Any, ...]) -> Iterator[Any]:
        wanted = dict if isinstance(self.kind, str) else self.kind
        for place in self.watchlist.places:
            if place.has_traced_members:
                yield from (each for each in _traced_in([place.source(arguments)], 0) if isinstance(each, wanted))
            if self.kind in (dict, object, place.name):
                yield from _holders(place.source, arguments)


def _traced_in(values: Sequence[Any], depth: int) -> Iterator[Any]:
    """The containers among the values, and in those, that the trace may have taken apart."""
    for value in values:
        if is_container(value) and is_traceable(value, depth):
            yield value
            yield from _traced_in(list(value.values()) if isinstance(value, dict) else value, depth + 1)


def _holders(source: Any, arguments: tuple[Any, ...]) -> Iterator[Any]:
    """The object and the dict in which a place is."""
    if isinstance(source, Global):
        yield source.scope
    elif isinstance(source, Part) and (owner := source.owner(arguments)) is not MISSING:
        yield owner
        if type(owner).__dictoffset__ and not isinstance(owner, type):
            yield object.__getattribute__(owner, "__dict__")
