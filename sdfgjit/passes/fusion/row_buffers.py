"""RowBuffers: only a few rows of the temporaries between stencils are kept, so that they stay in the cache.

Each thread takes a *band* of rows and moves down it in *strips*. The producers run a few rows ahead of the consumers,
into a *window* whose last rows are carried over to the next strip. The rows around the bands' borders, the *seams*, are
produced first, since a neighbouring band may overwrite their inputs. Only narrow bands compute any element twice.

    alloc old: float64[n, m]          ->    if the arrays outgrow the cache:
    map i: old[i] = u[i]                      map seam on threads:  old.seams[...] = u[rows around a border]
    map i: u[i] = f(old[i - 1:i + 2])         map band on threads:
                                                loop strip:
                                                  map row in the strip, one ahead:  old.window[...] = u[row]
                                                  map row in the strip:  u[row] = f(old.window[...])
                                                  the window's last rows move to its front
                                            else:  as before
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.bodies import map_nest, outermost_maps, redirect, spliced
from sdfgjit.ir.data import axis_order
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import Index, as_index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.fusion.row_windows import Chain, as_chain
from sdfgjit.passes.fusion.stages import bytes_per_row, on_rows, row_axis
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.rewriter import Rewriter
from sdfgjit.passes.primitives.scopes import Outside, private_copy
from sdfgjit.passes.threads.parallelization import on_threads


def buffer_rows(context: PassContext) -> SDFG:
    """The pass RowBuffers."""
    # What a map allocates is a slice already.
    pinned = context.addressed | allocated_in(outermost_maps(context.sdfg.body))

    def rewrite(body: Body, outside: Outside) -> Body:
        lifetimes, replaced = _lifetimes(body, outside, pinned, context), dict[int, Body]()
        done = 0  # What stands before this position has become part of a rolling form, or precedes one.
        for first in lifetimes:
            for start, stop, inside in _stretches(first, lifetimes) if first.start >= done else ():
                allocations = [each.allocation for each in inside]
                with context.attempt(first.allocation):
                    stretch = tuple(node for node in body[start:stop] if node not in allocations)
                    chain = as_chain(stretch, frozenset(each.container for each in allocations), context)
                    replaced |= dict.fromkeys((*(each.position for each in inside), *range(start, stop)), ())
                    replaced[start], done = (*chain.hoisted, *_Rolling(chain, context).either_way(allocations)), stop
                    break
        return spliced(body, replaced)

    return context.rewrite_bodies(rewrite, holding=Alloc)


class _Lifetime(NamedTuple):
    """The positions over which an array is in use, and that of its allocation."""

    start: int
    stop: int
    position: int
    allocation: Alloc


def _lifetimes(body: Body, outside: Outside, pinned: frozenset[str], context: PassContext) -> list[_Lifetime]:
    """The lifetimes of the arrays that are long and whose users are bound by memory, by their starts."""
    uses, found = context.uses(body), []
    for position, node in enumerate(body):
        if not isinstance(node, Alloc) or (name := node.container) in outside or name in pinned:
            continue
        data, positions = node.data, uses.positions(name)
        if len(positions) > 1 and data.shape and not data.shape[row_axis(data)].is_constant:
            if all(isinstance(user, (Map, Tasklet)) and not user.contains(Loop, While) for user in uses.users(name)):
                found.append(_Lifetime(positions[0], positions[-1] + 1, position, node))
    return sorted(found)


def _stretches(first: _Lifetime, lifetimes: list[_Lifetime]) -> Iterator[tuple[int, int, list[_Lifetime]]]:
    """Stretches of the body from an array's first use, longest first, each with the arrays that live only there."""
    start, stops, limit = first.start, [first.stop], first.start + tuning.ROW_BUFFER_MAX_NODES
    near = lifetimes[bisect_left(lifetimes, (start,)) : bisect_left(lifetimes, (limit,))]
    for each in near:
        if each.start < stops[-1] < each.stop:
            stops.append(each.stop)
    for stop in reversed(stops):
        if stop <= limit:
            yield start, stop, sorted((each for each in near if each.stop <= stop), key=lambda each: each.position)


class _Rows(NamedTuple):
    """Some rows of a temporary, held in another array at their own row plus `shift`."""

    holder: Alloc
    shift: Index

    def element(self, original: Memlet) -> Memlet:
        """The holder's element that stands for one of the temporary."""
        subset = list(original.subset)
        subset[row_axis(self.holder.data)] += self.shift
        return Memlet.element(self.holder.container, subset)


class _Rolling:
    """Builds the nodes that run a chain through rolling windows."""

    def __init__(self, chain: Chain, context: PassContext) -> None:
        self.chain, self.context, self.names, self.line = chain, context, context.names, chain.consumers[0].line
        self.outer, self.inside = context.rewriter(self.line), context.rewriter(self.line)
        self.low = self.outer.define("low", reduce(minimum, (stage.start for stage in chain.consumers)))
        self.span = self.outer.define("span", reduce(maximum, (stage.stop for stage in chain.consumers)) - self.low)
        row_bytes = self.outer.define("row_bytes", bytes_per_row([*chain.producers, *chain.consumers], context.data))
        threads, cache_bytes = symbol(THREADS), context.machine.l2_bytes
        width = max(1, *(window.width for window in chain.windows.values()))

        outgrows_cache = at_most(threads * cache_bytes // row_bytes + 1, self.span)
        self.is_large = all_of(outgrows_cache, at_most(threads * tuning.ROW_BUFFER_WIDTHS_PER_BAND * width, self.span))
        fitting_bands = threads + self.span // (tuning.ROW_BUFFER_WIDTHS_PER_EXTRA_BAND * width)
        bands = minimum(minimum(threads * tuning.ROW_BUFFER_BANDS_PER_THREAD, fitting_bands), tuning.MAX_CHUNKS)
        self.bands = self.inside.define("bands", bands)
        fitting_rows = as_index(cache_bytes // tuning.ROW_BUFFER_L2_DIVISOR) // row_bytes
        self.height = self.inside.define("height", maximum(fitting_rows, tuning.ROW_BUFFER_WIDTHS_PER_STRIP * width))

        widths = {name: window.width for name, window in chain.windows.items()}
        self.windows = {name: self._buffer(name, "window", self.height + rows) for name, rows in widths.items()}
        borders = self.bands + 1
        self.seams = {name: self._buffer(name, "seams", borders * rows) for name, rows in widths.items() if rows}

    def either_way(self, allocations: list[Alloc]) -> Body:
        """The branch between the rolling form and, for small arrays, the chain with its whole temporaries."""
        seam, band = self.outer.symbol("seam"), self.outer.symbol("band")
        bands = on_threads(self._band(band), band, self.bands, self.chain.reductions, self.context)
        seams = on_threads(self._seam(seam), seam, self.bands + 1, {}, self.context) if self.seams else ()
        rolling = (*self.inside.preamble, *self.seams.values(), *seams, *bands)
        choice = self.outer.branch(self.is_large, *rolling, otherwise=(*allocations, *self.chain.originals))
        return *self.outer.preamble, choice

    def _seam(self, seam: Index) -> Body:
        """The nodes that produce the rows around the top of one band."""
        rewriter = self.outer.with_own_preamble()
        border = self._border(seam, rewriter)
        held = self._in_seam(seam, border)
        windows = ((stage, self.chain.window_of(stage)) for stage in self.chain.producers)
        stages = [self._part(stage, border + w.low, border + w.high, held) for stage, w in windows if w.width]
        return (*rewriter.preamble, *stages)

    def _band(self, band: Index) -> Body:
        """The nodes that run the chain over one band, a strip at a time."""
        outer, inner = self.outer.with_own_preamble(), self.outer.with_own_preamble()
        top, bottom = self._border(band, outer), self._border(band + 1, outer)
        strips, rows = split(Loop("row", top, bottom, (), line=self.line), self.height, self.names.fresh("strip"))
        start = inner.define("start", rows.start)
        stop = inner.define("stop", minimum(start + self.height, bottom))
        opening, held, following = (self._in_windows(row) for row in (top, start, stop))
        above, below = self._in_seam(band, top), self._in_seam(band + 1, bottom)
        entry: list[Node] = []
        body: list[Node] = []
        carry: list[Node] = []
        for name in self.seams:
            low, high = self.chain.windows[name]
            entry.append(self._copy(name, above[name], opening[name], top + low, top + high))
            body.append(self._copy(name, below[name], held[name], maximum(start + high, bottom + low), stop + high))
            carry.append(self._copy(name, held[name], following[name], stop + low, stop + high))
        for stage in self.chain.producers:
            low, high = self.chain.window_of(stage)
            body.append(self._part(stage, start + high, minimum(stop + high, bottom + low), held))
        body += [self._part(stage, start, stop, held) for stage in self.chain.consumers]
        if carry:
            # Every strip but the last is taller than a window is wide, so the rows that are carried do not overlap.
            body.append(Branch(at_most(stop + 1, bottom), tuple(carry), line=self.line))
        return (*outer.preamble, *self.windows.values(), *entry, replace(strips, body=(*inner.preamble, *body)))

    def _border(self, band: Index, rewriter: Rewriter) -> Index:
        """The first row of a band."""
        return rewriter.define("border", self.low + self.span * band // self.bands)

    def _in_seam(self, seam: Index, border: Index) -> dict[str, _Rows]:
        """Where each temporary's rows around a border are held."""
        windows = self.chain.windows
        return {n: _Rows(each, seam * windows[n].width - border - windows[n].low) for n, each in self.seams.items()}

    def _in_windows(self, start: Index) -> dict[str, _Rows]:
        """Where each temporary's rows are held during the strip that begins at `start`."""
        return {name: _Rows(each, -start - self.chain.windows[name].low) for name, each in self.windows.items()}

    def _buffer(self, name: str, role: str, rows: Index) -> Alloc:
        """The allocation of an array that is like a temporary, with another number of rows."""
        data = self.context.data[name]
        shape = [rows if axis == row_axis(data) else extent for axis, extent in enumerate(data.shape)]
        return self.outer.array(f"{name}.{role}", data.dtype, shape, axis_order(data))

    def _part(self, stage: Map, start: Index, stop: Index, held: Mapping[str, _Rows]) -> Node:
        """A copy of a stage for some rows, which finds the temporaries where they are `held`."""
        body = private_copy(stage.body, {}, self.chain.private & stage.touches, self.names)
        for name, rows in held.items():
            body = redirect(body, name, rows.element)
        return on_rows(replace(stage, body=body), start, stop)

    def _copy(self, name: str, source: _Rows, target: _Rows, start: Index, stop: Index) -> Node:
        """The maps that copy some rows of a temporary from one holder to another."""
        data = target.holder.data
        position = [self.outer.symbol("i") for _ in data.shape]
        element, (axis, *others) = Memlet.element(name, position), data.order
        store = self.outer.store(target.element(element), source.element(element))
        row = map_nest([position[k] for k in others], [data.shape[k] for k in others], store)
        return Map(str(position[axis]), start, stop, (row,), line=self.line)
