"""Traces calls: the user's functions are inlined, the registry's are lowered, and those on constants are made now."""

import ast
import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import FunctionType
from typing import Any, cast

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.stand_ins import stand_in
from sdfgjit.frontend.callbacks.callees import can_fold, is_callable_instance, is_followed, lowered_entry
from sdfgjit.frontend.callbacks.emission import Emitter
from sdfgjit.frontend.callbacks.write_back import deferring_stores
from sdfgjit.frontend.core import natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import store_pending
from sdfgjit.frontend.core.branching import distribute, is_numeric, materialized
from sdfgjit.frontend.core.frames import RESULT, CallSite, Closure, Frame
from sdfgjit.frontend.core.joins import usable
from sdfgjit.frontend.core.registry import Entry, Objects
from sdfgjit.frontend.core.retracing import Refusal, Retrace, Treatment, falling_back_to
from sdfgjit.frontend.core.values import Foreign, Method, Value
from sdfgjit.frontend.instances import lookup
from sdfgjit.frontend.instances.creation import creation, hint_for_real
from sdfgjit.frontend.instances.dataclass_methods import written_out
from sdfgjit.frontend.interpreter import objects
from sdfgjit.frontend.interpreter.control import Control
from sdfgjit.frontend.interpreter.expressions import ExpressionEvaluator
from sdfgjit.frontend.interpreter.loop_guesses import Passes
from sdfgjit.frontend.interpreter.outlining import Outliner
from sdfgjit.frontend.interpreter.recursion import Recursion
from sdfgjit.frontend.interpreter.rewinding import Rewinder
from sdfgjit.frontend.interpreter.statements import StatementExecutor
from sdfgjit.frontend.introspection.classes import MISSING, is_container
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.python import (
    builtin_functions,  # noqa: F401
    index_spaces,  # noqa: F401
)
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.source import Definition

_DEEPEST_CALL = 256
# Recursion is inlined, which only suits a few calls.
_DEEPEST_RECURSIVE_CALL = 48
_MOST_RECURSIVE_CALLS = 128
_LARGEST_RECURSION = 400  # In names given out; beyond it, compiling takes minutes.
# A helper is outlined once its copies have this many nodes. If it cannot be, it is later compiled by itself.
_MOST_COPIED = 1000
_MOST_COPIED_OTHERWISE = 6000
# Below this many nodes, a call would cost a helper too much of its speed.
_SMALLEST_OUTLINED = 100
_PARTIAL_PARTS = "func", "args", "keywords"
Keywords = dict[str, Value]
# Gives the default of a parameter by its name, or MISSING.
Default = Callable[[str], Value]
_signature = lru_cache(maxsize=None)(inspect.signature)


class _DeferringExecutor(StatementExecutor):
    """An executor whose loops keep attributes and globals in registers."""

    def _execute(self, node: ast.stmt) -> None:
        if not isinstance(node, (ast.For, ast.While)):
            return super()._execute(node)
        with deferring_stores(self.evaluator.emitter, self.frame, node):
            super()._execute(node)


class Caller:
    """Traces the calls of one attempt. `stack` has the frames that are being traced, the outermost first."""

    def __init__(self, emitter: Emitter, root: Frame) -> None:
        self.b, self.inputs, self.emitter = emitter.inputs.b, emitter.inputs, emitter
        # For each function: the mark when its outermost call began.
        self._entered: dict[Definition, int] = {root.definition: 0}
        self.stack: list[Frame] = [root]
        self.b.trace_call = lambda function, *arguments: self._follow(self.inputs.function(function), arguments, {})
        self._recursive_calls = 0
        self._passes = Passes()
        self.recursion = Recursion(emitter, self._passes)
        self._outliner = Outliner(self.b, self.recursion.subroutines)
        self._rewinder = Rewinder(self.b, [self, self.b.names], lasting=[emitter.feedback])

    def executor(self, frame: Frame) -> StatementExecutor:
        """What traces the body of a frame."""
        control = Control(self.b, frame, self._rewinder, self._passes)
        return _DeferringExecutor(ExpressionEvaluator(self.emitter, self, frame), control)

    def __call__(
        self, function: Value, arguments: Sequence[Value], keywords: Keywords, site: CallSite | None = None
    ) -> Value:
        """The value of a call. `site` is the expression whose value this is, if there is one."""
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
        if is_callable_instance(b, function):
            method = lookup.guarded(self.inputs, v.class_of(function), "__call__")
            return self(method, [function, *arguments], keywords, site)
        if (result := natives.lower(b, function, arguments, keywords)) is not NotImplemented:
            return result
        entry = lowered_entry(function)
        if isinstance(function, np.ufunc) and entry is None and len(arguments) >= function.nin:
            return self._apply_ufunc(function, arguments, keywords)
        known = [v.plain(each) for each in arguments]
        if can_fold(function, known, keywords):
            with b.running_python():
                result = cast(FunctionType, function)(*known, **keywords)
            return b.adopted(result)
        if entry is None:
            name = getattr(function, "__qualname__", None) or v.describe(function)
            raise v.unsupported(f"a call to {name}")
        return self._lower(entry, arguments, keywords)

    def _apply_ufunc(self, ufunc: np.ufunc, arguments: Sequence[Value], keywords: Keywords) -> Value:
        if len(arguments) > ufunc.nin:  # The output is given by position.
            store_pending(self.b)
        # A ufunc needs a branch only if the types that a number may have lead to different loops.
        takes_choices = not keywords and all(is_numeric(each) for each in arguments if isinstance(each, v.Choice))
        entry = Entry(ufunc.__name__, ufuncs.apply, takes_choices=takes_choices)
        return self._lower(entry, [ufunc, *arguments], keywords)

    def _lower(self, entry: Entry, arguments: Sequence[Value], keywords: Keywords) -> Value:
        """The value of a call of the entry's lowering."""
        b, function = self.b, cast(FunctionType, entry.lowering)
        if entry.is_traced:
            self._check_form(entry, arguments, keywords)
            return self._follow(self.inputs.function(function), arguments, keywords)
        if entry.objects is Objects.CAPTURED:
            arguments = [self._as_objects(each) for each in arguments]
            keywords = {key: self._as_objects(each) for key, each in keywords.items()}
        given = self._check_form(entry, [b, *arguments], keywords)
        if "out" in given or entry.writes:
            store_pending(b)
        if entry.takes_choices:
            return function(b, *arguments, **keywords)

        def apply(positional: tuple[Value, ...], named: tuple[Value, ...]) -> Value:
            return function(b, *positional, **dict(zip(keywords, named, strict=True)))

        return distribute(b, apply, tuple(arguments), tuple(keywords.values()))

    def _as_objects(self, value: Value) -> Value:
        """The value, with each outside object in it as the `Opaque` for that object."""
        if isinstance(value, Foreign):
            return self.inputs.captured(value.path, value.source, type(value.value))
        if isinstance(value, v.Choice):
            return v.Choice(tuple((when, self._as_objects(member)) for when, member in value.alternatives))
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self._as_objects, value))
        return value

    def _check_form(self, entry: Entry, arguments: Sequence[Value], keywords: Keywords) -> Keywords:
        """The arguments by the names of the lowering's parameters. A call that does not fit them is unsupported."""
        try:
            return _signature(entry.lowering).bind(*arguments, **keywords).arguments
        except TypeError as error:
            remedy = f"leave that argument out, or {v.MOVE_IT_OUT}"
            raise UnsupportedError(f"this form of {entry.name}: {error}", remedy) from None

    def _follow(
        self, function: Foreign, arguments: Sequence[Value], keywords: Keywords, site: CallSite | None = None
    ) -> Value:
        """The value of a call of an outside function, partial, callable object or class."""
        if not is_followed(function.value):
            raise v.unsupported(f"a call to {v.describe(function)}")
        if stand_in(function.value):
            inner = self.inputs.member(function, ".py_func", stand_in)
            if isinstance(inner, Foreign) and type(inner.value) is FunctionType:  # Even a library's is followed.
                return self._step_into(inner, arguments, keywords, site)
            return self(inner, arguments, keywords, site)
        if isinstance(function.value, type):
            if issubclass(function.value, tuple):
                return self._named_tuple(function.value, arguments, keywords)
            return self._instantiate(function.value, arguments, keywords, site)
        if type(function.value) is partial:
            parts: list[Any] = [self.inputs.member(function, f".{x}", attrgetter(x), False) for x in _PARTIAL_PARTS]
            inner, given, named = parts
            return self(inner, [*given, *arguments], {**named, **keywords}, site)
        if type(function.value) is staticmethod:
            return self(self.inputs.member(function, ".__func__", attrgetter("__func__")), arguments, keywords, site)
        if not isinstance(function.value, FunctionType):
            method = self.inputs.member(function, " call", lambda instance: type(instance).__call__)
            return self(method, [function, *arguments], keywords, site)
        return self._step_into(function, arguments, keywords, site)

    def _step_into(
        self, function: Foreign, arguments: Sequence[Value], keywords: Keywords, site: CallSite | None
    ) -> Value:
        """The value of a call of a plain function."""
        traced = function
        if lookup.is_generated(function.value):
            self.inputs.pin(function)
            traced = self.inputs.function(written_out(function.value, v.class_of(arguments[0]) if arguments else None))
        definition = definition_of(traced.value)

        def default(name: str) -> Value:
            positional = trees.positional_names(definition)
            place = positional.index(name) - len(positional) if name in positional else None
            get = partial(_default, name, place)
            # A list or dict there is shared by all calls, and a callback may change it.
            label = f"{name} default" if is_container(get(function.value)) else None
            return self.inputs.member(function, f":{name} default", get, name=label)

        return self._inline(Frame(definition, traced, caller=site), arguments, keywords, default)

    def _instantiate(self, kind: type, arguments: Sequence[Value], keywords: Keywords, site: CallSite | None) -> Value:
        """A new instance of a class. Python has to be able to make it instead, should it turn out to keep it."""
        if site is None or not self.emitter.may_call_back(site.frame):
            raise v.unsupported(f"a call to {kind.__name__} by a library")
        made = creation(self.inputs, kind, arguments, keywords, site)
        instance = self(made, (), {}, site) if isinstance(made, v.Partial) else made
        if hint_for_real(site) not in self.b.retrace_hints:
            return instance
        return objects.built(self.executor(site.frame).evaluator, site.node, instance)

    def _named_tuple(self, kind: Any, arguments: Sequence[Value], keywords: Keywords) -> Value:
        if not all(v.is_number(x) or x is None or isinstance(x, str) for x in kind._field_defaults.values()):
            raise UnsupportedError(f"the defaults of {kind.__name__}", "use numbers, strings or None as its defaults")
        with self.b.running_python():
            made = kind(*arguments, **keywords)
        return kind._make(materialized(self.b, tuple(made)))

    def _inline(self, frame: Frame, arguments: Sequence[Value], keywords: Keywords, default: Default) -> Value:
        """The value of a call whose body is traced here, or once as a function of the SDFG."""
        b, line = self.b, self.b.line
        is_subroutine = b.has_hint(Treatment.SUBROUTINE, frame.key)
        if not is_subroutine:
            self._require_small(frame)
        store_pending(b)
        for name, value in self._bind(frame.definition, arguments, keywords, default).items():
            frame.variables[name] = materialized(b, value, name)
        if is_subroutine:
            with falling_back_to((Treatment.SEPARATE, frame.key)):
                result = self.recursion.call(frame, self._run)
        elif frame.is_user_code:
            result = self._run_or_outline(frame)
        else:
            result = self._run(frame)
        b.line = line
        return result

    def _run_or_outline(self, frame: Frame) -> Value:
        """The result of a helper of the user's, which is inlined until its copies have grown too large."""
        b, weight = self.b, self.b.weight
        copies = [each for definition, each in b.copies if definition is frame.definition]
        is_too_large = sum(copies) > _MOST_COPIED_OTHERWISE
        if is_too_large or (sum(copies) > _MOST_COPIED and copies[-1] >= _SMALLEST_OUTLINED):
            if self._may_outline and self._outliner.accepts(frame):
                with self._passes.inside(None), self._rewinder.leaving_errors_to(lambda error: True):
                    return self._outliner.call(frame, self._run_outlined)
        if is_too_large and frame.caller:
            b.require_hint(Treatment.SEPARATE, frame.key)
        result = self._run(frame)
        b.copies.append((frame.definition, b.weight - weight))
        return result

    def _run_outlined(self, frame: Frame) -> Value:
        """Like `_run`, for a function of the SDFG. It has no way to hand back the attributes that it assigns."""
        stores = self.b.objects.variable_stores
        result = self._run(frame)
        if self.b.objects.variable_stores != stores:
            raise Retrace((Treatment.INLINED, frame.key))
        return result

    @property
    def _may_outline(self) -> bool:
        """Whether the program is certain to run on a target that has functions. A preview may go to any."""
        return self.emitter.feedback.may_outline and not (self.emitter.is_preview or self.inputs.homes)

    def _run(self, frame: Frame) -> Value:
        """The result of the frame's body, which is traced as a block that `return` leaves."""
        executor = self.executor(frame)

        def body(end: str) -> None:
            with frame.jumping(ast.Return, end):
                executor.function_body()

        self.stack.append(frame)
        try:
            executor.control.block("call", [RESULT, *frame.liveness.captured], body)
        finally:
            self.stack.pop()
        return usable(frame.variables[RESULT], "the result of this call")

    def _require_small(self, frame: Frame) -> None:
        """Stop inlining that is too deep or too large. A recursive function then becomes a subroutine."""
        definition, mark = frame.definition, self.b.names.mark()
        is_recursive = frame.is_user_code and any(each.definition is definition for each in self.stack)
        self._recursive_calls += is_recursive
        if not is_recursive:
            self._entered[definition] = mark
        size = mark - self._entered[definition]
        is_large = size > _LARGEST_RECURSION or self._recursive_calls > _MOST_RECURSIVE_CALLS
        if is_recursive and (is_large or len(self.stack) > _DEEPEST_RECURSIVE_CALL):
            raise Retrace((Treatment.SUBROUTINE, frame.key))
        if len(self.stack) > _DEEPEST_CALL:
            raise Refusal(f"helpers that are over {_DEEPEST_CALL} calls deep", "compile its parts separately")

    def _bind(
        self, definition: Definition, arguments: Sequence[Value], keywords: Keywords, default: Default
    ) -> Keywords:
        """The value of each parameter in a call."""
        listed = definition.args
        if not (keywords or listed.posonlyargs or listed.vararg or listed.kwonlyargs or listed.kwarg):
            if len(listed.args) == len(arguments):  # As for a continuation, whose names `inspect` would refuse.
                return {parameter.arg: value for parameter, value in zip(listed.args, arguments, strict=True)}
        with self.b.running_python():
            bound = _parameters(definition).bind_partial(*arguments, **keywords).arguments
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
    """The signature, without its defaults."""
    empty = trees.changed(trees.function_definition("f", (), [ast.Pass()], definition), args=definition.args)
    return inspect.signature(trees.instantiated(trees.compiled(empty, "", ()), {}, {}))


def _default(name: str, place: int | None, function: FunctionType) -> Any:
    """A parameter's default. `place` counts from the last positional parameter, and is None for any other."""
    if place is None:
        return (function.__kwdefaults__ or {}).get(name, MISSING)
    defaults = function.__defaults__
    return defaults[place] if defaults and -place <= len(defaults) else MISSING
