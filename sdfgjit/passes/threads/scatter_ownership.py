"""Runs a scatter of rows on threads, each of which owns a range of the target's rows and skips all others.

Every row gets its updates in their original order, so the bits stay the same and no thread needs a copy of the target.
Every thread makes all the checks, so all stop at the trip that fails, with the stores of the earlier ones done.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import work
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import nested_in, perfect_nest, walk
from sdfgjit.ir.expr import TRUE, Expr, all_of, at_most
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Assign, Bind, Body, Branch, Loop, Map, Node, State
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.primitives.scopes import Definitions, Outside, inside_maps, rewrite_each
from sdfgjit.passes.threads.parallelization import WORK_PER_THREAD

# What a row costs a thread that skips it: a wrong guess at the branch, and memory fetched ahead in vain.
_COST_OF_SKIPPING = 256


def share_scatters(sdfg: SDFG) -> SDFG:
    dependences, nested = Dependences(sdfg), inside_maps(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Loop) and node not in nested:
            loop, has_work = _with_key_outside(node, dependences)
            for position, key in enumerate(loop.body):
                if isinstance(key, Assign) and is_worthwhile(loop, position):
                    if (rows := legal_rows(loop, position, loop.writes - outside, sdfg, dependences)) is not None:
                        shared = _shared(loop, position, rows, sdfg)
                        return shared if has_work is TRUE else (Branch(has_work, shared, line=node.line),)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_worthwhile(loop: Loop, position: int) -> bool:
    """Finding the row, which every thread does, is cheap, and updating it is a loop."""
    cut = _common_length(loop, position)
    is_cheap, rest = not any(node.bodies for node in loop.body[:cut]), State(loop.body[cut:])
    return is_cheap and rest.contains(Map) and not any(isinstance(n, Map) and n.parallel for n in walk(rest.body))


def legal_rows(
    loop: Loop, position: int, private: frozenset[str], sdfg: SDFG, dependences: Dependences
) -> Index | None:
    """The extent of the axis on which the key is the index of every access to what the loop changes."""
    key, common = loop.body[position], loop.body[: _common_length(loop, position)]
    if loop.jumps or loop.contains(Bind, LibraryNode):
        return None
    assert isinstance(key, Assign)
    changed = loop.writes - private
    sharing = dependences.aliases.sharing(changed)
    if not changed or any(access.memlet.container in sharing for access in accesses_in(common)):
        return None
    if any(len(dependences.aliases.sharing([name]) & (loop.reads | loop.writes)) > 1 for name in changed):
        return None
    extents = []
    for name in sorted(changed):
        subsets = [access.memlet.subset for access in accesses_in(loop.body) if access.memlet.container == name]
        keyed = [k for k, indices in enumerate(zip(*subsets, strict=True)) if set(indices) == {symbol(key.symbol)}]
        if not keyed:
            return None
        extents.append(sdfg.data[name].shape[keyed[0]])
    return extents[0]


def _common_length(loop: Loop, position: int) -> int:
    """How many nodes of a trip every thread runs: those up to the key, and up to the last check."""
    return max(k for k, node in enumerate(loop.body) if k == position or node.raises) + 1


def _with_key_outside(loop: Loop, dependences: Dependences) -> tuple[Loop, Expr]:
    """An array statement finds its row anew for each element. Doing that first is safe if there are elements."""
    maps, body = perfect_nest(loop.body[0], Map) if len(loop.body) == 1 else ([], ())
    if maps and body and isinstance(key := body[0], Assign):
        ranges = frozenset[str]().union(*(scope.range_symbols for scope in maps))
        if ranges.isdisjoint(loop.defines) and key.symbols.isdisjoint(maps[0].defines):
            if key.reads.isdisjoint(dependences.changes(loop)):
                has_work = all_of(*(at_most(1, scope.extent) for scope in maps))
                return replace(loop, body=(key, *nested_in(maps, body[1:]))), has_work
    return loop, TRUE


def _shared(loop: Loop, position: int, rows: Index, sdfg: SDFG) -> Body:
    line, owner = loop.line, symbol(sdfg.names.fresh("owner"))
    outer, inside = Definitions(sdfg.names, line), Definitions(sdfg.names, line)
    cost, rows = outer.define("work", work(loop)), maximum(rows, 1)
    useful = minimum(cost // WORK_PER_THREAD, cost // (maximum(loop.extent, 1) * _COST_OF_SKIPPING))
    owners = outer.define("owners", maximum(minimum(minimum(symbol(THREADS), rows), useful), 1))
    first, end = (inside.define("row", rows * k // owners) for k in (owner, owner + 1))
    # A row beyond those of the first target needs an owner too, since another target may be longer.
    (name,) = loop.body[position].defines
    key, cut = maximum(minimum(symbol(name), rows - 1), 0), _common_length(loop, position)
    own = Branch(all_of(at_most(first, key), at_most(key + 1, end)), loop.body[cut:], line=line)
    skipping = replace(loop, body=(*loop.body[:cut], own))
    return (*outer.nodes, Map(str(owner), ZERO, owners, (*inside.nodes, skipping), True, line=line))
