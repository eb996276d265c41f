"""Counts a mask and visits the elements that it keeps. For a visit the mask is packed, 64 elements to a word."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

import numpy as np

from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.values import ArrayValue, Element, Position
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import INT64, Expr, Read, at_most, cast, constant, index_value, negation, operation
from sdfgjit.ir.index import ONE, Index, as_index

_WIDTH = 64
_WORD = np.dtype(np.uint64)


def _bit_count(word: Expr) -> Expr:
    return cast(operation("bitwise_count", np.dtype(np.uint8), word), INT64)


class CountedMask:
    """A mask whose `count` of kept elements has been emitted. Two with the same `identity` have equal elements."""

    def __init__(
        self, b: Builder, identity: object, shape: Sequence[Index], order: Sequence[int], keep: Element
    ) -> None:
        self.identity, self.keep = identity, keep
        total = b.variable(constant(0, INT64), "count")
        # A plain count fuses with its neighbours. The first visit replaces it by one that also packs.
        self._counting = b.reserve()
        with b.into(self._counting), b.nest(shape, order) as position:
            b.emit(nodes.Tasklet(total, cast(keep(position), INT64), "add"))
        self._plain_counting = self._counting.tail(0)
        self._visits: list[tuple[Draft, str]] = []
        with b.into() as self._packing:
            self._words = b.allocate(_WORD, [*shape[:-1], (shape[-1] + (_WIDTH - 1)) // _WIDTH], hint="words")
            with b.nest(self._words.shape) as place:
                word = self._packed(b, place, shape[-1])
                b.emit(nodes.Tasklet(self._words.stored[0].at(place), word))
                b.emit(nodes.Tasklet(total, _bit_count(word), "add"))
        self.count = b.load_index(Read(INT64, total), "count", EXTENT_RANGE)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CountedMask) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def _packed(self, b: Builder, place: Position, length: Index) -> Expr:
        """The word that has a bit for each of 64 elements of a row of this length."""
        word, first = b.variable(constant(0, _WORD), "word"), place[-1] * _WIDTH
        # A whole word has a loop of its own, whose constant length lets it be unrolled into vectors.
        is_whole = at_most(first + _WIDTH, length)
        for condition, width in ((is_whole, as_index(_WIDTH)), (negation(is_whole), length - first)):
            with b.when(condition), b.nest([width]) as (bit,):
                kept = cast(self.keep([*place[:-1], first + bit]), _WORD)
                shifted = operation("left_shift", _WORD, kept, cast(index_value(bit), _WORD))
                b.emit(nodes.Tasklet(word, shifted, "bitwise_or"))
        return Read(_WORD, word)

    def _first_slots(self, b: Builder) -> ArrayValue:
        """An array with the number of elements that are kept before each word."""
        key = "slots", self._words
        slots: ArrayValue | None = b.recall(key)
        if slots is None:
            slots, so_far = b.allocate(INT64, self._words.shape, hint="slots"), b.variable(constant(0, INT64), "filled")
            with b.nest(slots.shape, kind=nodes.Loop) as place:
                b.emit(nodes.Tasklet(slots.stored[0].at(place), Read(INT64, so_far)))
                own = _bit_count(self._words.reader()(place))
                b.emit(nodes.Tasklet(so_far, operation("add", INT64, Read(INT64, so_far), own)))
            b.remember(key, slots)
        return slots

    @contextmanager
    def each_kept(self, b: Builder, target: str) -> Iterator[tuple[Index, Position]]:
        """Independent iterations that fill `target`. Gives each kept element's rank among them, and its position."""
        b.will_change(self._counting)
        b.will_change(self)
        self._counting.replace_with(self._packing)
        b.late_fixups.append(self._unpack_unless_read)
        start = b.checkpoint()
        with self._visit(b) as found:
            yield found
        self._visits = [*self._visits, (b.draft.include(start.cut()), target)]

    def _unpack_unless_read(self, read: Set[str]) -> None:
        """Go back to the plain count if the program reads no compacted array.

        `x = a[mask]` is stored because it is named, but `x.mean()` needs only the count.
        """
        if read.isdisjoint(target for _, target in self._visits):
            self._counting.replace_with(self._plain_counting)
            for visit, _ in self._visits:
                visit.replace_with(Draft())

    @contextmanager
    def _visit(self, b: Builder) -> Iterator[tuple[Index, Position]]:
        """A map over the words, around a loop over each word's set bits, lowest first."""
        slots = self._first_slots(b)
        with b.nest(slots.shape) as place:
            rest = Read(_WORD, b.variable(self._words.reader()(place), "rest"))
            first = b.load_index(slots.reader()(place), "slot", EXTENT_RANGE)
            with b.nest([b.load_index(_bit_count(rest), "kept", (0, _WIDTH))], kind=nodes.Loop) as (rank,):
                lowered = operation("subtract", _WORD, rest, cast(index_value(ONE), _WORD))
                below = operation("bitwise_and", _WORD, lowered, operation("invert", _WORD, rest))
                bit = b.load_index(_bit_count(below), "bit", (0, _WIDTH - 1))
                b.emit(nodes.Tasklet(rest.memlet, operation("bitwise_and", _WORD, rest, lowered)))
                yield first + rank, [*place[:-1], place[-1] * _WIDTH + bit]
