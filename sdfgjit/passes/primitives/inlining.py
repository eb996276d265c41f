"""Inlining: one SDFG's body is copied into another's, with views of the outer containers for its arguments."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sdfgjit.errors import Fault, SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, rewrite_kind, walk
from sdfgjit.ir.data import Scalar, Stream
from sdfgjit.ir.expr import FALSE, TRUE, Expr, cast, equal, index_of, index_value
from sdfgjit.ir.index import ONE, ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.renaming import Renaming


class Inlined(NamedTuple):
    """An inlined body, and the streams that the outer SDFG has to declare for it."""

    body: Body
    streams: Mapping[str, Stream]


def inline(inner: SDFG, given: Mapping[str, Memlet | Expr | str], names: Names, line: SourceLine | None) -> Inlined:
    """The body of `inner` under fresh names, after the nodes that set its scalars and check its extents.

    `given` has a view for each array, a value for each scalar, and the name of each stream that is not transient.
    An integer that is the extent of an array may be left out. Raises `Fault` if they do not fit.
    """
    _require_inlinable(inner)
    views = {name: _fitted(name, view, inner) for name, view in given.items() if isinstance(view, Memlet)}
    scalars = {name: index_value(extent) for name, extent in inferred_extents(inner, views).items()}
    scalars |= {name: value for name, value in given.items() if isinstance(value, Expr)}
    outer_streams = [name for name, data in inner.streams.items() if not data.transient]
    if missing := [name for name in (*inner.arguments, *outer_streams) if name not in given and name not in scalars]:
        raise Fault(f"nothing is given for its argument `{missing[0]}`")
    body = inner.prologue + inner.body
    body = body[:-1] if body and isinstance(body[-1], nodes.Return) else body
    whole = nodes.State(body)

    head: list[Node] = []
    symbols = {name: symbol(names.fresh(name)) for name in sorted(whole.defines)}
    for name, (argument, source, axis) in inner.parameters.items():
        if source == "shape":
            symbols[name] = views[argument].shape[axis]
        elif source == "value" and (known := index_of(scalars[argument])):
            symbols[name] = known
        elif source == "value":
            symbols[name] = symbol(names.fresh(name))
            head.append(nodes.Assign(str(symbols[name]), cast(scalars[argument], inner.arguments[argument].dtype)))
    labels = [node.label for node in find(nodes.Block, body)]
    own = [*(name for name in inner.data if name not in views and name != nodes.PYTHON), *labels, *inner.streams]
    renamed = {name: names.fresh(name) for name in own} | {name: name for name in inner.states}
    renamed |= {stream: outer for stream, outer in given.items() if isinstance(outer, str)}
    for name in sorted(whole.reads & scalars.keys()):
        head.append(nodes.Tasklet(Memlet.element(renamed[name]), cast(scalars[name], inner.arguments[name].dtype)))
    for name, view in views.items():
        for wanted, extent in zip(inner.arguments[name].shape, view.shape, strict=True):
            head += _check_extent(name, wanted.substitute(symbols), extent)
    streams = {renamed[name]: data.substitute(symbols) for name, data in inner.streams.items() if data.transient}
    head = [replace(node, line=line) for node in head]
    body = rewrite_kind(body, nodes.Check, _without_guards)
    return Inlined((*head, *Renaming(symbols, renamed, views).body(body)), streams)


def inferred_extents(inner: SDFG, views: Mapping[str, Memlet]) -> dict[str, Index]:
    """The integer arguments that are, by themselves, the extent of an array argument."""
    found: dict[str, Index] = {}
    for name, view in views.items():
        for own, extent in zip(inner.arguments[name].shape, _fitted(name, view, inner).shape, strict=True):
            if own.name and own.name in inner.arguments:
                found.setdefault(own.name, extent)
    return found


def _require_inlinable(inner: SDFG) -> None:
    """Raise `Fault` for an SDFG that cannot stand inside another."""
    if inner.stage:
        raise Fault("it is already optimized; nest it as it was built, or as `to_sdfg(optimize=False)` gives it")
    for node in walk(inner.body):
        if isinstance(node, (nodes.Callback, nodes.NestedSDFG)):
            raise Fault("it has callbacks or recursion")
        if isinstance(node, nodes.Return) and (node.values or node is not inner.body[-1]):
            raise Fault("it returns a value, or returns early; store its results in its arguments")
        if isinstance(node, nodes.Bind) and node.source.container in inner.arguments:
            raise Fault(f"it reshapes its argument `{node.source.container}`")
    if any(parameter.source == "stride" for parameter in inner.parameters.values()):
        raise Fault("it was traced for arrays that are not contiguous")


def _fitted(name: str, view: Memlet, inner: SDFG) -> Memlet:
    """The view with the argument's number of axes. Axes of one element come and go."""
    data = inner.arguments.get(name)
    if data is None or isinstance(data, Scalar):
        raise Fault(f"it has no array argument `{name}`")
    if len(data.shape) == len(view.shape):
        return view
    theirs, ours = ([k for k, extent in enumerate(shape) if extent is not ONE] for shape in (data.shape, view.shape))
    if len(theirs) != len(ours):
        raise Fault(f"`{name}` has the shape {list(data.shape)}, and {view} has {len(view.shape)} axes")
    placeholders, pairs = axes(len(data.shape)), dict(zip(ours, theirs, strict=True))
    position = [placeholders[pairs[k]] if k in pairs else ZERO for k in range(len(view.shape))]
    extents = {pairs[k]: view.shape[k] for k in ours}
    return view.view(position, [extents.get(k, ONE) for k in range(len(data.shape))])


def _check_extent(name: str, wanted: Index, extent: Index) -> Body:
    """The run-time check that two extents are equal, unless that is known. Raises `Fault` if they cannot be."""
    if (fits := equal(wanted, extent)) is FALSE:
        raise Fault(f"`{name}` has an extent of {wanted}, and is given {extent} elements")
    message = f"`{nodes.literal_template(name)}` has an extent of {{}}, and is given {{}} elements"
    failure = nodes.Failure(ValueError, message, (index_value(wanted), index_value(extent)))
    return () if fits is TRUE else (nodes.Check(fits, failure),)


def _without_guards(node: nodes.Check) -> Body:
    """The node, with a guard turned into a check that raises. An inner SDFG has no other specialization to go to."""
    if node.failure.outcome is not nodes.Outcome.GUARD:
        return (node,)
    failure = nodes.Failure(ValueError, "a nested SDFG was traced for other arguments")
    return () if node.failure == nodes.SYMBOL_RANGE else (replace(node, failure=failure),)
