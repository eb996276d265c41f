"""The primitive that turns a loop with independent trips into a map. Updates that may be regrouped become WCRs."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.accesses import Access
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences, stores_in_one_place
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find, rewrite_kind
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.nodes import Bind, Body, Loop, Map, Raise, Tasklet
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside


def as_map(loop: Loop, outside: Outside, dependences: Dependences, may_regroup: bool) -> Map:
    """The loop as a map. Raises `Refused` if its order matters. `may_regroup` also frees floating-point updates."""
    require_plain(loop, Bind, may_raise=True)
    # An exception would show which stores had been done.
    is_telling = loop.contains(Raise) or (loop.raises and dependences.aliases.are_exposed(loop.writes))
    require(not is_telling, "it may raise after storing to an array that Python can see")
    return as_map_but_for_checks(loop, outside, dependences, may_regroup)


def as_map_but_for_checks(loop: Loop, outside: Outside, dependences: Dependences, may_regroup: bool) -> Map:
    """The map that does the same as the loop as long as no check fails. Raises `Refused` if there is none."""
    require_plain(loop, Bind, may_raise=True)
    private, body = loop.writes - outside, loop.body
    may_regroup |= loop.regroup
    if updated := {x.output.container for x in find(Tasklet, body) if _is_free(x, may_regroup)} - private:
        pairs = dependences.conflicts(body, body, [(loop, "<")], loop.touches - updated)
        body = _with_resolutions(body, {one.memlet.container for one, _ in pairs}, may_regroup)
    if reason := _dependence_in_words(dependences.conflicts(body, body, [(loop, "<")], private), body):
        raise Refused(reason)
    independent = Map(loop.symbol, loop.start, loop.stop, body, line=loop.line)
    require(is_short(loop.extent, 1) or not stores_in_one_place(independent, private), "it accumulates in place")
    return independent


def _with_resolutions(body: Body, containers: set[str], may_regroup: bool) -> Body:
    """The body in which updates of the containers, such as `x = x + y`, are WCRs where their order may change."""

    def rewrite(store: Tasklet) -> Body:
        is_free = store.output.container in containers and _is_free(store, may_regroup)
        update = _as_update(store) if is_free else None
        return (replace(store, wcr=update[0], value=update[1]) if update else store,)

    return rewrite_kind(body, Tasklet, rewrite)


def _is_free(store: Tasklet, may_regroup: bool) -> bool:
    """Whether a store is an update whose order may change."""
    return (may_regroup or store.value.dtype.kind in "biu") and _as_update(store) is not None


def _as_update(store: Tasklet) -> tuple[str, Expr] | None:
    """The reduction and the operand with which a store combines the old value, if that is all that it does."""
    value, old = store.value, Read(store.value.dtype, store.output)
    if not store.wcr and isinstance(value, Operation) and old in value.operands:
        other = value.operands[-1 if value.operands[0] is old else 0]
        if value.name in REDUCTIONS and other.dtype == value.dtype:
            return value.name, other
        if value.name == "subtract" and value.operands[0] is old:
            return "add", Operation(value.dtype, "negative", (other,))
    return None


def _dependence_in_words(pairs: Iterable[tuple[Access, Access]], body: Body) -> str | None:
    """The reason why conflicting accesses, if any, keep a loop in order. Rounding is blamed only if nothing else is."""
    updates = (node for node in find(Tasklet, body) if not node.output.symbols and _as_update(node))
    sums = {node.output.container for node in updates if node.value.dtype.kind in "fc"}
    rounded = None
    for pair in pairs:
        if pair[0].memlet.container not in sums:
            earlier, later = (f"{'writes' if each.is_write else 'reads'} {each.memlet}" for each in pair)
            return f"a trip {earlier}, and a later one {later}, which may be the same element"
        rounded = rounded or pair[0].memlet.container
    return rounded and f"the rounding of `{rounded}` depends on their order; prange or fastmath allow any"
