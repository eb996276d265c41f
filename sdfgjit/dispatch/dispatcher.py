"""The object that `@jit` puts in a function's place."""

from __future__ import annotations

import functools
import sys
import warnings
from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar

from sdfgjit.api import inspection
from sdfgjit.api.sdfg import SDFG
from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.program import Failed
from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.compiler import Specialization, compiling, specialize, with_compilers_stack
from sdfgjit.dispatch.failures import exception_for
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.subdispatchers import Subdispatchers
from sdfgjit.errors import CompilerBug, FallbackWarning, SourceLine, UnsupportedError
from sdfgjit.frontend.boundary import float_errors
from sdfgjit.frontend.boundary.device_arrays import home_of
from sdfgjit.frontend.boundary.fingerprint import fingerprint, is_container
from sdfgjit.frontend.boundary.guards import Assumptions
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.frontend.core.retracing import RetraceHint, Treatment
from sdfgjit.frontend.tracer import Trace, Tracer
from sdfgjit.ir.nodes import Outcome
from sdfgjit.report.explain import Report
from sdfgjit.report.profile import Profile
from sdfgjit.targets import CPU, backend, join_mpi, leave_to_python

P = ParamSpec("P")
R = TypeVar("R")

MOST_SPECIALIZATIONS = 128
# Until one set of argument types has this many, a broken guard is replaced by its opposite, which keeps code fast.
_SPECIALIZATIONS_BEFORE_GENERALIZING = 4
# After this many refusals, a set of argument types is not traced again.
_MOST_REFUSALS = 8
_MOST_OVERLOAD_SETS = 2 * MOST_SPECIALIZATIONS
# A gate takes some milliseconds to make, and each one that a call does not fit costs it a little.
_CALLS_BEFORE_STUB = 4
_MOST_STUBS = 16
_NO_MATCH: Any = object()
_USE_PYTHON: Any = object()


@dataclass
class _OverloadSet:
    """The specializations for one set of argument types, oldest first."""

    members: list[Specialization] = field(default_factory=list)
    general: set[object] = field(default_factory=set)
    # The calls that are left to Python: those that cannot be compiled, and the latest that are certain to raise.
    refusals: list[Assumptions] = field(default_factory=list)
    exceptions: deque[Assumptions] = field(default_factory=lambda: deque(maxlen=_MOST_REFUSALS))
    # How often each form of call has come through Python: the number of positional arguments, then the keywords.
    slow_calls: Counter[tuple[object, ...]] = field(default_factory=Counter)

    def retire(self, member: Specialization) -> bool:
        """Drop a member whose expectations have failed, and say whether it was still there."""
        members, self.members = self.members, [each for each in self.members if each is not member]
        return len(members) > len(self.members)

    def declines(self, arguments: tuple[Any, ...]) -> bool:
        if len(self.refusals) >= _MOST_REFUSALS:
            return True
        return any(assumptions.hold(arguments) for assumptions in (*self.refusals, *self.exceptions))


class _Interrupted(NamedTuple):
    resumption: Resumption
    has_learnt: bool
    was_first: bool  # This call has retired the specialization.


class Dispatcher(Generic[P, R]):
    # `functools.wraps` copies whatever is in `__dict__` to the wrapper.
    __slots__ = "__dict__ __weakref__ _bind _overload_sets _function _is_part _object_positions _options _parts".split()
    # Python finds `__call__` on the class, and a slot then gives each instance its own: the first gate.
    __slots__ += ["__call__", "_stubs", "_reported", "_threads", "py_func"]

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], options: Options, parts: Subdispatchers | None = None) -> None:
        """With `parts`, the function is a helper or a continuation of another."""
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit needs a Python function, not {type(function).__name__}")
        join_mpi()
        functools.update_wrapper(self, function)
        self.py_func: Callable[P, R] = function
        self._function, self._options = function, options
        self._overload_sets: dict[object, _OverloadSet] = {}
        self._threads = options.threads
        self._bind = Binder(function)
        self._reported: set[SourceLine | None] = set()
        self._is_part = parts is not None
        self._parts = parts or Subdispatchers(
            lambda part, parts: Dispatcher(part, replace(options, transform=None), parts)._enter
        )
        # The parameters whose lists and dicts are passed on as objects, and so count by their type alone.
        self._object_positions: tuple[int, ...] = ()
        self._drop_stubs()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<sdfgjit function {self._function.__qualname__}>"

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        result = _USE_PYTHON if self._options.is_disabled else self._dispatch(args, kwargs)
        if result is _USE_PYTHON and not self._options.is_disabled:
            leave_to_python(self._options.target, self._function.__name__)
        return self._complete(result, args, kwargs)

    def _complete(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(result) is _Interrupted:
            return self._finish(result, args, kwargs)
        return self._function(*args, **kwargs) if result is _USE_PYTHON else result

    def _drop_stubs(self) -> None:
        self._stubs = 0
        setattr(self, "__call__", self._call)  # noqa: B010
        for overloads in list(self._overload_sets.values()):
            overloads.slow_calls.clear()

    def _count_slow_call(self, overloads: _OverloadSet, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        overloads.slow_calls[form := (len(args), *kwargs)] += 1
        if overloads.slow_calls[form] != _CALLS_BEFORE_STUB or self._is_part or self._bind.is_variadic:
            return
        from sdfgjit.dispatch.native.stubs import Example, stub

        def recover(member: Specialization, outcome: Failed | Resumption) -> Callable[..., Any]:
            try:
                result = self._unusual(overloads, member, outcome)
            finally:
                del outcome
            return lambda *args, **kwargs: self._complete(result, args, kwargs)

        # Without a gate, the calls are only slower.
        with suppress(CertainException, *() if self._options.strict else [CompilerBug]), compiling():
            example = Example(self._function, self._bind, args, kwargs, self._object_positions)
            if (
                self._stubs < _MOST_STUBS
                and overloads.members
                and all(member.is_native for member in overloads.members)
                and self._overload_sets.get(self._key(self._bind(args, kwargs))) is overloads
            ):
                self._stubs += 1
                threads = self._threads or default_threads()
                made = with_compilers_stack(stub)(example, overloads.members, threads, recover, self.__call__)
                setattr(self, "__call__", made)  # noqa: B010

    def _enter(self, *args: Any, **kwargs: Any) -> Any:
        """Like a call, but one that is interrupted gives its resumption."""
        result = self._dispatch(args, kwargs)
        if type(result) is _Interrupted:
            # Nothing was learnt, so a continuation of this one could stop in the same way, and so on without end.
            result.resumption.needs_python |= not (result.resumption.is_planned or result.has_learnt)
            return result.resumption
        return self._function(*args, **kwargs) if result is _USE_PYTHON else result

    def _finish(self, interrupted: _Interrupted, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._parts.finish(interrupted.resumption)
        if not interrupted.was_first:
            return result
        # With all that has been learnt, so that the next call need not wait.
        arguments = self._bind(args, kwargs)
        with suppress(CertainException, UnsupportedError, CompilerBug), compiling():
            overloads = self._overloads_for(arguments)
            if not overloads.declines(arguments):
                self._extend(overloads, arguments, [])
        return result

    @property
    def signatures(self) -> list[str]:
        """One entry for each compiled specialization."""
        return [member.signature for overloads in list(self._overload_sets.values()) for member in overloads.members]

    def specializations_for(self, *args: Any) -> list[Specialization]:
        """Those that a call would try, as far as can be told without their guards."""
        arguments = self._bind(args, {})
        overloads = self._overload_sets.get(self._key(arguments)) or _OverloadSet()
        return [each for each in overloads.members if all(watch.holds(arguments) for watch in each.trace.guards)]

    def to_sdfg(self, *args: Any, optimize: bool = True, **kwargs: Any) -> SDFG:
        """The SDFG for these arguments: optimized, or as traced. The function is not run."""
        traced = self._preview(self._bind(args, kwargs))
        if not optimize:
            return SDFG.of(traced.sdfg)
        start, target = inspection.starting_point(traced, self._options)
        return start.optimize(fastmath=self._options.suiting(traced).fastmath, target=target)

    def generate_code(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """The code for these arguments, by file name: optimized LLVM IR and assembly, or a device's source."""
        traced = self._preview(self._bind(args, kwargs))
        start, target = inspection.starting_point(traced, self._options)
        return start.generate_code(target=target, fastmath=self._options.suiting(traced).fastmath)

    def explain(self, *args: Any, **kwargs: Any) -> Report:
        """What becomes of each source line for these arguments, or why the function cannot be compiled."""
        try:
            traced = self._preview(arguments := self._bind(args, kwargs))
        except UnsupportedError as error:
            return Report(False, (), error.__str__)
        return inspection.report(traced, arguments, self._options.suiting(traced))

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Run the function once, in code that reads the clock, and give the time of each source line."""
        clocks: list[Any] = []
        options = replace(self._options, strict=True, clocks=clocks, is_disabled=False)
        return inspection.profile(Dispatcher(self._function, options)(*args, **kwargs), clocks)

    @with_compilers_stack
    def _preview(self, arguments: tuple[Any, ...]) -> Trace:
        try:
            with compiling():
                return inspection.standalone(self._tracer(arguments, (), is_preview=True).run(), arguments)
        except CertainException:
            raise ValueError("with these arguments the function raises an exception; call it to see which") from None

    def _tracer(self, arguments: tuple[Any, ...], general: Collection[object], is_preview: bool = False) -> Tracer:
        named = dict(zip(self._bind.names, arguments, strict=True))
        return Tracer(self._function, named, general, self._parts.feedback, is_preview, not self._is_part)

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._function.__code__ is not self._bind.code:  # Reloading a module in a notebook can do this.
            self._bind, self._overload_sets = Binder(self._function), {}
            self._drop_stubs()
        try:
            arguments = self._bind(args, kwargs)
        except TypeError:
            return _USE_PYTHON
        # Only NumPy's own arrays report floating-point errors.
        if float_errors.are_reported() and not any(map(home_of, arguments)):
            return _USE_PYTHON
        overloads = self._overloads_for(arguments)
        self._count_slow_call(overloads, args, kwargs)
        broken: list[object] = []
        tried = 0
        while True:
            for member in overloads.members[tried:]:
                tried += 1
                if (result := self._run(overloads, member, arguments, broken)) is not _NO_MATCH:
                    return result
            if overloads.declines(arguments):
                return _USE_PYTHON
            try:
                with compiling():
                    if len(overloads.members) > tried:  # Another thread was first.
                        continue
                    member = self._extend(overloads, arguments, broken)
            except CertainException:
                return _USE_PYTHON
            except (UnsupportedError, CompilerBug) as error:
                if self._options.strict:
                    raise
                self._report(error)
                return _USE_PYTHON
            # It fits these arguments, unless another thread has just changed something that it reads.
            result = self._run(overloads, member, arguments, broken)
            return _USE_PYTHON if result is _NO_MATCH else result

    def _key(self, arguments: tuple[Any, ...]) -> object:
        if self._object_positions:
            return tuple(
                type(value) if position in self._object_positions and is_container(value) else fingerprint(value)
                for position, value in enumerate(arguments)
            )
        return tuple(map(fingerprint, arguments))

    def _overloads_for(self, arguments: tuple[Any, ...]) -> _OverloadSet:
        if overloads := self._overload_sets.get(key := self._key(arguments)):
            return overloads
        return (
            self._overload_sets.setdefault(key, _OverloadSet())
            if len(self._overload_sets) < _MOST_OVERLOAD_SETS
            else _OverloadSet()
        )

    def _run(
        self, overloads: _OverloadSet, member: Specialization, arguments: tuple[Any, ...], broken: list[object]
    ) -> Any:
        traced = member.trace
        for watch in traced.guards:
            if not watch.holds(arguments):
                broken.append(watch.path)
                return _NO_MATCH
        self._threads = self._threads or default_threads()
        outcome = member.program([source(arguments) for source in traced.sources.values()], self._threads)
        if not isinstance(outcome, Failed):
            result = traced.recipes[outcome.exit](*outcome.values)
            return self._unusual(overloads, member, result) if type(result) is Resumption else result
        failure, _, condition = outcome.site
        if failure.outcome is Outcome.GUARD:
            if condition is not None:
                broken.append(failure.message or condition)
            return _NO_MATCH
        try:
            return self._unusual(overloads, member, outcome)
        finally:
            del outcome

    def _unusual(self, overloads: _OverloadSet, member: Specialization, outcome: Failed | Resumption) -> Any:
        if isinstance(outcome, Resumption):
            has_learnt = self._parts.feedback.revision != member.trace.revision
            was_first = not outcome.is_planned and self._retire_if_outdated(overloads, member)
            return _Interrupted(outcome, has_learnt, was_first)
        if outcome.site.failure.outcome is Outcome.RERUN and not outcome.has_written_arguments:
            # Later calls hand over there, and so keep the work that they have done.
            self._parts.feedback.learn((Treatment.LEAVE, outcome.site.line))
            self._retire_if_outdated(overloads, member)
            return _USE_PYTHON
        try:
            raise exception_for(outcome)
        finally:
            del outcome  # It may hold the exception, whose traceback holds this frame.

    def _retire_if_outdated(self, overloads: _OverloadSet, member: Specialization) -> bool:
        """Drop a member if a new trace would know more, and say whether this call has done so."""
        is_retired = self._parts.feedback.revision != member.trace.revision and overloads.retire(member)
        if is_retired:
            self._drop_stubs()
        return is_retired

    @with_compilers_stack
    def _extend(self, overloads: _OverloadSet, arguments: tuple[Any, ...], broken: list[object]) -> Specialization:
        """Compile for these arguments, which have broken some guards of the family's members."""
        if len(self.signatures) >= MOST_SPECIALIZATIONS or len(self._overload_sets) >= _MOST_OVERLOAD_SETS:
            raise self._too_many_specializations()
        if self._options.target not in (None, CPU):
            backend(self._options.target).check()
        is_crowded = len(overloads.members) >= _SPECIALIZATIONS_BEFORE_GENERALIZING
        # Facts that go by a name were only ever provisional.
        general = overloads.general | {fact for fact in broken if is_crowded or isinstance(fact, str)}
        tracer = self._tracer(arguments, general)
        try:
            with compiling():
                try:
                    traced = tracer.run()
                    overloads.general = general
                except UnsupportedError:
                    if not general:
                        raise
                    # Some code can be compiled only for known values.
                    tracer = self._tracer(arguments, ())
                    traced = tracer.run()
                member = specialize(traced, SDFG.of(traced.sdfg), self._options.suiting(traced))
        except CertainException:
            overloads.exceptions.append(tracer.assumptions)
            raise
        except (UnsupportedError, CompilerBug) as error:
            error.line = error.line or tracer.line
            if not self._options.strict:
                overloads.refusals.append(tracer.assumptions)
            raise
        self._note_objects(tracer.retrace_hints, overloads, arguments)
        overloads.members.append(member)
        if len(overloads.members) > 1 or self._object_positions:
            self._drop_stubs()
        return member

    def _note_objects(
        self, retrace_hints: Collection[RetraceHint], overloads: _OverloadSet, arguments: tuple[Any, ...]
    ) -> None:
        learnt = {(Treatment.OBJECT, name) for name in self._bind.names}.intersection(retrace_hints)
        self._parts.feedback.retrace_hints |= learnt
        positions = tuple(k for k, name in enumerate(self._bind.names) if (Treatment.OBJECT, name) in learnt)
        if positions != self._object_positions:
            self._object_positions, overloads.members = positions, []
            self._overload_sets = {self._key(arguments): overloads}

    def _report(self, error: UnsupportedError | CompilerBug) -> None:
        if error.line not in self._reported:
            self._reported.add(error.line)
            text = f"{self._function.__qualname__} runs as plain Python.\n{error}"
            warnings.warn(text, FallbackWarning, stacklevel=_level_of_caller())

    def _too_many_specializations(self) -> UnsupportedError:
        code = self._function.__code__
        return UnsupportedError(
            f"more than {MOST_SPECIALIZATIONS} specializations",
            "call it with fewer combinations of types, strings and flags",
            SourceLine(code.co_filename, code.co_firstlineno),
        )


def _level_of_caller() -> int:
    """The stack level, for a warning, of the first frame outside this package."""
    level = 1
    while sys._getframe(level).f_globals.get("__package__") in (__package__, "sdfgjit.api"):
        level += 1
    return level
