"""Calls: helper functions are followed, library functions replaced, and pure calls on constants made now."""

from __future__ import annotations

import ast
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from types import BuiltinMethodType, FunctionType
from typing import Any, cast

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import builtin_functions  # noqa: F401  (It registers replacements.)
from sdfgjit.frontend import values as v
from sdfgjit.frontend.arrays import store_pending
from sdfgjit.frontend.branching import distribute, is_numeric, settled
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.fingerprint import MISSING, is_named_tuple
from sdfgjit.frontend.frames import RESULT, Closure, Frame, Target
from sdfgjit.frontend.inputs import Inputs
from sdfgjit.frontend.merge import usable
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.registry import FUNCTIONS, Replacement
from sdfgjit.frontend.source import Definition, definition_of
from sdfgjit.frontend.stand_ins import stand_in
from sdfgjit.frontend.statements import Executor
from sdfgjit.frontend.values import Foreign, Method, Value

_DEEPEST_CALL = 48
# Recursion is inlined, which only suits a few calls.
_MOST_RECURSIVE_CALLS = 128
_LARGEST_RECURSION = 400  # In names given out; beyond it, compiling takes minutes.
_OPAQUE_PACKAGES = sys.stdlib_module_names | {"scipy", "pandas", "matplotlib", "numba"}
_PURE = {abs, bool, complex, divmod, float, int, len, max, min, pow, repr, round, str, type}
_PURE |= {np.can_cast, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types}
_PURE |= {member for member in vars(math).values() if callable(member)}
_WRITING_FUNCTIONS = {"at", "copyto", "fill", "fill_diagonal", "place", "put", "putmask"}
_signature = lru_cache(maxsize=None)(inspect.signature)


class Caller:
    def __init__(self, b: Builder, inputs: Inputs) -> None:
        self.b, self.inputs = b, inputs
        self._entered: dict[Definition, int] = {}
        self._stack: list[Definition] = []
        self._recursive_calls = 0

    def __call__(self, function: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        b = self.b
        if isinstance(function, v.Choice):
            return distribute(b, lambda each: self(each, arguments, keywords), function)
        if isinstance(function, Method):
            return self(function.function, [function.owner, *arguments], keywords)
        if isinstance(function, Closure):
            frame = Frame(function.definition, function.frame.function, function.frame)
            return self._inline(frame, arguments, keywords, lambda name: function.defaults.get(name, MISSING))
        if isinstance(function, Foreign):
            return self._follow(function, arguments, keywords)
        if isinstance(function, np.ufunc) and function not in FUNCTIONS and len(arguments) >= function.nin:
            return self._apply_ufunc(function, arguments, keywords)
        known = [v.plain(each) for each in arguments]
        if _is_pure(function, known, keywords):
            with b.running_python():
                result = function(*known, **keywords)
            return b.new_list(result) if type(result) is list else result
        found = _replacement(function)
        if found.is_traced:
            self._check_form(found.name, found.function, arguments, keywords)
            return self._follow(self.inputs.function(cast(FunctionType, found.function)), arguments, keywords)
        return self._replace(found, arguments, keywords)

    def _apply_ufunc(self, ufunc: np.ufunc, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if len(arguments) > ufunc.nin:  # The output is given by position.
            store_pending(self.b)
        # A ufunc needs a branch only if the types that a number may have lead to different loops.
        takes_choices = not keywords and all(is_numeric(each) for each in arguments if isinstance(each, v.Choice))
        replacement = Replacement(ufunc.__name__, ufuncs.apply, takes_choices=takes_choices)
        return self._replace(replacement, [ufunc, *arguments], keywords)

    def _replace(self, replacement: Replacement, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        b, name, function = self.b, replacement.name, replacement.function
        given = self._check_form(name, function, [b, *arguments], keywords)
        if "out" in given or name.rpartition(".")[2] in _WRITING_FUNCTIONS:
            store_pending(b)
        if replacement.takes_choices:
            return function(b, *arguments, **keywords)

        def apply(positional: tuple[Value, ...], named: tuple[Value, ...]) -> Value:
            return function(b, *positional, **dict(zip(keywords, named, strict=True)))

        return distribute(b, apply, tuple(arguments), tuple(keywords.values()))

    def _check_form(
        self, name: str, function: Callable[..., Value], arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Mapping[str, Value]:
        try:
            return _signature(function).bind(*arguments, **keywords).arguments
        except TypeError as error:
            remedy = f"leave that argument out, or {v.MOVE_IT_OUT}"
            raise UnsupportedError(f"this form of {name}: {error}", remedy) from None

    def _follow(self, function: Foreign, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if stand_in(function.value):
            return self(self.inputs.member(function, ".py_func", stand_in), arguments, keywords)
        if isinstance(function.value, type) and is_named_tuple(function.value):
            return self._named_tuple(function.value, arguments, keywords)
        if isinstance(inspect.getattr_static(type(function.value), "__call__", None), FunctionType):
            method = self.inputs.member(function, " call", lambda instance: type(instance).__call__)
            return self(method, [function, *arguments], keywords)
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

        return self._inline(Frame(definition, function), arguments, keywords, default)

    def _named_tuple(self, kind: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if not all(v.is_number(x) or x is None or isinstance(x, str) for x in kind._field_defaults.values()):
            raise UnsupportedError(f"the defaults of {kind.__name__}", "use numbers, strings or None as its defaults")
        with self.b.running_python():
            made = kind(*arguments, **keywords)
        return kind._make(settled(self.b, tuple(made)))

    def _inline(
        self,
        frame: Frame,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str], Value],
    ) -> Value:
        b, line = self.b, self.b.line
        is_recursive = frame.is_users and frame.definition in self._stack
        self._recursive_calls += is_recursive
        if frame.definition not in self._stack:
            self._entered[frame.definition] = b.names.mark()
        is_large = is_recursive and b.names.mark() - self._entered[frame.definition] > _LARGEST_RECURSION
        if len(self._stack) == _DEEPEST_CALL or self._recursive_calls > _MOST_RECURSIVE_CALLS or is_large:
            raise UnsupportedError(
                "recursion that is deep, or whose depth is known only at run time", "write it as a loop"
            )
        store_pending(b)
        for name, value in self._bind(frame.definition, arguments, keywords, default).items():
            frame.variables[name] = settled(b, value, name)
        executor = Executor(Evaluator(b, self.inputs, frame, self))

        def body(end: Target) -> None:
            frame.on_return = end
            executor.function_body()

        self._stack.append(frame.definition)
        try:
            executor.control.block("call", [RESULT, *frame.liveness.captured], body)
        finally:
            self._stack.pop()
        b.line = line
        return usable(frame.variables[RESULT], "the result of this call")

    def _bind(
        self,
        definition: Definition,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str], Value],
    ) -> dict[str, Value]:
        with self.b.running_python():
            bound = _parameters(definition).bind(*arguments, **keywords).arguments
        for name, parameter in _parameters(definition).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                bound[name] = self.b.new_dict((key, settled(self.b, x)) for key, x in bound.get(name, {}).items())
            elif name not in bound:
                bound[name] = () if parameter.kind is parameter.VAR_POSITIONAL else default(name)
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


def _is_pure(function: Value, arguments: list[Value], keywords: dict[str, Value]) -> bool:
    """Whether the call can be made now."""
    if not (v.is_known(arguments) and v.is_known(keywords)):
        return False
    if arguments and isinstance(arguments[0], (list, dict)):  # Its type is not Python's own.
        return False
    if isinstance(function, BuiltinMethodType) and isinstance(function.__self__, (str, int, float, complex)):
        return True
    return isinstance(function, Hashable) and function in _PURE


def _replacement(function: Value) -> Replacement:
    if isinstance(function, Replacement):
        return function
    if isinstance(function, Hashable) and function in FUNCTIONS:
        return FUNCTIONS[function]
    name = getattr(function, "__qualname__", None) or v.describe(function)
    raise UnsupportedError(f"a call to {name}", v.MOVE_IT_OUT)
