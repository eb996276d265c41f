"""Turns a serial SDFG into the program of one rank.

Every rank addresses every array at its full size, and its own block of rows is always up to date. A split map writes
only those, which leaves the other rows stale. What is replicated writes on every rank, and so makes nothing stale.
Before each node, the stale rows that it reads are fetched from their owners.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Data, Object, Scalar
from sdfgjit.ir.expr import FALSE, Expr, any_of
from sdfgjit.ir.index import ZERO
from sdfgjit.ir.library import is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Invocation, Loop, Map, Node, Return, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Gemm
from sdfgjit.passes.sums.summands import sums_in
from sdfgjit_mpi.distributed import adopt
from sdfgjit_mpi.nodes import python_call
from sdfgjit_mpi.passes.exits import Exits
from sdfgjit_mpi.passes.messages import Fetches, Messages
from sdfgjit_mpi.passes.pieces import Piece
from sdfgjit_mpi.passes.planning import planned
from sdfgjit_mpi.passes.spans import Span
from sdfgjit_mpi.passes.splits import Needs, Split, needs_of
from sdfgjit_mpi.runtime.agreement import in_step
from sdfgjit_mpi.runtime.sharing import with_kept_arrays_whole

# The arrays that have stale rows, each with the spans that have been fetched since it was last written.
Stale = dict[str, frozenset[Span]]


@dataclass
class _Repetition:
    """A loop around the present node. What it does not change is fetched once, before it."""

    changed: frozenset[str]
    defines: frozenset[str]
    stale: Stale
    fetches: Fetches = field(default_factory=list)


class Distribution:
    def __init__(self, sdfg: SDFG) -> None:
        sdfg, layouts, self.plan = planned(sdfg)
        self.serial, self.layouts = sdfg, layouts
        self.messages = Messages(layouts, sdfg.names)
        written = (name for split in self.plan.splits.values() for name in split.writes)
        self.partitioned = layouts.reached((*written, *layouts.distributed))
        self.overlapped: set[Node] = set()
        self.short_sums: set[Expr] = set()  # The conditions under which a split sum is replicated after all.
        self.partitioned -= layouts.reached(filter(layouts.obstacle, layouts.distributed))
        self._exits = Exits(sdfg, layouts, self.partitioned)

        stale: Stale = dict.fromkeys(layouts.distributed & self.partitioned, frozenset())
        start = self._replicate_where_needed(None)
        body = self._body(sdfg.body, stale, ())
        if not (body and isinstance(body[-1], Return)):
            body += self._fetched(self._wholes(layouts.plain), stale, (), None)
        setup = self.messages.setup if self.plan.splits or layouts.distributed else ()
        functions = {name: _with_callbacks_in_step(each) for name, each in sdfg.functions.items()}
        self.sdfg = replace(sdfg.with_body((*setup, *start, *body)), functions=functions)

    def _body(self, body: Body, stale: Stale, loops: tuple[_Repetition, ...]) -> Body:
        return tuple(new for node in body for new in self._node(node, stale, loops))

    def _node(self, node: Node, stale: Stale, loops: tuple[_Repetition, ...]) -> Body:
        if split := self.plan.splits.get(node):
            return self._split_unless_short(node, split, stale, loops)
        if isinstance(node, (Alloc, Bind)):
            stale.pop(node.container, None)
            if isinstance(node, Bind) and node.source.container in stale:
                stale[node.container] = stale[node.source.container]
            return (node,)
        if isinstance(node, Return):
            return self._return(node, stale)
        is_opened = not isinstance(node, Map) and (
            self._changed(node) or node.contains(Return, Invocation) or self._has_split(node)
        )
        if not (node.bodies and is_opened):
            fetches = self._fetched(self._reads(node), stale, loops, node.line)
            return *fetches, _in_step(node, self.layouts.data), *self._after_python(node, stale)
        own = self._fetched(self._needs(Access(memlet, False) for memlet in node.inputs), stale, loops, node.line)
        return *own, *self._scope(node, stale, loops)

    def _scope(self, node: Node, stale: Stale, loops: tuple[_Repetition, ...]) -> Body:
        changed, at_entry = self._changed(node), dict(stale)
        stale |= dict.fromkeys(changed, frozenset())
        if isinstance(node, (Loop, While)):
            loop = _Repetition(changed, node.defines, stale)
            body = self._body(node.body, dict(stale), (*loops, loop))
            return *self.messages.transfer(loop.fetches, node.line), replace(node, body=body)
        if isinstance(node, Branch):
            # What an arm needs may never be needed, unless it is the library call that all large operands get.
            then = self._body(node.then, dict(at_entry), loops if is_library_choice(node) else ())
            return (replace(node, then=then, otherwise=self._body(node.otherwise, at_entry, ())),)
        return (node.with_bodies(lambda nested: self._body(nested, at_entry, loops)),)

    def _has_split(self, node: Node) -> bool:
        return any(inner in self.plan.splits for inner in walk((node,)))

    def _changed(self, node: Node) -> frozenset[str]:
        """The arrays whose rows may become stale in a scope, or which get another buffer there."""
        splits = filter(None, map(self.plan.splits.get, walk((node,))))
        written = (member for split in splits for name in split.writes for member in self.layouts.group(name))
        renewed = allocated_in((node,)) | {inner.container for inner in walk((node,)) if isinstance(inner, Bind)}
        blocks = self.layouts.distributed if any(map(_may_store_blocks, walk((node,)))) else ()
        return self.partitioned.intersection((*written, *renewed, *self.layouts.reached(blocks)))

    def _split_unless_short(self, node: Node, split: Split, stale: Stale, loops: tuple[_Repetition, ...]) -> Body:
        """A sum of a few terms keeps NumPy's order, which partial results would lose. So every rank computes it."""
        reduced = {memlet.container for memlet in split.reductions}
        counts = (term for update, term in sums_in((node,)).items() if update.output.container in reduced)
        is_short = any_of(*(term.is_short for term in counts if node.defines.isdisjoint(term.count.symbols)))
        if is_short is FALSE:
            return self._split(split, stale, loops)
        self.short_sums.add(is_short)
        replicated = *self._fetched(self._reads(node), dict(stale), (), node.line), node
        return (Branch(is_short, replicated, self._split(split, stale, loops), line=node.line),)

    def _split(self, split: Split, stale: Stale, loops: tuple[_Repetition, ...]) -> Body:
        layouts, node, line = self.layouts, split.node, split.node.line
        piece, needs = Piece(split, layouts, self.messages, self.serial.names), dict(split.needs)
        if in_panels := self._suits_panels(split, stale):
            del needs[node.b.container]  # type: ignore[union-attr]
        fetches = self._missing(needs, stale, loops)
        written = layouts.reached(split.writes)
        is_halo = all(span.scale == 1 and name not in written for name, span in fetches)
        if isinstance(node, Map) and is_halo and len(self.messages.rounds(fetches)) == 1:
            self.overlapped.add(node)
            work = (*self.messages.start(fetches, line), *piece.around(self.messages.finish(line), dict(fetches)))
        else:
            work = (*self.messages.transfer(fetches, line), *(piece.by_panels() if in_panels else piece.whole()))
        stale |= dict.fromkeys(written, frozenset())
        foreign = [(name, span) for name, span in split.writes.items() if not span.is_owned(layouts.rows(name))]
        return *piece.before, *work, *self.messages.transfer(foreign, line, to_owners=True), *piece.after

    def _suits_panels(self, split: Split, stale: Stale) -> bool:
        """Only a program with distributed arguments has to save memory."""
        node, layouts = split.node, self.layouts
        if not isinstance(node, Gemm) or split.level or not layouts.distributed or node.b.container not in stale:
            return False
        name = node.b.container
        is_apart = name not in (node.a.container, node.out.container, *(m.container for m in node.alpha.reads))
        return is_apart and node.b is layouts.whole(name) and layouts.axis(name) == 0

    def _return(self, node: Return, stale: Stale) -> Body:
        exits = self._exits.wrappers(node)
        names = {value: self.serial.names.fresh("distributed") for value in exits}
        calls = (python_call(wrap, [value], names[value], Object(), node.line) for value, wrap in exits.items())
        gathered = replace(node, values=tuple(value for value in node.values if exits.get(value) is not adopt))
        needs = {**self._reads(gathered), **self._wholes(self.layouts.plain)}
        values = tuple(Memlet.element(names[value]) if value in names else value for value in node.values)
        return *self._fetched(needs, stale, (), node.line), *calls, replace(node, values=values)

    def _after_python(self, node: Node, stale: Stale) -> Body:
        """Python may have stored to each rank's block of a DistributedArray, by itself or with another function."""
        if not _may_store_blocks(node):
            return ()
        layouts = self.layouts
        stale |= dict.fromkeys(self.partitioned & layouts.reached(layouts.distributed), frozenset())
        return self._replicate_where_needed(node.line)

    def _replicate_where_needed(self, line: SourceLine | None) -> Body:
        layouts = self.layouts
        names = filter(layouts.obstacle, sorted(layouts.distributed))
        return self.messages.transfer([(name, Span.for_all(ZERO, layouts.rows(name))) for name in names], line)

    def _reads(self, node: Node) -> Needs:
        needs = self._needs((each for each in accesses(node) if not each.is_write), node.defines)
        if isinstance(node, Invocation) and not getattr(node, "is_confined", False):
            return {
                **needs,
                **self._wholes(self.layouts.kept),
            }
        return needs

    def _needs(self, found: Iterable[Access], unknown: frozenset[str] = frozenset()) -> Needs:
        return needs_of(
            [each for each in found if each.memlet.container in self.partitioned], self.layouts, unknown, None
        )

    def _wholes(self, names: Iterable[str]) -> Needs:
        return {name: [Span.for_all(ZERO, self.layouts.rows(name))] for name in names if name in self.partitioned}

    def _fetched(self, needs: Needs, stale: Stale, loops: tuple[_Repetition, ...], line: SourceLine | None) -> Body:
        return self.messages.transfer(self._missing(needs, stale, loops), line)

    def _missing(self, needs: Needs, stale: Stale, loops: tuple[_Repetition, ...]) -> Fetches:
        """What has to be fetched here. It then counts as up to date."""
        fetches: Fetches = []
        for name, spans in needs.items():
            for span in spans:
                if self._note(name, span, stale):
                    outer = next(
                        (x for x in loops if name not in x.changed and x.defines.isdisjoint(span.symbols)), None
                    )
                    if outer is None or self._note(name, span, outer.stale):
                        (outer.fetches if outer else fetches).append((name, span))
        return fetches

    def _note(self, name: str, span: Span, stale: Stale) -> bool:
        """Marks the rows as up to date, and says whether they were not."""
        if name not in stale or span in stale[name] or span.is_owned(rows := self.layouts.rows(name)):
            return False
        stale[name] |= {span}
        if span.is_whole(rows):
            del stale[name]
        return True


def _with_callbacks_in_step(function: SDFG) -> SDFG:
    return function.with_body(rewrite_nodes(function.body, lambda node: (_in_step(node, function.data),)))


def _in_step(node: Node, data: Mapping[str, Data]) -> Node:
    if not isinstance(node, nodes.Callback):
        return node
    are_arrays = [not isinstance(data[name], (Scalar, Object)) for name in node.lent]
    is_pure = not (node.is_visible and node.name) and all(are_arrays)
    may_differ = not is_pure and bool(node.results or (any(are_arrays) and node.name != "print"))
    function = node.function if node.is_confined else partial(with_kept_arrays_whole, node.function)
    return replace(node, function=partial(in_step, function, may_differ))


def _may_store_blocks(node: Node) -> bool:
    return isinstance(node, nodes.Callback) and node.is_visible and not node.is_confined
