"""The `Builder` that every lowering is given: the graph under construction, and how the program may fail."""

import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.graph import GraphBuilder, Unreachable
from sdfgjit.frontend.core.retracing import HintsInForce, Retrace, RetraceHint, Treatment
from sdfgjit.frontend.core.snapshots import Snapshot
from sdfgjit.frontend.core.state import ObjectState
from sdfgjit.frontend.core.values import TracedContainer, TracedDict, TracedList, Value
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import FALSE, Expr, Operation, at_most, compare, index_of, index_value, negation
from sdfgjit.ir.index import Index
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Failure, Outcome, literal_template

# In `general`: checks on the arguments alone have failed before, so they stay where the program makes them.
CHECKS_IN_PLACE = "checks in place"

C = TypeVar("C", bound=TracedContainer)


class CertainException(Exception):
    """Raised if the function is certain to raise with these arguments, so that plain Python may as well do it."""


class Builder(GraphBuilder):
    """The state of one attempt at tracing.

    It emits nodes as a `GraphBuilder`, and has a part for each other job:

        facts     what is known about integers, and the guards
        deferred  the arrays that are still expressions
        aliases   which containers may share memory
        changes   what has been changed since a given moment
        objects   the attributes and other state of Python's objects
    """

    OUTLIVES_REWINDING = ("general", "journal")

    def __init__(
        self, general: Container[object], retrace_hints: set[RetraceHint] | None = None, names: Names | None = None
    ) -> None:
        super().__init__(general, names)
        self.retrace_hints = HintsInForce(set() if retrace_hints is None else retrace_hints)
        self.objects = ObjectState()
        # False once the program has arithmetic from Numba's code that has not asked for `fastmath`.
        self.allows_fastmath = True
        # The mark before each recursive function that is being traced or called, the outermost first.
        self.recursions: list[int] = []
        # Emits an exit to Python for where a condition fails. Code that is not a whole call has none.
        self.leave_unless: Callable[[Expr], None] | None = None
        # Traces a call of a function of ours that is written in plain Python, and gives its value.
        self.trace_call: Callable[..., Any] = _no_interpreter
        # The site of the expression being lowered, if it may make a native container.
        self.site: Hashable = None
        # The scalars and references that native containers change in place, each with when its container was made.
        self.changing_state: dict[str, tuple[Data, int]] = {}
        # Gives a real array that never changes as an argument, once for each key: `constant_array(key, make)`.
        self.constant_array: Callable[..., Any]
        # The number of checks emitted that would have Python run the call again from the top.
        self.reruns = 0
        self._checked_at_entry: set[Expr] = set()
        # What each value was before it was changed in place, the oldest change first.
        self.journal: list[Snapshot] = []

    # Retrace hints

    def has_hint(self, treatment: Treatment, subject: Hashable = None) -> bool:
        """Whether this treatment of the subject is in force."""
        return (treatment, subject) in self.retrace_hints

    def require_hint(self, treatment: Treatment, subject: Hashable = None) -> None:
        """Trace again with this treatment of the subject, unless that is in force."""
        if not self.has_hint(treatment, subject):
            raise Retrace((treatment, subject))

    def will_change(self, value: object) -> None:
        """Record a traced value as it is now, before it is changed in place, so that rewinding can restore it."""
        self.journal.append(Snapshot.of_value(value))

    # Lists and dicts

    def timestamp(self) -> int:
        """A mark that is later than every one taken before."""
        self.names.fresh("made")
        return self.names.mark()

    def new_list(self, values: Iterable[Value]) -> TracedList:
        """A list that the program makes here."""
        return self._made_here(TracedList(values))

    def new_dict(self, pairs: Iterable[tuple[Any, Value]]) -> TracedDict:
        """A dict that the program makes here."""
        return self._made_here(TracedDict(pairs))

    def adopted(self, result: Value) -> Value:
        """The result of a call of Python's own, in which a new list becomes a traced one."""
        return self.new_list(result) if isinstance(result, list) else result

    def _made_here(self, container: C) -> C:
        container.region, container.created_at = self.region, self.timestamp()
        return container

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
        """Have the program raise unless the condition holds. `message` is a template for the values.

        The condition is proved if it can be, else guarded at entry, else tested here. A call that is certain to fail
        is left to Python, provided that Python would notice, which `python_checks` says.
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
        leave_unless = self.leave_unless if outcome is Outcome.RERUN else None
        if leave_unless and (self.has_had_effect or self.has_hint(Treatment.LEAVE, self.line)):
            leave_unless(condition)
            if condition is FALSE:
                raise Unreachable
        else:
            self.reruns += leave_unless is not None
            if condition is FALSE:
                self.stop(failure, python_checks)
            self.emit(nodes.Check(condition, failure))
        self.facts.learn(condition)

    def check_extents(self, *extents: Index, message: str = "negative dimensions are not allowed") -> None:
        """Have the program raise a ValueError if an extent is negative."""
        for extent in extents:
            self.check(at_most(0, extent), ValueError, message)

    def fail(self, exception: type[BaseException], message: str) -> NoReturn:
        """Have the program raise here, which ends the path."""
        self.stop(Failure(exception, literal_template(message)))

    def stop(self, failure: Failure, python_checks: bool = True) -> NoReturn:
        """Like `fail`, for a message that may show values."""
        if python_checks:
            self.expect_exception()
        self.emit(nodes.Raise(failure))
        raise Unreachable

    def expect_exception(self) -> None:
        """Leave the whole call to Python if it is certain to get here, where it is about to raise."""
        if self._is_certain:
            raise CertainException

    @contextmanager
    def running_python(self) -> Iterator[None]:
        """A context for Python and NumPy calls made on the program's behalf, whose errors become the program's."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                yield
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            public = next(kind for kind in type(error).__mro__ if not kind.__module__.startswith("numpy._"))
            self.fail(public, str(error))

    @property
    def _is_certain(self) -> bool:
        """Whether every call that does not raise earlier gets here."""
        return self.is_at_top_level and not self._has_returned

    def _without_overflow(self, condition: Expr) -> Expr:
        """The condition, with `i < n` for `i + 1 <= n` where `i` may be the largest integer."""
        if isinstance(condition, Operation) and condition.name == "less_equal":
            left = index_of(condition.operands[0])
            if left and left.offset > 0 and self.facts.interval(left)[1] > INT64_RANGE[1]:
                return compare("less", left - 1, condition.operands[1])
        return condition


def _no_interpreter(function: Any, *arguments: Any) -> NoReturn:
    raise UnsupportedError(f"a call to {function.__name__} outside a function", "call it from a jitted function")
