"""Decides which maps and products are split, and defers the checks of the maps that would otherwise not be.

A map that may raise can be split only if all ranks raise together. So its iterations set a flag, which is reduced like
any other result, and then every rank looks for the first failure:

    map i in 0:N:                          map i in 0:N:
      check k[i] < M else IndexError         if not k[i] < M:  has_failed <logical_or>= True
      y[i] = x[k[i]]                 ->      else:  y[i] = x[k[i]]
                                           if has_failed:
                                             loop i in 0:N:  check k[i] < M else IndexError
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sdfgjit.analysis.cost import is_short, work
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import outermost_maps, rewrite_nodes
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Loop, Map, Node, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.deferred_checks import Deferral, deferral
from sdfgjit_mpi.passes import tuning
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.splits import Split, split_of


class Plan(NamedTuple):
    """How some outermost maps and library calls are split, and why each of the others is replicated."""

    splits: dict[Node, Split]
    reasons: dict[Node, str]


def defer_checks(context: PassContext) -> SDFG:
    """Defer the checks of each map that is then split. It notes the branches that only raise such a map's exception."""
    sdfg = context.sdfg
    raising = [node for node in outermost_maps(sdfg.body) if node.raises]
    if not raising:
        return sdfg

    def with_deferrals(chosen: Mapping[Node, Deferral]) -> SDFG:
        return sdfg.with_body(rewrite_nodes(sdfg.body, lambda node: chosen.get(node, (node,))))

    sharing = Layouts(sdfg).group
    possible: dict[Node, Deferral] = {node: found for node in raising if (found := deferral(node, sdfg, sharing))}
    trial = with_deferrals(possible)
    reasons = plan(trial, Layouts(trial)).reasons
    for node, deferred in possible.items():
        if deferred.work in reasons:
            context.refuse(node, reasons[deferred.work])
        else:
            context.note(deferred.replay, "raises for all ranks")
    return with_deferrals({node: deferred for node, deferred in possible.items() if deferred.work not in reasons})


def plan(sdfg: SDFG, layouts: Layouts) -> Plan:
    """Return the plan in which all is split that can be, unless replicating it costs less."""
    splits, reasons, candidates = dict[Node, Split](), dict[Node, str](), dict(_candidates(sdfg.body, ()))
    for node in candidates:
        try:
            splits[node] = split_of(node, layouts)
        except Refused as reason:
            reasons[node] = str(reason)
    small = {split for node, split in splits.items() if _is_small(split, candidates[node])}
    distributed = layouts.leaders(layouts.distributed)
    reduced = layouts.leaders(each.container for split in splits.values() for each in split.reductions) - distributed
    written = layouts.leaders(name for split in splits.values() if split not in small for name in split.writes)

    for node, split in splits.items():
        # Replicated, even a small map would have to gather the rows that it reads.
        by_rows = layouts.leaders(name for name, spans in split.needs.items() if all(span.scale for span in spans))
        only_starts_reductions = split.writes and not split.reductions and layouts.leaders(split.writes) <= reduced
        if split in small and by_rows.isdisjoint(written | distributed):
            around = ", and the loop around it is sequential" if candidates[node] else ""
            reasons[node] = f"it is less work than a message{around}"
        elif only_starts_reductions and _is_cheap(node, layouts):
            reasons[node] = f"every rank gets all of `{min(split.writes)}` from a reduction anyway"
    return Plan({node: split for node, split in splits.items() if node not in reasons}, reasons)


def _candidates(body: Body, loops: Body) -> Iterator[tuple[Node, Body]]:
    """Yield the outermost maps and library calls, each with the loops around it."""
    for node in body:
        if isinstance(node, (Map, LibraryCall)):
            yield node, loops
        else:
            for nested in node.bodies:
                yield from _candidates(nested, (*loops, node) if isinstance(node, (Loop, While)) else loops)


def _is_small(split: Split, loops: Body) -> bool:
    """Whether a split's work, inside these loops, is less than a message."""
    node = split.node
    if isinstance(node, Map) and loops and not node.is_nest:
        # One row is short inside two loops, or the program would never end. So is a sum whose length changes with each
        # trip, as over a row of a sparse or triangular matrix.
        is_ragged_sum = not split.writes and not node.range_symbols.isdisjoint(loops[0].defines)
        if len(loops) > 1 or is_ragged_sum:
            return True
    return is_short(work(node), tuning.MESSAGE_COST)


def _is_cheap(node: Node, layouts: Layouts) -> bool:
    """Whether computing the node's result on every rank takes less than gathering it would."""
    if not isinstance(node, Map) or layouts.leaders(node.reads) & layouts.leaders(layouts.distributed):
        return False
    return not node.is_nest or not any(map(layouts.is_array, node.reads))
