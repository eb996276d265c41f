"""A user's memlet at one place: the elements that it names, proved or checked to exist."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sdfgjit.analysis import bounds
from sdfgjit.analysis.accesses import Range
from sdfgjit.errors import Fault
from sdfgjit.handbuilt import memlets
from sdfgjit.handbuilt.parsing import Slice, Subset, trips
from sdfgjit.handbuilt.resolutions import resolution
from sdfgjit.handbuilt.scopes import Scope
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.data import Data, Scalar, Stream
from sdfgjit.ir.expr import Expr, at_most, index_value
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Body
from sdfgjit.ir.resolution import Resolution


@dataclass(frozen=True)
class Port:
    """The elements that a connector reads or writes, in the names of the IR."""

    view: Memlet
    data: Data
    wcr: Resolution | None = None
    dynamic: bool = False
    checks: Body = ()  # To be made where the elements move.

    @property
    def is_stream(self) -> bool:
        return isinstance(self.data, Stream)

    def squeezed(self) -> Port:
        """The port without its axes of one element."""
        kept = [k for k, extent in enumerate(self.view.shape) if extent is not ONE]
        position = [axes(len(kept))[kept.index(k)] if k in kept else ZERO for k in range(len(self.view.shape))]
        return replace(self, view=self.view.view(position, [self.view.shape[k] for k in kept]))


def port_of(scope: Scope, memlet: memlets.Memlet, is_output: bool) -> Port:
    """The port for the memlet on an edge."""
    assert memlet.data is not None
    port = located(scope, memlet.data, memlet.subset, is_output, memlet.dynamic)
    return with_resolution(port, memlet) if is_output else port


def with_resolution(port: Port, memlet: memlets.Memlet) -> Port:
    """The port, with the write-conflict resolution of the memlet."""
    if memlet.wcr and port.is_stream:
        raise Fault(f"{memlet} has a WCR, but goes to a stream")
    return replace(port, wcr=resolution(memlet.wcr, memlet.identity, port.data.dtype)) if memlet.wcr else port


def located(scope: Scope, name: str, subset: Subset | None, is_output: bool, dynamic: bool = False) -> Port:
    """The port for a subset of a container, by default all of it. Its bounds are proved or checked."""
    own, container = scope.container(name)
    data, shape = container.data, container.shape
    if is_output and isinstance(data, Scalar) and not data.transient:
        raise Fault(f"the scalar argument `{name}` is passed by value; declare an array of one element to write to")
    if subset is None or (not shape and subset in ((ZERO,), (Slice(ZERO, ONE),))):
        subset = (Slice(),) * len(shape)
    if len(subset) != len(shape):
        raise Fault(f"`{name}` has {len(shape)} dimensions, and its memlet {len(subset)}")
    extents: list[Index] = []
    position = []
    for item, extent in zip(subset, shape, strict=True):
        if isinstance(item, Slice):
            is_reversed = item.step.is_constant and item.step.offset < 0
            first, end = (extent - 1, -ONE) if is_reversed else (ZERO, extent)
            start, stop = (scope.index(own) if own else usual for own, usual in ((item.start, first), (item.stop, end)))
            step = checked_step(scope, item.step)
            extents.append(_not_negative(scope, trips(start, stop, step)))
            position.append(start + step * axes(len(extents))[-1])
        else:
            position.append(scope.index(item))
    checks = _checks(scope, name, Memlet(own, tuple(position), tuple(extents)), shape, dynamic)
    if data.lanes > 1:
        extents.append(as_index(data.lanes))
        position.append(axes(len(extents))[-1])
    return Port(Memlet(own, tuple(position), tuple(extents)), data, None, dynamic, checks)


def checked_step(scope: Scope, raw: Index) -> Index:
    """The step of a range or a slice. One that is symbolic is checked to be positive, before the maps around it."""
    step = scope.index(raw)
    is_positive = at_most(1, step)
    if not raw.is_constant and not bounds.follows(is_positive, scope.ranges, scope.program.facts):
        message = f"the symbolic step {nodes.literal_template(str(raw))} must be positive, and is {{}}"

        varying = scope.ranges[len(scope.loops) :] if step.symbols & {each.symbol for each in scope.maps} else ()
        scope.guards.extend(_check_in_loops(scope, varying, is_positive, ValueError, message, step))
    return step


def _check_in_loops(
    scope: Scope, ranges: Sequence[Range], condition: Expr, error: type[Exception], message: str, *values: Index
) -> Body:
    """The nodes that check the condition at each point of the ranges, in order."""
    check = nodes.Check(condition, nodes.Failure(error, message, tuple(map(index_value, values))), line=scope.line)
    return nested_in((nodes.Loop(*each, (), line=scope.line) for each in ranges), (check,))


def _not_negative(scope: Scope, extent: Index) -> Index:
    """The extent, clamped at zero unless it is known not to be negative."""
    return extent if bounds.follows(at_most(0, extent), scope.ranges, scope.program.facts) else maximum(extent, 0)


def _checks(scope: Scope, name: str, view: Memlet, shape: tuple[Index, ...], dynamic: bool) -> Body:
    """The bounds checks of a dynamic memlet, which are made where its elements move.

    Those of a static memlet go to `scope.guards` instead. They come before its maps, which stay free to fuse and
    vectorize.
    """
    program = scope.program
    counters = [program.names.fresh("k") for _ in view.shape]
    own = [Range(counter, ZERO, extent) for counter, extent in zip(counters, view.shape, strict=True)]
    subset, ranges = view.at(list(map(symbol, counters))).subset, [*scope.ranges, *own]
    inner = own if dynamic else ranges[len(scope.loops) :]
    found: list[nodes.Node] = []
    for axis, (index, extent) in enumerate(zip(subset, shape, strict=True)):
        fits = bounds.within([index], [extent])
        if bounds.follows(fits, ranges, program.facts):
            continue
        if not dynamic and bounds.always_leaves(index, extent, inner, program.facts):
            raise Fault(f"the subset {view} is out of range: `{name}` has the shape {list(shape)}")
        message = f"index {{}} is out of bounds for axis {axis} of `{name}`, with size {{}}"
        search = _check_in_loops(scope, inner, fits, IndexError, message, index, extent)
        suspect = bounds.may_fail(fits, ranges, program.facts, frozenset(each.symbol for each in inner))
        found += [nodes.Branch(suspect, search, line=scope.line)] if inner else search
    if not dynamic:
        scope.guards.extend(found)
    return tuple(found) if dynamic else ()
