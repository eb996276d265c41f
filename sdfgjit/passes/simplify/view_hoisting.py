"""Binds once, with an axis for the trips, a view that a loop binds anew on each (`a[i].ravel()`).

A loop that binds nothing can become a map.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.analysis.dependence import touched
from sdfgjit.ir.bodies import walk, with_axis
from sdfgjit.ir.data import Data, Reference
from sdfgjit.ir.index import Index, maximum, symbol
from sdfgjit.ir.nodes import Alloc, Bind, Loop, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.exits import with_exits_as_checks
from sdfgjit.passes.primitives.scopes import Outside, rewrite_each


def hoist_views(sdfg: SDFG) -> SDFG:
    data = dict(sdfg.data)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if not isinstance(node, Loop) or not node.contains(Bind) or not is_worthwhile(node):
            return (node,)
        hoisted: list[Node] = []
        loop = node
        while bind := next((inner for inner in loop.body if isinstance(inner, Bind)), None):
            if bind.container in outside or (stride := legal_stride(loop, bind, data)) is None:
                return (node,)
            name, shape = sdfg.names.fresh(bind.container), (maximum(loop.extent, 0), *bind.data.shape)
            data[name] = stacked = Reference(bind.data.dtype, shape, (stride, *bind.data.strides))
            hoisted.append(Bind(name, stacked, bind.source.substitute({loop.symbol: loop.start}), line=bind.line))
            rest = tuple(inner for inner in loop.body if inner is not bind)
            loop = replace(loop, body=with_axis(rest, bind.container, name, 0, symbol(loop.symbol) - loop.start))
        return (*hoisted, loop)

    return rewrite_each(sdfg, rewrite)


def is_worthwhile(loop: Loop) -> bool:
    usual = with_exits_as_checks(loop)
    return not usual.jumps and not any(inner.bodies and inner.contains(Bind) for inner in usual.body)


def legal_stride(loop: Loop, bind: Bind, data: Mapping[str, Data]) -> Index | None:
    """How far the view moves on each trip. The trips' views may overlap, so nothing may store through them."""
    position, source = loop.body.index(bind), bind.source.container
    if bind.container in touched(loop.body[:position]) or any(
        bind.container in inner.writes for inner in loop.body[position + 1 :]
    ):
        return None
    if any(isinstance(inner, (Alloc, Bind)) and inner.container == source for inner in walk(loop.body)):
        return None
    if not bind.data.symbols.isdisjoint(loop.defines) or not bind.source.symbols & loop.defines <= {loop.symbol}:
        return None
    if data[source].dtype != bind.data.dtype:
        return None
    return bind.source.address(data[source].strides).coefficient(loop.symbol)
