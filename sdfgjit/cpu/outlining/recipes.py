"""The canonical form of a kernel: a table of plain data, without any name, line or number from its program.

A kernel's code is generated from its recipe alone, so equal recipes have equal code.
"""

import marshal
from dataclasses import fields, replace
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.cpu.codegen.contexts import Context, constant_of
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.zeros import AllocForZeros
from sdfgjit.cpu.outlining.liveness import Liveness
from sdfgjit.errors import SourceLine
from sdfgjit.ir import data, expr, nodes
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, minimum, product, symbol
from sdfgjit.ir.library import ExternCall, ExternFunction, LibraryCall, Passing, chosen_routine
from sdfgjit.ir.memlet import Memlet, axis_name
from sdfgjit.ir.nodes import Node
from sdfgjit.ir.resolution import NEW, OLD, Combiner
from sdfgjit.ir.sdfg import SDFG, THREADS

# The nodes that a kernel may hold, besides calls of BLAS and LAPACK.
KINDS: frozenset[type[Node]] = frozenset(
    (nodes.Tasklet, nodes.Assign, nodes.Check, nodes.Raise, nodes.Map, nodes.Loop, nodes.While, nodes.State)
    + (nodes.Branch, nodes.Block, nodes.Break, nodes.Alloc, AllocForZeros, nodes.Bind, nodes.Free)
)
_EXPRESSIONS = expr.Constant, expr.IndexValue, expr.Read, expr.Operation, Memlet, Combiner
_DESCRIPTORS = data.Array, data.Reference, data.Object, data.Storage, data.Lifetime, ExternFunction, Passing
_CLASSES: dict[str, Any] = {each.__name__: each for each in (*KINDS, ExternCall, *_EXPRESSIONS, *_DESCRIPTORS)}
# The fields that hold a name, each with the first letter of the canonical ones.
_NAME_FIELDS = {"symbol": "s", "needs_filling": "s", "container": "c", "label": "b"}
_KEPT_SYMBOLS = frozenset((THREADS, *map(axis_name, range(64))))
_FUNCTIONS: dict[str, Any] = {"min": minimum, "max": maximum, "floordiv": Index.__floordiv__}
# A kernel has a variant for each outcome of up to this many conditions.
_MOST_CHOICES = 3
# Later versions of marshal mark the objects that are shared, which equal tables need not agree on.
_MARSHAL_VERSION = 2


class Use(NamedTuple):
    """A recipe, with what its names and numbers stand for at one place in a program."""

    recipe: bytes
    context: Context
    results: list[str]  # The scalars that come back.
    has_effect: bool  # Whether the flag for visible effects comes back.
    failing: list[Node]  # The nodes that may fail, by their numbers in the kernel.
    routines: set[str]  # Of BLAS and LAPACK.
    choices: list[Expr]  # The conditions whose outcomes are the bits of the variant.


class Kernel(NamedTuple):
    """What a recipe describes. The SDFG's body is the nest, and the number of a node that may fail is its line's."""

    sdfg: SDFG
    context: Context
    results: tuple[str, ...]
    visible: frozenset[str]  # The arrays whose stores set the flag for visible effects.
    is_exposed: bool  # Whether Python may see the stores after an exception.
    fastmath: bool


def encode(caller: Function, nest: Node, liveness: Liveness, fastmath: bool) -> Use:
    """The recipe for a nest, at the place that the caller has reached."""
    aliases, is_parallel = caller.unit.aliases, isinstance(nest, nodes.Map) and nest.parallel
    leaving = frozenset() if is_parallel else liveness.leaving(nest)
    encoder = _Encoder(caller, nest, liveness, liveness.entering(nest) | leaving)
    encoder.entry(nest)
    names = encoder.names["c"]
    passed = {name: encoder.data(name) for name in names if name in encoder.passed}
    descriptors = tuple([(names[name], *encoder.descriptor(name)) for name in passed])
    symbols = [name for name in encoder.names["s"] if name not in nest.defines]
    if nest.uses_threads or THREADS in nest.symbols:
        symbols.append(THREADS)
    arrays = [name for name, each in passed.items() if each.is_array]
    overlaps = []
    for position, name in enumerate(arrays):
        sharing = aliases.sharing_within((name,), (nest,))
        overlaps += [(names[other], names[name]) for other in arrays[:position] if other in sharing]
    results = [name for name in passed if name in leaving]
    # A map's effect is noted before it starts.
    is_noted = isinstance(nest, nodes.Map) or not caller.stored_flag or not caller.unit.has_effect(nest)
    visible = () if is_noted else tuple(names[name] for name in arrays if aliases.visible((name,)))
    is_exposed = nest.uses_threads and nest.raises and caller.unit.are_stores_exposed(nest)
    interface = tuple(map(encoder.symbol, symbols)), descriptors, tuple(overlaps), tuple(map(names.get, results))
    recipe = marshal.dumps((encoder.table, *interface, visible, is_exposed, fastmath), _MARSHAL_VERSION)
    context = Context(symbols, passed)
    return Use(recipe, context, results, bool(visible), encoder.failing, encoder.routines, encoder.choices)


def decode(recipe: bytes, variant: int) -> Kernel:
    """The kernel for one outcome of a recipe's choices."""
    table, symbols, descriptors, overlaps, results, visible, is_exposed, fastmath = marshal.loads(recipe)
    decoder = _Decoder(variant)
    for entry in table:
        decoder.add(*entry)
    arguments = {name: decoder.descriptor(*rest) for name, *rest in descriptors}
    sdfg = SDFG("kernel", arguments, {}, (decoder.values[-1],), overlapping=tuple(map(frozenset, overlaps)))
    return Kernel(sdfg, Context(symbols, arguments), results, frozenset(visible), is_exposed, fastmath)


class _Encoder:
    """Makes the table. An entry is a class's name and its fields, which refer to earlier entries by position.

    Names are numbered in the order in which they come up. A symbol that the caller knows to be constant is replaced.
    """

    def __init__(self, caller: Function, nest: Node, liveness: Liveness, passed: frozenset[str]) -> None:
        self._values, self._sdfg, self._nest, self._liveness = caller.values, caller.unit.sdfg, nest, liveness
        self.passed = passed
        self.table: list[tuple[Any, ...]] = []
        self.names: dict[str, dict[str, str]] = {letter: {} for letter in _NAME_FIELDS.values()}
        self.failing: list[Node] = []
        self.routines: set[str] = set()
        self.choices: list[Expr] = []
        self._entries: dict[Expr | Memlet, int] = {}
        self._indices: dict[Index, Any] = {}
        self._used_axes: set[tuple[str, int]] = set()

    def data(self, container: str) -> Data:
        storage = self._values.storage.get(container) if container in self.passed else None
        return storage.data if storage else self._sdfg.data[container]

    def descriptor(self, container: str) -> tuple[Any, ...]:
        """What a kernel knows of a container from outside: not its shape, and only the strides that it uses."""
        known = self.data(container)
        if isinstance(known, Scalar):
            return known.dtype.str, None, False
        strides = (each if (container, axis) in self._used_axes else ZERO for axis, each in enumerate(known.strides))
        return known.dtype.str, tuple(map(self._index, strides)), known.storage is data.Storage.STACK

    def symbol(self, name: str) -> str:
        return name if name in _KEPT_SYMBOLS else self._name("s", name)

    def entry(self, value: Any) -> int:
        """Add a node, an expression or a descriptor to the table. Returns its position."""
        is_shared = isinstance(value, (Expr, Memlet))
        if is_shared and value in self._entries:
            return self._entries[value]
        number = None
        if isinstance(value, Memlet):
            self._used_axes.update((value.container, k) for k, index in enumerate(value.subset) if index is not ZERO)
        elif isinstance(value, (nodes.Check, nodes.Raise, nodes.Alloc)):
            number = len(self.failing)
            self.failing.append(value)
        elif isinstance(value, LibraryCall):
            operands = {name: self.data(name) for name in value.touches}
            value = replace(chosen_routine(value, operands), cost=value.work)
            self.routines.add(value.function.name)
        entry: tuple[Any, ...]
        if isinstance(value, nodes.Branch) and self._is_choice(value):
            entry = "choice", self.choices.index(value.condition), self._value(value.then), self._value(value.otherwise)
        else:
            kind: type = type(value)
            entry = (kind.__name__, number, *[self._field(value, name) for name in _fields_of(kind)])
        self.table.append(entry)
        if is_shared:
            self._entries[value] = len(self.table) - 1
        return len(self.table) - 1

    def _is_choice(self, branch: nodes.Branch) -> bool:
        """Whether the caller picks an arm, so that the loops in the other need not be compiled."""
        condition = branch.condition
        if not branch.contains(nodes.Counted) or not condition.symbols.isdisjoint(self._nest.defines):
            return False
        for name in (memlet.container for memlet in condition.reads):
            if name in self._nest.writes or name not in self._values.storage or self.data(name).is_array:
                return False
        if not all(map(self._liveness.only_ends, branch.bodies)):
            return False
        if condition not in self.choices and len(self.choices) < _MOST_CHOICES:
            self.choices.append(condition)
        return condition in self.choices

    def _field(self, owner: Any, field: str) -> Any:
        value = getattr(owner, field)
        if field not in _NAME_FIELDS:
            return self._value(value)
        return value if value in (OLD, NEW) else self._name(_NAME_FIELDS[field], value)

    def _value(self, value: Any) -> Any:
        """A field's value: plain data as it is, and anything else as a pair of a tag and data."""
        if isinstance(value, Index):
            return "index", self._index(value)
        if isinstance(value, tuple):
            return "tuple", tuple([self._value(member) for member in value])
        if isinstance(value, np.dtype):
            return "dtype", value.str
        if value is None or isinstance(value, (str, bytes, int)):
            return value
        if isinstance(value, Enum):
            return type(value).__name__, value.value
        if isinstance(value, nodes.Failure):  # Its exception and its message stay with the caller.
            return "failure", self._value(value.values)
        return "entry", self.entry(value)

    def _index(self, index: Index) -> Any:
        """An index as its sorted terms and its offset."""
        if (known := self._indices.get(index)) is None:
            # In this order `start9` and `stop9` are numbered as `start10` and `stop10` are.
            for name in sorted(index.symbols, key=lambda name: (name.rstrip("0123456789"), len(name), name)):
                self._factor(name)
            terms = sorted([(tuple(sorted(map(self._factor, monomial))), c) for monomial, c in index.terms])
            known = self._indices[index] = tuple(terms), index.offset
        return known

    def _factor(self, factor: Any) -> tuple[Any, ...]:
        if not isinstance(factor, str):
            sides = [self._index(factor.left), self._index(factor.right)]
            return factor.name, *(sides if factor.name == "floordiv" else sorted(sides))
        known = None if factor in self._nest.defines else constant_of(self._values, factor)
        return ("symbol", self.symbol(factor)) if known is None else ("constant", known)

    def _name(self, letter: str, name: str) -> str:
        names = self.names[letter]
        return names.get(name) or names.setdefault(name, f"{letter}{len(names)}")


class _Decoder:
    """Makes the value of each entry in turn. That of a choice is a list, which the body around it takes in."""

    def __init__(self, variant: int) -> None:
        self._variant = variant
        self.values: list[Any] = []
        self._indices: dict[Any, Index] = {}

    def add(self, name: str, number: int | None, *encoded: Any) -> None:
        parts = [self._value(each) for each in encoded]
        value: Any
        if name == "choice":
            value = list(parts[0] if self._variant >> (number or 0) & 1 else parts[1])
        elif (kind := _CLASSES[name]) is expr.IndexValue:
            value = expr.index_value(parts[1])
        elif issubclass(kind, _EXPRESSIONS):
            value = kind(*parts)
        else:
            place = {} if number is None else {"line": SourceLine("", number)}
            value = kind(**dict(zip(_fields_of(kind), parts, strict=True)), **place)
        self.values.append(value)

    def descriptor(self, dtype: str, strides: tuple[Any, ...] | None, is_on_stack: bool) -> Data:
        if strides is None:
            return Scalar(np.dtype(dtype))
        shape, storage = (symbol("#unknown"),) * len(strides), data.Storage.STACK if is_on_stack else data.Storage.HEAP
        return data.Array(np.dtype(dtype), shape, tuple(map(self._index, strides)), False, storage)

    def _value(self, encoded: Any) -> Any:
        if not isinstance(encoded, tuple):
            return encoded
        tag, content = encoded
        if tag == "entry":
            return self.values[content]
        if tag == "index":
            return self._index(content)
        if tag == "tuple":
            members = map(self._value, content)
            return tuple([each for member in members for each in (member if isinstance(member, list) else [member])])
        if tag == "failure":
            return nodes.Failure(Exception, "", self._value(content))
        return np.dtype(content) if tag == "dtype" else _CLASSES[tag](content)

    def _index(self, encoded: Any) -> Index:
        if (known := self._indices.get(encoded)) is None:
            terms, offset = encoded
            products = (product(self._factor(*factor) for factor in monomial) * c for monomial, c in terms)
            known = self._indices[encoded] = sum(products, as_index(offset))
        return known

    def _factor(self, tag: str, *operands: Any) -> Index:
        if tag in _FUNCTIONS:
            made: Index = _FUNCTIONS[tag](*map(self._index, operands))
            return made
        return symbol(*operands) if tag == "symbol" else as_index(*operands)


@cache
def _fields_of(kind: Any) -> list[str]:
    assert kind in _CLASSES.values(), f"a kernel cannot hold a {kind.__name__}"
    return [each.name for each in fields(kind) if each.name != "line"]
