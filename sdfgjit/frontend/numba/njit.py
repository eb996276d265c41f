"""A function under our own `njit`. Where Numba finds no types for it, it keeps Python's meaning."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import CellType, FunctionType
from typing import Any

import numba
from numba import types
from numba.core import errors, sigutils
from numba.core.registry import CPUDispatcher, cpu_target

from sdfgjit.frontend.numba import entries, frozen, numbas_cache
from sdfgjit.frontend.numba.forms import REJECTIONS, Type, Untranslatable, from_kind, is_list, to_kind
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.functions import NumbaFunction, Question, Signature, Source, Translation, argument_type
from sdfgjit.frontend.numba.in_numba import Shortcut, argument_types, compiling_for_us
from sdfgjit.frontend.numba.kinds import Kind, NoKind
from sdfgjit.frontend.numba.saved import Call, Entry, Saved, Shelf
from sdfgjit.markers import Jitted, prange


class _Rejected(Exception):
    """Raised when Numba cannot compile the function for some arguments. Nothing has run."""


class Njit(NumbaFunction):
    """A function under `sdfgjit.njit`. `in_python` is the same function with Python's meaning.

    `scopes` gives the frozen values for the arguments' kinds or types, and `places` the entry on disk for a signature.
    """

    regroups_prange = True

    def __init__(
        self,
        py_func: FunctionType,
        in_python: FunctionType,
        options: Mapping[str, Any],
        signatures: Sequence[Any],
        scopes: Callable[[Hashable], Scope],
        places: Callable[[tuple[Kind, ...], Kind | None], Entry | None],
        shelf: Shelf | None,
    ) -> None:
        options = dict(options)
        declared = dict(options.pop("locals", ()))
        # Numba's cache lies beside the source, so it is used only on request.
        self.is_cached, self._shelf = options.pop("cache", False), shelf
        # Our own code always releases the GIL. Numba's threads may not be shared between callers.
        options = {"nogil": not options.get("parallel"), **options, "nopython": True}
        super().__init__(py_func, options, declared, [_signature(each) for each in signatures])
        self._in_python, self._scopes, self._places = in_python, scopes, places
        self._rejections: dict[tuple[Type, ...], Exception] = {}

    @cached_property
    def dispatcher(self) -> _Dispatcher:
        """The dispatcher through which Numba compiles the function, where it has no translation."""
        # Numba's threads may drop an IndexError, but there too a check keeps a bad index from corrupting memory.
        return _Dispatcher(self, checks=self.options.get("boundscheck") is not False)

    @cached_property
    def unchecked_dispatcher(self) -> _Dispatcher:
        """The dispatcher for callers that have `boundscheck=False`."""
        return _Dispatcher(self, checks=False) if self.dispatcher._checks else self.dispatcher

    @cached_property
    def shortcut(self) -> Shortcut:
        """The way to what `dispatcher` has compiled that takes no longer than Numba's own."""
        return Shortcut(self.py_func)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.py_func.__kwdefaults__:  # Numba does not fill these in.
            kwargs = self.py_func.__kwdefaults__ | kwargs
        try:
            for argument in (*args, *kwargs.values()) if kwargs else args:
                if type(argument) is list and len(set(map(type, argument))) != 1:
                    raise _Rejected(TypeError("Numba takes only a list that has members, all of one type"))
            return self.dispatcher(*args, **kwargs)
        except _Rejected as rejection:
            if self._needs_numba:
                raise rejection.args[0] from None
        return self._in_python(*args, **kwargs)

    @property
    def without_types(self) -> Callable[..., Any]:
        return self.run if self._needs_numba else self._in_python

    @property
    def _needs_numba(self) -> bool:
        """Whether the function has no meaning in Python."""
        return bool(self.declared) or any(map(_is_stub, frozen.freeze(self.py_func).values()))

    def choose(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> Callable[..., Any]:
        if found := self.translation(arguments, keywords):
            return found.from_python
        if self.is_typed(arguments, keywords):
            return self.run
        # A view whose layout the tracer could not prove may still be contiguous at run time.
        dense = [each.copy(layout="C") if isinstance(each, types.Array) else each for each in arguments]
        return self.run if self.is_typed(dense, keywords) else self.without_types

    def is_left_to_numba(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether a trace of this call would do nothing but call `run`."""
        try:
            arguments, keywords = list(map(numba.typeof, args)), {k: numba.typeof(x) for k, x in kwargs.items()}
        except (ValueError, errors.NumbaError):
            return False
        with suppress(entries.Busy), entries.numbas_lock():
            if any(map(is_list, (*arguments, *keywords.values()))):  # Only a native list gains from a translation.
                return self.is_typed(arguments, keywords)
            return self.choose(arguments, keywords) == self.run
        return False

    def is_typed(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> bool:
        """Whether Numba can compile the call, which it then has."""
        if (signature := self.signature_for(arguments, keywords)) is None:
            return False
        try:
            self.compile(signature[0])
        except _Rejected:
            return False
        return True

    def compile(self, arguments: tuple[Type, ...]) -> None:
        """Have Numba compile the function for these types. Raises `_Rejected`, and remembers it, if it cannot."""
        if arguments not in self._rejections:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self.dispatcher.compile(arguments)
                return
            except errors.ForceLiteralArg:  # The call will pass the constants that Numba asks for.
                return
            except REJECTIONS as error:
                self._rejections[arguments] = error
        raise _Rejected(self._rejections[arguments])

    def scope_for(self, arguments: tuple[Type, ...]) -> Scope:
        key = tuple(map(types.unliteral, arguments))
        with suppress(NoKind):
            key = tuple(map(to_kind, key))
        return self._scopes(key)

    def _translate(self, arguments: tuple[Type, ...], result: Type | None) -> Translation:
        with suppress(NoKind):
            if (entry := self._entry_for((arguments, result))) and (saved := entry.load(_translated_helper)):
                return Translation(saved.function, saved.from_python, from_kind(saved.result))
        # Where Numba's code comes from its cache, finding out again that there is no translation takes longest.
        key = self.is_cached and self.digest(arguments, self.options)
        if key and self._shelf and self._shelf.read(key) is not None:
            raise Untranslatable("an earlier process has found no translation")
        try:
            return super()._translate(arguments, result)
        except Untranslatable:
            if key and self._shelf:
                self._shelf.write(key, b"no translation")
            raise

    def digest(self, arguments: tuple[Type, ...], options: Mapping[str, Any]) -> str | None:
        """The key for what Numba makes of the function, if it can have one."""
        options = {**options, "locals": dict(self.declared)}
        return numbas_cache.digest(self.py_func, options, self.scope_for(arguments), arguments)

    def _keep(self, signature: Signature, source: Source, questions: Sequence[Question]) -> None:
        with suppress(NoKind):
            if entry := self._entry_for(signature):
                helpers = {each.numba_function: each for each in entry.objects if isinstance(each, Jitted)}
                calls = [_call(question, helpers) for question in questions]
                entry.save(source.definition, source.scope, calls, to_kind(source.result), source.boxes)

    def _entry_for(self, signature: Signature) -> Entry | None:
        arguments, result = signature
        return self._places(tuple(map(to_kind, arguments)), None if result is None else to_kind(result))

    def _offered(self, given: tuple[Type, ...]) -> Sequence[Signature]:
        """The declared signatures, in which an array of the declared dtype and rank takes the layout that is given."""
        return [(tuple(map(_in_layout_of, parameters, given)), result) for parameters, result in self.signatures]


def _call(question: Question, helpers: Mapping[NumbaFunction, Jitted]) -> Call:
    """The form of a question that is saved. Raises `NoKind` if it has none."""
    if question.answer is None or question.callee not in helpers:
        raise NoKind
    arguments = tuple(to_kind(types.unliteral(each)) for each in question.arguments)
    keywords = {name: to_kind(types.unliteral(each)) for name, each in question.keywords.items()}
    return Call(
        helpers[question.callee], arguments, keywords, to_kind(question.answer.result), question.answer.function
    )


def _translated_helper(callee: Jitted, arguments: tuple[Kind, ...], keywords: Mapping[str, Kind]) -> Saved | None:
    named = {name: from_kind(each) for name, each in keywords.items()}
    found = callee.numba_function.translation(list(map(from_kind, arguments)), named)
    return Saved(found.function, found.from_python, to_kind(found.result)) if found else None


def _signature(given: Any) -> Signature:
    parameters, result = sigutils.normalize_signature(given)
    return tuple(parameters), result


def _in_layout_of(declared: Type, given: Type) -> Type:
    """The given type if it is an array that differs from the declared one only in layout, and else the declared."""
    is_alike = type(declared) is type(given) is types.Array
    return given if is_alike and (declared.dtype, declared.ndim) == (given.dtype, given.ndim) else declared


def _is_stub(value: Any) -> bool:
    """Whether the value is an intrinsic, or an overloaded function whose body does nothing."""
    if isinstance(value, numba.core.extending._Intrinsic):
        return True
    if not isinstance(value, FunctionType) or value.__code__.co_code not in _EMPTY_BODIES:
        return False
    return cpu_target.typing_context._get_global_type(value) is not None


def _empty() -> None:
    pass


def _documented() -> None:
    """A body with only a docstring has other bytecode."""


_EMPTY_BODIES = (_empty.__code__.co_code, _documented.__code__.co_code)


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """Numba's dispatcher for a copy of the function, which sees the values that are frozen for each signature.

    If it `checks` indices, so do its helpers, unless they have their own `boundscheck`.
    """

    def __init__(self, function: Njit, checks: bool) -> None:
        original = function.py_func
        cells = tuple(CellType() for _ in original.__code__.co_freevars)
        scope = {"__name__": original.__module__}
        copy = FunctionType(original.__code__, scope, original.__name__, original.__defaults__, cells)
        copy.__qualname__, copy.__kwdefaults__ = original.__qualname__, original.__kwdefaults__
        super().__init__(copy, function.declared, {"boundscheck": checks, **function.options})
        self._function, self._checks = function, checks
        self._converted: set[tuple[Type, ...]] = set()
        if function.is_cached:
            with suppress(RuntimeError):  # The source is in no file.
                self._cache = numbas_cache.Cache(copy)

    def compile(self, sig: Any) -> Any:
        function, given = self._function, tuple(sigutils.normalize_signature(sig)[0])
        plain = tuple(argument_type(each) if isinstance(each, types.Omitted) else each for each in given)
        if (signature := function.closest_signature(plain)) is None:
            raise errors.TypingError(f"no signature of {function.py_func.__name__} matches {given}")
        arguments, result = signature
        wanted = [old if isinstance(old, types.Omitted) else new for old, new in zip(given, arguments, strict=True)]
        with compiling_for_us():
            if compiled := self.overloads.get(tuple(wanted)):
                return compiled.entry_point
            self._show(function.scope_for(arguments), ())
            chosen = tuple(wanted) if result is None else result(*wanted)
            if isinstance(self._cache, numbas_cache.Cache):
                self._cache.digests[chosen] = function.digest(arguments, self.targetoptions)
            return super().compile(chosen)

    def _compile_for_args(self, *args: Any, **kws: Any) -> Any:
        given = argument_types(self, args)
        self._function.compile(given)
        entry_point = super()._compile_for_args(*args, **kws)
        if self._function.signatures and given not in self.overloads and given not in self._converted:
            # Otherwise each call whose arguments have to be converted would come here.
            self._converted.add(given)
            self._insert([each._code for each in given], entry_point, False)
            self._function.shortcut.add(given, entry_point)
        return entry_point

    def add_overload(self, compiled: Any) -> None:
        super().add_overload(compiled)
        if self is self._function.dispatcher:
            self._function.shortcut.add(compiled.signature.args, compiled.entry_point)

    def _show(self, scope: Scope, callers: tuple[_Dispatcher, ...]) -> None:
        """Give the copy these globals and cells. `callers` are those that Numba is to inline it into."""
        scope = frozen.substituted(scope, partial(self._for_numba, (*callers, self)))
        self.py_func.__globals__.update(scope)
        for name, cell in zip(self.py_func.__code__.co_freevars, self.py_func.__closure__ or (), strict=True):
            if name in scope:
                cell.cell_contents = scope[name]

    def _for_numba(self, callers: tuple[_Dispatcher, ...], value: Any) -> Any:
        """What Numba's compiler sees in place of a global."""
        if not (isinstance(value, Jitted) and (helper := value.numba_function)):
            return numba.prange if value is prange else value
        dispatcher = helper.dispatcher if self._checks else helper.unchecked_dispatcher
        if helper.options.get("inline", "never") != "never" and dispatcher not in callers:
            dispatcher._show(frozen.freeze(helper.py_func), callers)  # Numba reads it without compiling it.
        return dispatcher
