"""The path of a call through Python: find a specialization whose guards hold, have one made, or run the function.

A form of call that recurs gets a dispatch stub (see `stub_keeper.py`), which does the same in machine code.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter, perf_counter_ns
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from sdfgjit.cpu.backend import CpuBackend
from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.program import Failed
from sdfgjit.cpu.runtime.stacks import CAN_SWITCH_STACKS
from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.compiling import Busy, compiling, compiling_if_idle, with_compilers_stack
from sdfgjit.dispatch.handback.exactness import inexact_lines
from sdfgjit.dispatch.handback.referee import Lap
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.overloads import OverloadSet, OverloadTable
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.dispatch.specializer import Specializer
from sdfgjit.dispatch.stub_keeper import StubKeeper
from sdfgjit.dispatch.subdispatchers import Chain, Part, Subdispatchers
from sdfgjit.errors import CompilerBug, UnsupportedError
from sdfgjit.frontend.boundary import float_errors
from sdfgjit.frontend.boundary.sources import Global
from sdfgjit.frontend.callbacks.resumption import USE_PYTHON, Resumption, handover_cause
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.ir.nodes import Callback, Outcome
from sdfgjit.targets.arrays import home_of
from sdfgjit.targets.registry import activate_plug_ins

P = ParamSpec("P")
R = TypeVar("R")

# A stub would save nothing on calls that take more seconds than this.
_LONG_CALL = 2e-3
# In place of a result: a guard of this specialization has failed.
_NO_MATCH: Any = object()
# In place of a result: the program has stopped before any effect, and a new one should make the call.
_AGAIN: Any = object()


class _Interrupted(NamedTuple):
    """In place of a result: compiled code has stopped midway, and the resumption has the rest of the call."""

    resumption: Resumption
    overloads: OverloadSet
    member: Specialization


class Dispatcher(StubKeeper, Generic[P, R]):
    """A callable that does what a function does, through its specializations where it can."""

    __slots__ = "__dict__", "__weakref__"

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], options: Options, shared: Subdispatchers | None = None) -> None:
        """Make a dispatcher. With `shared`, it is for a helper or a continuation of the function that those serve."""
        assert isinstance(function, FunctionType)
        activate_plug_ins()
        self._function, self._options = function, options
        self._threads = options.threads
        make_part = partial(_part, replace(options, transform=None))
        self._subdispatchers = shared or Subdispatchers(make_part, _may_hand_back(options))
        if shared is None:  # A transformation expects to see the whole program in one body.
            is_for_cpu = options.backend is None or type(options.backend) is CpuBackend
            self._subdispatchers.feedback.may_outline = CAN_SWITCH_STACKS and is_for_cpu and not options.transform
        self._start_afresh(is_entry=shared is None)

    def specializations_for(self, *args: Any) -> list[Specialization]:
        """Return the specializations that a call would enter, as far as the guards in Python can tell."""
        arguments = self._bind(args, {})
        overloads = self._table.get(arguments) or OverloadSet()
        return [each for each in overloads.members if all(guard.holds(arguments) for guard in each.trace.guards)]

    def _start_afresh(self, is_entry: bool) -> None:
        """Set up all that depends on the function's code object, with no specializations."""
        self._bind, self._table = Binder(self._function), OverloadTable()
        feedback, stats = self._subdispatchers.feedback, self._subdispatchers.stats
        self._specializer = Specializer(
            self._function, self._bind, self._table, self._options, feedback, is_entry, stats
        )
        self._last_resort = self._call
        self._drop_stubs()

    # Calling

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        """Serve a call that no stub has taken."""
        if self._options.is_disabled:
            return self._function(*args, **kwargs)
        shared, lap = self._subdispatchers, Lap()
        shared.stats.meter.calls += 1
        start = perf_counter()
        result = self._dispatch(args, kwargs, lap)
        if result is USE_PYTHON and self._options.backend:
            self._options.backend.before_fallback(self._function.__name__)
        value = self._complete(result, args, kwargs)
        shared.has_short_calls = shared.has_short_calls or perf_counter() - start < _LONG_CALL
        if lap.start:
            if advice := shared.referee.end(lap, type(result) is _Interrupted, not self._bind.is_variadic):
                shared.notices.slow_call(self._function.__qualname__, advice)
            if lap.race and lap.race.is_won and lap.race.has_detour:
                self._drop_stubs()
        return value

    def _call_part(self, *args: Any, **kwargs: Any) -> Any:
        """Serve a call of a helper or a continuation. Return its result, a resumption or `USE_PYTHON`."""
        result = self._dispatch(args, kwargs)
        if type(result) is not _Interrupted:
            return result
        # If nothing was learnt, a continuation of this one could stop in the same way, and so on without end.
        result.resumption.needs_python |= not (result.resumption.is_planned or self._is_outdated(result.member))
        return result.resumption

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], lap: Lap | None = None) -> Any:
        """Run the specialization that fits, which may be new. Return its result, `_Interrupted` or `USE_PYTHON`."""
        while (result := self._dispatch_once(args, kwargs, lap)) is _AGAIN:
            pass
        return result

    def _dispatch_once(self, args: tuple[Any, ...], kwargs: dict[str, Any], lap: Lap | None) -> Any:
        if self._function.__code__ is not self._bind.code:  # Reloading a module in a notebook can do this.
            self._start_afresh(self._specializer.is_entry)
        try:
            arguments = self._bind(args, kwargs)
        except TypeError:
            return USE_PYTHON
        # Only NumPy's own arrays report floating-point errors.
        if float_errors.are_reported() and not any(map(home_of, arguments)):
            return USE_PYTHON
        overloads = self._table.get_or_add(arguments)
        self._count_slow_call(overloads, args, kwargs)
        broken: list[object] = []
        tried = 0
        while True:
            for member in overloads.members[tried:]:
                tried += 1
                if (result := self._run(overloads, member, arguments, broken, lap)) is not _NO_MATCH:
                    return result
            if overloads.declines(arguments) or (self._subdispatchers.budget.is_spent and self._is_charged(overloads)):
                return USE_PYTHON
            try:
                with compiling():
                    if len(overloads.members) > tried:  # Another thread was first.
                        continue
                    member = self._extend(overloads, arguments, broken)
            except CertainException:
                return USE_PYTHON
            except (UnsupportedError, CompilerBug) as error:
                if self._options.strict:
                    raise
                self._subdispatchers.notices.fallback(self._function.__qualname__, error)
                return USE_PYTHON
            if self._subdispatchers.budget.is_worrying:
                self._subdispatchers.notices.keeps_compiling(self._subdispatchers.stats.compilations[-1])
            # It fits these arguments, unless another thread has just changed something that it reads.
            result = self._run(overloads, member, arguments, broken, lap)
            return USE_PYTHON if result is _NO_MATCH else result

    def _run(
        self,
        overloads: OverloadSet,
        member: Specialization,
        arguments: tuple[Any, ...],
        broken: list[object],
        lap: Lap | None,
    ) -> Any:
        """Run one specialization. If a guard fails, add it to `broken` and return `_NO_MATCH`."""
        traced = member.trace
        for guard in traced.guards:
            if not guard.holds(arguments):
                broken.append(guard.path)
                return _NO_MATCH
        self._threads = self._threads or default_threads()
        inputs, referee = [source(arguments) for source in traced.sources.values()], self._subdispatchers.referee
        if referee.is_barred(member) or (lap and referee.begin(lap, member, inputs)):
            return USE_PYTHON
        start = perf_counter_ns()
        outcome = member.program(inputs, self._threads)
        del inputs
        self._subdispatchers.stats.meter.nanoseconds += perf_counter_ns() - start
        if not isinstance(outcome, Failed):
            result = traced.result_builders[outcome.exit](*outcome.values)
            return self._recover(overloads, member, result) if type(result) is Resumption else result
        failure, _, condition = outcome.site
        if failure.outcome is Outcome.GUARD:
            if condition is not None:
                broken.append(failure.message or condition)
            return _NO_MATCH
        try:
            return self._recover(overloads, member, outcome)
        finally:
            del outcome  # It may hold the exception, whose traceback holds this frame.

    def _complete(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the call's value, after doing in Python whatever `_dispatch` has left to it."""
        if result is _AGAIN:
            result = self._dispatch(args, kwargs)
        if result is USE_PYTHON:
            return self._run_in_python(None, *args, **kwargs)
        if type(result) is not _Interrupted:
            return result
        resumption, overloads, member = result
        chain = Chain(self._subdispatchers)
        value = chain.finish(resumption)
        if not resumption.is_planned and self._is_outdated(member):
            if not (chain.is_worth_keeping and _has_same_globals(member)):
                self._replace(overloads, member, resumption.cause, self._bind(args, kwargs), chain.has_run_python)
        return value

    def _recover(self, overloads: OverloadSet, member: Specialization, outcome: Failed | Resumption) -> Any:
        """Raise the exception of a program that has stopped early, or return what stands for its result."""
        shared = self._subdispatchers
        if isinstance(outcome, Resumption):
            if not outcome.is_planned and self._is_outdated(member):
                # Outside loops, an operation that only Python can do is a callback from now on, in this call too.
                if outcome.needs_python and not outcome.continuations[-1].is_repeated and _may_round(member):
                    outcome.needs_python = False
                # After a call of the user's, `_complete` replaces one whose continuations are slow.
                is_slow = not self._specializer.is_entry and (outcome.needs_python or outcome.is_degraded)
                if is_slow or shared.retirement.is_due_after_exit(member, shared.stats.calls):
                    self._retire(overloads, member, outcome.cause)
            return _Interrupted(outcome, overloads, member)
        if outcome.site.failure.outcome is Outcome.RERUN and not outcome.has_written_arguments:
            # Later calls hand over to Python at that line, and so keep the work that they have done.
            shared.feedback.learn((Treatment.LEAVE, outcome.site.line))
            if self._is_outdated(member):
                if self._retire(overloads, member, handover_cause(outcome.site.line)):
                    return _AGAIN  # This call has to round as the later ones will, and they should not wait.
            return USE_PYTHON
        try:
            raise outcome.exception()
        finally:
            del outcome  # It may hold the exception, whose traceback holds this frame.

    # Adding and retiring specializations

    def _extend(self, overloads: OverloadSet, arguments: tuple[Any, ...], broken: list[object]) -> Specialization:
        shared = self._subdispatchers
        python_loops = len(shared.feedback.loop_names)
        if self._is_charged(overloads):
            shared.budget.charge(shared.stats.calls)
        member = self._specializer.extend(overloads, arguments, broken)
        shared.retirement.note_compiled(member)
        shared.referee.note_compiled(member, overloads if self._specializer.is_entry else None, arguments)
        if not self._specializer.is_entry and len(shared.feedback.loop_names) > python_loops:
            shared.retirement.would_change_bits = True
        shared.has_other_target |= bool(member.trace.homes) or not member.is_native
        if len(overloads.members) > 1 or overloads.refusals or self._table.object_positions:
            self._drop_stubs()
        return member

    def _is_charged(self, overloads: OverloadSet) -> bool:
        """Return whether compiling draws on the budget. New types of the user's arguments have a limit of their own."""
        is_for_new_types = self._specializer.is_entry and not (overloads.members or self._specializer.occasion)
        return not (is_for_new_types or self._options.strict or self._subdispatchers.has_other_target)

    def _is_outdated(self, member: Specialization) -> bool:
        """Return whether a new trace would know more than the member's did."""
        return self._subdispatchers.feedback.revision != member.trace.revision

    def _retire(self, overloads: OverloadSet, member: Specialization, cause: str) -> bool:
        """Drop a member, so that its calls are traced again. Return whether that has been done just now."""
        if self._subdispatchers.budget.is_spent:
            return False
        self._subdispatchers.retirement.forget(member)
        self._subdispatchers.referee.forget(member)
        if is_retired := overloads.retire(member):
            self._specializer.occasion = f"new trace after {cause}"
            self._drop_stubs()
        return is_retired

    def _replace(
        self,
        overloads: OverloadSet,
        member: Specialization,
        cause: str,
        arguments: tuple[Any, ...],
        has_run_python: bool,
    ) -> None:
        """Retire a member, and compile with all that has been learnt, so that the next call need not wait.

        If the call `has_run_python`, or has had loops in Python, the member stays unless the bits would be the same.
        """
        retirement = self._subdispatchers.retirement
        if (has_run_python or retirement.would_change_bits) and not retirement.is_kept(member):
            with suppress(CertainException, UnsupportedError, CompilerBug), compiling():
                trace = with_compilers_stack(self._specializer.tracer(arguments, overloads.general).run)
                retirement.keep_unless_alike(member, lambda: trace().sdfg)
        if not retirement.is_kept(member) and self._retire(overloads, member, cause):
            with suppress(Busy, CertainException, UnsupportedError, CompilerBug), compiling_if_idle():
                overloads = self._table.get_or_add(arguments)
                if not overloads.declines(arguments):
                    self._extend(overloads, arguments, [])


def _part(options: Options, function: FunctionType, shared: Subdispatchers, reason: str) -> Part:
    """Return what serves the calls of a continuation or a separate helper, which is compiled for this reason."""
    dispatcher = Dispatcher(function, options, shared)
    dispatcher._specializer.occasion = reason
    return dispatcher._call_part


def _may_hand_back(options: Options) -> bool:
    """Return whether Python may run calls that compiled code could, because it is quicker."""
    return not (options.strict or options.fastmath or options.backend or options.transform or options.numba)


def _may_round(member: Specialization) -> bool:
    """Return whether the member, or what follows one of its callbacks, may round otherwise than Python."""
    sdfg = member.trace.sdfg
    return bool(inexact_lines(sdfg)) or any(node.contains(Callback) for node in sdfg.body)


def _has_same_globals(member: Specialization) -> bool:
    """Return whether the member's guards on globals still hold. Otherwise the next call is unlikely to enter it."""
    return all(guard.holds(()) for guard in member.trace.guards if isinstance(guard.source, Global))
