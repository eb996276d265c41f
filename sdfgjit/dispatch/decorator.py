"""The `jit` decorator."""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from sdfgjit.dispatch.dispatcher import Dispatcher
from sdfgjit.dispatch.options import Options

P = ParamSpec("P")
R = TypeVar("R")


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    target: str | None = None,
    strict: bool = False,
    fastmath: bool = False,
    cache: bool = True,
    threads: int | None = None,
) -> Dispatcher[P, R]: ...


@overload
def jit(
    *,
    target: str | None = None,
    strict: bool = False,
    fastmath: bool = False,
    cache: bool = True,
    threads: int | None = None,
) -> Callable[[Callable[P, R]], Dispatcher[P, R]]: ...


def jit(
    function: Any = None,
    /,
    *,
    target: str | None = None,
    strict: bool = False,
    fastmath: bool = False,
    cache: bool = True,
    threads: int | None = None,
) -> Any:
    """Compile a NumPy function to native code at its first call.

    target    "cpu", which None also means.
    strict    Raise `UnsupportedError` instead of falling back to Python with a `FallbackWarning`.
    fastmath  Allow floating-point arithmetic to be regrouped and fused.
    cache     Allow compiled code to be kept on disk. This version keeps it in memory only.
    threads   The most threads to use; by default, one for each core available to the process.
    """
    decorate = partial(Dispatcher, options=Options(target, strict, fastmath, cache, threads))
    return decorate if function is None else decorate(function)
