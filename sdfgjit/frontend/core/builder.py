"""Accumulates the SDFG of a trace, and keeps what is known at the point being traced."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from sdfgjit.errors import SourceLine
from sdfgjit.frontend.core.facts import INT64_RANGE, Facts, dtype_range
from sdfgjit.frontend.core.retracing import Refusal, RetraceHint, Treatment
from sdfgjit.frontend.core.values import ArrayValue, TracedDict, TracedList, Value, ranks_of
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array, DType, Reference
from sdfgjit.ir.expr import (
    FALSE,
    INT64,
    TRUE,
    Expr,
    Operation,
    Read,
    at_most,
    cast,
    compare,
    evaluate,
    index_of,
    index_value,
    negation,
)
from sdfgjit.ir.index import ONE, ZERO, Index, Interval
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Failure, Outcome, literal_template

# Statements under construction: nodes, scopes, and nested drafts that are spliced in and may still grow.
Draft = list[Any]
# In `general`: checks on the arguments alone have failed before, so they stay where the program makes them.
CHECKS_IN_PLACE = "checks in place"
_MOST_NODES = 100_000


class Unreachable(Exception):
    """The path being traced has ended in a jump or an exception."""


class CertainException(Exception):
    """With these arguments the function raises, so plain Python may as well do it."""


@dataclass
class Scope:
    node: nodes.Node
    drafts: tuple[Draft, ...]


class Moment(NamedTuple):
    """A point in the trace, from which an operation could be done again as long as nothing older has changed."""

    mark: int
    changes: int
    open_loops: int


class Builder:
    def __init__(
        self, general: Collection[object], retrace_hints: Collection[RetraceHint] = (), names: Names | None = None
    ) -> None:
        self.general, self.retrace_hints = general, retrace_hints
        self.names = names or Names()
        self.facts = Facts(self._guard, self.precedes, general)
        self.line: SourceLine | None = None
        self.prologue: list[nodes.Node] = []
        self.draft: Draft = []
        # The scalars that the arguments determine, with their values in the call being traced.
        self.fixed_scalars: dict[str, Any] = {}
        # The arrays and objects that come from outside: arguments, globals and attributes.
        self.given_arrays: set[str] = set()
        # The other containers that each may share memory with.
        self.partners: defaultdict[str, set[str]] = defaultdict(set)
        # The attributes that the program assigns, which are variables of every frame: at entry, and now.
        self.initial_attributes: dict[str, Value] = {}
        self.attributes: dict[str, Value] = {}
        # What the enclosing `np.errstate` blocks have set.
        self.errstate: dict[str, Any] = {}
        # Arrays of the current statement that are still expressions.
        self.pending: WeakValueDictionary[int, ArrayValue] = WeakValueDictionary()
        # Changes whenever an array may have changed.
        self.epoch = 0
        # False once the program has arithmetic from Numba's code that has not asked for `fastmath`.
        self.allows_fastmath = True
        # The jumps whose target is still ahead.
        self.open_jumps: tuple[object, ...] = ()
        # The loops around the point being traced: the user's kind, and the nests of array operations.
        self.open_loops = self.open_nests = 0
        # The mark before each recursive function that is being traced or called, the outermost first.
        self.recursions: list[int] = []
        # The named objects that do something when they die. They outlive the last use of their name.
        self.resources: list[Value] = []
        # Emits an exit to Python for where a condition fails. Code that is not a whole call has none.
        self.leave_unless: Callable[[Expr], None] | None = None
        # By frame or node: a moment after which nothing older may change, and what to raise if it does.
        self.frozen: dict[object, tuple[Moment, Exception]] = {}
        # What `stop_flags.py` has noted, in order.
        self.sightings: list[object] = []
        # Each container that has been stored to, or for a traced list or dict, its birth.
        self._changes: list[str | int] = []
        # Each may change the drafts, once it is told which containers the whole program reads.
        self.late_fixups: list[Callable[[Set[str]], None]] = []
        self._has_returned = False
        self._root = self._scope = object()
        self._hoisted: dict[object, Any] = {}
        self._computed: dict[object, Any] = {}
        self._checked_at_entry: set[Expr] = set()
        self._size = 0
        # A place at the start of the body.
        self.entry = self.reserve()

    @property
    def region(self) -> object:
        """Equal at two points only if the second runs exactly once for each run of the first."""
        return self._scope, self.open_jumps

    def precedes(self, name: str, mark: int) -> bool:
        """Whether the name was defined when `mark` was taken. What the arguments determine is defined at entry."""
        at_entry = name in self.given_arrays or name in self.fixed_scalars or name in self.facts.parameters
        return at_entry or name == nodes.PYTHON or self.names.precedes(name, mark)

    def emit(self, node: nodes.Node, *drafts: Draft) -> None:
        self._size += 1
        if self._size > _MOST_NODES:
            raise Refusal(f"a program of over {_MOST_NODES} operations", "compile its parts separately")
        node = replace(node, line=self.line)
        self._has_returned |= isinstance(node, nodes.Return)
        self.draft.append(Scope(node, drafts) if drafts else node)
        for memlet in node.outputs if not isinstance(node, (nodes.Alloc, nodes.Bind)) else ():
            self.note_change(memlet.container)

    def now(self) -> Moment:
        return Moment(self.names.mark(), len(self._changes), self.open_loops)

    def note_change(self, changed: str | int) -> None:
        """`changed` is a container's name, or the birth of a traced list or dict."""
        self._changes.append(changed)
        for began, error in self.frozen.values():
            if self._is_older(changed, began.mark):
                raise error

    def has_changed_since(self, moment: Moment) -> bool:
        """Whether anything that existed at that moment has been changed, or Python has been called."""
        return any(self._is_older(changed, moment.mark) for changed in self._changes[moment.changes :])

    def _is_older(self, changed: str | int, mark: int) -> bool:
        if isinstance(changed, int):
            return changed <= mark
        return any(self.precedes(name, mark) for name in (changed, *self.partners.get(changed, ())))

    def reserve(self) -> Draft:
        """A place for statements that are decided later."""
        place: Draft = []
        self.draft.append(place)
        return place

    @contextmanager
    def into(self, draft: Draft, *facts: Expr) -> Iterator[Draft]:
        """Write to another draft. What is learnt and computed there is forgotten afterwards."""
        saved = self.draft, self.facts.context, self._computed
        self.draft, self._computed = draft, dict(self._computed)
        for fact in facts:
            self.facts.learn(fact)
        try:
            yield draft
        finally:
            self.draft, self.facts.context, self._computed = saved

    @contextmanager
    def control_flow(self, *facts: Expr) -> Iterator[Draft]:
        """Trace user code that runs any number of times."""
        outer, self._scope = self._scope, object()
        self.epoch += 1
        try:
            with self.into([], *facts) as draft:
                yield draft
        finally:
            self._scope = outer
            self.epoch += 1

    @contextmanager
    def loop_body(self, *facts: Expr) -> Iterator[Draft]:
        self.open_loops += 1
        try:
            with self.control_flow(*facts) as draft:
                yield draft
        finally:
            self.open_loops -= 1

    def snapshot(self) -> tuple[tuple[Expr, ...], dict[object, Any]]:
        return self.facts.context, dict(self._computed)

    def restore(self, snapshot: tuple[tuple[Expr, ...], dict[object, Any]]) -> None:
        """Forget what was learnt since the snapshot, because a jump may have skipped it."""
        self.facts.context, self._computed = snapshot
        self.epoch += 1

    @contextmanager
    def nest(
        self, shape: Sequence[Index], order: Sequence[int] | None = None, kind: Callable[..., nodes.Counted] = nodes.Map
    ) -> Iterator[list[Index]]:
        """Maps or loops over `shape`, the first axis of `order` outermost; gives the position."""
        axes = [axis for axis in (range(len(shape)) if order is None else order) if shape[axis] is not ONE]
        position = [ZERO] * len(shape)
        for axis in axes:
            position[axis] = self.counter("i", ZERO, shape[axis])
        self.open_nests += 1
        try:
            with self._perhaps_skipped() as draft:
                yield position
        finally:
            self.open_nests -= 1
        for axis in reversed(axes):
            draft = [Scope(kind(str(position[axis]), ZERO, shape[axis], (), line=self.line), (draft,))]
        self.draft.extend(draft)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._perhaps_skipped() as draft:
            yield
        if condition is TRUE:
            self.draft.extend(draft)
        else:
            self.emit(nodes.Branch(condition, ()), draft, [])

    @contextmanager
    def _perhaps_skipped(self) -> Iterator[Draft]:
        """A body whose failure does not end the path, since it may not run. Its `Raise` has to be kept."""
        with self.into([]) as draft, suppress(Unreachable):
            yield draft

    def counter(self, hint: str, start: Index, stop: Index) -> Index:
        low, high = self.facts.interval(start)[0], self.facts.interval(stop)[1] - 1
        bounds = max(low, INT64_RANGE[0]), min(max(low, high), INT64_RANGE[1])
        return self.facts.declare(self.names.fresh(hint), bounds)

    # Scalars

    def is_fixed(self, expr: Expr) -> bool:
        """Whether the arguments alone determine the expression."""
        return self.facts.is_parametric(expr.symbols) and all(m.container in self.fixed_scalars for m in expr.reads)

    def load(self, expr: Expr, hint: str = "value") -> Expr:
        """The present value of an expression over things that change."""
        return Read(expr.dtype, self.variable(expr, hint))

    def variable(self, initial: Expr, hint: str) -> Memlet:
        memlet = Memlet.element(self.names.fresh(hint))
        self.emit(nodes.Tasklet(memlet, initial))
        return memlet

    def materialize(self, expr: Expr, hint: str = "value") -> Expr:
        """Compute an unchanging expression once: at entry if the arguments determine it."""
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
        """An unchanging integer expression, in the index algebra."""
        if (known := index_of(cast(expr, INT64))) is not None:
            return known
        is_fixed = self.is_fixed(expr)
        table = self._hoisted if is_fixed else self._computed
        if (key := (expr, bounds)) not in table:
            if is_fixed:
                name = self.names.fresh(hint)
                self.prologue.append(nodes.Assign(name, cast(expr, INT64), line=self.line))
                value = int(self._value_now(cast(expr, INT64)))
                table[key] = self.facts.declare(name, bounds or dtype_range(expr.dtype), value)
            else:
                table[key] = self.load_index(expr, hint, bounds)
        found: Index = table[key]
        return found

    def load_index(self, expr: Expr, hint: str = "n", bounds: Interval | None = None) -> Index:
        """The present value of an integer expression over things that change."""
        name = self.names.fresh(hint)
        self.emit(nodes.Assign(name, cast(expr, INT64)))
        return self.facts.declare(name, bounds or dtype_range(expr.dtype))

    def remember(self, key: object, value: Any) -> None:
        self._computed[key] = value

    def recall(self, key: object) -> Any:
        return self._computed.get(key)

    def _value_now(self, expr: Expr) -> Any:
        return evaluate(expr, self.facts.parameters, lambda memlet: self.fixed_scalars[memlet.container])

    # Containers

    def allocate(
        self, dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None, hint: str = "tmp"
    ) -> ArrayValue:
        name, data = self.names.fresh(hint), Array.dense(dtype, shape, order)
        self.emit(nodes.Alloc(name, data))
        ranks = ranks_of(data.order, shape)
        return ArrayValue(dtype, data.shape, ranks, Memlet.whole(name, shape), data, region=self.region)

    def bind(self, data: Reference, source: Memlet, partners: Iterable[str], hint: str = "ref") -> Memlet:
        name = self.names.fresh(hint)
        self.emit(nodes.Bind(name, data, source))
        self.link(name, partners)
        return Memlet.whole(name, data.shape)

    def link(self, container: str, partners: Iterable[str]) -> None:
        for partner in list(partners):
            self.partners[container].add(partner)
            self.partners[partner].add(container)

    def sharing(self, container: str) -> set[str]:
        if nodes.PYTHON in self.partners[container]:  # It may be any array that is ever lent, even later in a loop.
            return {nodes.PYTHON, *self.names}
        return self.partners[container] | self.partners[nodes.PYTHON] | {container}

    def timestamp(self) -> int:
        """A mark that is later than every one taken before."""
        self.names.fresh("made")
        return self.names.mark()

    def new_list(self, values: Iterable[Value]) -> TracedList:
        made = TracedList(values)
        made.region, made.created_at = self.region, self.timestamp()
        return made

    def new_dict(self, pairs: Iterable[tuple[Any, Value]]) -> TracedDict:
        made = TracedDict(pairs)
        made.region, made.created_at = self.region, self.timestamp()
        return made

    # Failure

    def check(
        self,
        condition: Expr,
        exception: type[BaseException],
        message: str,
        *values: Index | Expr,
        outcome: Outcome = Outcome.RAISE,
        python_checks: bool = True,
    ) -> None:
        """Raise unless the condition holds. `message` is a template for the values.

        A call that is certain to fail is left to Python, unless Python would not notice.
        """
        condition = self._without_overflow(condition)
        if self.facts.assume(condition):
            return
        exprs = tuple(value if isinstance(value, Expr) else index_value(value) for value in values)
        failure = Failure(exception, message, exprs, outcome)
        if self.is_fixed(condition):
            if self._value_now(condition):
                if CHECKS_IN_PLACE not in self.general:
                    if condition not in self._checked_at_entry:
                        self._checked_at_entry.add(condition)
                        self._guard(condition, CHECKS_IN_PLACE)
                    return
            elif self._is_certain and outcome is Outcome.RAISE and python_checks:
                self._guard(negation(condition), "")
                raise CertainException
        if outcome is Outcome.RERUN and self.leave_unless and (Treatment.LEAVE, self.line) in self.retrace_hints:
            self.leave_unless(condition)
            if condition is FALSE:
                raise Unreachable
        elif condition is FALSE:
            self.stop(failure, python_checks)
        else:
            self.emit(nodes.Check(condition, failure))
        self.facts.learn(condition)

    def check_extent(self, extent: Index, message: str = "negative dimensions are not allowed") -> None:
        self.check(at_most(0, extent), ValueError, message)

    def fail(self, exception: type[BaseException], message: str) -> NoReturn:
        self.stop(Failure(exception, literal_template(message)))

    def expect_exception(self) -> None:
        if self._is_certain:
            raise CertainException

    def stop(self, failure: Failure, python_checks: bool = True) -> NoReturn:
        if python_checks:
            self.expect_exception()
        self.emit(nodes.Raise(failure))
        raise Unreachable

    @contextmanager
    def running_python(self) -> Iterator[None]:
        """Around Python and NumPy calls made on the program's behalf: their errors are the program's."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            public = next(kind for kind in type(error).__mro__ if not kind.__module__.startswith("numpy._"))
            self.fail(public, str(error))

    @property
    def is_at_top_level(self) -> bool:
        """Whether what is defined here is in scope for all that follows."""
        return self.region == (self._root, ())

    @property
    def _is_certain(self) -> bool:
        return self.is_at_top_level and not self._has_returned

    def _without_overflow(self, condition: Expr) -> Expr:
        """`i < n` for `i + 1 <= n`, where `i` may be the largest integer."""
        if isinstance(condition, Operation) and condition.name == "less_equal":
            left = index_of(condition.operands[0])
            if left and left.offset > 0 and self.facts.interval(left)[1] > INT64_RANGE[1]:
                return compare("less", left - 1, condition.operands[1])
        return condition

    def _guard(self, condition: Expr, label: str) -> None:
        self.prologue.append(nodes.Check(condition, Failure(AssertionError, label, (), Outcome.GUARD), line=self.line))


def finished(draft: Draft) -> nodes.Body:
    body: list[nodes.Node] = []
    for entry in draft:
        if isinstance(entry, list):
            body += finished(entry)
        elif isinstance(entry, Scope):
            bodies: dict[str, Any] = dict(zip(entry.node.BODIES, map(finished, entry.drafts), strict=True))
            body.append(replace(entry.node, **bodies))
        else:
            body.append(entry)
    return tuple(body)
