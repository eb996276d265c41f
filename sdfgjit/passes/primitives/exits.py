"""A loop's rare exits, and the forms of the loop that do without them.

An exit is a `Check`, a `Raise`, or a `Return` that hands the call to Python. A user's own `return` is not one: it is
often taken early, and work on all the trips would then be wasted.

A *flagged* map has no exits: an iteration that comes to one only sets a flag and ends. A *fallback* is the branch on
that flag whose first arm runs the original loop.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import stores_in
from sdfgjit.ir.bodies import as_loop, nested_in, perfect_nest, rewrite_kind, rewrite_nodes, rewrite_outermost
from sdfgjit.ir.expr import BOOL, FALSE, INT64, TRUE, Read, compare, constant, negation, operation
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import (
    Block,
    Body,
    Branch,
    Break,
    Check,
    Counted,
    Failure,
    Loop,
    Map,
    Node,
    Raise,
    Return,
    Tasklet,
    While,
)
from sdfgjit.passes.primitives.rewriter import if_fails
from sdfgjit.passes.primitives.simplification import simplified

# The start of each flag's name. No name of a user's variable has a dot.
_FLAG = "loop.exits"
_EXIT = Failure(AssertionError, "the loop is left")


def new_flag(names: Names) -> Memlet:
    """A new scalar, which says whether a flagged map has come to an exit."""
    return Memlet.element(names.fresh(_FLAG))


def is_fallback(node: Node) -> bool:
    """Whether the node is a branch on such a flag. Its first arm is then rarely taken."""
    match node:
        case Branch(condition=Read(memlet=flag)):
            return flag.container.startswith(_FLAG)
    return False


def with_exits_as_checks(loop: Loop) -> Loop:
    """The loop with a `Check` in the place of each exit, and of the arm that leads only to it."""

    def rewrite(node: Node) -> Iterable[Node]:
        match node:
            case Raise() | Return(is_for_python=True):
                return (Check(FALSE, _EXIT, line=node.line),)
            case Branch() if _always_exits(node.then):
                return Check(negation(node.condition), _EXIT, line=node.line), *node.otherwise
            case Branch() if _always_exits(node.otherwise):
                return Check(node.condition, _EXIT, line=node.line), *node.then
        return (node,)

    return loop.with_bodies(lambda body: rewrite_nodes(body, rewrite))


def _always_exits(arm: Body) -> bool:
    """Whether an arm ends in an exit that nothing in it can jump past."""
    match arm:
        case (*before, Check(condition=condition)) if condition is FALSE:
            return not any(node.open_labels or node.contains(Return) for node in before)
    return False


def without_checks(body: Body) -> Body:
    return rewrite_kind(body, Check, lambda _: ())


def flagged(scope: Counted, flag: Memlet, names: Names) -> Node:
    """The map in which an iteration that fails a check, or raises, sets the flag and ends."""
    maps, body = perfect_nest(scope, Map)
    label, fails, line = names.fresh("iteration"), Memlet.element(names.fresh("fails")), scope.line
    give_up = (Break(label, line=line),)

    def breaking(node: Node) -> Body | None:
        if isinstance(node, Map) and node.raises:
            # Nothing breaks out of a map, so this one gets a flag of its own.
            own = new_flag(names)
            clear, leave = Tasklet(own, FALSE, line=line), Branch(Read(BOOL, own), give_up, line=line)
            return clear, flagged(node, own, names), leave
        return if_fails(node, *give_up) if isinstance(node, (Check, Raise)) else None

    work = *rewrite_outermost(body, breaking), Tasklet(fails, FALSE, line=line)
    iteration = simplified(Block(label, work, line=line))
    report = Tasklet(flag, Read(BOOL, fails), "logical_or", line=line)
    return nested_in(maps, (Tasklet(fails, TRUE, line=line), *iteration, report))[0]


def with_trip_limits(scope: Counted, names: Names) -> Counted:
    """The scope in which each `while` loop exits after very many trips.

    A flagged map also runs the iterations after an exit. Python never gets to those, so they may be endless.
    """

    def rewrite(loop: While) -> Body:
        trips, line = Read(INT64, Memlet.element(names.fresh("trips"))), loop.line
        limit = Check(negation(compare("equal", trips, tuning.TRIAL_MAX_TRIPS)), _EXIT, line=line)
        count = Tasklet(trips.memlet, operation("add", INT64, trips, constant(1, INT64)), line=line)
        return Tasklet(trips.memlet, constant(0, INT64), line=line), replace(loop, body=(*loop.body, limit, count))

    return scope.with_bodies(lambda body: rewrite_kind(body, While, rewrite))


def stopping_at_exits(chunk: Map) -> Body:
    """One thread's part of a flagged map. Once its flag is set, it skips the iterations that may be endless."""

    def rewrite(scope: Map) -> Body:
        match list(reduced_beyond(scope)):
            # Other reductions need the map, to get their accumulators.
            case [flag] if flag.container.startswith(_FLAG) and scope.contains(While):
                return (replace(as_loop(scope), body=tuple(_unless_set(node, flag) for node in scope.body)),)
        return (scope,)

    return rewrite_kind((chunk,), Map, rewrite)


def _unless_set(node: Node, flag: Memlet) -> Node:
    """A part of an iteration, skipped if the flag is set. A backup that has been fused with the map still runs."""
    if isinstance(node, Block):
        return Branch(negation(Read(BOOL, flag)), (node,), line=node.line)
    if isinstance(node, Tasklet) and node.output is flag:
        # The threads' flags lie in one cache line, so they are stored to only to be set.
        return Branch(node.value, (replace(node, value=TRUE),), line=node.line)
    return node


def reduced_beyond(scope: Map) -> set[Memlet]:
    """The targets of the map's WCRs, except those that an iteration starts afresh."""
    stores = stores_in((scope,))
    return {store.memlet for store in stores if store.wcr} - {store.memlet for store in stores if not store.wcr}
