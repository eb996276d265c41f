"""Turns a serial SDFG into the program of one rank.

Every rank addresses every array at its full size, and its own block of rows is always up to date. A split map writes
only those, which leaves the other rows *stale*. What is replicated writes on every rank, and so makes nothing stale.
Before each node, the stale rows that it reads are fetched from their owners.

    loop t in 0:T:                         loop t in 0:T:
      map i in 1:N - 1:                      start_transfer(the rows of a next to this rank's)
        b[i] = a[i - 1] + a[i + 1]    ->     map i in the inside of this rank's rows:  b[i] = ...
      ...                                    finish_transfers()
                                             map i in the two ends of this rank's rows:  b[i] = ...
                                             ...
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Data, Object
from sdfgjit.ir.expr import FALSE, any_of
from sdfgjit.ir.library import is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Callback, Invocation, Loop, Map, Node, Return, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.products import Gemm, is_product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.summands import sums_in
from sdfgjit_mpi.distributed import adopt
from sdfgjit_mpi.nodes import python_call
from sdfgjit_mpi.passes.exits import Exits
from sdfgjit_mpi.passes.layouts import Layouts, is_confined
from sdfgjit_mpi.passes.messages import Fetches, Messages
from sdfgjit_mpi.passes.pieces import Piece
from sdfgjit_mpi.passes.planning import plan
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.passes.splits import Needs, Split, needs_of
from sdfgjit_mpi.runtime.agreement import in_step
from sdfgjit_mpi.sharing import with_kept_arrays_whole


@dataclass
class _Point:
    """What is known at a point of the program. It is updated in place as the walk moves on."""

    # The arrays that have stale rows, each with the spans that have been fetched since it was last written.
    stale: dict[str, frozenset[Span]]
    # The loops around the point, outermost first, before which a fetch for it may be made.
    loops: tuple[_Loop, ...] = ()

    def fork(self, *loops: _Loop) -> _Point:
        """Return a copy for a path that may not be taken, inside these loops."""
        return _Point(dict(self.stale), loops)

    def invalidate(self, names: Iterable[str]) -> None:
        self.stale.update(dict.fromkeys(names, frozenset()))


@dataclass
class _Loop:
    """A loop, with the arrays that it changes. Rows of the others are fetched once, at the point `before` it."""

    node: Node
    changed: frozenset[str]
    before: _Point
    fetches: Fetches = field(default_factory=list)


class Distribution:
    """The distribution of `serial`, which results in `sdfg`. The `partitioned` arrays may have stale rows.

    It notes each node that is split, and each branch for a short sum, and refuses each node that is replicated.
    """

    def __init__(self, context: PassContext) -> None:
        serial = self.serial = context.sdfg
        layouts = self.layouts = Layouts(serial)
        self._context, self._rewriter = context, context.rewriter(None)
        self._splits, reasons = plan(serial, layouts)
        for node, reason in reasons.items():
            context.refuse(node, reason)
        self.messages = Messages(layouts, context.names)
        # The distributed arguments that cannot be partitioned, and that every rank therefore keeps whole.
        self._gathered = sorted(filter(layouts.obstacle, layouts.distributed))
        written = (name for split in self._splits.values() for name in split.writes)
        self.partitioned = layouts.reached((*written, *layouts.distributed)) - layouts.reached(self._gathered)
        self._exits = Exits(serial, layouts, self.partitioned)

        point = _Point({})
        point.invalidate(layouts.distributed & self.partitioned)
        body = self._gather(None) + self._body(serial.body, point)
        if not (body and isinstance(body[-1], Return)):
            body += self._fetched(self._wholes(layouts.plain), point, None)
        setup = self.messages.setup if self._splits or layouts.distributed else ()
        functions = {name: _with_callbacks_in_step(each) for name, each in serial.functions.items()}
        self.sdfg = replace(serial, body=setup + body, functions=functions)

    def _body(self, body: Body, point: _Point) -> Body:
        return tuple(new for node in body for new in self._node(node, point))

    def _node(self, node: Node, point: _Point) -> Body:
        """Return what a rank runs for a node, and move the point past it."""
        if node in self._splits:
            return self._split_unless_short(node, point)
        if isinstance(node, (Alloc, Bind)):
            point.stale.pop(node.container, None)
            if isinstance(node, Bind) and node.source.container in point.stale:
                point.stale[node.container] = point.stale[node.source.container]
            return (node,)
        if isinstance(node, Return):
            return self._return(node, point)
        if self._is_opened(node):
            own_needs = self._needs(Access(memlet, False) for memlet in node.inputs)
            return self._fetched(own_needs, point, node.line) + self._scope(node, point)
        replicated = *self._fetched(self._reads(node), point, node.line), _in_step(node, self.layouts.data)
        if not _may_store_blocks(node):
            return replicated
        point.invalidate(self.partitioned & self.layouts.reached(self.layouts.distributed))
        return replicated + self._gather(node.line)

    def _is_opened(self, node: Node) -> bool:
        """Whether a scope has messages inside it. For any other node, all that it reads is fetched before it."""
        if isinstance(node, Map) or not node.bodies:
            return False
        has_split = not self._splits.keys().isdisjoint(walk((node,)))
        return has_split or node.contains(Return, Invocation) or bool(self._changed(node))

    def _scope(self, node: Node, point: _Point) -> Body:
        """Return a loop, a branch or a block with its bodies distributed. After it, all that it may change is stale."""
        changed, at_entry = self._changed(node), point.fork(*point.loops)
        point.invalidate(changed)
        if isinstance(node, (Loop, While)):
            loop = _Loop(node, changed, point)
            body = self._body(node.body, point.fork(*point.loops, loop))
            return *self.messages.transfer(loop.fetches, node.line), replace(node, body=body)
        if isinstance(node, Branch):
            # What an arm needs may never be needed, unless it is the library call that all large operands get.
            then = self._body(node.then, at_entry.fork(*point.loops) if is_library_choice(node) else at_entry.fork())
            return (replace(node, then=then, otherwise=self._body(node.otherwise, at_entry.fork())),)
        return (node.with_bodies(lambda nested: self._body(nested, at_entry)),)

    def _changed(self, node: Node) -> frozenset[str]:
        """Return the arrays whose rows may become stale in a scope, or which get another buffer there."""
        found: set[str] = set()
        for inner in walk((node,)):
            if inner in self._splits:
                found.update(*map(self.layouts.group, self._splits[inner].writes))
            elif isinstance(inner, (Alloc, Bind)):
                found.add(inner.container)
            elif _may_store_blocks(inner):
                found |= self.layouts.reached(self.layouts.distributed)
        return self.partitioned & found

    def _split_unless_short(self, node: Node, point: _Point) -> Body:
        """Return the rank's piece. A sum of a few terms has to keep NumPy's order, so every rank computes all of it."""
        reduced = {memlet.container for memlet in self._splits[node].reductions}
        sums = (term for update, term in sums_in((node,)).items() if update.output.container in reduced)
        is_short = any_of(*(term.is_short for term in sums if node.defines.isdisjoint(term.count.symbols)))
        if is_short is FALSE:
            return self._split(node, point)
        replicated = *self._fetched(self._reads(node), point.fork(), node.line), node
        choice = Branch(is_short, replicated, self._split(node, point), line=node.line)
        self._context.note(choice, "replicates a short sum")
        return (choice,)

    def _split(self, node: Node, point: _Point) -> Body:
        """Return the rank's piece of a node, between the messages that bring its operands and deliver its results."""
        split, layouts, messages, line = self._splits[node], self.layouts, self.messages, node.line
        piece, in_panels = Piece(split, layouts, messages, self._rewriter.at(line)), self._panel_factor(split, point)
        fetches = self._missing({name: spans for name, spans in split.needs.items() if name != in_panels}, point)
        written = layouts.reached(split.writes)
        are_halos = all(span.scale == 1 and name not in written for name, span in fetches)
        if isinstance(node, Map) and are_halos and len(messages.rounds(fetches)) == 1:
            self._context.note(node, "is split over the ranks, with the interior done while the halo travels")
            work = messages.start(fetches, line) + piece.around(messages.finish(line), dict(fetches))
        else:
            self._context.note(node, "is split over the ranks")
            work = messages.transfer(fetches, line) + (piece.by_panels() if in_panels else piece.whole())
        point.invalidate(written)
        foreign = [(name, span) for name, span in split.writes.items() if not span.is_owned(layouts.rows(name))]
        return *piece.before, *work, *messages.transfer(foreign, line, to_owners=True), *piece.after

    def _panel_factor(self, split: Split, point: _Point) -> str | None:
        """Return a product's right factor if it is to come a panel at a time, as distributed arguments need it to."""
        node, layouts = split.node, self.layouts
        if not is_product(node, Gemm) or split.level or not layouts.distributed or node.b.container not in point.stale:
            return None
        name = node.b.container
        has_other_use = any(memlet.container == name for memlet in (node.a, node.out, *node.alpha.reads))
        return name if not has_other_use and node.b is layouts.whole(name) and layouts.axis(name) == 0 else None

    def _return(self, node: Return, point: _Point) -> Body:
        """Return the exit, after the fetches that make NumPy's arrays whole and the calls that wrap the others."""
        wrappers = self._exits.wrappers(node)
        names = {value: self.serial.names.fresh("distributed") for value in wrappers}
        calls = (python_call(wrap, [value], names[value], Object(), node.line) for value, wrap in wrappers.items())
        gathered = replace(node, values=tuple(value for value in node.values if wrappers.get(value) is not adopt))
        needs = self._reads(gathered) | self._wholes(self.layouts.plain)
        values = tuple(Memlet.element(names[value]) if value in names else value for value in node.values)
        return *self._fetched(needs, _Point(point.stale), node.line), *calls, replace(node, values=values)

    def _gather(self, line: SourceLine | None) -> Body:
        """Return the transfers that give every rank all rows of the distributed arguments that are not partitioned."""
        return self.messages.transfer([(name, Span.whole(self.layouts.rows(name))) for name in self._gathered], line)

    def _reads(self, node: Node) -> Needs:
        """Return the rows that a replicated node may read. Python may read any argument that it has kept."""
        needs = self._needs((each for each in accesses(node) if not each.is_write), node.defines)
        sees_python = isinstance(node, Invocation) and not is_confined(node)
        return needs | self._wholes(self.layouts.kept) if sees_python else needs

    def _needs(self, found: Iterable[Access], unknown: frozenset[str] = frozenset()) -> Needs:
        return needs_of((each for each in found if each.memlet.container in self.partitioned), self.layouts, unknown)

    def _wholes(self, names: Iterable[str]) -> Needs:
        return {name: [Span.whole(self.layouts.rows(name))] for name in names if name in self.partitioned}

    def _fetched(self, needs: Needs, point: _Point, line: SourceLine | None) -> Body:
        return self.messages.transfer(self._missing(needs, point), line)

    def _missing(self, needs: Needs, point: _Point) -> Fetches:
        """Return what has to be fetched here. What a loop around the point does not change is fetched before that."""
        fetches: Fetches = []
        for name, span in ((name, span) for name, spans in needs.items() for span in spans):
            if not self._refresh(name, span, point):
                continue
            invariant = (x for x in point.loops if name not in x.changed and x.node.defines.isdisjoint(span.symbols))
            loop = next(invariant, None)
            if loop is None:
                fetches.append((name, span))
            elif self._refresh(name, span, loop.before):
                loop.fetches.append((name, span))
        return fetches

    def _refresh(self, name: str, span: Span, point: _Point) -> bool:
        """Mark some rows as up to date, and return whether they were not."""
        if name not in point.stale or span in point.stale[name] or span.is_owned(self.layouts.rows(name)):
            return False
        point.stale[name] |= {span}
        if span.is_whole(self.layouts.rows(name)):
            del point.stale[name]
        return True


def _with_callbacks_in_step(function: SDFG) -> SDFG:
    return function.with_body(rewrite_nodes(function.body, lambda node: (_in_step(node, function.data),)))


def _in_step(node: Node, data: Mapping[str, Data]) -> Node:
    """Return a callback wrapped so that all ranks leave it alike: with one exception, or with results that agree."""
    if not isinstance(node, Callback):
        return node
    are_arrays = [data[name].is_array for name in node.lent]
    is_pure = not (node.is_visible and node.name) and all(are_arrays)
    may_differ = not is_pure and bool(node.results or (any(are_arrays) and node.name != "print"))
    function = node.function if node.is_confined else partial(with_kept_arrays_whole, node.function)
    return replace(node, function=partial(in_step, function, may_differ))


def _may_store_blocks(node: Node) -> bool:
    """Whether Python may store to each rank's block of a DistributedArray, by itself or with another function."""
    return isinstance(node, Callback) and node.is_visible and not node.is_confined
