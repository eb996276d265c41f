"""Calls: helper functions are followed, library functions replaced, and pure calls on constants made now."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import BuiltinMethodType, FunctionType
from typing import Any, cast

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.effects import has_fixed_text, is_plain_constant
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.branching import distribute, is_numeric, materialized
from sdfgjit.frontend.core.frames import RESULT, CallSite, Closure, Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.registry import Entry, Objects, Role, entry_of, lowered_as
from sdfgjit.frontend.core.retracing import Retrace, Treatment, avoidable
from sdfgjit.frontend.core.values import Foreign, Method, Value
from sdfgjit.frontend.interpreter import higher_order  # noqa: F401
from sdfgjit.frontend.interpreter.expressions import Evaluator
from sdfgjit.frontend.interpreter.recursion import Recursion
from sdfgjit.frontend.interpreter.statements import Executor
from sdfgjit.frontend.introspection.classes import MISSING, is_container, is_named_tuple
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.python import (
    builtin_functions,  # noqa: F401
    index_spaces,  # noqa: F401
)
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.source import Definition

_DEEPEST_CALL = 48
# Recursion is inlined, which only suits a few calls.
_MOST_RECURSIVE_CALLS = 128
_LARGEST_RECURSION = 400  # In names given out; beyond it, compiling takes minutes.
_LARGEST_REPETITION = 6000  # Likewise, for all the copies of one helper.
_PARTIAL_PARTS = "func", "args", "keywords"
_signature = lru_cache(maxsize=None)(inspect.signature)


class Caller:
    def __init__(self, inputs: Inputs, emitter: Emitter, root: Frame) -> None:
        self.b, self.inputs, self.emitter = inputs.b, inputs, emitter
        self._package = _package(root.function.value)
        self._entered: dict[Definition, int] = {root.definition: 0}
        self._inlined: Counter[Definition] = Counter()
        self.stack: list[Frame] = [root]
        self._recursive_calls = 0
        self.recursion = Recursion(inputs, emitter)

    def may_call_back(self, frame: Frame) -> bool:
        """A function of an installed library is either lowered whole or called whole."""
        is_installed = "-packages" in frame.file and _package(frame.function.value) != self._package
        return frame.is_user_code and not is_installed

    def is_lowered(self, function: Value) -> bool:
        """Whether some calls of the function are traced, and not left to a callback."""
        if isinstance(function, v.Choice):
            return all(self.is_lowered(member) for _, member in function.alternatives)
        if isinstance(function, (Method, v.Partial)):
            return self.is_lowered(function.function)
        if isinstance(function, (Closure, Foreign)):
            return not self.is_separate(function) and (isinstance(function, Closure) or _is_followed(function.value))
        is_registered = _lowered_entry(function) is not None or entry_of(function).is_foldable
        return is_registered or isinstance(function, np.ufunc) or _is_method_of_constant(function)

    def is_separate(self, function: Value) -> bool:
        if isinstance(function, Method):
            return self.is_separate(function.function)
        if isinstance(function, Closure):
            return (Treatment.SEPARATE, (function.frame.file, function.definition.lineno)) in self.b.retrace_hints
        followed = (stand_in(function.value) or function.value) if isinstance(function, Foreign) else None
        return isinstance(followed, FunctionType) and self.b.has_hint(Treatment.SEPARATE, followed.__code__)

    def takes(self, function: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> bool:
        """Whether a function that is lowered is so for these arguments, as far as can be told beforehand."""
        if isinstance(function, v.Partial):
            return self.takes(function.function, [*function.arguments, *arguments], {**function.keywords, **keywords})
        function = function.function if isinstance(function, Method) else function
        if isinstance(function, (Closure, Foreign, v.Choice)):
            return True
        operands, entry = [*arguments, *keywords.values()], _lowered_entry(function)
        if entry is None and isinstance(function, np.ufunc):
            return getattr(np, function.__name__, None) is function and not v.holds_opaque(operands)
        if entry is None:
            return _is_pure(function, [v.plain(each) for each in arguments], keywords)
        if entry.objects is Objects.NESTED:
            return not any(isinstance(each, v.Opaque) for each in operands)
        return entry.objects is not Objects.NONE or not v.holds_opaque(operands)

    def __call__(
        self, function: Value, arguments: Sequence[Value], keywords: dict[str, Value], site: CallSite | None = None
    ) -> Value:
        """`site` is the expression whose value this is, if there is one."""
        b = self.b
        if isinstance(function, v.Choice):
            return distribute(b, lambda each: self(each, arguments, keywords, site), function)
        if isinstance(function, Method):
            return self(function.function, [function.owner, *arguments], keywords, site)
        if isinstance(function, v.Partial):
            return self(function.function, [*function.arguments, *arguments], {**function.keywords, **keywords}, site)
        if isinstance(function, Closure):
            frame = Frame(function.definition, function.frame.function, function.frame, caller=site)
            return self._inline(frame, arguments, keywords, lambda name: function.defaults.get(name, MISSING))
        if isinstance(function, Foreign):
            return self._follow(function, arguments, keywords, site)
        entry = _lowered_entry(function)
        if isinstance(function, np.ufunc) and entry is None and len(arguments) >= function.nin:
            return self._apply_ufunc(function, arguments, keywords)
        known = [v.plain(each) for each in arguments]
        if _is_pure(function, known, keywords):
            with b.running_python():
                result = function(*known, **keywords)
            return b.adopted(result)
        if entry is None:
            name = getattr(function, "__qualname__", None) or v.describe(function)
            raise UnsupportedError(f"a call to {name}", v.MOVE_IT_OUT)
        return self._lower(entry, arguments, keywords)

    def _apply_ufunc(self, ufunc: np.ufunc, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if len(arguments) > ufunc.nin:  # The output is given by position.
            store_pending(self.b)
        # A ufunc needs a branch only if the types that a number may have lead to different loops.
        takes_choices = not keywords and all(is_numeric(each) for each in arguments if isinstance(each, v.Choice))
        entry = Entry(ufunc.__name__, ufuncs.apply, takes_choices=takes_choices)
        return self._lower(entry, [ufunc, *arguments], keywords)

    def _lower(self, entry: Entry, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """The value of a call of the entry's lowering."""
        b, function = self.b, cast(FunctionType, entry.lowering)
        if entry.is_traced:
            self._check_form(entry.name, function, arguments, keywords)
            return self._follow(self.inputs.function(function), arguments, keywords)
        if entry.objects is Objects.CAPTURED:
            arguments = [self._as_objects(each) for each in arguments]
            keywords = {key: self._as_objects(each) for key, each in keywords.items()}
        given = self._check_form(entry.name, function, [b, *arguments], keywords)
        if "out" in given or entry.writes:
            store_pending(b)
        if entry.takes_choices:
            return function(b, *arguments, **keywords)

        def apply(positional: tuple[Value, ...], named: tuple[Value, ...]) -> Value:
            return function(b, *positional, **dict(zip(keywords, named, strict=True)))

        return distribute(b, apply, tuple(arguments), tuple(keywords.values()))

    def _as_objects(self, value: Value) -> Value:
        if isinstance(value, Foreign):
            return self.inputs.captured(value.path, value.source, type(value.value))
        if isinstance(value, v.Choice):
            return v.Choice(tuple((when, self._as_objects(member)) for when, member in value.alternatives))
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self._as_objects, value))
        return value

    def _check_form(
        self, name: str, function: Callable[..., Value], arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Mapping[str, Value]:
        try:
            return _signature(function).bind(*arguments, **keywords).arguments
        except TypeError as error:
            remedy = f"leave that argument out, or {v.MOVE_IT_OUT}"
            raise UnsupportedError(f"this form of {name}: {error}", remedy) from None

    def _follow(
        self, function: Foreign, arguments: Sequence[Value], keywords: dict[str, Value], site: CallSite | None = None
    ) -> Value:
        if not _is_followed(function.value):
            raise UnsupportedError(f"a call to {v.describe(function)}", v.MOVE_IT_OUT)
        if stand_in(function.value):
            return self(self.inputs.member(function, ".py_func", stand_in), arguments, keywords, site)
        if isinstance(function.value, type):
            return self._named_tuple(function.value, arguments, keywords)
        if type(function.value) is partial:
            inner, given, named = (self.inputs.member(function, f".{x}", attrgetter(x), False) for x in _PARTIAL_PARTS)
            return self(inner, [*given, *arguments], {**named, **keywords}, site)
        if not isinstance(function.value, FunctionType):
            method = self.inputs.member(function, " call", lambda instance: type(instance).__call__)
            return self(method, [function, *arguments], keywords, site)
        definition = definition_of(function.value)

        def default(name: str) -> Value:
            positional = [parameter.arg for parameter in definition.args.posonlyargs + definition.args.args]
            place = positional.index(name) - len(positional) if name in positional else None
            get = partial(_default, name, place)
            # A list or dict there is shared by all calls, and a callback may change it.
            label = f"{name} default" if is_container(get(function.value)) else None
            return self.inputs.member(function, f":{name} default", get, name=label)

        return self._inline(Frame(definition, function, caller=site), arguments, keywords, default)

    def _named_tuple(self, kind: Any, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if not all(v.is_number(x) or x is None or isinstance(x, str) for x in kind._field_defaults.values()):
            raise UnsupportedError(f"the defaults of {kind.__name__}", "use numbers, strings or None as its defaults")
        with self.b.running_python():
            made = kind(*arguments, **keywords)
        return kind._make(materialized(self.b, tuple(made)))

    def _inline(
        self,
        frame: Frame,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str], Value],
    ) -> Value:
        b, line = self.b, self.b.line
        is_subroutine = b.has_hint(Treatment.SUBROUTINE, frame.key)
        if not is_subroutine:
            self._require_small(frame)
        store_pending(b)
        for name, value in self._bind(frame.definition, arguments, keywords, default).items():
            frame.variables[name] = materialized(b, value, name)
        try:
            result = self.recursion.call(frame, self._run) if is_subroutine else self._run(frame)
        except UnsupportedError as error:
            raise avoidable(error, [(Treatment.SEPARATE, frame.key)] * is_subroutine) from None
        b.line = line
        return result

    def _run(self, frame: Frame) -> Value:
        b = self.b
        executor = Executor(Evaluator(self, frame))

        def body(end: str) -> None:
            frame.on_return = end
            executor.function_body()

        self.stack.append(frame)
        mark = b.names.mark()
        try:
            executor.control.block("call", [RESULT, *frame.liveness.captured], body)
        finally:
            self.stack.pop()
        self._inlined[frame.definition] += b.names.mark() - mark
        return usable(frame.variables[RESULT], "the result of this call")

    def _require_small(self, frame: Frame) -> None:
        """Inlining has to stop somewhere. Then the function is compiled by itself, and called."""
        definition, mark = frame.definition, self.b.names.mark()
        is_recursive = frame.is_user_code and any(each.definition is definition for each in self.stack)
        self._recursive_calls += is_recursive
        if not is_recursive:
            self._entered[definition] = mark
        is_large = (
            mark - self._entered[definition] > _LARGEST_RECURSION or self._recursive_calls > _MOST_RECURSIVE_CALLS
        )
        is_repeated = frame.is_user_code and self._inlined[definition] > _LARGEST_REPETITION
        if len(self.stack) > _DEEPEST_CALL or (is_recursive and is_large) or is_repeated:
            if is_recursive and not is_repeated:
                raise Retrace((Treatment.SUBROUTINE, frame.key))
            if not self.b.has_hint(Treatment.SEPARATE, frame.key) and frame.caller:
                raise Retrace((Treatment.SEPARATE, frame.key))
            if not is_repeated:
                raise UnsupportedError(
                    "recursion that is deep, or whose depth is known only at run time", "write a loop"
                )

    def _bind(
        self,
        definition: Definition,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        default: Callable[[str], Value],
    ) -> dict[str, Value]:
        listed = definition.args
        if not (keywords or listed.posonlyargs or listed.vararg or listed.kwonlyargs or listed.kwarg):
            if len(listed.args) == len(arguments):  # As for a continuation, whose names `inspect` would refuse.
                return {parameter.arg: value for parameter, value in zip(listed.args, arguments, strict=True)}
        with self.b.running_python():
            bound = _parameters(definition).bind(*arguments, **keywords).arguments
        for name, parameter in _parameters(definition).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                bound[name] = self.b.new_dict((key, materialized(self.b, x)) for key, x in bound.get(name, {}).items())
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


def _default(name: str, place: int | None, function: FunctionType) -> Any:
    """A parameter's default. `place` counts from the last positional parameter, and is None for any other."""
    if place is None:
        return (function.__kwdefaults__ or {}).get(name, MISSING)
    defaults = function.__defaults__
    return defaults[place] if defaults and -place <= len(defaults) else MISSING


def _is_pure(function: Value, arguments: list[Value], keywords: dict[str, Value]) -> bool:
    """Whether the call can be made now."""
    if not (is_plain_constant(arguments) and is_plain_constant(keywords)):
        return False
    if arguments and isinstance(arguments[0], (list, dict)):  # Its type is not Python's own.
        return False
    makes_text = function is repr or function is str or _is_method_of_constant(function)
    if makes_text and not has_fixed_text([arguments, keywords]):
        return False
    return _is_method_of_constant(function) or entry_of(function).is_foldable


def _is_method_of_constant(function: Value) -> bool:
    return isinstance(function, BuiltinMethodType) and isinstance(function.__self__, (str, int, float, complex))


def _is_followed(function: Any) -> bool:
    if stand_in(function) or type(function) is partial:
        return True
    if isinstance(function, type):
        return is_named_tuple(function)
    function = (
        function if isinstance(function, FunctionType) else inspect.getattr_static(type(function), "__call__", None)
    )
    return isinstance(function, FunctionType) and not is_library(function)


def _package(function: Any) -> str:
    return str(getattr(function, "__module__", None) or "").partition(".")[0]


def _lowered_entry(function: Value) -> Entry | None:
    """The entry whose lowering a call of the value reaches."""
    return function if isinstance(function, Entry) else lowered_as(Role.FUNCTION, function)
