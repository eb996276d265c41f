"""Emits the nodes of a trace's SDFG: scopes, scalars and containers."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.facts import Facts, dtype_range
from sdfgjit.frontend.core.retracing import Refusal
from sdfgjit.frontend.core.state import Aliasing, ChangeLog, DeferredArrays, Moment
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array, DType, Reference
from sdfgjit.ir.expr import INT64, TRUE, Expr, Operation, Read, cast, evaluate, index_of
from sdfgjit.ir.index import ONE, ZERO, Index, Interval
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Failure, Outcome

_MOST_NODES = 100_000
_MOST_ABANDONED_NODES = 200_000
# Puts events of tracing in order. Unlike the builder's marks, it costs no name and never goes back.
CLOCK = count()


class Unreachable(Exception):
    """Raised when the path being traced has ended, in a jump or an exception."""


@dataclass(eq=False)
class Edge:
    """A path into a join: the place for its copies, its variables, and for a jump, the label of its block."""

    place: Draft
    variables: Mapping[str, Value]
    label: str | None = None
    time: int = field(default_factory=CLOCK.__next__)


class Checkpoint(NamedTuple):
    """A point in a draft, with what was known there. `GraphBuilder.roll_back` returns to it."""

    draft: Draft
    position: int
    facts: tuple[Expr, ...]
    remembered: int
    open_jumps: tuple[Edge, ...]
    size: int
    copies: int

    def emitted(self) -> Draft:
        """What has been emitted since."""
        return self.draft.tail(self.position)

    def cut(self) -> Draft:
        """Remove what has been emitted since, and return it."""
        return self.draft.cut(self.position)


class GraphBuilder:
    """Appends nodes to the present draft, and keeps what holds at that point. `Builder` adds Python's side to it.

    `general` holds the guards that earlier calls have broken, which this trace does not make again.
    """

    def __init__(self, general: Container[object], names: Names | None) -> None:
        self.general = general
        self.names = names or Names()
        self.facts = Facts(self._guard, self.precedes, general)
        self.aliases = Aliasing(self.names)
        self.deferred = DeferredArrays()
        self.changes = ChangeLog(self.aliases, self.precedes)
        # The user's line, which every emitted node carries.
        self.line: SourceLine | None = None
        # What runs before the body: the guards, and the scalars that the arguments determine.
        self.prologue: list[nodes.Node] = []
        # The values of those scalars in the call being traced.
        self.fixed_scalars: dict[str, Any] = {}
        self.draft = Draft()
        # A place at the start of the body.
        self.entry = self.reserve()
        # The jumps whose target is still ahead.
        self.open_jumps: tuple[Edge, ...] = ()
        # The loops around the point being traced: the user's kind, and the nests of array operations.
        self.open_loops = self.open_nests = 0
        # Each may change the drafts, once it is told which containers the whole program reads.
        self.late_fixups: list[Callable[[Set[str]], None]] = []
        # Is shown each node, while it can still reserve a place in front of it.
        self.before_emitting: Callable[[nodes.Node], None] | None = None
        self._has_returned = False
        self._root = self._scope = object()
        # Values that need not be computed again: those in the prologue, and those on the path to this point.
        self._hoisted: dict[object, Any] = {}
        self._computed: dict[object, Any] = {}
        # Each key that `_computed` has been given, with the value that it had before.
        self._remembered: list[tuple[object, Any]] = []
        # The number of nodes in the program, and of those that were emitted only to be traced again.
        self.size = self.abandoned = 0
        # The nodes that calls of outlined helpers have saved.
        self.outlined = 0
        # For each inlined call in the program: its function, and what it has added to `weight`.
        self.copies: list[tuple[object, int]] = []
        # Whether some path to this point has stored to an argument, or has called Python to some effect. It may miss a
        # store through a reference. In a loop, it covers the whole body from the second pass on.
        self.has_had_effect = False

    # Where tracing stands

    @property
    def region(self) -> object:
        """A token that is equal at two points only if each run of the first has one of the second."""
        return self._scope, self.open_jumps

    @property
    def is_at_top_level(self) -> bool:
        """Whether what is defined here is in scope for all that follows."""
        return self.region == (self._root, ())

    @property
    def weight(self) -> int:
        """The number of nodes that the program would have if every helper were inlined."""
        return self.size + self.outlined

    def precedes(self, name: str, mark: int) -> bool:
        """Whether the name was defined when `mark` was taken.

        What the arguments determine is defined at entry, and so is the state of Python and of native libraries.
        """
        at_entry = name in self.aliases.given or name in self.fixed_scalars or name in self.facts.parameters
        return at_entry or name.startswith("#") or self.names.precedes(name, mark)

    def now(self) -> Moment:
        """The present moment, for asking later what has changed since."""
        return Moment(self.names.mark(), len(self.changes), self.open_loops)

    def checkpoint(self) -> Checkpoint:
        """The present point, for `roll_back` and `forget_since`."""
        return Checkpoint(
            self.draft,
            len(self.draft),
            self.facts.context,
            len(self._remembered),
            self.open_jumps,
            self.size,
            len(self.copies),
        )

    def forget_since(self, checkpoint: Checkpoint) -> None:
        """Forget what was learnt and computed since the checkpoint, because the code that did so may be skipped."""
        self.facts.context = checkpoint.facts
        while len(self._remembered) > checkpoint.remembered:
            key, earlier = self._remembered.pop()
            if earlier is None:
                self._computed.pop(key, None)
            else:
                self._computed[key] = earlier

    def roll_back(self, checkpoint: Checkpoint) -> None:
        """Undo all since the checkpoint, which is then used up: nodes, jumps, facts and deferred arrays.

        Guards and names stay, since they are harmless where they are not needed.
        """
        checkpoint.cut()
        self.forget_since(checkpoint)
        self.open_jumps = checkpoint.open_jumps
        self.deferred.forget()
        del self.copies[checkpoint.copies :]
        size, self.size = self.size, checkpoint.size
        self.abandon(size - checkpoint.size)

    def abandon(self, count: int) -> None:
        """Record that so many nodes have been thrown away, to be traced again."""
        self.abandoned += count
        if self.abandoned > _MOST_ABANDONED_NODES:
            reason = f"a program of which over {_MOST_ABANDONED_NODES} operations have to be traced again"
            raise Refusal(reason, "compile its parts separately")

    # Nodes and scopes

    def emit(self, node: nodes.Node, *bodies: Draft) -> None:
        """Append a node, at the present line. A scope takes a draft for each of its bodies."""
        if self.before_emitting:
            self.before_emitting(node)
        self.size += 1
        if self.size > _MOST_NODES:
            raise Refusal(f"a program of over {_MOST_NODES} operations", "compile its parts separately")
        self._has_returned |= isinstance(node, nodes.Return)
        if node.line is None:  # It is new, so nothing else has seen it without its line.
            vars(node)["line"] = self.line
        elif node.line != self.line:
            node = replace(node, line=self.line)
        self.draft.add(node, *bodies)
        if not isinstance(node, (nodes.Alloc, nodes.Bind)):
            self.has_had_effect = self.has_had_effect or self._is_effect(node)
            for memlet in node.outputs:
                self.changes.record(memlet.container)

    def _is_effect(self, node: nodes.Node) -> bool:
        """Whether running the node twice could be told from running it once."""
        if isinstance(node, nodes.Invocation):
            return isinstance(node, nodes.Callback) and node.is_visible
        return any(self.aliases.is_visible(memlet.container) for memlet in node.outputs)

    def reserve(self) -> Draft:
        """A place at this point for nodes that are decided later."""
        return self.draft.include(Draft())

    @contextmanager
    def into(self, draft: Draft | None = None, *facts: Expr) -> Iterator[Draft]:
        """Emit into another draft, by default a new one, where the facts hold. What is learnt there stays there."""
        outer = self.checkpoint()
        self.draft = Draft() if draft is None else draft
        for fact in facts:
            self.facts.learn(fact)
        try:
            yield self.draft
        finally:
            self.draft = outer.draft
            self.forget_since(outer)

    @contextmanager
    def control_flow(self, *facts: Expr, is_loop: bool = False) -> Iterator[Draft]:
        """A new draft and a new region, for the user's code that runs any number of times."""
        outer, self._scope = self._scope, object()
        self.open_loops += is_loop
        self.deferred.invalidate()
        try:
            with self.into(None, *facts) as draft:
                yield draft
        finally:
            self._scope = outer
            self.open_loops -= is_loop
            self.deferred.invalidate()

    @contextmanager
    def apart(self) -> Iterator[Draft]:
        """A new draft and a new region, in which nothing is known or computed that is not so at entry."""
        with self.control_flow() as draft:
            outer, self._computed, self._remembered = (self._computed, self._remembered), {}, []
            self.facts.context = ()
            try:
                yield draft
            finally:
                self._computed, self._remembered = outer

    @contextmanager
    def nest(
        self, shape: Sequence[Index], order: Sequence[int] | None = None, kind: Callable[..., nodes.Counted] = nodes.Map
    ) -> Iterator[list[Index]]:
        """Maps or loops over `shape`, the first axis of `order` outermost. Gives the position in the shape."""
        axes = [axis for axis in (range(len(shape)) if order is None else order) if shape[axis] is not ONE]
        position = [ZERO] * len(shape)
        for axis in axes:
            position[axis] = self.counter("i", ZERO, shape[axis])
        self.open_nests += 1
        try:
            # A body that is certain to raise does not end the path, since it may not run.
            with self.into() as draft, suppress(Unreachable):
                yield position
        finally:
            self.open_nests -= 1
        for axis in reversed(axes):
            body, draft = draft, Draft()
            draft.add(kind(str(position[axis]), ZERO, shape[axis], (), line=self.line), body)
        self.draft.extend(draft)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """A branch without an `else`. Tracing goes on after it even if its body is certain to raise."""
        with self.into() as draft, suppress(Unreachable):
            yield
        if condition is TRUE:
            self.draft.extend(draft)
        else:
            self.emit(nodes.Branch(condition, ()), draft, Draft())

    def counter(self, hint: str, start: Index, stop: Index) -> Index:
        """A new symbol that runs from `start` up to, but not including, `stop`."""
        low, high = self.facts.interval(start)[0], self.facts.interval(stop)[1] - 1
        bounds = max(low, INT64_RANGE[0]), min(max(low, high), INT64_RANGE[1])
        return self.facts.declare(self.names.fresh(hint), bounds)

    def _guard(self, condition: Expr, label: str) -> None:
        self.prologue.append(nodes.Check(condition, Failure(AssertionError, label, (), Outcome.GUARD), line=self.line))

    # Scalars

    def is_fixed(self, expr: Expr) -> bool:
        """Whether the arguments alone determine the expression."""
        return self.facts.is_parametric(expr.symbols) and all(m.container in self.fixed_scalars for m in expr.reads)

    def variable(self, initial: Expr, hint: str) -> Memlet:
        """A new scalar container, set to `initial`."""
        memlet = Memlet.element(self.names.fresh(hint))
        self.emit(nodes.Tasklet(memlet, initial))
        return memlet

    def load(self, expr: Expr, hint: str = "value") -> Expr:
        """The present value of an expression over things that change."""
        return Read(expr.dtype, self.variable(expr, hint))

    def load_index(self, expr: Expr, hint: str = "n", bounds: Interval | None = None) -> Index:
        """The present value of an integer expression over things that change, as a new symbol."""
        name = self.names.fresh(hint)
        self.emit(nodes.Assign(name, cast(expr, INT64)))
        return self.facts.declare(name, bounds or dtype_range(expr.dtype))

    def materialize(self, expr: Expr, hint: str = "value") -> Expr:
        """A read of an unchanging expression that is computed once: in the prologue, if the arguments determine it."""
        if not isinstance(expr, Operation):
            return expr
        if not self.is_fixed(expr):
            return self.load(expr, hint)
        if expr not in self._hoisted:
            name = self.names.fresh(hint)
            self.fixed_scalars[name] = self._value_now(expr)
            self.prologue.append(nodes.Tasklet(Memlet.element(name), expr, line=self.line))
            self._hoisted[expr] = Read(expr.dtype, Memlet.element(name))
        hoisted: Expr = self._hoisted[expr]
        return hoisted

    def index(self, expr: Expr, hint: str = "n", bounds: Interval | None = None) -> Index:
        """An unchanging integer expression in the index algebra, as a new symbol if it has no form there."""
        as_int64 = cast(expr, INT64)
        if (known := index_of(as_int64)) is not None:
            return known
        is_fixed, key = self.is_fixed(expr), (expr, bounds)
        found: Index | None = (self._hoisted if is_fixed else self._computed).get(key)
        if found is None and is_fixed:
            name = self.names.fresh(hint)
            self.prologue.append(nodes.Assign(name, as_int64, line=self.line))
            value = int(self._value_now(as_int64))
            found = self._hoisted[key] = self.facts.declare(name, bounds or dtype_range(expr.dtype), value)
        elif found is None:
            found = self.load_index(expr, hint, bounds)
            self.remember(key, found)
        return found

    def remember(self, key: object, value: Any) -> None:
        """Keep a value for `recall`, at the points that this one is certain to come before."""
        self._remembered.append((key, self._computed.get(key)))
        self._computed[key] = value

    def recall(self, key: object) -> Any:
        """What `remember` was given on the way here, or None."""
        return self._computed.get(key)

    def _value_now(self, expr: Expr) -> Any:
        """The value, in the call being traced, of an expression that the arguments determine."""
        return evaluate(expr, self.facts.parameters, lambda memlet: self.fixed_scalars[memlet.container])

    # Containers

    def allocate(
        self, dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None, hint: str = "tmp"
    ) -> ArrayValue:
        """A new dense array with undefined elements. `order` lists its axes, slowest first."""
        name, data = self.names.fresh(hint), Array.dense(dtype, shape, order)
        self.emit(nodes.Alloc(name, data))
        ranks = ranks_of(data.order, shape)
        return ArrayValue(dtype, data.shape, ranks, Memlet.whole(name, shape), data, region=self.region)

    def bind(self, data: Reference, source: Memlet, partners: Iterable[str], hint: str = "ref") -> Memlet:
        """A new reference to the memory at `source`, which the `partners` may share."""
        name = self.names.fresh(hint)
        self.emit(nodes.Bind(name, data, source))
        self.aliases.link(name, partners)
        return Memlet.whole(name, data.shape)
