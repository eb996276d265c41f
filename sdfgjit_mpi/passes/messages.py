"""Writes the communication of a distributed program."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mpi4py import MPI

from sdfgjit.errors import SourceLine
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import INT64, constant
from sdfgjit.ir.index import ZERO, Index, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Node, Tasklet
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_mpi.nodes import Word, native_call
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.runtime import transfers
from sdfgjit_mpi.runtime.handles import SLOTS, WORLD, operation_slot
from sdfgjit_mpi.runtime.routines import Routine, routine

_MOST_TRANSFERS = 16
Fetches = list[tuple[str, Span]]


class Message(NamedTuple):
    """For the report: a transfer of a span, or else a reduction of so many elements."""

    container: str
    span: Span | None
    to_owners: bool = False
    volume: Index = ZERO


class Messages:
    def __init__(self, layouts: Layouts, names: Names) -> None:
        self._layouts, self._names = layouts, names
        self.described: dict[Node, Message] = {}
        start = Definitions(names, None)
        self.rank, self.size = (self._query(name, start) for name in ("rank", "size"))
        # A count, then a request to send and one to receive for each transfer and rank.
        pending = Alloc(names.fresh("requests"), Array.dense(INT64, [self.size * (2 * _MOST_TRANSFERS) + 1]))
        self._pending = Memlet.whole(pending.container, pending.data.shape)
        clear = Tasklet(Memlet.element(pending.container, [ZERO]), constant(0, INT64))
        self.setup: Body = (*start.nodes, pending, clear)

    def transfer(self, fetches: Fetches, line: SourceLine | None, to_owners: bool = False) -> Body:
        """Moves each span's rows from their owners, or back to them."""
        rounds = ((*self.start(each, line, to_owners), *self.finish(line)) for each in self.rounds(fetches))
        return sum(rounds, ())

    def rounds(self, fetches: Fetches) -> list[Fetches]:
        """Transfers that are under way together must not share memory."""
        rounds: list[dict[str, tuple[str, Span]]] = []
        for name, span in fetches:
            leader = self._layouts.leader(name)
            if not (open_rounds := [each for each in rounds if leader not in each and len(each) < _MOST_TRANSFERS]):
                rounds += (open_rounds := [{}])
            open_rounds[0][leader] = name, span
        return [list(each.values()) for each in rounds]

    def start(self, fetches: Fetches, line: SourceLine | None, to_owners: bool = False) -> Body:
        started: Body = ()
        for name, span in fetches:
            whole, owned = self._layouts.whole(name), Span.owned(self._layouts.rows(name))
            had, needed = (span, owned) if to_owners else (owned, span)
            words: tuple[Word, ...] = self._pending, whole, self._layouts.row_bytes(name), *had.words, *needed.words
            started += self._call(transfers.START, words, (self._pending, whole), line, is_blocking=False)
            self.described[started[-1]] = Message(name, span, to_owners)
        return started

    def finish(self, line: SourceLine | None) -> Body:
        return self._call(transfers.FINISH, (self._pending,), (self._pending,), line, is_blocking=False)

    def reduce(self, target: str, partial: Alloc, ufunc: str) -> Body:
        data = partial.data
        whole, operation = Memlet.whole(partial.container, data.shape), operation_slot(ufunc, data.dtype)
        words: tuple[Word, ...] = (
            int(MPI.IN_PLACE),
            whole,
            product(data.shape),
            SLOTS[data.dtype],
            operation,
            SLOTS[WORLD],
        )
        call = self._call(routine("Allreduce"), words, (whole,), partial.line)
        self.described[call[-1]] = Message(target, None, volume=whole.volume)
        return call

    def broadcast(self, panel: Alloc, root: Index) -> Body:
        whole = Memlet.whole(panel.container, panel.data.shape)
        words = whole, whole.volume, SLOTS[panel.data.dtype], root, SLOTS[WORLD]
        return self._call(routine("Bcast"), words, (whole,), panel.line)

    def _query(self, name: str, start: Definitions) -> Index:
        (call, check), (value,) = native_call(routine(f"Comm_{name}"), [SLOTS[WORLD]], self._names)
        start.nodes += [replace(call, is_visible=False), check]
        return start.define(name, value)

    def _call(
        self,
        called: Routine,
        words: Iterable[Word],
        stores: Sequence[Memlet],
        line: SourceLine | None,
        is_blocking: bool = True,
    ) -> Body:
        (call, check), _ = native_call(called, words, self._names, stores, is_blocking, line)
        # All ranks can run the function again in Python, whatever they have exchanged.
        return replace(call, is_visible=False), check
