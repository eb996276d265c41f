"""Puts dispatch stubs (`dispatch.native`) in front of a dispatcher, for the forms of call that recur."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import perf_counter, thread_time
from typing import Any

from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.program import Failed
from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.compiling import Busy, compiling_if_idle, with_compilers_stack
from sdfgjit.dispatch.handback.contests import Contest, Race
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.overloads import OverloadSet, OverloadTable
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.dispatch.specializer import Specializer
from sdfgjit.dispatch.subdispatchers import Subdispatchers
from sdfgjit.errors import CompilerBug
from sdfgjit.frontend.boundary.guards import Assumptions
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.ir.expr import Constant, IndexValue
from sdfgjit.ir.nodes import Check

# A stub takes some milliseconds to make, and each one that a call does not fit costs that call a little.
_CALLS_BEFORE_STUB = 4
_MOST_STUBS = 16
# A guard with a bound of this size only keeps arithmetic on sizes from overflowing.
_HUGE = 2**28


class StubKeeper:
    """The part of a dispatcher that makes and drops its stubs. They call the methods that it leaves open."""

    # `functools.wraps` copies whatever is in `__dict__` to the wrapper, so our own state stays out of it.
    __slots__ = "_bind _function _last_resort _options _specializer _stubs _subdispatchers _table _threads".split()
    # Python finds `__call__` on the class, and a slot then gives each instance its own: the newest stub.
    __slots__ += ["__call__"]

    _bind: Binder
    _function: Any  # A plain function, which a type checker would take for a method here.
    # What takes the calls that no specialization's stub has taken.
    _last_resort: Callable[..., Any]
    _options: Options
    _specializer: Specializer
    _subdispatchers: Subdispatchers
    _table: OverloadTable
    _threads: int | None

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _complete(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _recover(self, overloads: OverloadSet, member: Specialization, outcome: Failed | Resumption) -> Any:
        raise NotImplementedError

    def _run_in_python(self, contest: Contest | None, /, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, and give its time to the contest if there is one."""
        start, thread_start = perf_counter(), contest and thread_time()
        try:
            return self._function(*args, **kwargs)
        finally:
            self._subdispatchers.stats.seconds_beside_callbacks += perf_counter() - start
            if contest and thread_start:
                contest.note_python(thread_time() - thread_start)

    def _drop_stubs(self) -> None:
        self._stubs = 0
        setattr(self, "__call__", self._last_resort)  # noqa: B010
        for overloads in self._table.sets():
            overloads.slow_calls.clear()

    def _count_slow_call(self, overloads: OverloadSet, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Count a call that has come through Python, and put a stub in front once its form has recurred."""
        form = (len(args), *kwargs)
        overloads.slow_calls[form] += 1
        if overloads.slow_calls[form] != _CALLS_BEFORE_STUB or not self._specializer.is_entry:
            return
        if not self._subdispatchers.has_short_calls:
            overloads.slow_calls[form] = _CALLS_BEFORE_STUB - 1  # The next call looks again.
            return
        # Without a stub, the calls are only slower.
        harmless = (CertainException,) if self._options.strict else (CertainException, CompilerBug)
        try:
            with suppress(*harmless), compiling_if_idle():
                if not (self._add_shortcut(overloads, args, kwargs) or self._bind.is_variadic):
                    self._add_stub(overloads, args, kwargs)
        except Busy:
            overloads.slow_calls[form] = _CALLS_BEFORE_STUB - 1  # The next call tries again.

    def _add_shortcut(self, overloads: OverloadSet, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Send all later calls with these classes straight to Python, if the function is tiny. Return whether it is."""
        from sdfgjit.dispatch.handback import tiny

        shared, arguments = self._subdispatchers, self._bind(args, kwargs)
        if not overloads.members or shared.referee.has_parts:
            return False
        if not shared.referee.may_take_turns(self._table.specializations()):
            return False
        is_tiny = partial(tiny.is_tiny, self._function, arguments=arguments, can_have_stub=not self._bind.is_variadic)
        if not all(is_tiny(member.trace) for member in overloads.members):
            return False
        make, values = with_compilers_stack(tiny.shortcut), (*args, *kwargs.values())
        self._last_resort = make(self._function, values, list(kwargs), shared.stats.meter, self._last_resort)
        self._drop_stubs()
        return True

    def _detour(self, member: Specialization) -> Callable[..., Any] | None:
        """Return what a stub asks who makes a call of the member, unless that is always compiled code."""
        referee = self._subdispatchers.referee
        if referee.is_barred(member):
            return lambda *inputs: partial(self._run_in_python, None)
        if race := referee.doubtful_race(member):
            race.has_detour = True
            return partial(self._runner, race)
        return None

    def _runner(self, race: Race, *inputs: Any) -> Callable[..., Any]:
        """Return what makes a call that a stub has taken and counted."""
        contest = race.contest(inputs)
        if contest.untimed > 0:
            contest.untimed -= 1
            return self._function
        if contest.python and contest.is_pythons_turn():
            race.compiled_in_a_row = 0
            return partial(self._run_in_python, contest)
        self._subdispatchers.stats.meter.calls -= 1
        return self._call

    def _add_stub(self, overloads: OverloadSet, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Put a stub for this form of call in front, if there is room for one and it could enter every member."""
        from sdfgjit.dispatch.native.stubs import stub

        def recover(member: Specialization, outcome: Failed | Resumption) -> Callable[..., Any]:
            try:
                result = self._recover(overloads, member, outcome)
            finally:
                del outcome
            return lambda *args, **kwargs: self._complete(result, args, kwargs)

        # A stub cannot evaluate a prologue, and a target has to hear of each fallback.
        refused = () if self._options.backend else overloads.refusals
        refusals = [each.guards for each in refused if not _depends_on_values(each)]
        if (
            self._stubs < _MOST_STUBS
            and (overloads.members or refusals)
            and all(member.is_native for member in overloads.members)
            and self._table.get(self._bind(args, kwargs)) is overloads
        ):
            self._stubs += 1
            threads = self._threads or default_threads()
            make = with_compilers_stack(stub)
            call, members, python = (args, kwargs), overloads.members, partial(self._run_in_python, None)
            following = getattr(self, "__call__")  # noqa: B004, B009
            made = make(self._specializer, call, members, threads, recover, following, self._detour, refusals, python)
            setattr(self, "__call__", made)  # noqa: B010


def _depends_on_values(refusal: Assumptions) -> bool:
    """Return whether a refusal depends on sizes or numbers, other than that they are not huge. Strides cause none."""
    strides = {name for name, parameter in refusal.parameters.items() if parameter.source == "stride"}
    checks = (node for node in refusal.prologue if isinstance(node, Check) and strides.isdisjoint(node.symbols))
    return not all(any(map(_is_huge, check.condition.walk())) for check in checks)


def _is_huge(value: object) -> bool:
    if isinstance(value, IndexValue):
        return abs(value.index.offset) >= _HUGE
    return isinstance(value, Constant) and value.dtype.kind == "i" and abs(int(value.value)) >= _HUGE
