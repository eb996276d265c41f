"""Computes a transient's elements where they are read, so that it is never stored.

This removes redundant copies, fuses producers into stencils and reductions, and forwards scalars.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.analysis.cost import expr_cost
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import perfect_nest, replace_reads
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ONE, ZERO
from sdfgjit.ir.nodes import Alloc, Bind, Body, Map, Node, Tasklet, While
from sdfgjit.ir.operations import ELEMENTARY
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, addressed, rewrite_scopes

# Storing an element and loading it again, from a large array, is worth about this much arithmetic.
_COST_OF_STORING = 64
_LARGEST_EXPRESSION = 600


@dataclass(frozen=True)
class _Producer:
    node: Node
    tasklet: Tasklet

    @property
    def container(self) -> str:
        return self.tasklet.output.container

    def element(self, read: Read) -> Expr:
        pairs = zip(self.tasklet.output.subset, read.memlet.subset, strict=True)
        return self.tasklet.value.substitute({own.name: index for own, index in pairs if own.name})


def inline_producers(sdfg: SDFG, recompute: bool = False, keeping: frozenset[str] = frozenset()) -> SDFG:
    """With `recompute`, also where an element is then computed several times."""
    dependences, pinned = Dependences(sdfg), addressed(sdfg) | keeping

    def rewrite(body: Body, outside: Outside) -> Body:
        nodes: list[Node | None] = list(body)
        writers = Counter(name for node in body if not isinstance(node, Alloc) for name in node.writes)
        read_so_far: set[str] = set()
        for position in range(len(nodes)):
            if (node := nodes[position]) is None:
                continue
            read_so_far |= node.reads
            producer = _as_producer(node, sdfg)
            if not producer or writers[name := producer.container] > 1:
                continue
            if name in outside or name in pinned or name in read_so_far or dependences.aliases.is_shared(name):
                continue
            later = [(k, each) for k, each in enumerate(nodes) if k > position and each]
            users = [(k, each) for k, each in later if name in each.reads]
            if not users or not is_worthwhile(producer, [each for _, each in users], recompute):
                continue
            inlined = {k: replace_reads(each, name, producer.element) for k, each in users}
            between = [each for k, each in later if k < users[-1][0]]
            if is_legal(producer, between, users[-1][1], inlined[users[-1][0]], dependences):
                nodes[position] = None
                for k, each in inlined.items():
                    nodes[k] = each
        return tuple(filter(None, nodes))

    return rewrite_scopes(sdfg, rewrite)


def _as_producer(node: Node, sdfg: SDFG) -> _Producer | None:
    """A node that defines every element of a container by one expression."""
    maps, inner = perfect_nest(node, Map)
    if len(inner) != 1 or not isinstance(tasklet := inner[0], Tasklet) or tasklet.wcr:
        return None
    ranges = {scope.symbol: (scope.start, scope.stop) for scope in maps}
    for index, extent in zip(tasklet.output.subset, sdfg.data[tasklet.output.container].shape, strict=True):
        if not (index is ZERO and extent is ONE) and ranges.pop(index.name or "", None) != (ZERO, extent):
            return None
    return None if ranges else _Producer(node, tasklet)


def is_legal(producer: _Producer, between: Sequence[Node], last: Node, inlined: Node, dependences: Dependences) -> bool:
    """Nothing may change the producer's inputs before they are read in their new place."""

    def interferes(node: Node) -> bool:
        if producer.node.reads.isdisjoint(dependences.changes(node)):
            return False
        if node.contains(Bind):
            return True
        pairs = dependences.conflicts((producer.node,), (node,))
        return any(not own.is_write and other.is_write for own, other in pairs)

    if any(map(interferes, between)):
        return False
    if not last.bodies or not interferes(last):
        return True
    # A map's one tasklet reads before it writes; what it reads must not be another iteration's to write.
    maps, inner = perfect_nest(inlined, Map)
    if len(inner) != 1 or not isinstance(inner[0], Tasklet) or inner[0].wcr:
        return False
    return not any(dependences.carries(maps[: depth + 1], maps[depth].body) for depth in range(len(maps)))


def is_worthwhile(producer: _Producer, users: Sequence[Node], recompute: bool) -> bool:
    value = producer.tasklet.value
    reads = [a for user in users for a in accesses(user) if a.memlet.container == producer.container]
    is_repeated = any(map(_is_repeated, reads)) or any(user.contains(While) for user in users)
    loads = [memlet for memlet in value.reads if memlet.subset]
    cost = expr_cost(value)
    if not loads and not isinstance(value, Operation):
        return True
    if is_repeated:
        return not loads and cost <= 2 and bool(producer.tasklet.output.subset)
    if len(reads) == 1 and len(users) == 1:
        return cost <= _LARGEST_EXPRESSION
    if not producer.tasklet.output.subset or not _is_reproducible(value, users):
        return False
    if len(loads) <= 1 and cost <= 3:
        return True
    return recompute and len(users) == 1 and cost * (len(reads) - 1) <= _COST_OF_STORING


def _is_reproducible(value: Expr, users: Sequence[Node]) -> bool:
    """Whether two evaluations may stand for one. Their last bits can differ, which a search for a maximum would see."""
    inexact = [part for part in value.walk() if isinstance(part, Operation) and part.dtype.kind in "fc"]
    if any(part.name in ELEMENTARY or part.name in ("erf", "erfc", "product") for part in inexact):
        return False
    selects = any(access.wcr in ("minimum", "maximum") for user in users for access in accesses(user))
    return not selects or len(inexact) + sum(part.dtype.kind == "c" for part in inexact) <= 1


def _is_repeated(read: Access) -> bool:
    """Whether the loops around a read visit an element more than once."""
    varying = [index for index in read.memlet.subset if any(each.symbol in index.symbols for each in read.ranges)]
    return len(varying) < len(read.ranges) and not _is_tiling(read)


def _is_tiling(read: Access) -> bool:
    """Whether surplus loops only walk within blocks that do not overlap, as in `a[2 * i + j]` for j < 2."""
    extents = {each.symbol: each.stop - each.start for each in read.ranges}
    for index in read.memlet.subset:
        slopes = {name: index.coefficient(name) for name in sorted(index.symbols & extents.keys())}
        outer = [name for name, slope in slopes.items() if slope is not ONE]
        inner = [name for name in slopes if name not in outer]
        if len(slopes) > 1 and not (len(outer) == len(inner) == 1 and slopes[outer[0]] is extents[inner[0]]):
            return False
    return extents.keys() <= read.memlet.symbols
