"""The `jit` decorator."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Any, ParamSpec, TypeVar, Unpack, cast, overload

from sdfgjit.api.function import JitFunction
from sdfgjit.api.keywords import Keywords, read_options
from sdfgjit.frontend.boundary.signatures import read_signature
from sdfgjit.frontend.boundary.stand_ins import is_numba_function

P = ParamSpec("P")
R = TypeVar("R")


@overload
def jit(function: Callable[P, R], /, **options: Unpack[Keywords]) -> JitFunction[P, R]: ...


@overload
def jit(
    signatures: str | Sequence[Any] | None = None, /, **options: Unpack[Keywords]
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...


def jit(function_or_signatures: Any = None, /, **options: Unpack[Keywords]) -> Any:
    """Compile a NumPy function to native code at its first call.

    target    "cpu", "cuda", "fpga" or "mpi". None means the CPU, unless the arrays are on a GPU or distributed.
              The dict `target_options` has the target's own options.
    strict    Raise `UnsupportedError` instead of falling back to Python with a `FallbackWarning`.
    fastmath  Allow floating-point arithmetic to be regrouped and fused.
    cache     Keep compiled code on disk for later processes.
    threads   The most threads to use; by default, one for each core available to the process.
    transform A function that gets the traced SDFG, and returns the one for the optimizer to go on with.

    It also takes Numba's signatures and options. With `nopython=True`, it is `njit`.
    """
    given = function_or_signatures
    if given is None or _is_signature(given):
        listed = [] if given is None else given if isinstance(given, list) else [given]
        for signature in listed:
            read_signature(signature)
        read_options(options)
        return partial(_decorate, keywords=options, signatures=tuple(listed))
    return _decorate(given, options, ())


@overload
def njit(function: Callable[P, R], /, **options: Unpack[Keywords]) -> JitFunction[P, R]: ...


@overload
def njit(
    signatures: str | Sequence[Any] | None = None, /, **options: Unpack[Keywords]
) -> Callable[[Callable[P, R]], JitFunction[P, R]]: ...


def njit(function_or_signatures: Any = None, /, **options: Unpack[Keywords]) -> Any:
    """Like `jit`, but the function gives the values that it has under `numba.njit`, wherever Numba can type it."""
    options.setdefault("nopython", not options.get("forceobj"))
    return jit(function_or_signatures, **options)


def _is_signature(given: object) -> bool:
    return isinstance(given, (str, tuple, list)) or type(given).__module__.startswith("numba.core.typ")


def _decorate(function: Any, keywords: Keywords, signatures: Sequence[Any]) -> Any:
    """Return the jitted form of a function.

    Where another decorator came first, such as `staticmethod` or Numba's, the function inside it is compiled, and keeps
    the meaning that it had.
    """
    decorate = partial(_decorate, keywords=keywords, signatures=signatures)
    if isinstance(function, FunctionType):
        return JitFunction(function, read_options(keywords, signatures), tuple(map(read_signature, signatures)))
    if isinstance(function, JitFunction):
        if inner := function.options.numba:
            return _decorate(function.py_func, _inherited(inner.keywords) | keywords, signatures or inner.signatures)
        forms = tuple(map(read_signature, signatures)) or function.declared_signatures
        return JitFunction(cast(FunctionType, function.py_func), read_options(keywords, signatures), forms)
    if is_numba_function(function):
        if function.targetoptions.get("nopython"):
            keywords = _inherited(function.targetoptions | {"locals": function.locals}) | keywords
        declared = () if function._can_compile else tuple(function.nopython_signatures)
        return _decorate(function.py_func, keywords, signatures or declared)
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(function.__func__))
    if isinstance(function, property):
        return function.getter(decorate(function.fget))
    if isinstance(function, cached_property):
        return cached_property(decorate(function.func))
    if isinstance(function, partial):
        return partial(decorate(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(decorate(function.__func__), function.__self__)
    remedy = "; put @jit below that decorator" if hasattr(function, "__wrapped__") else ""
    raise TypeError(f"jit needs a Python function, not {type(function).__name__}{remedy}")


def _inherited(numba_options: Mapping[str, Any]) -> Keywords:
    """Return those of a Numba function's options that bear on its values."""
    kept = {name: numba_options[name] for name in ("error_model", "fastmath", "locals") if name in numba_options}
    if numba_options.get("parallel"):
        kept["parallel"] = numba_options["parallel"]
    return cast(Keywords, kept | {"nopython": True})
