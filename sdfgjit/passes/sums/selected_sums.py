"""The part of OuterSums that gives NumPy's order to `a[mask].sum()`, where the mask keeps only a few elements.

The sum runs as any other, and counts its terms. If they turn out to be few, a second scan collects them in order.

    map i in 0:n:                          ->    map i in 0:n:
      if mask[i]:                                  if mask[i]:  total <add>= a[i];  kept <add>= 1
        result <add>= summand(a[i], ...)         if 3 <= kept <= 8:
                                                   collect the terms in order, and total them as NumPy does
                                                 result <add>= total
"""

from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import pairwise

from sdfgjit.analysis.slicing import backward_slice, restricted
from sdfgjit.ir.bodies import perfect_nest, rewrite_outermost, substitute, walk
from sdfgjit.ir.expr import INT64, Expr, all_of, any_of, at_most, cast, compare
from sdfgjit.ir.nodes import Block, Body, Branch, Break, Counted, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import MOST_ORDERED_TERMS, SELECTED, RunBuffer, Summand
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.scopes import private_copy
from sdfgjit.passes.primitives.summands import in_numpy_order, sums_in, sums_over, with_replaced

# Fewer terms have the same sum in any order.
_FEWEST_TERMS = 3


def order_selected_sums(context: PassContext) -> SDFG:
    """The SDFG in which every masked sum has NumPy's order where it turns out to be short."""
    sdfg = context.sdfg
    if all(term.run is not SELECTED for term in sums_in(sdfg.body).values()):
        return sdfg
    return sdfg.with_body(_Selections(context).body(sdfg.body))


class _Selections:
    """Rewrites each outermost scope over the terms of a masked sum."""

    def __init__(self, context: PassContext) -> None:
        self._context, self._names = context, context.names

    def body(self, body: Body) -> Body:
        return rewrite_outermost(body, self._rewritten)

    def _rewritten(self, node: Node) -> Body | None:
        for update, term in sums_over(node).items():
            if isinstance(node, Counted) and term.run is SELECTED:
                return self.body(self._counted(node, update, term))
        return None

    def _counted(self, scope: Counted, update: Tasklet, term: Summand) -> Body:
        """The nodes that replace the scope: the sum with its count, the correction, and the delivery of the total."""
        rewriter, buffer = self._context.rewriter(update.line), RunBuffer(term.value.dtype, self._names, update.line)
        total, kept = rewriter.scalar("total", term.value.dtype), rewriter.scalar("kept", INT64)
        start = rewriter.store(total, 0), rewriter.store(kept, 0)
        add = rewriter.store(total, term.value, "add"), rewriter.store(kept, 1, "add")
        count, correct = rewriter.read(kept), rewriter.store(total, buffer.total)
        order_matters = compare("greater_equal", count, _FEWEST_TERMS)
        are_few = all_of(order_matters, compare("less_equal", count, MOST_ORDERED_TERMS))
        deliver = replace(update, value=rewriter.read(total))
        collect, private = buffer.append(term.value), self._context.private_to(scope.body)
        # The nodes that find the terms. Stores to shared memory are not among them, since a second scan must make none.
        needed = backward_slice(scope.body, [update], lambda node: node.writes & private)
        in_order = list(walk(scope.body))
        is_stored_before, is_stored_after = (self._overwrites(each, needed) for each in (in_order[::-1], in_order))
        if is_stored_before and is_stored_after:
            # No second scan would see the same terms.
            once = with_replaced(in_numpy_order(scope, term), update, *add, *collect)
            return *start, *buffer.allocate(), once, rewriter.branch(are_few, correct), deliver

        def alone(*instead: Node) -> Counted:
            """The part of the scope that finds the terms, with names of its own."""
            part = with_replaced(replace(scope, body=restricted(scope.body, needed)), update, *instead)
            return replace(part, body=private_copy(part.body, {}, private, self._names))

        scan = self._until(compare("equal", buffer.length, count), in_numpy_order(alone(*collect), term))
        check = rewriter.branch(are_few, *buffer.allocate(), *scan, correct)
        if is_stored_after:  # The sum is finished before the scope's stores change its terms.
            return *start, alone(*add), check, deliver, with_replaced(scope, update)
        if twin := _counter_beside(update, scope):
            shared = with_replaced(with_replaced(scope, twin, replace(twin, output=kept)), update, add[0])
            return *start, shared, replace(twin, value=count), check, deliver
        return *start, with_replaced(scope, update, *add), check, deliver

    def _overwrites(self, nodes: Iterable[Node], needed: Set[Node]) -> bool:
        """Whether one of the other nodes changes what a needed node that is listed before it reads."""
        read: set[str] = set()
        for node in nodes:
            if node in needed:
                read.update(memlet.container for memlet in node.inputs)
            elif not node.bodies and not read.isdisjoint(self._context.dependences.changes(node)):
                return True
        return False

    def _until(self, is_done: Expr, scope: Counted) -> Body:
        """The scope's iterations in order, up to the one that meets the condition."""
        rewriter, line = self._context.rewriter(scope.line), scope.line
        cursor, label = rewriter.scalar("cursor", INT64), self._names.fresh("scan")
        index = rewriter.define(scope.symbol, rewriter.read(cursor))
        leave = rewriter.branch(any_of(is_done, at_most(scope.stop, index)), Break(label, line=line))
        work, advance = substitute(scope.body, {scope.symbol: index}), rewriter.store(cursor, index + 1)
        trip = *rewriter.preamble, leave, *work, advance
        return rewriter.store(cursor, scope.start), Block(label, (While(trip, line=line),), line=line)


def _counter_beside(update: Tasklet, scope: Counted) -> Tasklet | None:
    """The node that already counts the terms, as for a mean."""
    _, body = perfect_nest(scope)
    for earlier, branch in pairwise(body):
        if isinstance(branch, Branch) and branch.then == (update,) and isinstance(earlier, Tasklet):
            if earlier.wcr == "add" and earlier.value is cast(branch.condition, INT64) and not earlier.output.subset:
                return earlier
    return None
