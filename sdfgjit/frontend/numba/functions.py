"""A function with Numba's meaning: translated for each set of argument types, or else left to Numba."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, proxy

import numba
from numba import types
from numba.core import compiler, errors, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher, cpu_target

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.stand_ins import permits_fastmath
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.introspection.libraries import is_library
from sdfgjit.frontend.numba import entries, frozen, generated, inference, operations, statements
from sdfgjit.frontend.numba.forms import (
    Type,
    Untranslatable,
    element,
    form_of,
    has_records,
    is_array,
    is_record,
    leaves,
)
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.writer import Context, Kernel, signature_of
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.markers import Jitted, prange

# The types of the arguments, and that of the result if it is declared.
Signature = tuple[tuple[Type, ...], Type | None]


@dataclass(frozen=True)
class Translation:
    """The function for one set of types. `from_python` also gives its result as Numba hands it to Python."""

    function: FunctionType
    from_python: FunctionType
    result: Type


class Source(NamedTuple):
    """What a translation is made of. It `boxes` if Python gets its result in another class than the code holds."""

    definition: ast.FunctionDef
    scope: Scope
    result: Type
    boxes: bool


class Question(NamedTuple):
    """A call of a helper whose translation was asked for on behalf of another function, with the answer."""

    callee: NumbaFunction
    arguments: Sequence[Type]
    keywords: Mapping[str, Type]
    answer: Translation | None


# The questions of each translation that is under way, the innermost last. Numba's lock guards it.
_questions: list[list[Question]] = []


class NumbaFunction:
    """A function with Numba's meaning. `options` are those of `numba.njit`, and `declared` its `locals`."""

    regroups_prange = False

    def __init__(
        self,
        py_func: FunctionType,
        options: Mapping[str, Any],
        declared: Mapping[str, Type],
        signatures: Sequence[Signature],
    ) -> None:
        self.py_func, self.options, self.declared, self.signatures = py_func, options, declared, signatures
        self._translations: dict[Signature, Translation | None] = {}

    @cached_property
    def entry(self) -> Any:
        """The plain function to trace or call in this one's place."""
        return generated.entry(self.py_func, _choose, self, bool(self.signatures and self.py_func.__defaults__))

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Have Numba make the call."""
        raise NotImplementedError

    def scope_for(self, arguments: tuple[Type, ...]) -> Scope:
        """The globals and cells that are frozen for these types."""
        raise NotImplementedError

    @property
    def without_types(self) -> Callable[..., Any]:
        """What to call where Numba finds no types."""
        return self.run

    def choose(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Callable[..., Any]:
        """What a call from Python is traced as."""
        found = self.translation(arguments, keywords)
        return found.from_python if found else self.run

    def choose_in_trace(self, b: Builder, args: Sequence[v.Value], kwargs: Mapping[str, v.Value]) -> Callable[..., Any]:
        """The translation for the types of traced arguments, or else the function that calls Numba."""
        try:
            with entries.numbas_lock():
                positional = [entries.type_of(b, each) for each in args]
                return self.choose(positional, {name: entries.type_of(b, each) for name, each in kwargs.items()})
        except entries.NoType:
            return self.without_types
        except (entries.TypeUnknown, entries.Busy):
            return self.run

    def translation(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Translation | None:
        """The translation for a call with these types, or None if the call is left to Numba."""
        with global_compiler_lock:
            _questions.append([])  # Those of this function are not its caller's.
            try:
                found = self._translation(arguments, keywords)
            finally:
                _questions.pop()
            if _questions:
                _questions[-1].append(Question(self, arguments, keywords, found))
            return found

    def _translation(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Translation | None:
        if (signature := self.signature_for(arguments, keywords)) is None:
            return None
        if signature not in self._translations:
            self._translations[signature] = None  # A recursive call finds this, and so is left to Numba.
            try:
                self._translations[signature] = self._translate(*signature)
            except (Untranslatable, UnsupportedError, errors.NumbaError):
                pass
            except BaseException:
                del self._translations[signature]
                raise
        return self._translations[signature]

    def signature_for(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Signature | None:
        """The types that the function is compiled with for a call, or None if the call does not fit."""
        signature = inspect.signature(self.py_func, follow_wrapped=False)
        given: list[Type] = []
        try:
            bound = signature.bind(*arguments, **keywords).arguments
            for name, parameter in signature.parameters.items():
                if parameter.kind is parameter.VAR_KEYWORD:
                    return None  # Numba has no such parameters.
                if parameter.kind is parameter.VAR_POSITIONAL:
                    given.append(types.Tuple([types.unliteral(each) for each in bound.get(name, ())]))
                else:
                    given.append(types.unliteral(bound[name]) if name in bound else numba.typeof(parameter.default))
        except (TypeError, ValueError, errors.NumbaError):
            return None
        return self.closest_signature(tuple(given))

    def closest_signature(self, given: tuple[Type, ...]) -> Signature | None:
        """The declared signature that needs the least conversion, or without any the types as they are."""
        if not self.signatures:
            return given, None
        rated = [(cpu_target.typing_context._rate_arguments(given, each[0]), each) for each in self._offered(given)]
        fitting = [(rating.astuple(), each) for rating, each in rated if rating is not None]
        return min(fitting, key=lambda pair: pair[0])[1] if fitting else None

    def _offered(self, given: tuple[Type, ...]) -> Sequence[Signature]:
        """The declared signatures, as they stand for a call with these types."""
        return self.signatures

    def _translate(self, arguments: tuple[Type, ...], result: Type | None) -> Translation:
        """Infer the types and translate the function. Raises `Untranslatable` if the values might not be Numba's."""
        for kind in arguments:
            form_of(kind)
        if any(map(has_records, leaves(*arguments))):
            raise Untranslatable("records as an argument")
        definition = inference.normalized(definition_of(self.py_func))
        scope = frozen.substituted(self.scope_for(arguments), _as_helper)
        with inference.asking_numba(self.options) as flags:
            found = inference.infer(definition, scope, arguments, result, self.declared, flags)
            is_parallel = flags.auto_parallel.enabled
            context = Context(
                definition,
                scope,
                found,
                self.declared,
                raises=flags.error_model == "python",
                is_exact=not permits_fastmath(flags.fastmath.flags if "fastmath" in self.options else ()),
                is_parallel=is_parallel,
                regroups_prange=is_parallel or self.regroups_prange,
                helper=self._helper,
                kernel=kernel_for,
            )
            written, names = statements.translate(context)
        if any(map(is_record, leaves(found.result))):
            raise Untranslatable("a record as the result, which Numba copies")
        boxes = not operations.is_boxed_as_held(form_of(found.result))
        translation = Translation(*generated.translated(self.py_func, written, names, boxes), found.result)
        self._keep((arguments, result), Source(written, names, found.result, boxes), _questions[-1])
        return translation

    def _keep(self, signature: Signature, source: Source, questions: Sequence[Question]) -> None:
        """Keep a new translation for later processes, if this kind of function does."""

    def _helper(
        self, callee: Any, arguments: Sequence[Type], keywords: Mapping[str, Type]
    ) -> tuple[FunctionType, Type] | None:
        """The translation of a callee and the type of its result, or None if it has none."""
        helper = callee if isinstance(callee, NumbaFunction) else _implementation(callee, arguments, keywords)
        if helper is None:
            return None
        # What Numba inlines takes the options of its caller.
        is_alike = helper.options.get("error_model", "python") == self.options.get("error_model", "python")
        if helper.options.get("inline", "never") != "never" and (not is_alike or helper.declared or helper.signatures):
            return None
        found = helper.translation(arguments, keywords)
        return (found.function, found.result) if found else None

    @cached_property
    def _numba_type_(self) -> Type:
        """The type by which Numba knows this object, as a global of a function whose types it infers."""
        return _HelperType(self)


def _choose(function: NumbaFunction, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The function that a call with these arguments runs.

    Outside a trace, Numba's own code is both faster and surer.
    """
    return function.run


@replaces(_choose)
def _choose_by_types(b: Builder, owner: v.Foreign, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
    """While tracing, the translation for the arguments' types, or else the function that calls Numba."""
    function: NumbaFunction = owner.value
    return generated.traced(function.choose_in_trace(b, args, kwargs), function.py_func.__name__)


class Helper(NumbaFunction):
    """A function that Numba's own decorator has made."""

    def __init__(self, dispatcher: Any) -> None:
        declared = [] if dispatcher._can_compile else dispatcher.nopython_signatures
        signatures = [(tuple(each.args), each.return_type) for each in declared]
        super().__init__(dispatcher.py_func, dispatcher.targetoptions, dispatcher.locals, signatures)
        self.dispatcher = proxy(dispatcher)
        # Numba's compile results whose frozen values the translations share.
        self._shared: dict[tuple[Type, ...], Any] = {}

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.dispatcher(*args, **kwargs)

    def is_current(self) -> bool:
        """Whether Numba still has the values that were frozen. Its `recompile` takes new ones."""
        overloads = self.dispatcher.overloads
        return all(overloads.get(key) is compiled for key, compiled in list(self._shared.items()))

    def scope_for(self, arguments: tuple[Type, ...]) -> Scope:
        return frozen.freeze(self.py_func)

    def _translate(self, arguments: tuple[Type, ...], result: Type | None) -> Translation:
        scope = self.scope_for(arguments)
        if self.dispatcher._compiler.pipeline_class is not compiler.Compiler:
            raise Untranslatable("a pipeline of the user's own")
        if not all(frozen.was_compiled_with(scope, each) for each in self._compiled(arguments).values()):
            raise Untranslatable("Numba may have frozen other values")
        translation = super()._translate(arguments, result)
        if frozen.data_of(scope) and not self._compiled(arguments):
            self.dispatcher.compile(arguments)  # The call that is being traced would have frozen the data for good.
        self._shared |= self._compiled(arguments)
        return translation

    def _compiled(self, arguments: tuple[Type, ...]) -> dict[tuple[Type, ...], Any]:
        """Numba's compile results for these types, those for constants and defaults included."""
        overloads = self.dispatcher.overloads
        return {key: each for key, each in overloads.items() if tuple(map(argument_type, key)) == arguments}


def argument_type(kind: Type) -> Type:
    """The type of an argument, even if it is a constant or has been left out."""
    return numba.typeof(kind.value) if isinstance(kind, types.Omitted) else types.unliteral(kind)


_helpers: WeakKeyDictionary[Any, Helper] = WeakKeyDictionary()


def helper_for(dispatcher: Any) -> Helper:
    """The helper for one of Numba's dispatchers. It is made anew if Numba has recompiled."""
    found = _helpers.get(dispatcher)
    if found is None or not found.is_current():
        found = _helpers[dispatcher] = Helper(dispatcher)
    return found


class _KernelFunction(NumbaFunction):
    """The function inside a `DUFunc` or a `GUFunc`, for one loop that Numba has compiled."""

    def __init__(self, dispatcher: Any, signature: Any) -> None:
        options = dispatcher.targetoptions | {"error_model": "numpy"}
        declared = [(tuple(signature.args), signature.return_type)]
        super().__init__(dispatcher.py_func, options, dispatcher.locals, declared)
        self._compiled = dispatcher.overloads[signature]

    def scope_for(self, arguments: tuple[Type, ...]) -> Scope:
        scope = frozen.freeze(self.py_func)
        if self._compiled.objectmode or not frozen.was_compiled_with(scope, self._compiled):
            raise Untranslatable("Numba may have frozen other values")
        return scope


_kernel_function = cache(_KernelFunction)


def kernel_for(ufunc: Any, elements: Sequence[Type]) -> Kernel:
    """The translated kernel of the ufunc's loop for elements of these types. Raises `Untranslatable` without one."""
    for signature in ufunc._dispatcher.overloads:
        if tuple(map(element, signature.args)) == tuple(elements):
            if found := _kernel_function(ufunc._dispatcher, signature).translation(signature.args, {}):
                return Kernel(found.function, found.result, tuple(map(is_array, signature.args)))
            break
    raise Untranslatable(f"the kernel of {ufunc.__name__}")


def _as_helper(value: Any) -> Any:
    """What type inference sees in place of a global."""
    if isinstance(value, CPUDispatcher) and value.targetoptions.get("nopython"):
        return helper_for(value)
    if isinstance(value, Jitted):
        return value.numba_function or _Untypeable()
    return numba.prange if value is prange else value


class _Untypeable:
    """A stand-in for a function with Python's meaning, so that its caller is not translated."""


def _implementation(function: Any, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Helper | None:
    """The helper that `overload` or `register_jitable` has given Numba for this call of a user's function."""
    if not isinstance(function, FunctionType) or is_library(function):
        return None
    kind = cpu_target.typing_context.resolve_value_type(function)
    with suppress(KeyError, AttributeError):
        key = kind.get_impl_key(signature_of(function, arguments, keywords))
        for template in kind.templates:
            for dispatcher, _ in getattr(template, "_impl_cache", {}).values():
                if dispatcher and any(each.entry_point is key for each in dispatcher.overloads.values()):
                    return helper_for(dispatcher)
    return None


class _HelperType(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of a helper, which lets Numba infer the types of a caller without compiling the helper."""

    def __init__(self, function: NumbaFunction) -> None:
        self.function = function
        super().__init__(f"helper({function.py_func.__qualname__} at {id(function):#x})")

    def get_call_type(self, context: Any, args: Sequence[Type], kws: Mapping[str, Type]) -> Any:
        found = self.function.translation(args, dict(kws))
        return found and typing.signature(found.result, *args, *dict(kws).values())

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Any:
        raise AssertionError("a function with probes is never lowered")
