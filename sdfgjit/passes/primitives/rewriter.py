"""A factory for the nodes and containers that a pass adds to an SDFG."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import map_nest
from sdfgjit.ir.data import Array, Data, DType, Scalar
from sdfgjit.ir.expr import TRUE, Expr, Read, all_of, constant, in_bounds, index_value, negation
from sdfgjit.ir.index import ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Assign, Body, Branch, Check, Loop, Map, Node, Raise, State, Tasklet
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ir.sdfg import SDFG


class Rewriter:
    """A maker of fresh symbols, containers and nodes. Each node gets the source line `line`.

    `data` has the given descriptors, and grows with the containers that are made. `preamble` collects
    what has to stand before the code that is being made, such as the definitions of its sizes.
    """

    def __init__(self, names: Names, data: Mapping[str, Data], line: SourceLine | None = None) -> None:
        self.names, self.line = names, line
        self.data = ChainMap[str, Data]({}, data)  # type: ignore[arg-type]  # Only the first is written to.
        self.preamble: list[Node] = []

    def at(self, line: SourceLine | None) -> Self:
        """Return a rewriter for another source line, which shares all else with this one."""
        other = copy(self)
        other.line = line
        return other

    def with_own_preamble(self) -> Self:
        """Return a rewriter with an empty preamble, which shares all else with this one."""
        other = copy(self)
        other.preamble = []
        return other

    def is_scalar(self, name: str) -> bool:
        """Whether a container is a scalar. One without a descriptor is, since only scalars need no `Alloc`."""
        return name not in self.data or isinstance(self.data[name], Scalar)

    def symbol(self, hint: str) -> Index:
        return symbol(self.names.fresh(hint))

    def define(self, hint: str, value: Index | Expr) -> Index:
        """Return a new symbol, whose definition is added to the preamble."""
        defined = self.symbol(hint)
        self.preamble.append(self.assign(defined, value))
        return defined

    def scalar(self, hint: str, dtype: DType) -> Memlet:
        """Return a new scalar."""
        name = self.names.fresh(hint)
        self.data[name] = Scalar(dtype)
        return Memlet.element(name)

    def array(
        self, hint: str, dtype: DType, shape: Iterable[Index | int], order: Sequence[int] | None = None, **fields: Any
    ) -> Alloc:
        """Return the allocation of a new dense array. `fields` go to its descriptor, such as its `storage`."""
        name = self.names.fresh(hint)
        data = self.data[name] = replace(Array.dense(dtype, [*map(as_index, shape)], order), **fields)
        return Alloc(name, data, line=self.line)

    def read(self, element: Memlet) -> Read:
        return Read(self.data[element.container].dtype, element)

    def in_bounds(self, *elements: Memlet) -> Expr:
        """Return the condition that the elements all lie inside their arrays."""
        return all_of(*(in_bounds(each.subset, self.data[each.container].shape) for each in elements))

    def store(self, target: Memlet, value: Expr | Memlet | Index | float, wcr: Resolution | None = None) -> Tasklet:
        """Return a tasklet that stores an expression, another element, an index or a number."""
        if isinstance(value, Memlet):
            value = self.read(value)
        elif isinstance(value, Index):
            value = index_value(value)
        elif not isinstance(value, Expr):
            value = constant(value, self.data[target.container].dtype)
        return Tasklet(target, value, wcr, line=self.line)

    def fill(self, target: Memlet, value: Expr | Memlet | float, wcr: Resolution | None = None) -> Node:
        """Return the maps that store to all of `target`: one value, or the elements of a memlet of the same shape."""
        position = [self.symbol("i") for _ in target.shape]
        source = value.at(position) if isinstance(value, Memlet) else value
        return map_nest(position, target.shape, self.store(target.at(position), source, wcr))

    def assign(self, defined: Index, value: Index | Expr) -> Assign:
        return Assign(str(defined), value if isinstance(value, Expr) else index_value(value), line=self.line)

    def branch(self, condition: Expr, *then: Node, otherwise: Body = ()) -> Branch:
        return Branch(condition, then, otherwise, line=self.line)

    def when(self, condition: Expr, *body: Node) -> Body:
        """Return `body` under a branch, or as it is if the condition always holds."""
        return body if condition is TRUE else (self.branch(condition, *body),)

    def map(self, counter: Index, stop: Index | int, *body: Node) -> Map:
        """Return a map in which the symbol `counter` runs from 0 to `stop`."""
        return Map(str(counter), ZERO, as_index(stop), body, line=self.line)

    def loop(self, counter: Index, stop: Index | int, *body: Node, kind: type[Loop] = Loop) -> Loop:
        """Return a loop in which the symbol `counter` runs from 0 to `stop`. A target may have `kind`s of its own."""
        return kind(str(counter), ZERO, as_index(stop), body, line=self.line)


def element(array: Alloc, *position: Index | int) -> Memlet:
    """Return one element of an allocated array."""
    return Memlet.element(array.container, [*map(as_index, position)])


def whole(array: Alloc) -> Memlet:
    """Return all elements of an allocated array."""
    return Memlet.whole(array.container, array.data.shape)


def if_fails(node: Check | Raise, *body: Node) -> Body:
    """Return what stands for a check or a raise in code that cannot raise: `body`, run exactly when the node fails."""
    return (Branch(negation(node.condition), body, line=node.line),) if isinstance(node, Check) else body


def zero_unset(sdfg: SDFG, containers: Iterable[str]) -> Body:
    """Return stores of 0 to those of the containers that are scalars without a value at the start of the body.

    A host program begins with them, since it may have to pass a kernel a scalar that nothing has assigned yet.
    """
    unset = set(containers) - sdfg.arguments.keys() - State(sdfg.prologue).writes
    scalars = sorted(name for name in unset if isinstance(sdfg.data.get(name), Scalar))
    return tuple(Tasklet(Memlet.element(name), constant(0, sdfg.data[name].dtype)) for name in scalars)
