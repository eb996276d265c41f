"""An SDFG as JSON's values. Indices, expressions, source lines and bodies go into tables, and are named by position."""

from pathlib import PurePath
from typing import Any

import numpy as np

from sdfgjit.errors import SourceLine
from sdfgjit.files import schema
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Array, Data
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation, Read
from sdfgjit.ir.index import Factor, Index
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Combiner, Resolution
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import definition_name
from sdfgjit.ops.lapack import Factorization
from sdfgjit.ops.products import Product

_NODE_NAMES = {kind: name for name, kind in schema.NODES.items()}
_DESCRIPTOR_NAMES = {kind: name for name, kind in schema.DESCRIPTORS.items()}


def encoded(sdfg: SDFG) -> dict[str, Any]:
    """The content of a file. Raises `ValueError` for what a file cannot hold."""
    if target := sdfg.scheduled_for:
        raise ValueError(f"`{sdfg.name}` is optimized for the target {target!r}; save it from before that")
    for node in find(nodes.Callback, sdfg.bodies):
        place = f" ({node.line})" if node.line else ""
        raise ValueError(f"`{sdfg.name}` cannot be saved, since it calls back for {node.name or 'an object'}{place}")
    writer = _Writer()
    graph = writer.sdfg(sdfg)
    return {"sdfg": graph, **writer.tables}


class _Writer:
    """Has a method for each kind of field in `schema`, which returns the value to save."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Any]] = {"indices": [], "expressions": [], "lines": [], "bodies": []}
        self._positions: dict[object, int] = {}

    def _entered(self, table: str, key: object, entry: Any) -> int:
        """Append the entry for `key` to a table, and return its position."""
        self._positions[key] = len(self.tables[table])
        self.tables[table].append(entry)
        return self._positions[key]

    def sdfg(self, sdfg: SDFG) -> dict[str, Any]:
        return {
            "name": sdfg.name,
            "arguments": self.results(tuple(sdfg.arguments.items())),
            "streams": self.results(tuple(sdfg.streams.items())),
            "parameters": [[name, *parameter] for name, parameter in sdfg.parameters.items()],
            "overlapping": list(map(sorted, sdfg.overlapping)),
            "stage": sdfg.stage,
            "prologue": self.body(sdfg.prologue),
            "body": self.body(sdfg.body),
            "functions": [[name, self.sdfg(function)] for name, function in sdfg.functions.items()],
        }

    def body(self, body: nodes.Body) -> int:
        """The position of a body in its table. That keeps the file flat: JSON's readers cannot nest deeply."""
        self.tables["bodies"].append([self._node(node) for node in body])
        return len(self.tables["bodies"]) - 1

    def _node(self, node: nodes.Node) -> dict[str, Any]:
        name = node.title.lower() if isinstance(node, (Product, Factorization)) else _NODE_NAMES.get(type(node))
        if name is None:
            what = f"a call of {node.title}" if isinstance(node, ExternCall) else f"a {type(node).__name__} node"
            raise ValueError(f"an SDFG with {what} cannot be saved")
        if isinstance(node, Factorization):
            own = {operand: self.memlet(memlet) for operand, memlet in node.named_operands.items()}
        else:
            fields = schema.saved_fields(type(node)).items()
            own = {field.name: getattr(self, kind)(getattr(node, field.name)) for field, kind in fields}
        return {"node": name, "line": node.line and self._line(node.line), **own}

    def _line(self, line: SourceLine) -> int:
        """The position of a line in its table. The folder is left out, being nobody else's business."""
        if line not in self._positions:
            self._entered("lines", line, [PurePath(line.file).name, line.number, line.raw_text.rstrip()])
        return self._positions[line]

    def name(self, value: Any) -> Any:
        return value

    flag = count = name

    def names(self, names: tuple[str, ...]) -> list[str]:
        return list(names)

    def name_set(self, names: frozenset[str]) -> list[str]:
        return sorted(names)

    def index(self, index: Index) -> int:
        if index not in self._positions:
            terms = ([coefficient, *map(self._factor, monomial)] for monomial, coefficient in index.terms)
            self._entered("indices", index, [index.offset, *terms])
        return self._positions[index]

    def _factor(self, factor: Factor) -> Any:
        return factor if isinstance(factor, str) else [factor.name, self.index(factor.left), self.index(factor.right)]

    def expr(self, expr: Expr) -> int:
        for part in expr.walk() if expr not in self._positions else ():
            if part not in self._positions:
                self._entered("expressions", part, [part.dtype.name, *self._expression(part)])
        return self._positions[expr]

    def _expression(self, expr: Expr) -> list[Any]:
        match expr:
            case Constant():
                return ["constant", np.asarray(expr.value, expr.dtype.newbyteorder("<")).tobytes().hex()]
            case IndexValue():
                return ["index", self.index(expr.index)]
            case Read():
                return ["read", self.memlet(expr.memlet)]
        assert isinstance(expr, Operation)
        return [expr.name, *(self._positions[operand] for operand in expr.operands)]

    def memlet(self, memlet: Memlet) -> list[Any]:
        return [memlet.container, list(map(self.index, memlet.subset)), list(map(self.index, memlet.shape))]

    def memlets(self, memlets: tuple[Memlet, ...]) -> list[Any]:
        return list(map(self.memlet, memlets))

    def values(self, values: tuple[Expr | Memlet, ...]) -> list[Any]:
        return [self.expr(value) if isinstance(value, Expr) else self.memlet(value) for value in values]

    def resolution(self, wcr: Resolution | None) -> Any:
        return [self.expr(wcr.value), self.expr(wcr.identity)] if isinstance(wcr, Combiner) else wcr

    def failure(self, failure: nodes.Failure) -> list[Any]:
        name = failure.exception.__name__
        if schema.EXCEPTIONS.get(name) is not failure.exception:
            raise ValueError(
                f"an SDFG that raises {name} cannot be saved; a file knows Python's and NumPy's exceptions"
            )
        return [name, failure.message, list(map(self.expr, failure.values)), failure.outcome.value]

    def results(self, pairs: tuple[tuple[str, Data], ...]) -> list[Any]:
        return [[name, self.data(data)] for name, data in pairs]

    def data(self, data: Data) -> dict[str, Any]:
        if type(data) not in _DESCRIPTOR_NAMES:
            raise ValueError("an SDFG that holds a Python object cannot be saved")
        return {
            "kind": _DESCRIPTOR_NAMES[type(data)],
            "dtype": data.dtype.name,
            "shape": list(map(self.index, data.shape)),
            "strides": list(map(self.index, data.strides)),
            "order": list(data.order) if isinstance(data, Array) else [],
            "lanes": data.lanes,
            "transient": data.transient,
            "storage": data.storage.value,
            "lifetime": data.lifetime.value,
            "location": list(map(list, data.location)),
        }

    def definition(self, definition: Any) -> list[Any]:
        attributes = {name: self._attribute(value) for name, value in definition.attributes.items()}
        return [definition_name(type(definition)), attributes]

    def _attribute(self, value: Any) -> Any:
        """A field of a library node. Floats are text: JSON has no infinity, and tools turn `1.0` into `1`."""
        if isinstance(value, tuple):
            return list(map(self._attribute, value))
        if isinstance(value, (float, complex, np.dtype)):
            return {"dtype" if isinstance(value, np.dtype) else type(value).__name__: str(value)}
        return value
