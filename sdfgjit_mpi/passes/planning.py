"""Decides which maps and products are split."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdfgjit.analysis.cost import is_short, work
from sdfgjit.ir.bodies import outermost_maps, rewrite_nodes
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Body, Counted, Loop, Map, Node, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.deferred_checks import Deferral, deferral
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.splits import Replicated, Split, split_of

# In the units of `analysis.cost`: about what one message costs.
_LEAST_WORK = 20_000


@dataclass(frozen=True)
class Plan:
    splits: dict[Node, Split]
    # Why the other maps and library calls are replicated.
    reasons: dict[Node, str]
    # The conditions of the branches that only raise a split map's exception.
    failures: frozenset[Expr] = frozenset()


def planned(sdfg: SDFG) -> tuple[SDFG, Layouts, Plan]:
    """The checks of a map are deferred only where it is then split."""
    layouts = Layouts(sdfg)
    if not (possible := _deferrals(sdfg, layouts)):
        return sdfg, layouts, _plan(sdfg, layouts)
    trial = _plan(deferred := _with_deferrals(sdfg, possible), Layouts(deferred))
    chosen = {node: each for node, each in possible.items() if each.work in trial.splits}
    found = _plan(sdfg := _with_deferrals(sdfg, chosen), layouts := Layouts(sdfg))
    found.reasons.update({node: trial.reasons[each.work] for node, each in possible.items() if node not in chosen})
    return sdfg, layouts, replace(found, failures=frozenset(each.replay.condition for each in chosen.values()))


def _deferrals(sdfg: SDFG, layouts: Layouts) -> dict[Node, Deferral]:
    """A map that may raise can be split only if all ranks raise together."""
    maps = (node for node in outermost_maps(sdfg.body) if node.raises)
    return {node: found for node in maps if (found := deferral(node, sdfg, layouts.group))}


def _with_deferrals(sdfg: SDFG, chosen: dict[Node, Deferral]) -> SDFG:
    return sdfg.with_body(rewrite_nodes(sdfg.body, lambda node: chosen.get(node, (node,))))


def _plan(sdfg: SDFG, layouts: Layouts) -> Plan:
    found, small = Plan({}, {}), list[Split]()
    candidates = dict(_candidates(sdfg.body, ()))
    for node, loops in candidates.items():
        try:
            split = split_of(node, layouts)
        except Replicated as reason:
            found.reasons[node] = str(reason)
        else:
            found.splits[node] = split
            small += [split] * _is_small(split, loops)
    reduced = {layouts.leader(memlet.container) for split in found.splits.values() for memlet in split.reductions}
    reduced -= set(map(layouts.leader, layouts.distributed))
    written = (name for split in found.splits.values() if split not in small for name in split.writes)
    partitioned = set(map(layouts.leader, (*written, *layouts.distributed)))

    for node, split in list(found.splits.items()):
        # Replicated, even a small map would have to gather the rows that it reads.
        by_rows = {layouts.leader(name) for name, spans in split.needs.items() if all(span.scale for span in spans)}
        only_reduced = split.writes and not split.reductions and reduced.issuperset(map(layouts.leader, split.writes))
        if split in small and partitioned.isdisjoint(by_rows):
            around = ", and the loop around it is sequential" * bool(candidates[node])
            found.reasons[node] = f"it is less work than a message{around}"
        elif only_reduced and _is_cheap(node, layouts):
            found.reasons[node] = f"every rank gets all of `{min(split.writes)}` from a reduction anyway"
        else:
            continue
        del found.splits[node]
    return found


def _is_small(split: Split, loops: Body) -> bool:
    if isinstance(node := split.node, Map) and loops and not any(each.contains(Counted) for each in node.body):
        # Inside two loops, a single row is too short in any program that ends. So is a sum whose length changes with
        # each trip, as over a row of a sparse or triangular matrix.
        if len(loops) > 1 or not (split.writes or node.range_symbols.isdisjoint(loops[0].defines)):
            return True
    return is_short(work(node), _LEAST_WORK)


def _candidates(body: Body, loops: Body) -> Iterator[tuple[Node, Body]]:
    for node in body:
        if isinstance(node, (Map, LibraryNode)):
            yield node, loops
        else:
            for nested in node.bodies:
                yield from _candidates(nested, (*loops, node) if isinstance(node, (Loop, While)) else loops)


def _is_cheap(node: Node, layouts: Layouts) -> bool:
    """Whether computing the result takes less than gathering it would."""
    if not isinstance(node, Map) or any(not layouts.group(name).isdisjoint(layouts.distributed) for name in node.reads):
        return False
    return not any(inner.contains(Counted) for inner in node.body) or not any(map(layouts.is_array, node.reads))
