"""From an SDFG to a loaded program, for every target: expand, look in the cache, optimize, generate, load."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from sdfgjit import progress
from sdfgjit.cpu.backend import host_model
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.support import require_supported_python
from sdfgjit.cpu.tiers.environment import Environment, provided
from sdfgjit.dispatch.cache.images import cached_image
from sdfgjit.dispatch.cache.keys import Key, versions
from sdfgjit.dispatch.cache.store import Store
from sdfgjit.dispatch.compiling import compiling, with_compilers_stack
from sdfgjit.dispatch.signals import stop_if_interrupted
from sdfgjit.dispatch.stats import later_phase, phase
from sdfgjit.extension.context import expanding_for
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import Extension
from sdfgjit.passes.debugging import bypasses_cache
from sdfgjit.targets.interface import Optimized, Request, Runnable

S = TypeVar("S", bound=SDFG)


@with_compilers_stack
def build(request: Request) -> Runnable:
    """Return the loaded program for a request. With a warm cache, nothing is optimized or generated."""
    with compiling():
        with phase("expand"):
            request = expand(request)  # The cache's key cannot see into a library node's Python.
        require_supported_python(request.sdfg)
        request.backend.check()
        stop_if_interrupted()
        store = Store.default() if request.cache and not bypasses_cache() else None
        stamp = repr(versions()) if store else ""
        with provided(Environment(request.sdfg.name, store, stamp, _exclusively, later_phase("kernels"))):
            code = cached_image(Key(request, host()), store, partial(_compile, request)) if store else _compile(request)
            with phase("load"):
                return request.backend.load(code, request)


@with_compilers_stack
def _exclusively(work: Callable[[], None]) -> None:
    """Run a step of the compiler for a program that is already loaded. During the exit no other thread runs."""
    with nullcontext() if sys.is_finalizing() else compiling():
        work()


def _compile(request: Request) -> Any:
    """Return the code that the cache keeps."""
    backend = request.backend
    with progress.shown(request.sdfg.name):
        with phase("optimize"):
            optimized = backend.optimize(backend.before_build(request.sdfg), request.fastmath)
        stop_if_interrupted()
        with phase("generate"):
            return backend.generate(optimized)


@with_compilers_stack
def optimize(request: Request) -> Optimized:
    """Return the optimized SDFG for the user to look at or to go on with."""
    with compiling():
        return request.backend.optimize(expand(request).sdfg, request.fastmath)


@with_compilers_stack
def source_files(request: Request) -> dict[str, str]:
    """Return the optimized program's code for the user to read, by file name."""
    with compiling():
        return request.backend.source_files(optimize(request))


def expand(request: Request) -> Request:
    """Return the request with users' library nodes replaced by their expansions for its target."""
    with expanding_for(request.backend.name):
        return request._replace(sdfg=expanded(request.sdfg))


@with_compilers_stack
def expanded(sdfg: S, prepare: bool = True) -> S:
    """Return the SDFG with users' library nodes expanded, after the transformations that they ask for if `prepare`."""
    if not any(node.contains(Extension) for node in sdfg.bodies):
        return sdfg
    from sdfgjit.extension.expansion import expand_all

    library = (node.definition for node in walk(sdfg.body) if isinstance(node, Extension) and prepare)
    for transformation in dict.fromkeys(each for node in library for each in node._preparations):
        from sdfgjit.transformations.matching import apply_everywhere

        sdfg = apply_everywhere(sdfg, transformation, host_model())
    return expand_all(sdfg)
