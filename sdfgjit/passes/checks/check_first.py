"""Runs a loop as a map although it may raise or leave, by first finding out whether it will.

After an exit, memory must hold the stores of exactly the earlier trips. So the original loop stays, as a fallback that
runs if any trip exits. Whether one does is found in one of two ways:

- A *scan* evaluates only the checks. If all hold, the map runs without them.
- Where a scan is dear or impossible, the map runs *on trial*, after a backup of what it stores to.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from sdfgjit.analysis.cost import is_short, work
from sdfgjit.analysis.dependence import Dependences, allocated_in
from sdfgjit.ir.bodies import leaves, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.nodes import Assign, Body, Branch, Check, Counted, Loop, Map, Node, Raise, Return, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.backups import Backup, backup_for
from sdfgjit.passes.checks.exit_slices import exit_slice, is_reproducible, without_repeats
from sdfgjit.passes.checks.exits import flagged, is_fallback, new_flag, with_exits_as_checks, without_checks
from sdfgjit.passes.loops.loop_to_map import as_map_but_for_checks
from sdfgjit.passes.primitives.scopes import Outside, outside_of, private_copy, rewrite_each_in, with_outsides
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.passes.target import Target
from sdfgjit.passes.threads import scatter_ownership

# In the units of `analysis.cost`. A loop with less work than this is not worth three copies of its code.
_LEAST_WORK = 4000
# For each element that a backup would save: the work from which a scan is dearer, and below which the loop is cheaper.
_DEAREST_SCAN = 200
_CHEAPEST_TRIAL = 32
# A scan that is at most this part of the work is always made, even ahead of a loop over time that stays in order.
_NEGLIGIBLE_PART = 8
# What is assumed of each size when costs are compared at compile time.
_TYPICAL_SIZE = 1000


def check_first(sdfg: SDFG, target: Target) -> SDFG:
    if not any(isinstance(node, Loop) and node.contains(Check, Raise, Return) for node in walk(sdfg.body)):
        return sdfg
    rewritten = sdfg.with_body(tuple(_Rewriter(sdfg, target).visit(sdfg.body, outside_of(sdfg), 0)))
    return sdfg if rewritten is sdfg else remove_dead_code(rewritten)


class _Rewriter:
    def __init__(self, sdfg: SDFG, target: Target) -> None:
        self._data, self._names, self._fastmath = sdfg.data, sdfg.names, target.fastmath
        self._dependences = Dependences(sdfg)

    def visit(self, body: Body, outside: Outside, depth: int) -> Iterator[Node]:
        """The body with its outermost suitable loops rewritten."""
        for node, beyond, around in with_outsides(body, outside):
            if isinstance(node, Map) or is_fallback(node) or not node.contains(Check, Raise, Return):
                yield node
            elif isinstance(node, Loop) and (nodes := self._checked_first(node, beyond, depth)):
                yield from nodes
            else:
                inner = depth + isinstance(node, (Loop, While))
                yield node.with_bodies(partial(self.visit, outside=around, depth=inner))

    def _checked_first(self, loop: Loop, outside: Outside, depth: int) -> Body | None:
        checked = with_exits_as_checks(loop)
        if checked.jumps or not is_worthwhile(checked, depth) or any(map(is_fallback, walk(loop.body))):
            return None
        aliases = self._dependences.aliases
        scalars = {name for name in checked.writes - outside if isinstance(self._data[name], Scalar)}
        private = frozenset(name for name in scalars | allocated_in(checked.body) if not aliases.is_shared(name))
        if checked.writes <= private:
            return None
        (scope,) = self._with_maps((checked,), outside)
        assert isinstance(scope, Counted)
        if isinstance(scope, Loop) and not (_frees_a_map(checked, scope) or _frees_a_scatter(loop, scope)):
            return None
        scan = self._scan(scope, private)
        if scan and _typical(work(scan)) * _NEGLIGIBLE_PART <= _typical(work(scope)):
            return self._after_scan(loop, scope, scan, private)
        if not isinstance(scope, Map):
            return None
        # Restoring would undo a message that has arrived meanwhile.
        can_undo = scope.writes.isdisjoint(aliases.in_flight())
        backup = backup_for(scope, private, self._data, aliases, self._names) if can_undo else None
        if scan and not (backup and _typical(work(scan)) > _DEAREST_SCAN * _typical(backup.elements)):
            return self._after_scan(loop, scope, scan, private)
        return self._on_trial(loop, backup, private) if backup else None

    def _with_maps(self, body: Body, outside: Outside) -> Body:
        """The body with a map for each loop that only its checks keep in order."""

        def rewrite(node: Node, beyond: Outside) -> Iterable[Node]:
            if isinstance(node, Loop):
                return (as_map_but_for_checks(node, beyond, self._dependences, self._fastmath) or node,)
            return (node,)

        return rewrite_each_in(body, outside, rewrite)

    def _scan(self, scope: Counted, private: frozenset[str]) -> Map | None:
        found = exit_slice(scope, private, self._dependences)
        if found is None or not is_reproducible(found, self._fastmath):
            return None
        (scan,) = without_repeats(self._with_maps((found,), found.reads - private))
        assert isinstance(scan, Map)
        return scan

    def _after_scan(self, loop: Loop, scope: Counted, scan: Map, private: frozenset[str]) -> Body:
        flag, line = new_flag(self._names), loop.line
        scanning = private_copy((flagged(scan, flag, self._names),), {}, private, self._names)
        unchecked = private_copy(without_checks((scope,)), {}, private, self._names)
        return Tasklet(flag, FALSE, line=line), *scanning, Branch(Read(BOOL, flag), (loop,), unchecked, line=line)

    def _on_trial(self, loop: Loop, backup: Backup, private: frozenset[str]) -> Body:
        flag, line = new_flag(self._names), loop.line
        is_set = Read(BOOL, flag)
        trial = private_copy((flagged(backup.scope, flag, self._names),), {}, private, self._names)
        clear, undo = Tasklet(flag, FALSE, line=line), Branch(is_set, backup.restore, line=line)
        # A few stores far apart would take a large backup.
        is_dense = at_most(_CHEAPEST_TRIAL * backup.elements, work(loop))
        return (
            Tasklet(flag, TRUE, line=line),
            Branch(is_dense, (clear, *backup.save, *trial, undo), line=line),
            Branch(is_set, (loop,), line=line),
        )


def is_worthwhile(loop: Loop, depth: int) -> bool:
    """Whether the loop may be long. Inside two others, one that holds no loop itself seldom is."""
    return not is_short(work(loop), _LEAST_WORK) and (depth < 2 or leaves((loop,)) != [loop])


def _frees_a_map(before: Loop, after: Loop) -> bool:
    """Whether one of the inner loops that its checks kept in order has become a map."""
    kept = {node.symbol for node in walk(before.body) if isinstance(node, Loop) and node.raises}
    return any(isinstance(node, Map) and node.symbol in kept for node in walk(after.body))


def _frees_a_scatter(before: Loop, after: Loop) -> bool:
    """Whether the loop looks like a scatter of rows, whose threads can each raise, but not return."""
    keys = (position for position, node in enumerate(after.body) if isinstance(node, Assign) and node.reads)
    return before.jumps and any(scatter_ownership.is_worthwhile(after, position) for position in keys)


def _typical(amount: Index) -> int:
    return amount.evaluate(dict.fromkeys(amount.symbols, _TYPICAL_SIZE))
