"""The object that `@jit` puts in a function's place."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.program import Failed, generate_code
from sdfgjit.dispatch.compiler import Specialization, compiling, optimized, specialize
from sdfgjit.dispatch.options import Options
from sdfgjit.errors import CompilerBug, FallbackWarning, SourceLine, UnsupportedError
from sdfgjit.frontend.builder import CertainException
from sdfgjit.frontend.fingerprint import fingerprint
from sdfgjit.frontend.tracer import trace
from sdfgjit.ir.nodes import Check, Outcome
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.report.explain import Report, explain

P = ParamSpec("P")
R = TypeVar("R")

MOST_SPECIALIZATIONS = 128
# Until one set of argument types has this many, a broken guard is replaced by its opposite, which keeps code fast.
_SPECIALIZATIONS_BEFORE_GENERALIZING = 4
_NO_MATCH, _USE_PYTHON = object(), object()


@dataclass
class _Family:
    """The specializations for one set of argument types, oldest first."""

    members: list[Specialization] = field(default_factory=list)
    general: set[object] = field(default_factory=set)
    is_refused: bool = False


class Dispatcher(Generic[P, R]):
    def __init__(self, function: Callable[P, R], options: Options) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit needs a Python function, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.py_func: Callable[P, R] = function
        self._function, self._options = function, options
        self._families: dict[Hashable, _Family] = {}
        self._threads = options.threads
        self._reported: set[str] = set()
        code = function.__code__
        is_positional = not (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) or code.co_kwonlyargcount)
        self._arity = code.co_argcount if is_positional else None
        self._names = list(self._parameters().parameters)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<sdfgjit function {self._function.__qualname__}>"

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result = _USE_PYTHON if self._options.is_disabled else self._dispatch(args, kwargs)
        return self.py_func(*args, **kwargs) if result is _USE_PYTHON else result

    @property
    def signatures(self) -> list[str]:
        """One entry for each compiled specialization."""
        return [member.signature for family in self._families.values() for member in family.members]

    def to_sdfg(self, *args: Any, optimize: bool = True, **kwargs: Any) -> SDFG:
        """The SDFG for these arguments: optimized, or as traced. The function is not run."""
        with compiling():
            try:
                sdfg = trace(self._function, dict(zip(self._names, self._bind(args, kwargs), strict=True))).sdfg
            except CertainException:
                raise ValueError(
                    "with these arguments the function raises an exception; call it to see which"
                ) from None
            return optimized(sdfg, self._options.fastmath) if optimize else sdfg

    def generate_code(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """The optimized LLVM IR and the assembly for these arguments, by file name."""
        sdfg = self.to_sdfg(*args, **kwargs)
        with compiling():
            return generate_code(sdfg, self._options.fastmath)

    def explain(self, *args: Any, **kwargs: Any) -> Report:
        """What becomes of each source line for these arguments, or why the function cannot be compiled."""
        try:
            return explain(self.to_sdfg(*args, **kwargs))
        except UnsupportedError as error:
            return Report(False, str(error))

    def _parameters(self) -> inspect.Signature:
        return inspect.signature(self._function, follow_wrapped=False)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if len(args) == self._arity and not kwargs:
            return args
        bound = self._parameters().bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            arguments = self._bind(args, kwargs)
        except TypeError:
            return _USE_PYTHON
        key = tuple(map(fingerprint, arguments))
        family = self._families.get(key) or _Family()
        broken: list[object] = []
        tried = 0
        while True:
            for member in family.members[tried:]:
                tried += 1
                if (result := self._run(member, arguments, broken)) is not _NO_MATCH:
                    return result
            if family.is_refused or not self._extend(key, tried, arguments, broken):
                return _USE_PYTHON
            family = self._families[key]

    def _run(self, member: Specialization, arguments: tuple[Any, ...], broken: list[object]) -> Any:
        traced = member.trace
        for watch in traced.watches:
            if not watch.holds(arguments):
                broken.append(watch.path)
                return _NO_MATCH
        self._threads = self._threads or default_threads()
        outcome = member.program([source(arguments) for source in traced.sources.values()], self._threads)
        if not isinstance(outcome, Failed):
            return traced.recipes[outcome.exit](outcome.values, arguments)
        failure, node = outcome.failure, outcome.node
        if failure.outcome is Outcome.GUARD:
            if isinstance(node, Check):
                broken.append(failure.message or node.condition)
            return _NO_MATCH
        if failure.outcome is Outcome.RERUN and not outcome.has_written_arguments:
            return _USE_PYTHON
        error = failure.exception(*[failure.message.format(*outcome.values)] * bool(failure.message))
        if node and node.line:
            error.add_note(f"raised by compiled code for {node.line}: {node.line.text}")
        raise error

    def _extend(self, key: Hashable, tried: int, arguments: tuple[Any, ...], broken: list[object]) -> bool:
        """Compile for these arguments. False means that Python has to do the work."""
        try:
            with compiling():
                family = self._families.get(key) or _Family()
                if len(family.members) > tried:  # Another thread was first.
                    return True
                if len(self.signatures) >= MOST_SPECIALIZATIONS:
                    raise self._too_many_specializations()
                # Facts that go by a name were only ever provisional.
                is_crowded = tried >= _SPECIALIZATIONS_BEFORE_GENERALIZING
                family.general.update(fact for fact in broken if is_crowded or isinstance(fact, str))
                named = dict(zip(self._names, arguments, strict=True))
                family.members.append(specialize(self._function, named, family.general, self._options.fastmath))
                self._families[key] = family
                return True
        except CertainException:
            return False
        except (UnsupportedError, CompilerBug) as error:
            if self._options.strict:
                raise
            if len(self._families) < 2 * MOST_SPECIALIZATIONS:
                self._families.setdefault(key, _Family()).is_refused = True
            self._report(error)
            return False

    def _report(self, error: Exception) -> None:
        text = f"{self._function.__qualname__} runs as plain Python.\n{error}"
        if text not in self._reported:
            warnings.warn(text, FallbackWarning, stacklevel=5)
            self._reported.add(text)

    def _too_many_specializations(self) -> UnsupportedError:
        code = self._function.__code__
        return UnsupportedError(
            f"more than {MOST_SPECIALIZATIONS} specializations",
            "call it with fewer combinations of types, strings and flags",
            SourceLine(code.co_filename, code.co_firstlineno),
        )
