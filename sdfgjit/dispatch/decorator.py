"""The `jit` decorator."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Any, ParamSpec, TypeVar, Unpack, overload

from sdfgjit.dispatch.function import JitFunction
from sdfgjit.dispatch.options import Keywords, Options, read_options
from sdfgjit.frontend.signatures import Signature, read_signature
from sdfgjit.frontend.stand_ins import explicit_signatures, is_numba_function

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

    It also takes Numba's signatures and options, and `njit` is another name for it.
    """
    given, chosen = function_or_signatures, read_options(options)
    if given is None or _is_signature(given):
        listed = [] if given is None else given if isinstance(given, list) else [given]
        return partial(_decorate, options=chosen, signatures=tuple(map(read_signature, listed)))
    return _decorate(given, chosen, ())


njit = jit


def _is_signature(given: object) -> bool:
    return isinstance(given, (str, tuple, list)) or type(given).__module__.startswith("numba.core.typ")


def _decorate(function: Any, options: Options, signatures: Sequence[Signature]) -> Any:
    """Where another decorator came first, the function inside it is compiled."""
    decorate = partial(_decorate, options=options, signatures=signatures)
    if isinstance(function, FunctionType):
        return JitFunction(function, options, signatures)
    if isinstance(function, JitFunction):
        return _decorate(function.py_func, options, signatures or function.declared_signatures)
    if is_numba_function(function):
        read_options({"locals": function.locals})
        return _decorate(function.py_func, options, signatures or explicit_signatures(function))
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
