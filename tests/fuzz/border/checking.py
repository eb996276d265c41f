"""Runs a program plain and jitted, in two copies of its module, and compares them after each call."""

import io
import pkgutil
import random
import traceback
import warnings
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from itertools import combinations
from unittest import mock

import numpy as np

import sdfgjit
from sdfgjit.errors import CompilerBug, FallbackWarning

from ...agreement import assert_same, layouts
from ..checking import imported
from .programs import CALLS
from .subjects import PATCHED

COMPILED, PARTLY, WHOLLY = "were compiled", "fell back in part or in some calls", "fell back whole"


class Disagreement(AssertionError):
    """Its arguments are the kind of difference, which shrinking preserves, and the details."""


def check(program, folder):
    """Raise unless every call agrees. Says whether the kernel was compiled."""
    plain, jitted = imported(program.source, folder), imported(program.source, folder)
    kernel = sdfgjit.jit(jitted.kernel, cache=False)
    was_compiled = has_fallen_back = False
    for call in range(CALLS):
        want, _, _ = _observe(plain, plain.kernel, call)
        with _no_compiler_bugs():
            got, trace, fallbacks = _observe(jitted, kernel, call)
        _compare(want, got, f"in call {call} (from 0)\n{trace}")
        was_compiled |= bool(kernel.signatures)
        has_fallen_back |= bool(fallbacks)
    return WHOLLY if not was_compiled else PARTLY if has_fallen_back else COMPILED


def _observe(module, kernel, call):
    """All that one call leaves behind, its traceback if it raises, and its fallback warnings."""
    result, error, trace = None, None, ""
    with _fresh_process_state(call) as (output, warned):
        with suppress(Exception):  # Such as that of a store to a read-only array.
            module.prepare(call)
        arguments = module.arguments(call)
        try:
            result = kernel(*arguments)
        except Exception as raised:
            error, trace = type(raised).__name__, "".join(traceback.format_exception(raised, limit=-3))
        seen = {
            "exception": error,
            "output": output.getvalue(),
            "result": result,
            "arguments": arguments,
            # An iterator cannot be looked into, so `prepare` prints what those in `cursors` give next.
            "globals": {name: value for name, value in vars(module).items() if name[0] != "_" and name != "cursors"},
            "next random number": (np.random.random(), random.random()),
            "library": (np.geterr(), [pkgutil.resolve_name(name) for name in PATCHED]),
        }
    return seen, trace, [each for each in warned if issubclass(each.category, FallbackWarning)]


@contextmanager
def _fresh_process_state(seed):
    """The two copies share the libraries, so each call starts from the same state of those, and leaves none."""
    with ExitStack() as stack:
        for name in PATCHED:
            stack.enter_context(mock.patch(name, pkgutil.resolve_name(name)))
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        warned = stack.enter_context(warnings.catch_warnings(record=True, action="ignore"))
        warnings.simplefilter("always", FallbackWarning)
        np.random.seed(seed)
        random.seed(seed)
        yield stack.enter_context(redirect_stdout(io.StringIO())), warned


@contextmanager
def _no_compiler_bugs():
    """Raise the first `CompilerBug` that is made, even if it has become a warning or has been suppressed."""
    bugs, initialize = [], CompilerBug.__init__

    def record(bug, *args, **kwargs):
        initialize(bug, *args, **kwargs)
        bugs.append(bug)

    with mock.patch.object(CompilerBug, "__init__", record):
        yield
    if bugs:
        raise bugs[0]


def _compare(want, got, context):
    if got["exception"] != want["exception"]:
        raise Disagreement(f"raises {got['exception']}, Python raises {want['exception']}", context)
    for aspect in want:
        with _reported_as(f"wrong {aspect}", context):
            assert_same(want[aspect], got[aspect], where=aspect)
    with _reported_as("wrong identity", context):
        arrays = assert_same(want, got)
    with _reported_as("wrong layout or flags", context):
        for wanted, gotten in arrays:
            assert_same(layouts(wanted), layouts(gotten), where=repr(wanted))
    with _reported_as("wrong sharing of memory", context):
        for first, second in combinations(arrays, 2):
            assert_same(*map(np.shares_memory, first, second), where=f"{first[0]!r} and {second[0]!r}")


@contextmanager
def _reported_as(kind, context):
    try:
        yield
    except AssertionError as error:
        raise Disagreement(kind, f"{error}\n{context}") from None
