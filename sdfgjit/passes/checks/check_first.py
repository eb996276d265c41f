"""CheckFirst: a loop that may raise or leave runs as a map, after it has been found out that it will not.

After an exit, memory must hold the stores of exactly the earlier trips. So the original loop stays, as a fallback that
runs if any trip exits. Whether one does is found in one of two ways:

- A *scan* evaluates only the checks. If all hold, the map runs without them.
- Where a scan is costly or impossible, the map runs *on trial*, after a backup of what it stores to.

With a scan:

    loop i in 0:n:               ->    loop.exits = False
      check index[i] < m               map i in 0:n:
      out[i] = a[index[i]]               loop.exits <logical_or>= not index[i] < m
                                       if loop.exits:
                                         the loop as it was
                                       else:
                                         map i in 0:n:
                                           out[i] = a[index[i]]
"""

from collections.abc import Iterator
from functools import partial

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short, work
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find, walk
from sdfgjit.ir.expr import BOOL, FALSE, TRUE, Read, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Check, Counted, Loop, Map, Node, Raise, Return, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.checks.backups import Backup, backup_for
from sdfgjit.passes.checks.exit_slices import exit_slice, is_reproducible, without_repeats
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives import exits
from sdfgjit.passes.primitives.independence import as_map_but_for_checks
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside, outside_of, private_copy, rewrite_scopes, with_outsides
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.passes.threads.scatter_ownership import row_keys

# Why a loop, with these private containers, stays in order without its checks too. Each level of a nest asks.
_Refusals = dict[tuple[Loop, frozenset[str]], str]


def check_first(context: PassContext) -> SDFG:
    """The pass CheckFirst."""
    refusals: _Refusals = {}

    def visit(body: Body, outside: Outside, depth: int) -> Iterator[Node]:
        """The body, which stands inside `depth` loops, with its outermost suitable loops rewritten."""
        for node, beyond, around in with_outsides(body, outside):
            yield from rewrite(node, beyond, around, depth)

    def rewrite(node: Node, beyond: Outside, around: Outside, depth: int) -> Body:
        if isinstance(node, Map) or exits.is_fallback(node) or not node.contains(Check, Raise, Return):
            return (node,)
        if isinstance(node, Loop):
            with context.attempt(node):
                return _checked_first(node, beyond, depth, refusals, context)
        return (node.with_bodies(partial(visit, outside=around, depth=depth + isinstance(node, (Loop, While)))),)

    sdfg = context.sdfg.with_body(tuple(visit(context.sdfg.body, outside_of(context.sdfg), 0)))
    return sdfg if sdfg is context.sdfg else remove_dead_code(context.at(sdfg))


def _checked_first(loop: Loop, outside: Outside, depth: int, refusals: _Refusals, context: PassContext) -> Body:
    """The nodes that replace a loop: a scan or a trial, and the loop itself as the fallback."""
    checked = exits.with_exits_as_checks(loop)
    require_plain(checked, may_raise=True)
    is_long = not is_short(work(checked), tuning.CHECK_FIRST_MIN_WORK)
    require(is_long and (depth <= tuning.ROW_MAX_LOOP_DEPTH or not checked.is_innermost), "it is too short")
    require(not any(map(exits.is_fallback, walk(loop.body))), "a loop inside it checks first")
    own = (checked.writes - outside) & context.scalars | allocated_in(checked.body)
    private = frozenset(name for name in own if not context.aliases.is_shared(name))
    require(not checked.writes <= private, "it stores nothing that outlives a trip")

    scope = _with_maps(checked, outside, refusals, context)
    kept_in_order = {node.symbol: node for node in find(Loop, (checked,)) if node.raises}
    freed = [kept_in_order[x.symbol] for x in find(Map, (scope,)) if x.symbol in kept_in_order]
    # The threads of a scatter can each raise, but not return.
    frees_scatter = isinstance(scope, Loop) and loop.jumps and any(key.reads for key in row_keys(scope))
    require(isinstance(scope, Map) or freed or frees_scatter, "it would stay in order without its checks too")
    nodes = _scanned_or_tried(loop, scope, private, context)
    for each in freed:
        context.note(each, "its trips are independent once its checks are known to hold, so it is a map")
    return nodes


def _scanned_or_tried(loop: Loop, scope: Counted, private: frozenset[str], context: PassContext) -> Body:
    """The cheaper of a scan and a trial. `scope` is the loop with maps wherever only checks kept it in order."""
    scan, backup = _scan(scope, private, context), None
    if scan and _typical(work(scan)) * tuning.SCAN_NEGLIGIBLE_DIVISOR <= _typical(work(scope)):
        return _after_scan(loop, scope, scan, private, context)
    if not isinstance(scope, Map):
        raise Refused("it stays in order itself, and a scan of its checks would cost too much")
    with context.attempt(loop):
        backup = backup_for(scope, private, context)
    if scan and not (backup and _typical(work(scan)) > tuning.SCAN_MAX_WORK_PER_SAVED * _typical(backup.elements)):
        return _after_scan(loop, scope, scan, private, context)
    if not backup:
        raise Refused("its checks cannot be made ahead, nor its stores undone")
    return _on_trial(loop, backup, private, context)


def _with_maps(scope: Counted, outside: Outside, refusals: _Refusals, context: PassContext) -> Counted:
    """The scope with a map for each loop that only its checks keep in order."""

    def rewrite(loop: Loop, beyond: Outside) -> Body:
        if (key := (loop, loop.writes - beyond)) not in refusals:
            try:
                return (as_map_but_for_checks(loop, beyond, context.dependences, context.fastmath),)
            except Refused as refused:
                refusals[key] = str(refused)
        raise Refused(refusals[key])

    (result,) = rewrite_scopes((scope,), outside, Loop, partial(context.attempted, rewrite))
    assert isinstance(result, Counted)
    return result


def _scan(scope: Counted, private: frozenset[str], context: PassContext) -> Counted | None:
    """The map that makes only the scope's checks, if there is one that is sure to agree with the scope."""
    found = exit_slice(scope, private, context.dependences)
    if found is None or not is_reproducible(found, context.fastmath):
        return None
    return without_repeats(_with_maps(found, found.reads - private, {}, context))


def _flagged_copy(scope: Counted, private: frozenset[str], context: PassContext) -> tuple[Memlet, Body]:
    """A new flag, and a copy of the map that sets it where the map would exit or might not end."""
    flag = exits.new_flag(context.names)
    flagged = exits.flagged(exits.with_trip_limits(scope, context.names), flag, context.names)
    return flag, private_copy((flagged,), {}, private, context.names)


def _after_scan(loop: Loop, scope: Counted, scan: Counted, private: frozenset[str], context: PassContext) -> Body:
    """The scan, and then either the loop as it was or the scope without its checks."""
    (flag, scanning), line = _flagged_copy(scan, private, context), loop.line
    unchecked = private_copy(exits.without_checks((scope,)), {}, private, context.names)
    return Tasklet(flag, FALSE, line=line), *scanning, Branch(Read(BOOL, flag), (loop,), unchecked, line=line)


def _on_trial(loop: Loop, backup: Backup, private: frozenset[str], context: PassContext) -> Body:
    """The backup, the trial, and where that has failed or would not pay, the loop as it was."""
    (flag, trial), line = _flagged_copy(backup.scope, private, context), loop.line
    is_set = Read(BOOL, flag)
    clear, undo = Tasklet(flag, FALSE, line=line), Branch(is_set, backup.restore, line=line)
    # A few stores far apart would take a large backup.
    is_dense = at_most(tuning.TRIAL_MIN_WORK_PER_SAVED * backup.elements, work(loop))
    if_dense = Branch(is_dense, (clear, *backup.save, *trial, undo), line=line)
    return Tasklet(flag, TRUE, line=line), if_dense, Branch(is_set, (loop,), line=line)


def _typical(amount: Index) -> int:
    """The amount's value for sizes that are neither small nor huge."""
    return amount.evaluate(dict.fromkeys(amount.symbols, tuning.TYPICAL_SIZE))
