"""The nodes that communicate in a distributed program: transfers of rows, reductions and broadcasts."""

from collections.abc import Iterable
from typing import NamedTuple

from mpi4py import MPI

from sdfgjit.errors import SourceLine
from sdfgjit.ir.expr import INT64
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Node
from sdfgjit.passes.primitives.rewriter import Rewriter, element, whole
from sdfgjit_mpi.nodes import Word, native_call
from sdfgjit_mpi.passes import tuning
from sdfgjit_mpi.passes.layouts import Layouts
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.runtime import transfers
from sdfgjit_mpi.runtime.handles import SLOTS, WORLD, operation_slot
from sdfgjit_mpi.runtime.routines import Routine, routine

# Arrays, each with the rows that every rank is to get.
Fetches = list[tuple[str, Span]]


class Message(NamedTuple):
    """What the report says of a call: a transfer of a span, or else a reduction of `volume` elements."""

    container: str
    span: Span | None
    to_owners: bool = False
    volume: Index = ZERO


class Messages:
    """The maker of one program's calls to MPI. `setup` goes first, and defines the symbols `rank` and `size`."""

    def __init__(self, layouts: Layouts, names: Names) -> None:
        self._layouts, self._names = layouts, names
        self.described: dict[Node, Message] = {}
        rewriter = Rewriter(names, {})
        self.rank, self.size = self._query("rank", rewriter), self._query("size", rewriter)
        # A count, and then a request to send and one to receive for each transfer and rank.
        requests = rewriter.array("requests", INT64, [self.size * (2 * tuning.MAX_TRANSFERS) + 1])
        self._requests = whole(requests)
        self.setup: Body = (*rewriter.preamble, requests, rewriter.store(element(requests, 0), 0))

    def transfer(self, fetches: Fetches, line: SourceLine | None, to_owners: bool = False) -> Body:
        """Return the calls that move each span's rows from their owners, or back to them, and wait for that."""
        return sum((self.start(each, line, to_owners) + self.finish(line) for each in self.rounds(fetches)), ())

    def rounds(self, fetches: Fetches) -> list[Fetches]:
        """Return the fetches in groups that may be under way together, since they share no memory."""
        rounds: list[dict[str, tuple[str, Span]]] = []
        for name, span in fetches:
            memory = self._layouts.leader(name)
            chosen = next((each for each in rounds if memory not in each and len(each) < tuning.MAX_TRANSFERS), {})
            if not chosen:
                rounds.append(chosen)
            chosen[memory] = name, span
        return [list(each.values()) for each in rounds]

    def start(self, fetches: Fetches, line: SourceLine | None, to_owners: bool = False) -> Body:
        """Return the calls that begin one round of transfers."""
        started: Body = ()
        for name, span in fetches:
            array, owned = self._layouts.whole(name), Span.owned(self._layouts.rows(name))
            had, needed = (span, owned) if to_owners else (owned, span)
            words: tuple[Word, ...] = self._requests, array, self._layouts.row_bytes(name), *had.words, *needed.words
            started += self._call(transfers.START, words, (self._requests, array), line)
            self.described[started[-1]] = Message(name, span, to_owners)
        return started

    def finish(self, line: SourceLine | None) -> Body:
        """Return the call that waits for the transfers that have begun."""
        return self._call(transfers.FINISH, [self._requests], [self._requests], line)

    def reduce(self, target: str, partial: Alloc, ufunc: str) -> Body:
        """Return the call that combines all ranks' partial results for `target`, in place."""
        array, dtype = whole(partial), partial.data.dtype
        words = int(MPI.IN_PLACE), array, array.volume, SLOTS[dtype], operation_slot(ufunc, dtype), SLOTS[WORLD]
        call = self._call(routine("Allreduce"), words, [array], partial.line)
        self.described[call[-1]] = Message(target, None, volume=array.volume)
        return call

    def broadcast(self, panel: Alloc, root: Index) -> Body:
        array = whole(panel)
        words = array, array.volume, SLOTS[panel.data.dtype], root, SLOTS[WORLD]
        return self._call(routine("Bcast"), words, [array], panel.line)

    def _query(self, name: str, rewriter: Rewriter) -> Index:
        call, (value,) = native_call(routine(f"Comm_{name}"), [SLOTS[WORLD]], self._names, is_visible=False)
        rewriter.preamble += call
        return rewriter.define(name, value)

    def _call(self, called: Routine, words: Iterable[Word], stores: Iterable[Memlet], line: SourceLine | None) -> Body:
        """Return a call with no visible effect: all ranks can run the function again, whatever they have exchanged."""
        is_blocking = called not in (transfers.START, transfers.FINISH)
        return native_call(called, words, self._names, stores, is_blocking, line, is_visible=False)[0]
