"""JSON's values as an SDFG. Each is checked, and names are only ever looked up in tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, replace
from string import Formatter
from typing import Any, TypeVar

import numpy as np

from sdfgjit.errors import Fault, SavedLine
from sdfgjit.files import schema
from sdfgjit.ir import nodes, operations
from sdfgjit.ir.data import Array, Data, DType, Lifetime, Reference, Scalar, Storage, Stream
from sdfgjit.ir.expr import INT64, Constant, Expr, Operation, Read, constant, index_value
from sdfgjit.ir.index import Index, as_index, maximum, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.resolution import NEW, OLD, Combiner, Resolution
from sdfgjit.ir.sdfg import SDFG, Parameter
from sdfgjit.ops.definition import DEFINITIONS, Extension
from sdfgjit.ops.lapack import Factorization, Lapack
from sdfgjit.ops.products import Product

T = TypeVar("T")

# An index names earlier ones, so a short file could describe a huge one.
_LONGEST_INDEX = 100_000
_FUNCTIONS: dict[str, Callable[[Index, Index], Index]] = {
    "min": minimum,
    "max": maximum,
    "floordiv": Index.__floordiv__,
}
_ATTRIBUTES: dict[str, Callable[[str], Any]] = {"float": float, "complex": complex}


def decoded(content: Any) -> SDFG:
    """The SDFG in a file's content. Raises `Fault` if that is malformed."""
    graph, *tables = _fields(content, "sdfg", "indices", "expressions", "lines", "bodies")
    return _Reader(*tables).sdfg(graph)


def _typed(value: Any, kind: type[T]) -> T:
    """The value, which must be of this very type."""
    if type(value) is not kind:
        raise Fault(f"expected {kind.__name__}, not {value!r:.60}")
    return value


def _members(value: Any, count: int) -> list[Any]:
    """The members of a list that must have `count` of them."""
    if len(_typed(value, list)) != count:
        raise Fault(f"expected {count} members in {value!r:.60}")
    return list(value)


def _fields(value: Any, *names: str) -> list[Any]:
    """The values of an object that must have exactly these fields."""
    if differing := _typed(value, dict).keys() ^ set(names):
        raise Fault(f"the field {min(differing)!r:.60} is {'unknown' if min(differing) in value else 'missing'}")
    return [value[name] for name in names]


def _entry(table: Sequence[T], position: Any) -> T:
    """The entry of a table at a saved position."""
    if not 0 <= _typed(position, int) < len(table):
        raise Fault(f"a table has no entry {position}")
    return table[int(position)]


def _named(table: Mapping[str, T], name: Any, role: str) -> T:
    """The entry of a table under a saved name. `role` says what it is, for the message."""
    if _typed(name, str) not in table:
        raise Fault(f"the {role} {name!r:.60} is unknown")
    return table[name]


def _integer(value: Any) -> int:
    if abs(_typed(value, int)) >= 2**127:
        raise Fault("an integer is too large")
    return int(value)


def _dtype(name: Any) -> DType:
    return _named({each: np.dtype(each) for each in schema.DTYPES}, name, "dtype")


class _Reader:
    """Has a method for each kind of field in `schema`, which checks a saved value and returns what it stands for."""

    def __init__(self, indices: Any, expressions: Any, lines: Any, bodies: Any) -> None:
        self._names: dict[str, None] = {}
        self._depth = 0
        self._indices: list[Index] = []
        self._expressions: list[Expr] = []
        self._indices.extend(map(self._new_index, _typed(indices, list)))
        self._expressions.extend(map(self._new_expression, _typed(expressions, list)))
        self._lines = list(map(self._new_line, _typed(lines, list)))
        self._unread_bodies = dict(enumerate(_typed(bodies, list)))

    def sdfg(self, value: Any) -> SDFG:
        name, arguments, streams, parameters, overlapping, stage, prologue, body, functions = _fields(
            value, "name", "arguments", "streams", "parameters", "overlapping", "stage", "prologue", "body", "functions"
        )
        descriptors, queues = dict(self.results(arguments)), dict(self.results(streams))
        if any(isinstance(data, Stream) or data.transient for data in descriptors.values()):
            raise Fault("an argument is a stream or a transient")
        groups = tuple(map(self.name_set, _typed(overlapping, list)))
        if not all(group <= descriptors.keys() for group in groups):
            raise Fault("only arguments can overlap")
        pairs = (_members(pair, 2) for pair in _typed(functions, list))
        graph = SDFG(
            _typed(name, str),
            descriptors,
            dict(self._parameter(each, descriptors) for each in _typed(parameters, list)),
            self.body(body),
            self.body(prologue),
            groups,
            functions={self.name(callee): self._nested(self.sdfg, function) for callee, function in pairs},
            streams={name: _typed(data, Stream) for name, data in queues.items()},
            stage=None if stage is None else _typed(stage, str),
        )
        return replace(graph, names=Names(self._names))

    def _parameter(self, value: Any, arguments: Mapping[str, Data]) -> tuple[str, Parameter]:
        """A symbol and the argument that it comes from."""
        name, argument, source, axis = _members(value, 4)
        data = _named(arguments, argument, "argument")
        is_integer = isinstance(data, Scalar) and data.dtype == INT64
        if not (is_integer if source == "value" else source in ("shape", "stride") and _entry(data.shape, axis)):
            raise Fault(f"the symbol {name!r:.60} cannot come from `{argument}`")
        return self.name(name), Parameter(argument, source, self.count(axis))

    def _nested(self, read: Callable[[Any], T], value: Any) -> T:
        """`read(value)`, one level deeper."""
        self._depth += 1
        if self._depth > schema.DEEPEST_BODY:
            raise Fault(f"scopes nest more than {schema.DEEPEST_BODY} deep")
        result = read(value)
        self._depth -= 1
        return result

    def body(self, value: Any) -> nodes.Body:
        # Were one named twice, a short file could describe a huge or endless graph.
        if (members := self._unread_bodies.pop(_typed(value, int), None)) is None:
            raise Fault(f"the body {value} is missing, or is used twice")
        return tuple([self._nested(self._node, each) for each in _typed(members, list)])

    def _node(self, value: Any) -> nodes.Node:
        name = _typed(_typed(value, dict).get("node"), str)
        if name in schema.FACTORIZATIONS:
            _, line, *operands = _fields(value, "node", "line", *Lapack(schema.FACTORIZATIONS[name]).outputs)
            return Factorization(schema.FACTORIZATIONS[name], self.memlets(operands), line=self._line(line))
        kind = Product if name in schema.PRODUCTS else _named(schema.NODES, name, "node")
        # A field with a default may be newer than the file.
        fields = {f.name: k for f, k in schema.saved_fields(kind).items() if f.name in value or f.default is MISSING}
        _, line, *own = _fields(value, "node", "line", *fields)
        parts = {field: getattr(self, method)(each) for (field, method), each in zip(fields.items(), own, strict=True)}
        node = kind(**parts, line=self._line(line))
        match node:
            case nodes.Alloc() | nodes.Bind():
                _typed(node.data, Array if isinstance(node, nodes.Alloc) else Reference)
            case nodes.StreamAccess():
                shape = [isinstance(each, Expr) for each in node.arguments], [type(data) for _, data in node.results]
                if shape != (([True], []) if isinstance(node, nodes.Push) else ([], [Scalar])):
                    raise Fault("a push or pop moves one number")
            case Product():
                node = replace(node, is_symmetric=name == "syrk")
                if len(node.out.shape) > 2 or node.title.lower() != name:
                    raise Fault(f"the result of a {name} has {len(node.out.shape)} axes")
            case Extension() if len(node.operands) != len(node.definition.inputs) + len(node.definition.outputs):
                raise Fault(f"{node.definition} has {len(node.operands)} operands")
        return node

    def _line(self, position: Any) -> SavedLine | None:
        return None if position is None else _entry(self._lines, position)

    def _new_line(self, value: Any) -> SavedLine:
        file, number, text = _members(value, 3)
        line = SavedLine(_typed(file, str), self.count(number))
        line.saved_text = _typed(text, str)
        return line

    def name(self, value: Any) -> str:
        self._names[_typed(value, str)] = None
        return str(value)

    def names(self, value: Any) -> tuple[str, ...]:
        return tuple(map(self.name, _typed(value, list)))

    def name_set(self, value: Any) -> frozenset[str]:
        return frozenset(self.names(value))

    def flag(self, value: Any) -> bool:
        return _typed(value, bool)

    def count(self, value: Any) -> int:
        if not 0 <= _typed(value, int) < 2**31:
            raise Fault(f"{value} is out of range")
        return int(value)

    def index(self, value: Any) -> Index:
        return _entry(self._indices, value)

    def _new_index(self, value: Any) -> Index:
        offset, *terms = _typed(value, list) or [None]
        index = as_index(_integer(offset))
        for term in terms:
            coefficient, *factors = _typed(term, list) or [None]
            index += product(map(self._factor, factors)) * _integer(coefficient)
            if len(str(index)) > _LONGEST_INDEX:
                raise Fault("an index is too large")
        return index

    def _factor(self, value: Any) -> Index:
        """A factor of an index: a symbol, or a function of two earlier indices."""
        if isinstance(value, str):
            return symbol(self.name(value))
        name, left, right = _members(value, 3)
        factor = _named(_FUNCTIONS, name, "function")(self.index(left), self.index(right))
        if not factor.function:
            raise Fault("an index is not in its normal form")
        return factor

    def expr(self, value: Any) -> Expr:
        return _entry(self._expressions, value)

    def _new_expression(self, value: Any) -> Expr:
        match value:
            case [name, "constant", str(digits)] if len(digits) == 2 * _dtype(name).itemsize:
                return constant(np.frombuffer(bytes.fromhex(digits), _dtype(name).newbyteorder("<"))[0], _dtype(name))
            case ["int64", "index", position]:
                return index_value(self.index(position))
            case [name, "read", memlet]:
                return Read(_dtype(name), self.memlet(memlet))
            case [name, str(operation), *positions] if operation in (*operations.OPERATIONS, operations.SUMMAND):
                operands = tuple(map(self.expr, positions))
                if operations.accepts(operation, tuple(each.dtype for each in operands), _dtype(name)):
                    return Operation(_dtype(name), operation, operands)
        raise Fault(f"{value!r:.80} is not an expression")

    def memlet(self, value: Any) -> Memlet:
        container, subset, shape = _members(value, 3)
        return Memlet(self.name(container), self._axes(subset), self._axes(shape))

    def _axes(self, value: Any) -> tuple[Index, ...]:
        return tuple(map(self.index, _typed(value, list)))

    def memlets(self, value: Any) -> tuple[Memlet, ...]:
        return tuple(map(self.memlet, _typed(value, list)))

    def values(self, value: Any) -> tuple[Expr | Memlet, ...]:
        return tuple(self.memlet(each) if isinstance(each, list) else self.expr(each) for each in _typed(value, list))

    def resolution(self, value: Any) -> Resolution | None:
        if value is None or isinstance(value, str):
            return value
        combination, identity = map(self.expr, _members(value, 2))
        reads = {each for each in combination.walk() if isinstance(each, Read)}
        sides = {Read(identity.dtype, Memlet.element(name)) for name in (OLD, NEW)}
        if combination.symbols or not reads <= sides or combination.dtype != identity.dtype:
            raise Fault("a WCR uses more than its two numbers")
        return Combiner(combination, _typed(identity, Constant))

    def failure(self, value: Any) -> nodes.Failure:
        exception, message, positions, outcome = _members(value, 4)
        values = tuple(map(self.expr, _typed(positions, list)))
        # A template could otherwise reach into the attributes of a number.
        places = [(name, form) for _, name, form, _ in Formatter().parse(_typed(message, str)) if name is not None]
        if any((name and not name.isdecimal()) or len(form or "") > 6 or "{" in (form or "") for name, form in places):
            raise Fault(f"{message!r:.60} is not a plain template")
        outcomes = {each.value: each for each in nodes.Outcome if each is not nodes.Outcome.PROPAGATE}
        return nodes.Failure(
            _named(schema.EXCEPTIONS, exception, "exception"), message, values, _named(outcomes, outcome, "outcome")
        )

    def results(self, value: Any) -> tuple[tuple[str, Data], ...]:
        pairs = (_members(pair, 2) for pair in _typed(value, list))
        return tuple((self.name(name), self.data(data)) for name, data in pairs)

    def data(self, value: Any) -> Data:
        name, dtype, shape, strides, order, lanes, transient, storage, lifetime, location = _fields(
            value, "kind", "dtype", "shape", "strides", "order", "lanes", "transient", "storage", "lifetime", "location"
        )
        kind = _named(schema.DESCRIPTORS, name, "kind of container")
        places = (_members(pair, 2) for pair in _typed(location, list))
        data = kind(
            _dtype(dtype),
            self._axes(shape),
            self._axes(strides),
            self.flag(transient),
            _named({each.value: each for each in Storage}, storage, "storage"),
            lifetime=_named({each.value: each for each in Lifetime}, lifetime, "lifetime"),
            location=tuple((_typed(key, str), x if type(x) is int else _typed(x, str)) for key, x in places),
            lanes=self.count(lanes),
        )
        axes, rank = tuple(map(self.count, _typed(order, list))), len(data.shape)
        is_ordered = sorted(axes) == list(range(rank if kind is Array else 0))
        if len(data.strides) != rank or not is_ordered or rank != {Scalar: 0, Stream: 1}.get(kind, rank):
            raise Fault("the shape, strides and order of a container disagree")
        if data.storage is Storage.STACK and not product(data.shape).is_constant:
            raise Fault("an array on the stack has no constant size")
        return replace(data, order=axes) if isinstance(data, Array) else data

    def definition(self, value: Any) -> Any:
        """A library node, made from the name of its class and its saved fields."""
        name, attributes = _members(value, 2)
        if _typed(name, str) not in DEFINITIONS:
            raise Fault(f"it has the library node {name!r:.100}; import the module that defines it first")
        given = {key: self._nested(self._attribute, each) for key, each in _typed(attributes, dict).items()}
        try:
            return DEFINITIONS[name](**given)
        except (TypeError, ValueError) as error:
            raise Fault(f"{name} does not take its saved attributes: {error}") from None

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self._nested(self._attribute, each) for each in value)
        if isinstance(value, dict):
            ((kind, text),) = _members(list(value.items()), 1)
            return _named(_ATTRIBUTES | {"dtype": _dtype}, kind, "kind of attribute")(_typed(text, str))
        return value
