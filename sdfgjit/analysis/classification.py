"""The classification of maps that `SDFG.classify` gives. No pass uses it."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.dependence import private_to
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.index import Index
from sdfgjit.ir.nodes import Assign, Map

Kind = Literal["element-wise", "stencil", "reduction", "irregular"]


def classify(node: Map, data: Mapping[str, Data]) -> Kind:
    """The kind of computation that a map is, by how it indexes the containers that are not private to it.

    A reduction combines a whole range into each result. A stencil reads several neighbours of each result's position.
    A map is irregular if it indexes by data, or walks one array in different ways.
    """
    private = private_to(node.body, (name for name in node.writes if isinstance(data[name], Scalar)))
    shared = [access for access in accesses(node) if access.memlet.container not in private]
    loaded = {inner.symbol for inner in find(Assign, node.body) if inner.value.reads}
    if any(a.wcr and any(each.symbol not in a.memlet.symbols for each in a.ranges) for a in shared):
        return "reduction"
    if any(not loaded.isdisjoint(access.memlet.symbols) for access in shared):
        return "irregular"
    spanned = {name for access in shared if access.is_write for name in access.memlet.symbols}
    subsets: defaultdict[str, set[tuple[Index, ...]]] = defaultdict(set)
    is_windowed = False
    for access in shared:
        if not access.is_write:
            subsets[access.memlet.container].add(access.memlet.subset)
            inner = {each.symbol for each in access.ranges} - spanned
            moving = [index for index in access.memlet.subset if not inner.isdisjoint(index.symbols)]
            if any(index.symbols.isdisjoint(node.defines - inner) for index in moving):
                return "reduction"  # Each result is accumulated from a whole line.
            is_windowed |= bool(moving)
    places = [[subset for subset in each if any(i.symbols & node.defines for i in subset)] for each in subsets.values()]
    if any(len({tuple(index.symbols & node.defines for index in subset) for subset in each}) > 1 for each in places):
        return "irregular"
    return "stencil" if is_windowed or any(len(each) > 1 for each in places) else "element-wise"
