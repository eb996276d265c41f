"""A rank's piece of a map or a product that is split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.dependence import private_to
from sdfgjit.ir.bodies import map_nest, nested_in, perfect_nest, redirect
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Expr, Read, all_of, at_most, constant, equal, index_value, select
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Branch, Loop, Map, Node, Tasklet
from sdfgjit.ir.resolution import neutral
from sdfgjit.ops.blas import Product
from sdfgjit.passes.primitives.scopes import Definitions, copy_into, private_copy
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.messages import Message, Messages
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.passes.splits import Split, part_of


class Piece:
    """`before` defines its iterations and clears its partial results, and `after` combines those of all ranks."""

    def __init__(self, split: Split, layouts: Layouts, messages: Messages, names: Names) -> None:
        self._split, self._layouts, self._messages, self._names = split, layouts, messages, names
        self._node, self._line = split.node, split.node.line
        self._definitions = Definitions(names, self._line)
        self.before, self.after = self._definitions.nodes, list[Node]()
        self._first = self._definitions.define("first", split.share.first(messages.rank, messages.size))
        self._stop = self._definitions.define("stop", split.share.first(messages.rank + 1, messages.size))
        for target, ufunc in split.reductions.items():
            self._reduce_privately(target, ufunc)

    def whole(self) -> Body:
        return (self._over(self._first, self._stop),)

    def around(self, wait: Body, halos: Mapping[str, Span]) -> Body:
        """First the iterations that read only the rank's own rows; once the halos are there, those at the ends."""
        assert isinstance(self._node, Map)
        rank, size, define = self._messages.rank, self._messages.size, self._definitions.define
        blocks = [(self._layouts.rows(name), span) for name, span in halos.items()]
        low = reduce(maximum, (rows * rank // size - span.low for rows, span in blocks), self._first)
        high = reduce(minimum, (rows * (rank + 1) // size - span.high + 1 for rows, span in blocks), self._stop)
        inside = define("inside", minimum(low, self._stop))
        outside = define("outside", maximum(high, inside))

        side, ends = symbol(self._names.fresh("side")), Definitions(self._names, self._line)
        start, stop = (
            ends.define(hint, select(equal(side, 0), index_value(lower), index_value(upper)))
            for hint, lower, upper in (("start", self._first, outside), ("stop", inside, self._stop))
        )
        scalars = [name for name in self._split.node.writes if not self._layouts.is_array(name)]
        end = private_copy((self._over(start, stop),), {}, private_to(self._node.body, scalars), self._names)
        return (
            self._over(inside, outside),
            *wait,
            Loop(str(side), ZERO, as_index(2), (*ends.nodes, *end), line=self._line),
        )

    def by_panels(self) -> Body:
        """Each rank in turn broadcasts its rows of the right factor, so that none holds them all."""
        product, messages, line = self._over(self._first, self._stop), self._messages, self._line
        assert isinstance(product, Product)
        turn, rows = symbol(self._names.fresh("turn")), Definitions(self._names, line)
        start, stop = (rows.define("row", product.b.shape[0] * k // messages.size) for k in (turn, turn + 1))
        own = part_of(product.b, 0, start, stop)
        panel = Alloc(self._names.fresh("panel"), Array.dense(product.dtype, own.shape), line=line)
        copy = Branch(equal(turn, messages.rank), (copy_into(panel, own, self._names),), line=line)
        columns, whole = part_of(product.a, 1, start, stop), Memlet.whole(panel.container, own.shape)
        step = replace(product, a=columns, b=whole, accumulate=True)
        body = *rows.nodes, panel, copy, *messages.broadcast(panel, turn), step
        turns = Loop(str(turn), ZERO, messages.size, body, line=line)
        messages.described[turns] = Message(product.b.container, Span.for_all(ZERO, product.b.shape[0]))
        clear = () if product.accumulate else (self._fill(product.out, constant(0, product.dtype)),)
        return *clear, turns

    def _over(self, start: Index, stop: Index) -> Node:
        node, level = self._node, self._split.level
        if isinstance(node, Map):
            maps = perfect_nest(node, Map)[0]
            return nested_in(maps[:level], (replace(maps[level], start=start, stop=stop),))[0]
        if level:
            return replace(node, a=part_of(node.a, 1, start, stop), b=part_of(node.b, 0, start, stop))
        return replace(node, a=part_of(node.a, 0, start, stop), out=part_of(node.out, 0, start, stop))

    def _reduce_privately(self, target: Memlet, ufunc: str) -> None:
        node, line, dtype = self._node, self._line, self._layouts.data[target.container].dtype
        partial = Alloc(self._names.fresh("partial"), Array.dense(dtype, target.shape), line=line)
        whole = own = Memlet.whole(partial.container, target.shape)
        wcr: str | None = ufunc
        if isinstance(node, Product):
            self._node, wcr = replace(node, out=whole, accumulate=True), ufunc if node.accumulate else None
        else:
            if not target.shape:  # In a scalar, the sum stays in a register.
                own = Memlet.element(self._names.fresh("partial"))
                self.after.append(Tasklet(whole, Read(dtype, own), line=line))
            (redirected,) = redirect((node,), target.container, lambda m: own.at(m.subset[: len(target.shape)]))
            assert isinstance(redirected, Map)
            self._node = redirected
        self.before += [partial, self._fill(own, neutral(ufunc, dtype))]
        position = self._position(target.shape)
        merge = Tasklet(target.at(position), Read(dtype, whole.at(position)), wcr, line=line)
        merging = map_nest(position, target.shape, merge)
        if target.subset and not target.shape:  # An element that no iteration stores to may not exist.
            pairs = zip(target.subset, self._layouts.data[target.container].shape, strict=True)
            exists = all_of(*(all_of(at_most(0, index), at_most(index + 1, extent)) for index, extent in pairs))
            merging = Branch(exists, (merging,), line=line)
        self.after += [*self._messages.reduce(target.container, partial, ufunc), merging]

    def _fill(self, target: Memlet, value: Expr) -> Node:
        position = self._position(target.shape)
        return map_nest(position, target.shape, Tasklet(target.at(position), value, line=self._line))

    def _position(self, shape: Sequence[Index]) -> list[Index]:
        return [symbol(self._names.fresh("i")) for _ in shape]
