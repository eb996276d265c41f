"""The public `SDFGBuilder`, which records declarations, states, and the edges between states."""

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from sdfgjit.api.sdfg import SDFG
from sdfgjit.errors import Fault, InvalidSDFG
from sdfgjit.handbuilt import descriptors
from sdfgjit.handbuilt.assembly import Link, assemble
from sdfgjit.handbuilt.descriptors import Container, Placement
from sdfgjit.handbuilt.memlets import Memlet
from sdfgjit.handbuilt.parsing import parse
from sdfgjit.handbuilt.reduce import Reduce, kept_axes
from sdfgjit.handbuilt.scopes import blaming
from sdfgjit.handbuilt.sources import callers_line
from sdfgjit.handbuilt.states import State
from sdfgjit.ir.data import DType, Stream
from sdfgjit.ir.expr import INT64
from sdfgjit.ir.symbolic import symbol
from sdfgjit.ops.definition import Operand


class InterstateEdge:
    """An edge between states. It is taken if `condition` holds, and no edge that was added earlier is.

    Its `assignments` happen all at once. Both are Python expressions over symbols, scalars and arrays.
    """

    def __init__(self, condition: Any = None, assignments: Mapping[str, Any] | None = None) -> None:
        self.condition = None if condition is None else parse(str(condition).strip())
        self.assignments = {str(name): parse(str(value).strip()) for name, value in (assignments or {}).items()}


class SDFGBuilder:
    """Builds an SDFG from containers, states and edges. Shapes take integers, `symbol`s and text."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._containers: dict[str, Container] = {}
        self._symbols: dict[str, DType] = {}
        self._states: list[State] = []
        self._links: list[Link] = []

    def add_symbol(self, name: Any, dtype: Any = np.int64) -> Any:
        """Declare an integer or a float that the caller gives, and return its symbol. Those in shapes need no
        declaration.
        """
        name, kind = str(name), np.dtype(dtype)
        with blaming(f"symbol `{name}`"):
            if kind.kind not in "iu" and kind not in (np.float32, np.float64):
                raise Fault(f"a symbol is an integer, a float32 or a float64, not {kind}")
            kind = INT64 if kind.kind in "iu" else kind
            if name not in self._symbols or self._symbols[name] != kind:
                self._claim(name)
        self._symbols[name] = kind
        return symbol(name)

    def add_array(
        self,
        name: str,
        shape: Sequence[Any],
        dtype: Any,
        *,
        transient: bool = False,
        strides: Sequence[Any] | None = None,
        order: str | Sequence[int] | None = None,
        alignment: int | None = None,
        **placement: Unpack[Placement],
    ) -> None:
        """Declare an array, which is an argument unless it is `transient`.

        `order` lists the axes, slowest first. `alignment` pads the fastest to a multiple. That and `strides` count
        elements.
        """
        with blaming(f"array `{name}`"):
            self._declare(name, descriptors.array(shape, dtype, transient, strides, order, alignment, **placement))

    def add_transient(self, name: str, shape: Sequence[Any], dtype: Any, **options: Any) -> None:
        """Declare an array that is no argument. Its elements start undefined."""
        self.add_array(name, shape, dtype, transient=True, **options)

    def add_scalar(self, name: str, dtype: Any, *, transient: bool = False, **placement: Unpack[Placement]) -> None:
        """Declare a scalar. An argument is passed by value, and a transient starts at zero."""
        with blaming(f"scalar `{name}`"):
            self._declare(name, descriptors.scalar(dtype, transient, **placement))

    def add_stream(
        self,
        name: str,
        dtype: Any,
        capacity: Any = 1,
        *,
        transient: bool = True,
        location: Mapping[str, str | int] | None = None,
    ) -> None:
        """Declare a bounded queue. One that is not transient is a connector, once this SDFG is nested in another."""
        with blaming(f"stream `{name}`"):
            self._declare(name, descriptors.stream(dtype, capacity, transient, location))

    def add_state(self, name: str | None = None, *, is_start: bool = False, after: State | None = None) -> State:
        """A new state. The first is the start, unless another `is_start`. `after` adds a plain edge from that state."""
        state = State(name or f"state{len(self._states)}", self._is_stream)
        self._states.insert(0 if is_start else len(self._states), state)
        if after:
            self.add_edge(after, state)
        return state

    def add_edge(self, source: State, target: State, edge: InterstateEdge | None = None) -> None:
        """Add an edge between two states, by default one that is always taken."""
        edge = edge or InterstateEdge()
        for state in (source, target):
            if state not in self._states:
                raise InvalidSDFG(f"{state!r} is not a state of `{self.name}`")
        with blaming(f"the edge from `{source.name}` to `{target.name}`"):
            for name in edge.assignments:
                if name in self._containers:
                    raise Fault(f"it assigns the container `{name}`, which only a state can write")
                _require_name(name)
        self._links.append(Link(source, target, edge.condition, edge.assignments, callers_line()))

    def build(self) -> SDFG:
        """The SDFG of the graph. Raises `InvalidSDFG`, naming the state and the node, if the graph is not valid."""
        return SDFG.of(assemble(self.name, self._containers, self._symbols, self._states, self._links))

    def _is_stream(self, name: str) -> bool:
        return name in self._containers and isinstance(self._containers[name].data, Stream)

    def _declare(self, name: str, container: Container) -> None:
        self._claim(name)
        self._containers[name] = container

    def _claim(self, name: str) -> None:
        """Refuse a name that is not valid, or is already taken."""
        _require_name(name)
        if name in self._containers or name in self._symbols:
            raise Fault("the name is already taken")


def _require_name(name: str) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or re.fullmatch(r"_\d+", name):
        raise Fault("a name is a Python identifier, other than an underscore and a number")


@Reduce.expansion("maps", builds=True)
def reduce_with_maps(node: Reduce, x: Operand, y: Operand) -> Any:
    """An SDFG of one map that updates `y` through a write-conflict resolution, after one that clears it."""
    kept = kept_axes(node, len(x.shape))
    b = SDFGBuilder("reduce")
    b.add_array("x", x.shape, x.dtype)
    b.add_array("y", [x.shape[k] for k in kept] or [1], y.dtype)
    state, ranges = b.add_state(), {f"i{k}": (0, extent) for k, extent in enumerate(x.shape)}
    source, target = Memlet(f"x[{', '.join(ranges) or '()'}]"), f"y[{', '.join(f'i{k}' for k in kept) or 0}]"
    if node.identity is not None:
        outer = {f"i{k}": ranges[f"i{k}"] for k in kept}
        state.add_mapped_tasklet("clear", outer, {}, f"out = {node.identity!r}", {"out": Memlet(target)})
    update = Memlet(target, wcr=node.wcr, identity=node.identity)
    state.add_mapped_tasklet("combine", ranges, {"element": source}, "out = element", {"out": update})
    return b.build()
