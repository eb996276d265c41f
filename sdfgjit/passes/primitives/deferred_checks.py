"""Deferral lets a target spread a map whose iterations may raise, and still raise the lowest one's exception.

The map is flagged, and the flag is a reduction like any other. If it is set, the checks run again in order, without the
stores. Unlike CheckFirst, this undoes nothing: it is for a map, which may have run later iterations anyway.

    map i in 0:n:               ->    has_failed = False
      check index[i] < m              map i in 0:n:
      out[i] = a[index[i]]              the same, but a failed check only sets has_failed
                                      if has_failed:
                                        loop i in 0:n:
                                          check index[i] < m
"""

from collections.abc import Callable, Set
from typing import NamedTuple

from sdfgjit.analysis.dependence import private_to
from sdfgjit.analysis.slicing import backward_slice, restricted
from sdfgjit.ir.bodies import in_order, walk
from sdfgjit.ir.expr import BOOL, FALSE, Read
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Bind, Branch, Check, Map, Node, Raise, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.exits import flagged
from sdfgjit.passes.primitives.scopes import private_copy


class Deferral(NamedTuple):
    """The nodes that take a map's place."""

    clear: Node
    work: Node
    replay: Branch


def deferral(scope: Map, sdfg: SDFG, sharing: Callable[[str], Set[str]]) -> Deferral | None:
    """The map with its checks deferred, or None if they cannot be run again.

    `sharing` gives the containers that may have a container's memory.
    """
    private = private_to(scope.body, [name for name in scope.writes if not sdfg.data[name].is_array])
    stored, exits = scope.writes - private, (node for node in walk(scope.body) if isinstance(node, (Check, Raise)))
    checks = restricted((scope,), backward_slice((scope,), exits, lambda node: node.writes))
    # The second pass has to see what the first one saw.
    sees_stores = any(sharing(name) & State(checks).reads for name in stored)
    if not stored or sees_stores or scope.jumps or scope.contains(LibraryCall, Bind):
        return None
    flag, line = Memlet.element(sdfg.names.fresh("has_failed")), scope.line
    again = private_copy(in_order(checks, regroup=True), {}, private, sdfg.names)
    replay = Branch(Read(BOOL, flag), again, line=line)
    return Deferral(Tasklet(flag, FALSE, line=line), flagged(scope, flag, sdfg.names), replay)
