"""Keeps only a few rows of the temporaries between stencils, such as `old = u.copy()`, so that they stay in the cache.

Each thread takes a band of rows and moves down it in strips. The producers run a few rows ahead of the consumers, into
a window whose last rows are carried over to the next strip. The rows around the bands' borders, the seams, are produced
first, since a neighbouring band may overwrite their inputs. No element is computed twice, other than in narrow bands.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.dependence import Dependences, touched
from sdfgjit.ir.bodies import map_nest, redirect
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Read, all_of, at_most
from sdfgjit.ir.index import ZERO, Index, as_index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Loop, Map, Node, Tasklet, While
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.fusion.row_windows import Chain, legal_chain
from sdfgjit.passes.fusion.stages import bytes_per_row, row_axis
from sdfgjit.passes.primitives.scopes import Definitions, Outside, addressed, inside_maps, private_copy, rewrite_scopes
from sdfgjit.passes.target import Target
from sdfgjit.passes.threads.parallelization import MOST_CHUNKS, privatized

_LONGEST_STRETCH = 20
_BANDS_PER_THREAD = 4


def buffer_rows(sdfg: SDFG, target: Target) -> SDFG:
    dependences = Dependences(sdfg)
    # What a map allocates is a slice already.
    in_maps = {node.container for node in inside_maps(sdfg) if isinstance(node, Alloc)}
    pinned = addressed(sdfg) | in_maps

    def rewrite(body: Body, outside: Outside) -> Body:
        for allocation in [node for node in body if isinstance(node, Alloc)]:
            for start, stop, allocations in _candidates(body, allocation, outside | pinned):
                stretch = tuple(node for node in body[start:stop] if node not in allocations)
                chain = legal_chain(stretch, frozenset(each.container for each in allocations), sdfg, dependences)
                if chain:
                    before = (node for node in body[:start] if node not in allocations)
                    body = (*before, *chain.hoisted, *_either_way(chain, allocations, sdfg, target), *body[stop:])
                    break
        return body

    return rewrite_scopes(sdfg, rewrite)


def is_worthwhile(allocation: Alloc, users: Sequence[Node]) -> bool:
    """Its users must be bound by memory. Whether it outgrows the cache is tested at run time."""
    shape = allocation.data.shape
    is_long = bool(shape) and not shape[row_axis(allocation.data)].is_constant
    return is_long and not any(user.contains(Loop, While) for user in users)


def _span(body: Body, allocation: Alloc) -> tuple[int, int] | None:
    name = allocation.container
    uses = [k for k, user in enumerate(body) if user is not allocation and (name in user.reads or name in user.writes)]
    users = [body[k] for k in uses]
    if len(uses) > 1 and all(isinstance(user, (Map, Tasklet)) for user in users) and is_worthwhile(allocation, users):
        return uses[0], uses[-1] + 1
    return None


def _candidates(body: Body, first: Alloc, pinned: frozenset[str]) -> Iterator[tuple[int, int, list[Alloc]]]:
    """Stretches of the body from the first use of an array, longest first, with the arrays that live only there."""
    if first.container in pinned or first not in body or not _span(body, first):
        return
    allocations = (node for node in body if isinstance(node, Alloc) and node.container not in pinned)
    spans = {node: span for node in allocations if (span := _span(body, node))}
    start, stop = spans[first]
    stops = [stop]
    for begin, end in sorted(spans.values()):
        if start <= begin < stops[-1] < end:
            stops.append(end)
    for stop in reversed(stops):
        if stop - start <= _LONGEST_STRETCH:
            yield start, stop, [node for node, (begin, end) in spans.items() if start <= begin and end <= stop]


def _either_way(chain: Chain, allocations: list[Alloc], sdfg: SDFG, target: Target) -> Body:
    line, threads = chain.consumers[0].line, symbol(THREADS)
    outer, inside = Definitions(sdfg.names, line), Definitions(sdfg.names, line)
    low = outer.define("low", reduce(minimum, (stage.start for stage in chain.consumers)))
    span = outer.define("span", reduce(maximum, (stage.stop for stage in chain.consumers)) - low)
    row_bytes = outer.define("row_bytes", maximum(bytes_per_row([*chain.producers, *chain.consumers], sdfg.data), 1))
    least = 4 * max(1, *(window.width for window in chain.windows.values()))
    bands = inside.define(
        "bands", minimum(minimum(threads * _BANDS_PER_THREAD, span // (4 * least) + threads), MOST_CHUNKS)
    )
    height = inside.define("height", maximum(as_index(target.l2_bytes // 4) // row_bytes, least // 2))
    is_large = all_of(at_most(threads * target.l2_bytes // row_bytes + 1, span), at_most(threads * least, span))
    rolling = _Rolling(chain, sdfg, low, span, bands, height).body()
    return (*outer.nodes, Branch(is_large, (*inside.nodes, *rolling), (*allocations, *chain.originals), line=line))


class _Rows:
    """Consecutive rows of a temporary from `first` on, held in another array from its row `offset` on."""

    def __init__(self, allocation: Alloc, first: Index, offset: Index = ZERO) -> None:
        self.allocation, self._shift = allocation, offset - first

    def element(self, original: Memlet) -> Memlet:
        axis, subset = row_axis(self.allocation.data), list(original.subset)
        subset[axis] += self._shift
        return Memlet.element(self.allocation.container, subset)


class _Rolling:
    def __init__(self, chain: Chain, sdfg: SDFG, low: Index, span: Index, bands: Index, height: Index) -> None:
        self.chain, self.data, self.names, self.line = chain, sdfg.data, sdfg.names, chain.consumers[0].line
        self.low, self.span, self.bands, self.height = low, span, bands, height
        self.windows = {name: self._buffer(name, "window", height + w.width) for name, w in chain.windows.items()}
        self.seams = {
            name: self._buffer(name, "seams", (bands + 1) * w.width) for name, w in chain.windows.items() if w.width
        }

    def body(self) -> Body:
        seam, band = (symbol(self.names.fresh(hint)) for hint in ("seam", "band"))
        before, sweep, after = privatized(
            self._band(band), self.chain.reductions, band, self.bands, self.data, self.names
        )
        seams = [Map(str(seam), ZERO, self.bands + 1, self._seam(seam), True, line=self.line)] if self.seams else []
        bands = Map(str(band), ZERO, self.bands, sweep, True, line=self.line)
        return (*self.seams.values(), *seams, *before, bands, *after)

    def _seam(self, seam: Index) -> Body:
        definitions = Definitions(self.names, self.line)
        border = self._border(seam, definitions)
        held = self._in_seam(seam, border)
        windows = ((stage, self.chain.window_of(stage)) for stage in self.chain.producers)
        stages = [self._part(stage, border + w.low, border + w.high, held) for stage, w in windows if w.width]
        return (*definitions.nodes, *stages)

    def _band(self, band: Index) -> Body:
        outer, inner = Definitions(self.names, self.line), Definitions(self.names, self.line)
        top, bottom = self._border(band, outer), self._border(band + 1, outer)
        strip, windows = symbol(self.names.fresh("strip")), self.chain.windows
        start = inner.define("start", top + strip * self.height)
        stop = inner.define("stop", minimum(start + self.height, bottom))
        opening, held, following = (self._in_windows(row) for row in (top, start, stop))
        above, below = self._in_seam(band, top), self._in_seam(band + 1, bottom)
        entry: list[Node] = []
        body: list[Node] = []
        carry: list[Node] = []
        for name in self.seams:
            low, high = windows[name]
            entry.append(self._copy(name, above[name], opening[name], top + low, top + high))
            body.append(self._copy(name, below[name], held[name], maximum(start + high, bottom + low), stop + high))
            carry.append(self._copy(name, held[name], following[name], stop + low, stop + high))
        for stage in self.chain.producers:
            low, high = self.chain.window_of(stage)
            body.append(self._part(stage, start + high, minimum(stop + high, bottom + low), held))
        body += [self._part(stage, start, stop, held) for stage in self.chain.consumers]
        # Every strip but the last is taller than a window is wide, so the rows that are carried do not overlap.
        body += [Branch(at_most(stop + 1, bottom), tuple(carry), line=self.line)] if carry else []
        count = (bottom - top + self.height - 1) // self.height
        strips = Loop(str(strip), ZERO, count, (*inner.nodes, *body), line=self.line)
        return (*outer.nodes, *self.windows.values(), *entry, strips)

    def _border(self, band: Index, definitions: Definitions) -> Index:
        return definitions.define("border", self.low + self.span * band // self.bands)

    def _in_seam(self, seam: Index, border: Index) -> dict[str, _Rows]:
        windows = self.chain.windows
        return {n: _Rows(each, border + windows[n].low, seam * windows[n].width) for n, each in self.seams.items()}

    def _in_windows(self, start: Index) -> dict[str, _Rows]:
        return {name: _Rows(each, start + self.chain.windows[name].low) for name, each in self.windows.items()}

    def _buffer(self, name: str, role: str, rows: Index) -> Alloc:
        data = self.data[name]
        assert isinstance(data, Array)
        shape = [rows if axis == row_axis(data) else extent for axis, extent in enumerate(data.shape)]
        return Alloc(self.names.fresh(f"{name}.{role}"), Array.dense(data.dtype, shape, data.order), line=self.line)

    def _part(self, stage: Map, start: Index, stop: Index, held: Mapping[str, _Rows]) -> Node:
        body = private_copy(stage.body, {}, self.chain.private & touched(stage.body), self.names)
        for name, rows in held.items():
            body = redirect(body, name, rows.element)
        start, stop = maximum(start, stage.start), minimum(stop, stage.stop)
        if any(stage.symbol in node.symbols for node in body):
            return replace(stage, start=start, stop=stop, body=body)
        return Branch(at_most(start + 1, stop), body, line=stage.line)

    def _copy(self, name: str, source: _Rows, target: _Rows, start: Index, stop: Index) -> Node:
        data = target.allocation.data
        position = [symbol(self.names.fresh("i")) for _ in data.shape]
        element, (axis, *others) = Memlet.element(name, position), data.order
        store = Tasklet(target.element(element), Read(data.dtype, source.element(element)), line=self.line)
        row = map_nest([position[k] for k in others], [data.shape[k] for k in others], store)
        return Map(str(position[axis]), start, stop, (row,), line=self.line)
