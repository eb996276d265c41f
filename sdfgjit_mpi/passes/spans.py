"""Which iterations a rank runs, and which rows of an array it then touches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sdfgjit.analysis.accesses import Access
from sdfgjit.analysis.piecewise import clamp_sides, step_argument
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.expr import Expr, equal, index_value, select, select_index
from sdfgjit.ir.index import ONE, ZERO, Function, Index, as_index, maximum, minimum, symbol, symbols_of
from sdfgjit_mpi.passes import tuning


@dataclass(frozen=True)
class Share:
    """A division of the iterations from `start` to `stop` among the ranks.

    Iteration `i` goes to the rank that owns row `i + shift` of `extent` rows. The outermost ranks also take the
    iterations that lie beyond the rows.
    """

    extent: Index
    shift: Index
    start: Index
    stop: Index

    def first(self, rank: Index, size: Index) -> Expr:
        """Return a rank's first iteration. It must agree with runtime/transfers.ll."""
        clamped = maximum(minimum(self.extent * rank // size - self.shift, self.stop), self.start)
        later = select_index(equal(rank, size), self.stop, clamped)
        return select(equal(rank, 0), index_value(self.start), later)


@dataclass(frozen=True)
class Span:
    """The rows that each rank touches: for its iteration `i`, from `scale * i + low` up to `scale * i + high`.

    With a scale of 0, all ranks touch the same rows.
    """

    share: Share
    scale: int
    low: Index
    high: Index

    @staticmethod
    def owned(rows: Index) -> Span:
        """Return the span of each rank's own block."""
        return Span(Share(rows, ZERO, ZERO, rows), 1, ZERO, ONE)

    @staticmethod
    def for_all(low: Index, high: Index) -> Span:
        return Span(Share(ZERO, ZERO, ZERO, ZERO), 0, low, high)

    @staticmethod
    def whole(rows: Index) -> Span:
        return Span.for_all(ZERO, rows)

    @property
    def words(self) -> tuple[Index, ...]:
        """The span as arguments of the routine that transfers rows."""
        share = self.share
        return share.extent, share.shift, share.start, share.stop, as_index(self.scale), self.low, self.high

    @property
    def symbols(self) -> frozenset[str]:
        return symbols_of(self.words)

    def is_owned(self, rows: Index) -> bool:
        return (self.share.extent, self.scale, self.low, self.high) == (rows, 1, self.share.shift, self.low + 1)

    def is_whole(self, rows: Index) -> bool:
        return (self.scale, self.low, self.high) == (0, ZERO, rows)


def spans_of(
    row: Index, access: Access, rows: Index, unknown: frozenset[str], split: tuple[str, Share] | None = None
) -> Iterator[Span]:
    """Yield spans that cover an access at the index `row`, in an array of so many `rows`.

    `split` has the symbol of a scope around the access whose iterations are shared, and their share. No span uses the
    `unknown` symbols.
    """
    ranges = access.domain
    name, share = split or ("", None)
    inner = [each for each in ranges if each.symbol != name]
    for case in _cases(row, name):
        limits = [bound(case, inner, upper, unknown - {name}) for upper in (False, True)]
        match [limit and limit.coefficient(name) for limit in limits]:
            case [Index(is_constant=True) as slope, other] if share and slope is other and slope.offset > 0:
                low, high = (limit - slope * symbol(name) for limit in limits if limit)
                yield Span(share, slope.offset, low, high + 1)
            case _:
                least, most = (bound(case, ranges, upper, unknown) for upper in (False, True))
                yield Span.for_all(least or ZERO, most + 1 if most else rows)


def merged(spans: Iterable[Span], rows: Index) -> list[Span]:
    """Return the spans, with those that nearly coincide made into one."""
    found: list[Span] = []
    for span in dict.fromkeys(spans):
        if span.is_whole(rows):
            return [span]
        for position, other in enumerate(found):
            gaps = span.low - other.low, span.high - other.high
            is_near = all(gap.is_constant and abs(gap.offset) <= tuning.MAX_ROW_GAP for gap in gaps)
            if is_near and (span.share, span.scale) == (other.share, other.scale):
                found[position] = replace(span, low=minimum(span.low, other.low), high=maximum(span.high, other.high))
                break
        else:
            found.append(span)
    return found


def _cases(row: Index, name: str) -> list[Index]:
    """Return the linear pieces of an index that wraps around or stops at an edge as the symbol `name` moves."""
    cases, pending = list[Index](), [row]
    while pending and len(cases) + len(pending) <= tuning.MAX_INDEX_CASES:
        index = pending.pop()
        functions = (f for monomial, _ in index.terms for f in monomial if isinstance(f, Function))
        for function in functions:
            if pieces := _pieces(function, name):
                pending += (index.with_functions({function: piece}.get) for piece in pieces)
                break
        else:
            cases.append(index)
    return [row] if pending else cases


def _pieces(function: Function, name: str) -> tuple[Index, ...]:
    """Return the values that a step or a clamp switches between as the symbol moves; none for any other function."""
    if name not in function.left.symbols | function.right.symbols:
        return ()
    return (ZERO, ONE) if step_argument(function) else clamp_sides(function, name) or ()
