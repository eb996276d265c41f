"""Brings Python values into a trace: arguments, globals, closure cells and attributes."""

import copy
import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.boundary import records
from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.boundary.fingerprint import LONGEST_OPTION, SMALL_INTEGER, Identity, fingerprint
from sdfgjit.frontend.boundary.guards import Guard
from sdfgjit.frontend.boundary.sources import Argument, Attribute, Fixed, Getter, Global, Part
from sdfgjit.frontend.boundary.variants import GeneralArgument, OnTrial, general_class, variant_of
from sdfgjit.frontend.boundary.watched_state import Place, Watchlist
from sdfgjit.frontend.core import record_arrays, texts
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.integers import WideInteger, is_wide
from sdfgjit.frontend.core.registry import Role, lowered_as
from sdfgjit.frontend.core.retracing import Feedback, Retrace, Treatment
from sdfgjit.frontend.core.types import has_own_methods, hints_of, is_linked
from sdfgjit.frontend.core.values import ArrayValue, Foreign, Opaque, Source, Value
from sdfgjit.frontend.introspection import classes
from sdfgjit.frontend.introspection.classes import MISSING, Category, is_container, stands_for_itself, strided_layout
from sdfgjit.frontend.introspection.libraries import is_installed, is_library, is_made_anew, package_of
from sdfgjit.frontend.wide.words import INT64_RANGE, UINT64_RANGE, Words
from sdfgjit.ir.data import Array, Data, DType, Location, Object, Scalar, dense_strides
from sdfgjit.ir.expr import Read, at_most, equal
from sdfgjit.ir.index import ONE, ZERO, Index, Interval, as_index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.sdfg import Parameter
from sdfgjit.markers import Frozen
from sdfgjit.targets.arrays import home_of, with_header
from sdfgjit.targets.interface import Backend

# Beside a long axis, an axis this short is usually part of the problem (x, y, z), not of its size.
_SHORT_AXIS = 8
_LEAST_SIZE_FOR_SHORT_AXES = 128
_LIMIT = ":recursion_limit"
_WATCHED_STATE, _ESCAPES = "#watched_state", "#escapes"
# What the builder recalls under this key changes wherever unknown code may have run.
LATEST_WATCH = "latest watch"


class Inputs:
    """All that one attempt at tracing has read from Python.

    A number or an array becomes an argument of the SDFG. Anything else that the trace relies on gets a guard, and a
    place in the watchlist if a callback could change it. Each value has a *path*, such as `config.grid[0]`, and is read
    only once.
    """

    OUTLIVES_REWINDING = ("_foreign",)  # `release` has to reach those of abandoned code too.

    def __init__(self, b: Builder, arguments: tuple[Any, ...], feedback: Feedback | None = None) -> None:
        self.b = b
        b.constant_array = self._constant_array
        self._arguments = arguments
        sizes = (each.size for each in map(with_header, arguments) if type(each) is np.ndarray)
        self._fixes_short_axes = sum(sizes) >= _LEAST_SIZE_FOR_SHORT_AXES
        self._read: dict[str, Value] = {}
        self._roots: dict[str, list[object]] = {}
        self._arrays: dict[str, NDArray[Any]] = {}
        self._stored: set[str] = set()
        # The attributes of frozen objects, such as library nodes. Lowerings rely on their being constants.
        self._never_general: set[str] = set()
        # The real class for each model of a named tuple's class.
        self._models: dict[type, Foreign] = {}
        self._foreign: list[Foreign] = []
        self._captured: dict[str, str] = {}
        self._watchlist = Watchlist(feedback or Feedback())
        self._dicts: list[v.TracedDict] = []
        self._namespaces: dict[str, Source] = {}
        self._has_unwatched_stores = self._has_traced_lists = False
        # Whether a callback changes a list that may have come from outside.
        self.changes_lists = False
        self._owners: dict[str, dict[str, Foreign]] = {}
        # The arguments of the SDFG, where each comes from in a later call, and the symbols that they determine.
        self.data: dict[str, Data] = {}
        self.sources: dict[str, Source] = {}
        self.parameters: dict[str, Parameter] = {}
        self.overlapping: list[frozenset[str]] = []
        self.self_overlapping: set[str] = set()
        self.homes: dict[str, Backend] = {}
        self.guards: list[Guard] = []

    def release(self) -> None:
        """Drop the caller's values, which the tracer's reference cycles would keep alive until the next collection."""
        self._arguments, self._arrays = (), {}
        for foreign in self._foreign:
            foreign.value = None

    def argument(self, position: int, name: str) -> Value:
        """The traced value of an argument."""
        value = self._arguments[position]
        if GeneralArgument(name) in self.b.general:
            return self._general(value, Argument(position), self._root(name, position))
        if is_container(value) and not self._stays_object(value, name):
            self._watchlist.places.append(Place(name, Argument(position), True))
        return self._admit_named(value, Argument(position), self._root(name, position), False, name)

    def fixed_at_first(self, argument: Value, value: int) -> Value:
        """An integer argument as a constant, until a call passes another."""
        if type(argument) is v.Number and self.b.facts.assume_at_first(equal(self.b.index(argument.expr), value)):
            return value
        return argument

    def global_name(self, function: FunctionType, name: str, exact_numbers: bool = True) -> Value:
        """The traced value of a global or built-in name of the function, or `MISSING`."""
        scope, builtins = function.__globals__, function.__builtins__  # type: ignore[attr-defined, unused-ignore]
        path = self._root(name, id(scope))
        if path not in self._read and name not in scope:
            self._watchlist.places.append(Place(name, Global(builtins, {}, name), False))
        return self._watch(path, Global(scope, builtins, name), exact_numbers, name)

    def module(self, name: str) -> Value:
        """A module that is already loaded, or None."""
        return self._watch(self._root(name, "import"), lambda _: sys.modules.get(name), True, None)

    def has_users_stdout(self) -> bool:
        """Whether `print` runs the user's code."""
        return bool(self._watch("sys.stdout's class", _has_users_stdout, True, None))

    def recursion_limit(self) -> Value:
        """The recursion limit, as an argument. In the call being traced it is raised for the tracer's own sake."""
        if _LIMIT not in self._read:
            self._read[_LIMIT] = self._number(sys.getrecursionlimit(), lambda _: sys.getrecursionlimit(), _LIMIT)
        return self._read[_LIMIT]

    def constant(self, value: Any) -> Any:
        """A module, class or the like that is the same at every call."""
        return self._admit(value, Fixed(value), self._root(getattr(value, "__name__", "constant"), id(value)), True)

    def function(self, function: FunctionType) -> Foreign:
        """A function that is the same at every call."""
        return Foreign(function, Fixed(function), self._root(function.__name__, function))

    def exposed(self, constant: Any) -> Foreign:
        """A module, class or member of an enumeration, as an object whose attributes may change."""
        return Foreign(constant, Fixed(constant), self._root(getattr(constant, "__name__", "member"), id(constant)))

    def attribute(self, owner: Foreign, get: Attribute, exact_numbers: bool) -> Value:
        """The traced value of an attribute of an outside object."""
        source: Source = Part(owner.source, get)
        if type(owner.value) is ModuleType and get.name in vars(owner.value):  # Native code reads this form by itself.
            source = Global(vars(owner.value), {}, get.name)
        path = f"{owner.path}.{get.name}"
        if issubclass(type(owner.value), Frozen):
            self._never_general.add(path)
        return self._watch(path, source, exact_numbers, get.name)

    def has_read(self, owner: Foreign, name: str) -> bool:
        """Whether the trace has read the value that an attribute has when the call begins."""
        return f"{owner.path}.{name}" in self._read

    def watch_stored(self, owner: Foreign, name: str) -> None:
        """Notice if a callback changes an attribute that the program stores. Its first value does not matter."""
        if (path := f"{owner.path}.{name}") not in self._stored:
            self._stored.add(path)
            self._watchlist.places.append(Place(name, Part(owner.source, Attribute(name)), False))

    def pin(self, function: Foreign) -> None:
        """Have later calls find this very function, since more than its code and type is relied on."""
        path = f"{function.path} itself"
        if path not in self._read:
            self._read[path] = function
            self.guards.append(Guard(path, function.source, True, Identity(function.value), function.value))

    def member(self, owner: Foreign, suffix: str, get: Getter, exact: bool = True, name: str | None = None) -> Value:
        """The traced value of any part of an outside object, whose path ends in `suffix`.

        `name` is given for an attribute or a cell, which the program could change. If `exact`, a number is a constant.
        """
        return self._watch(owner.path + suffix, Part(owner.source, get), exact, name)

    def captured(self, path: str, source: Source, kind: type | None = None) -> Opaque:
        """A value as the real Python object that it is when the call begins."""
        if path not in self._captured:
            name = self._captured[path] = self._declare(path, source)
            self.data[name] = Object(transient=False)
            self.b.aliases.given.add(name)
        return Opaque(self._captured[path], kind)

    def class_of(self, record: tuple[Value, ...]) -> Value:
        """The real class of a traced named tuple."""
        return self._models.get(type(record), type(record))

    def cell(self, function: Foreign, name: str) -> Opaque:
        """The real closure cell of one of the function's free variables."""
        position = function.value.__code__.co_freevars.index(name)
        return self.captured(f"{function.path}:{name} cell", Part(function.source, lambda f: f.__closure__[position]))

    @property
    def is_watching(self) -> bool:
        """Whether the program checks outside state in mid-call."""
        return _WATCHED_STATE in self._captured or self.b.has_hint(Treatment.WATCH)

    def watched_state(self) -> Opaque:
        """The `WatchedState` of a call, as an argument."""
        if self._has_unwatched_stores:
            raise Retrace((Treatment.WATCH, None))
        self.b.remember(LATEST_WATCH, object())
        return self.captured(_WATCHED_STATE, self._watchlist)

    @property
    def tracks_escapes(self) -> bool:
        """Whether the program has needed `escapes` so far."""
        return _ESCAPES in self._captured

    def escapes(self) -> Opaque:
        """The `Escapes` of a call, as an argument."""
        return self.captured(_ESCAPES, Escapes)

    def note_store(self, owner: Foreign) -> None:
        """Record that the program assigns an attribute of the object."""
        self._has_unwatched_stores |= not self.is_watching
        self._namespaces.setdefault(owner.path, Part(owner.source, _namespace))

    def note_global_store(self, scope: dict[str, Any]) -> None:
        """Record that the program assigns one of these globals."""
        self._namespaces.setdefault(self._root("globals", id(scope)), Fixed(scope))

    def attribute_variable(self, owner: Foreign, name: str) -> str:
        """The name under which an attribute is a variable, if the program assigns it."""
        owners = self._owners.setdefault(name, {})
        owners.setdefault(owner.path, owner)
        sharing = (each for each in owners.values() if _namespace(each.value) is _namespace(owner.value))
        return f"{next(sharing).path}.{name}"

    def watch_identities(self) -> None:
        """Guard that later calls have the same aliases among the objects that the program changes and reads."""
        if self.changes_lists and self._has_traced_lists:
            self.b.require_hint(Treatment.ALIASES)
        for name, owners in self._owners.items():
            if len(owners) > 1 and any(f"{path}.{name}" in self.b.objects.initial_attributes for path in owners):
                sources: list[Source] = [Part(owner.source, _namespace) for owner in owners.values()]
                self._watch(f"owners of .{name}", partial(_identities, sources), True, None)
        if self._dicts and self._namespaces:  # A destructured dict would not show a store to an attribute.
            dicts = [each.source for each in self._dicts if each.source]
            aliased = partial(_common_objects, dicts, list(self._namespaces.values()))
            retrace_hints = [self._dicts[position].retrace_hint for position in aliased(self._arguments)]
            if any(retrace_hints):
                raise Retrace(*filter(None, retrace_hints))
            self._watch("dicts of objects", aliased, True, None)

    def _watch(self, path: str, source: Source, exact_numbers: bool, name: str | None) -> Value:
        """The traced value from a source, with a guard. Numbers are constants until they are seen to change."""
        if path not in self._read:
            value, exact = source(self._arguments), exact_numbers and path not in self.b.general
            if self._stays_object(value, name):
                self.guards.append(Guard(path, Part(source, type), False, None, type(value)))
                admitted: Value = self._object(value, source, path)
            elif name and not exact_numbers and (layout := _own_layout(value)):
                admitted = self._record(value, source, path, layout, name)
            elif name and self._is_general(path, value):
                self._guard(path, Part(source, general_class), general_class(value), False)
                admitted = self._general(value, source, path)
            else:
                self._guard(path, source, value, exact)
                admitted = self._admit_named(value, source, path, exact, name)
            if name:
                flag = value if value is None or type(value) is bool else MISSING
                has_traced_members = is_container(value) and not isinstance(admitted, Opaque)
                self._watchlist.places.append(Place(name, source, has_traced_members, flag))
            self._read[path] = admitted
        return self._read[path]

    def _guard(self, path: str, source: Source, value: Any, exact: bool) -> None:
        """Have later calls find a value with the same fingerprint."""
        constant = value if stands_for_itself(value) else object()
        self.guards.append(Guard(path, source, exact, fingerprint(value, exact), constant))

    def _is_general(self, path: str, value: Any) -> bool:
        """Whether the input has had too many variants for this one to get code of its own."""
        variant = None if path in self._never_general else variant_of(path, value)
        return variant is not None and variant in self.b.general

    def _general(self, value: Any, source: Source, path: str) -> Value:
        """An input that has had too many variants."""
        if type(value) is str:
            return replace(self._text(value, source, path), may_be_option=OnTrial(path, str) in self.b.general)
        return replace(self.captured(path, source, general_class(value)), hints=hints_of(value))

    def _record(self, value: Any, source: Source, path: str, layout: str, name: str) -> Value:
        """A class that an object has made for itself, or an instance of one, by a model of that class."""
        model, is_class = records.model_of(layout), type(value) is type
        kind, kind_path = (source, path) if is_class else (Part(source, type), f"{path}.__class__")
        self._guard(path, Part(kind, records.layout_of), layout, True)
        self._models[model] = Foreign(model, kind, kind_path)
        if is_class:
            return self._models[model]
        members, plain = records.members_of(value), Part(source, records.members_of)
        self._guard(path, plain, members, False)
        return tuple.__new__(model, self._admit_named(members, plain, path, False, name))  # type: ignore[arg-type]

    def _stays_object(self, value: Any, name: str | None) -> bool:
        """Whether the value is a container that a retrace hint keeps from being destructured."""
        return self.b.has_hint(Treatment.OBJECT, name) and is_container(value)

    def _admit_named(self, value: Any, source: Source, path: str, exact: bool, name: str | None) -> Value:
        """Like `_admit`, for a value whose containers can be made Python objects by a hint about `name`."""
        if self._stays_object(value, name):
            return self._object(value, source, path)
        admitted = self._admit(value, source, path, exact)
        for part in v.within(admitted):
            if isinstance(part, v.TracedContainer) and name:
                part.retrace_hint = Treatment.OBJECT, name
        return admitted

    def _object(self, value: Any, source: Source, path: str) -> Opaque:
        return replace(self.captured(path, source, type(value)), hints=hints_of(value))

    def _root(self, name: str, home: object) -> str:
        """The start of a path: the name, with primes if it means something else elsewhere."""
        homes = self._roots.setdefault(name, [])
        if home not in homes:
            homes.append(home)
        return name + "'" * homes.index(home)

    def _admit(self, value: Any, source: Source, path: str, exact: bool, depth: int = 0) -> Value:
        """The traced value for a real one. It may rely on all that the value's fingerprint has."""

        def inner(get: Getter, suffix: str) -> Value:
            return self._admit(get(value), Part(source, get), path + suffix, exact, depth + 1)

        def attributes(*names: str) -> list[Any]:
            return [inner(attrgetter(name), f".{name}") for name in names]

        kind: Any = type(value)
        category = classes.category_of(kind)
        if kind in (np.ndarray, np.recarray) and record_arrays.is_record_array(value):
            return self._record_array(value, source, path)
        if category is Category.PROXY:
            return self._object(value, source, path)
        if category is Category.ARRAY and is_addressable(value) and not classes.is_twin(value.dtype):
            return self._array(value, source, path)
        if (home := home_of(value)) and is_addressable(header := with_header(value)):
            self.homes[path] = home
            return self._array(header, source, path, home.array_location)
        if category is Category.NUMBER and (kind in v.PYTHON_DTYPES or _is_compiled_scalar(value)):
            if exact or kind is bool:
                return value
            return self._wide_integer(value, source, path) if is_wide(value) else self._number(value, source, path)
        if category in (Category.TUPLE, Category.CONTAINER):
            if not classes.is_traceable(value, depth):
                return self._object(value, source, path)
            keys = list(value) if isinstance(value, dict) else range(len(value))
            if not exact and (member := classes.vector_member(value)):
                parts = self._vector_members(member, len(value), source, path)
            else:
                parts = [inner(itemgetter(key), f"[{key!r}]") for key in keys]
            if isinstance(value, tuple):
                return tuple.__new__(type(value), parts)
            made = v.TracedDict(zip(keys, parts, strict=True)) if isinstance(value, dict) else v.TracedList(parts)
            made.source, made.path = source, path
            if isinstance(made, v.TracedDict):
                self._dicts.append(made)
            else:
                self._has_traced_lists = True
            return made
        if category is Category.BOUNDS:
            return (slice if kind is slice else v.Range)(*attributes("start", "stop", "step"))
        if type(value) is MethodType:
            return v.Method(*attributes("__self__", "__func__"))
        if kind is bytes or (kind is str and len(value) > LONGEST_OPTION and not exact):
            return self._text(value, source, path)
        if type(value) is str or value is None or is_library_object(value):
            return value
        if isinstance(value, (np.ndarray, np.generic)) or hasattr(type(value), "__index__"):
            return self._object(value, source, path)
        if not is_library(kind) and is_linked(value):
            self._guard(f"the methods of {path}", Part(source, has_own_methods), True, True)
            return self._object(value, source, path)
        if not is_library(type(value)):  # A callback may assign its `__class__`.
            self._watchlist.places.append(Place("__class__", Part(source, type), False))
        self._foreign.append(Foreign(value, source, path))
        return self._foreign[-1]

    def _declare(self, path: str, source: Source) -> str:
        """The name of a new argument of the SDFG."""
        name = self.b.names.fresh(path.rpartition(":")[2].replace("[", "_").replace("]", "").replace("'", ""))
        self.sources[name] = source
        return name

    def _wide_integer(self, value: int, source: Source, path: str) -> Value:
        """An integer beyond int64. Beyond uint64 too, it is a constant until a call passes another, then an object."""
        if classes.needs_unsigned(value):
            word = v.expr_of(self._number(np.uint64(value), Part(source, np.uint64), path))
            return WideInteger(Words((word,), UINT64_RANGE))
        label = f"the value of {path}"
        if label in self.b.general:
            return self._object(value, source, path)
        self.guards.append(Guard(label, source, True, fingerprint(value, True), value))
        return value

    def _number(self, value: Any, source: Source, path: str) -> Value:
        """A number as an argument. A Python integer is a parameter, so that guards can speak of it."""
        name, dtype = self._declare(path, source), v.dtype_of(value)
        self.data[name] = Scalar(dtype, transient=False)
        if type(value) is int:
            self.parameters[name] = Parameter(name)
            bounds = (1 - SMALL_INTEGER, SMALL_INTEGER - 1) if abs(value) < SMALL_INTEGER else INT64_RANGE
            return v.integer(self.b.facts.declare(name, bounds, value))
        self.b.fixed_scalars[name] = dtype.type(value)
        return v.Number(type(value), Read(dtype, Memlet.element(name)))

    def _vector_members(self, kind: type, length: int, source: Source, path: str) -> list[Value]:
        """The numbers of a list, as the elements of one argument: a copy, which each call makes as it begins."""
        dtype = v.dtype_of(kind(0))
        name = self._declare(path, Part(source, partial(np.array, dtype=dtype)))
        self.data[name] = replace(Array.dense(dtype, [as_index(length)]), transient=False)
        self.b.aliases.given.add(name)
        return [v.Number(kind, Read(dtype, Memlet.element(name, [as_index(k)]))) for k in range(length)]

    def _text(self, value: str | bytes, source: Source, path: str) -> texts.Text:
        """A string or bytes as an object, whose codes become an argument too if the program looks into it."""
        return texts.Text(type(value), self.captured(path, source, type(value)), partial(self._codes, source, path))

    def _codes(self, source: Source, path: str) -> ArrayValue:
        """The codes of a text, as an argument. Their dtype depends on whether a string is ASCII."""
        if (label := f"{path}:{path}.codes") not in self._read:
            text = source(self._arguments)
            if type(text) is str:
                self._guard(f"whether {path} is ASCII", Part(source, str.isascii), text.isascii(), True)
            name, dtype = self._declare(label, Part(source, texts.codes_of)), texts.code_dtype(text)
            length = self._parameter(Parameter(name, "shape", 0), EXTENT_RANGE, len(text))
            self.b.facts.assume(at_most(length, SMALL_INTEGER - 1))
            self._read[label] = self._read_only(name, dtype, length)
        return cast(ArrayValue, self._read[label])

    def _constant_array(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> ArrayValue:
        """A vector of our own that never changes, as an argument. It is made once for each key."""
        if (path := self._root(":table", (type(key), key))) not in self._read:
            vector = make()
            self._read[path] = self._read_only(self._declare(path, Fixed(vector)), vector.dtype, as_index(len(vector)))
        return cast(ArrayValue, self._read[path])

    def _read_only(self, name: str, dtype: DType, length: Index) -> ArrayValue:
        """An argument that is a dense vector, and whose memory nothing can change."""
        data = self.data[name] = replace(Array.dense(dtype, [length]), transient=False)
        self.b.aliases.given.add(name)
        return ArrayValue(dtype, data.shape, (1,), Memlet.whole(name, data.shape), data)

    def _record_array(self, array: NDArray[Any], source: Source, path: str) -> record_arrays.Records:
        """A record array, whose words are an argument."""
        word = record_arrays.word_of(array.dtype)
        get_words = partial(record_arrays.words_of, word)
        words, name = get_words(array), self._declare(path, Part(source, get_words))
        shape = (*(self._extent(name, array, axis) for axis in range(array.ndim)), as_index(words.shape[-1]))
        order = tuple(range(words.ndim))
        strides = dense_strides(shape, order) if array.flags.c_contiguous else (self._stride(name, words, 0, None), ONE)
        data = Array(word, shape, strides, transient=False, order=order)
        dtype = copy.deepcopy(array.dtype)  # Its fields can be renamed in place.
        return record_arrays.Records(self._given(name, data, array, source), dtype, type(array), self.b.entry)

    def _array(self, array: NDArray[Any], source: Source, path: str, location: Location = ()) -> ArrayValue:
        """An array as an argument."""
        dtype, name = v.supported(array.dtype), self._declare(path, source)
        shape = tuple(self._extent(name, array, axis) for axis in range(array.ndim))
        order = classes.dense_order(array)
        if order is not None:
            strides = dense_strides(shape, order)
        else:
            layout = strided_layout(array)
            assert layout is not None
            order, known, is_self_overlapping = layout
            strides = tuple(self._stride(name, array, axis, stride) for axis, stride in enumerate(known))
            if is_self_overlapping:
                self.self_overlapping.add(name)
        data = Array(dtype, shape, strides, transient=False, order=order, location=location)
        return self._given(name, data, array, source)

    def _given(self, name: str, data: Array, array: NDArray[Any], source: Source) -> ArrayValue:
        """The argument for an array's memory, linked to the earlier ones that may share it."""
        self.data[name] = data
        self.b.aliases.given.add(name)
        dtype, shape, strides, order = data.dtype, data.shape, data.strides, data.order
        for other, earlier in self._arrays.items():
            if np.may_share_memory(array, earlier):
                self.overlapping.append(frozenset((name, other)))
                self.b.aliases.link(name, self.b.aliases.sharing(other))
        self._arrays[name] = array
        self._watchlist.arrays.append(source)
        ranks = tuple(0 if strides[axis] is ZERO else rank for axis, rank in enumerate(ranks_of(order, shape)))
        return ArrayValue(dtype, shape, ranks, Memlet.whole(name, shape), data, writeable=array.flags.writeable)

    def _extent(self, name: str, array: NDArray[Any], axis: int) -> Index:
        """An extent as a parameter, or as a constant if it is short and has not been seen to vary."""
        extent = self._parameter(Parameter(name, "shape", axis), EXTENT_RANGE, array.shape[axis])
        if array.ndim > 1 and self._fixes_short_axes and 0 < array.shape[axis] <= _SHORT_AXIS:
            if self.b.facts.assume_at_first(equal(extent, array.shape[axis])):
                return as_index(array.shape[axis])
        self.b.facts.assume(at_most(extent, SMALL_INTEGER - 1))
        return extent

    def _stride(self, name: str, array: NDArray[Any], axis: int, known: int | None) -> Index:
        """A stride in elements: a constant if the fingerprint has it, and otherwise a parameter."""
        if known is not None:
            return as_index(known)
        return self._parameter(Parameter(name, "stride", axis), INT64_RANGE, array.strides[axis] // array.itemsize)

    def _parameter(self, parameter: Parameter, bounds: Interval, value: int) -> Index:
        name = self.b.names.fresh(f"{parameter.argument}.{parameter.source}{parameter.axis}")
        self.parameters[name] = parameter
        return self.b.facts.declare(name, bounds, value)


def is_addressable(array: NDArray[Any]) -> bool:
    """Whether compiled code can load and store the array's elements."""
    flags = array.flags
    return array.dtype in v.DTYPES and flags.aligned and (flags.forc or strided_layout(array) is not None)


def _own_layout(value: Any) -> str | None:
    """The layout of a named tuple's class, or of a short instance's, if that class may be made for each object."""
    kind = value if type(value) is type else type(value)
    layout = records.layout_of(kind)
    return layout if layout and is_made_anew(kind) and (kind is value or classes.is_traceable(value, 0)) else None


def _is_compiled_scalar(value: Any) -> bool:
    return value.dtype in v.DTYPES and not classes.is_twin(value.dtype)


def _has_users_stdout(arguments: tuple[Any, ...]) -> bool:
    kind: Any = type(sys.stdout)
    return not is_installed(kind)


def _namespace(owner: Any) -> Any:
    """The dict that holds an object's attributes, which other objects may share; or the object, if it has none."""
    has_dict = type(owner).__dictoffset__ and not isinstance(owner, type)
    return object.__getattribute__(owner, "__dict__") if has_dict else owner


def _common_objects(first: list[Source], second: list[Source], arguments: tuple[Any, ...]) -> tuple[int, ...]:
    """The positions of the first sources that give an object which one of the second gives too."""
    others = {id(source(arguments)) for source in second}
    return tuple(position for position, source in enumerate(first) if id(source(arguments)) in others)


def _identities(sources: list[Source], arguments: tuple[Any, ...]) -> str:
    """A text that says which of the sources give the same object."""
    found = [id(source(arguments)) for source in sources]
    return str(list(map(found.index, found)))


def is_library_object(value: Any) -> bool:
    """Whether the value belongs to Python, NumPy or sdfgjit, and so stands for itself in a trace."""
    if isinstance(value, (ModuleType, type, FunctionType)):
        is_error = isinstance(value, type) and issubclass(value, BaseException)
        is_lowered = lowered_as(Role.FUNCTION, value) or lowered_as(Role.SPECIAL, value)
        is_replaced = type(value) in (type, FunctionType) and is_lowered is not None
        return is_error or is_replaced or package_of(value) in ("numpy", "builtins", "math")
    return stands_for_itself(value)
