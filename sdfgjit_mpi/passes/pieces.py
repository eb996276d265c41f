"""A rank's piece of a map or a product that is split.

    map i in 0:N:                    first := this rank's first iteration;  stop := the next rank's
      total <add>= x[i]        ->    partial = 0.0
                                     map i in first:stop:
                                       partial <add>= x[i]
                                     MPI_Allreduce(partial)
                                     total <add>= partial

The messages that bring the piece's operands are the business of `distribution`.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.dependence import private_to
from sdfgjit.ir.bodies import nested_in, perfect_nest, redirect
from sdfgjit.ir.expr import equal, select_index
from sdfgjit.ir.index import Index, maximum, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Map, Node
from sdfgjit.ir.resolution import neutral
from sdfgjit.ops.products import Product
from sdfgjit.passes.primitives.rewriter import Rewriter, whole
from sdfgjit.passes.primitives.scopes import copy_into, private_copy
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.messages import Message, Messages
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.passes.splits import Split, part_of


class Piece:
    """The maker of a piece, in one of three forms: `whole`, `around` a wait, or `by_panels`.

    `before` defines its iterations and clears its partial results, and `after` combines those of all ranks.
    """

    def __init__(self, split: Split, layouts: Layouts, messages: Messages, rewriter: Rewriter) -> None:
        self._node, self._level = split.node, split.level
        self._layouts, self._messages, self._rewriter = layouts, messages, rewriter.with_own_preamble()
        self.before, self.after = self._rewriter.preamble, list[Node]()
        self._first = self._rewriter.define("first", split.share.first(messages.rank, messages.size))
        self._stop = self._rewriter.define("stop", split.share.first(messages.rank + 1, messages.size))
        for target, ufunc in split.reductions.items():
            self._reduce_privately(target, ufunc)

    def whole(self) -> Body:
        return (self._over(self._first, self._stop),)

    def around(self, wait: Body, halos: Mapping[str, Span]) -> Body:
        """Return the iterations that read only the rank's own rows, the `wait` for the halos, and those at the ends."""
        rewriter, rank, size = self._rewriter, self._messages.rank, self._messages.size
        blocks = [(self._layouts.rows(name), span) for name, span in halos.items()]
        low = reduce(maximum, (rows * rank // size - span.low for rows, span in blocks), self._first)
        high = reduce(minimum, (rows * (rank + 1) // size - span.high + 1 for rows, span in blocks), self._stop)
        inside = rewriter.define("inside", minimum(low, self._stop))
        outside = rewriter.define("outside", maximum(high, inside))

        # A loop over the two ends has one copy of the body for both.
        side, ends = rewriter.symbol("side"), rewriter.with_own_preamble()
        start = ends.define("start", select_index(equal(side, 0), self._first, outside))
        stop = ends.define("stop", select_index(equal(side, 0), inside, self._stop))
        end = (self._over(start, stop),)
        private = private_to(end, filter(rewriter.is_scalar, self._node.writes))
        both_ends = rewriter.loop(side, 2, *ends.preamble, *private_copy(end, {}, private, rewriter.names))
        return self._over(inside, outside), *wait, both_ends

    def by_panels(self) -> Body:
        """Return a product for which each rank in turn broadcasts its rows of the right factor. None holds them all."""
        rewriter, messages = self._rewriter.with_own_preamble(), self._messages
        (product,) = self.whole()
        assert isinstance(product, Product)
        turn, terms = rewriter.symbol("turn"), product.b.shape[0]
        start, stop = (rewriter.define("row", terms * rank // messages.size) for rank in (turn, turn + 1))
        own = part_of(product.b, 0, start, stop)
        panel = rewriter.array("panel", product.dtype, own.shape)
        copy = rewriter.branch(equal(turn, messages.rank), copy_into(panel, own, rewriter.names))
        step = replace(product, a=part_of(product.a, 1, start, stop), b=whole(panel), accumulate=True)
        body = *rewriter.preamble, panel, copy, *messages.broadcast(panel, turn), step
        turns = rewriter.loop(turn, messages.size, *body)
        messages.described[turns] = Message(product.b.container, Span.whole(terms))
        return (turns,) if product.accumulate else (rewriter.fill(product.out, 0), turns)

    def _over(self, start: Index, stop: Index) -> Node:
        """Return the node for a range of its shared iterations, rows or terms."""
        node, level = self._node, self._level
        if isinstance(node, Map):
            maps = perfect_nest(node, Map)[0]
            return nested_in(maps[:level], (replace(maps[level], start=start, stop=stop),))[0]
        if level:
            return replace(node, a=part_of(node.a, 1, start, stop), b=part_of(node.b, 0, start, stop))
        return replace(node, a=part_of(node.a, 0, start, stop), out=part_of(node.out, 0, start, stop))

    def _reduce_privately(self, target: Memlet, ufunc: str) -> None:
        """Make the node update a partial result of the rank's own, which is combined and delivered after it."""
        rewriter, node, dtype = self._rewriter, self._node, self._layouts.data[target.container].dtype
        partial = rewriter.array("partial", dtype, target.shape)
        own = whole(partial)
        if isinstance(node, Product):
            self._node = replace(node, out=own, accumulate=True)
        else:
            if not target.shape:  # In a scalar, the sum stays in a register.
                own = rewriter.scalar("partial", dtype)
                self.after.append(rewriter.store(whole(partial), own))
            body = redirect(node.body, target.container, lambda memlet: own.at(memlet.subset[: len(target.shape)]))
            self._node = replace(node, body=body)
        self.before += partial, rewriter.fill(own, neutral(ufunc, dtype))
        overwrites = isinstance(node, Product) and not node.accumulate
        deliver = rewriter.fill(target, whole(partial), None if overwrites else ufunc)
        if target.subset and not target.shape:  # An element that no iteration stores to may not exist.
            deliver = rewriter.branch(rewriter.in_bounds(target), deliver)
        self.after += *self._messages.reduce(target.container, partial, ufunc), deliver
