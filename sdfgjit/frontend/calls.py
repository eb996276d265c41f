"""Calls: helper functions are followed, library functions replaced, and pure calls on constants made now."""

from __future__ import annotations

import ast
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from types import BuiltinMethodType, FunctionType
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import builtin_functions  # noqa: F401
from sdfgjit.frontend import values as v
from sdfgjit.frontend.arrays import store_pending
from sdfgjit.frontend.branching import distribute, is_numeric, settled
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.fingerprint import MISSING
from sdfgjit.frontend.frames import RESULT, Closure, Frame, Target
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.registry import FUNCTIONS, Replacement
from sdfgjit.frontend.source import Definition, definition_of
from sdfgjit.frontend.statements import Executor
from sdfgjit.frontend.values import Foreign, Method, Value

_DEEPEST_CALL = 48
_OPAQUE_PACKAGES = sys.stdlib_module_names | {"scipy", "pandas", "matplotlib"}
_PURE = {abs, bool, complex, divmod, float, int, len, max, min, pow, repr, round, str, type}
_PURE |= {np.can_cast, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types}
_PURE |= {member for member in vars(math).values() if callable(member)}
_signature = lru_cache(maxsize=None)(inspect.signature)


class Caller:
    def __init__(self, b: Builder, inputs: Inputs) -> None:
        self.b, self.inputs = b, inputs
        self._depth = 0

    def __call__(self, function: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        b = self.b
        if isinstance(function, v.Choice):
            return distribute(b, lambda each: self(each, arguments, keywords), function)
        if isinstance(function, Method):
            return self(function.function, [function.owner, *arguments], keywords)
        if isinstance(function, Closure):
            frame = Frame(function.definition, function.frame.function, function.frame)
            return self._inline(frame, arguments, keywords, function.defaults.get)
        if isinstance(function, Foreign):
            return self._follow(function, arguments, keywords)
        if isinstance(function, np.ufunc) and function not in FUNCTIONS and len(arguments) >= function.nin:
            return self._replace(function.__name__, ufuncs.apply, [function, *arguments], keywords)
        known = [v.plain(each) for each in arguments]
        if (
            _is_pure(function)
            and v.is_known(known)
            and v.is_known(keywords)
            and not isinstance(next(iter(known), 0), (list, dict))
        ):
            with b.running_python():
                result = function(*known, **keywords)
            return b.new_list(result) if type(result) is list else result
        found = (
            function
            if isinstance(function, Replacement)
            else isinstance(function, Hashable) and FUNCTIONS.get(function)
        )
        if not found:
            name = getattr(function, "__qualname__", None) or v.describe(function)
            raise UnsupportedError(f"a call to {name}", v.MOVE_IT_OUT)
        if found.is_traced:
            self._check_form(found.name, found.function, arguments, keywords)
            return self._follow(Foreign(found.function, lambda _: found.function, found.name), arguments, keywords)
        return self._replace(found.name, found.function, arguments, keywords)

    def _replace(
        self, name: str, function: Callable[..., Value], arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        given = self._check_form(name, function, [self.b, *arguments], keywords)
        if "out" in given or name in ("ndarray.fill",) or name.endswith(".at") or _has_output(arguments):
            store_pending(self.b)
        # A ufunc needs a branch only if the types that a number may have lead to different loops.
        if (
            function is ufuncs.apply
            and not keywords
            and all(not isinstance(each, v.Choice) or is_numeric(each) for each in arguments)
        ):
            return function(self.b, *arguments)

        def apply(*values: Value) -> Value:
            return function(
                self.b, *values[: len(arguments)], **dict(zip(keywords, values[len(arguments) :], strict=True))
            )

        return distribute(self.b, apply, *arguments, *keywords.values())

    def _check_form(
        self, name: str, function: Callable[..., Value], arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Mapping[str, Value]:
        try:
            return _signature(function).bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise UnsupportedError(
                f"this form of {name}: {error}", "leave that argument out, or " + v.MOVE_IT_OUT
            ) from None

    def _follow(self, function: Foreign, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if isinstance(getattr(function.value, "py_func", None), FunctionType):
            return self(self.inputs.member(function, ".py_func", lambda jitted: jitted.py_func), arguments, keywords)
        if not isinstance(function.value, FunctionType):
            raise UnsupportedError(f"a call to {v.describe(function)}, which is not a Python function", v.MOVE_IT_OUT)
        if (home := function.value.__module__ or "").partition(".")[0] in _OPAQUE_PACKAGES:
            raise UnsupportedError(f"a call to {home}.{function.value.__name__}", v.MOVE_IT_OUT)
        definition = definition_of(function.value)

        def default(name: str) -> Value:
            positional = [parameter.arg for parameter in definition.args.posonlyargs + definition.args.args]
            if name in positional:
                place = positional.index(name) - len(positional)
                return self.inputs.member(function, f":{name} default", lambda f: _from_end(f.__defaults__, place))
            return self.inputs.member(
                function, f":{name} default", lambda f: (f.__kwdefaults__ or {}).get(name, MISSING)
            )

        return self._inline(Frame(definition, function), arguments, keywords, lambda name, _: default(name))

    def _inline(
        self,
        frame: Frame,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str, Value], Value],
    ) -> Value:
        b, line = self.b, self.b.line
        if self._depth == _DEEPEST_CALL:
            raise UnsupportedError(f"recursion, or calls nested over {_DEEPEST_CALL} deep", "write it as a loop")
        store_pending(b)
        for name, value in self._bind(frame.definition, arguments, keywords, default).items():
            frame.variables[name] = settled(b, value, name)
        executor = Executor(Evaluator(b, self.inputs, frame, self))

        def body(end: Target) -> None:
            frame.on_return = end
            executor.function_body()

        self._depth += 1
        try:
            executor.control.block("call", [RESULT, *frame.liveness.captured], body)
        finally:
            self._depth -= 1
        b.line = line
        return frame.variables[RESULT]

    def _bind(
        self,
        definition: Definition,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str, Value], Value],
    ) -> dict[str, Value]:
        with self.b.running_python():
            bound = _parameters(definition).bind(*arguments, **keywords).arguments
        for name, parameter in _parameters(definition).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                bound[name] = self.b.new_dict((key, settled(self.b, x)) for key, x in bound.get(name, {}).items())
            elif name not in bound:
                bound[name] = () if parameter.kind is parameter.VAR_POSITIONAL else default(name, MISSING)
                if bound[name] is MISSING:
                    self.b.fail(TypeError, f"missing a required argument: {name!r}")
        return bound


@lru_cache(maxsize=512)
def _parameters(definition: Definition) -> inspect.Signature:
    """The signature, with every parameter optional."""
    kinds, listed = inspect.Parameter, definition.args
    groups: list[tuple[Any, Sequence[ast.arg | None]]] = [
        (kinds.POSITIONAL_ONLY, listed.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, listed.args),
        (kinds.VAR_POSITIONAL, [listed.vararg]),
        (kinds.KEYWORD_ONLY, listed.kwonlyargs),
        (kinds.VAR_KEYWORD, [listed.kwarg]),
    ]
    variadic = (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD)
    return inspect.Signature(
        [
            kinds(p.arg, kind, default=kinds.empty if kind in variadic else None)
            for kind, group in groups
            for p in group
            if p
        ]
    )


def _from_end(defaults: tuple[Any, ...] | None, place: int) -> Any:
    return defaults[place] if defaults and -place <= len(defaults) else MISSING


def _is_pure(function: Value) -> bool:
    if isinstance(function, BuiltinMethodType) and isinstance(function.__self__, (str, int, float, complex)):
        return True
    return isinstance(function, Hashable) and function in _PURE


def _has_output(arguments: Sequence[Value]) -> bool:
    """Whether these are a ufunc, its operands and, by position, its output."""
    return bool(arguments) and isinstance(arguments[0], np.ufunc) and len(arguments) > arguments[0].nin + 1
