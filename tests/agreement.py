"""Compares a compiled function with plain NumPy: values, types, stores, shared memory and exceptions."""

import operator
import warnings

import numpy as np

import sdfgjit
from sdfgjit.analysis.validation import validate
from sdfgjit.dispatch.compiler import compiling, host_target
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.tracer import trace
from sdfgjit.ir.interpreter import interpret
from sdfgjit.transforms.pipeline import steps


def agree(function, *makers, rtol=0.0, **options):
    """Each maker turns a seeded generator into arguments. With rtol=0 the bits must match."""
    compiled = sdfgjit.jit(strict=True, **options)(function)
    for make in makers:
        assert_same(observe(function, make), observe(compiled, make), rtol)
    return compiled


def agree_at_every_step(function, make, rtol=0.0, fastmath=False):
    """Interpret the SDFG as traced and after each transformation that changes it. Keep the arguments small."""
    code, expected = function.__code__, observe(function, make)
    with compiling():
        traced = trace(function, dict(zip(code.co_varnames, make(np.random.default_rng(0)), strict=False)))
    sdfg, checked = traced.sdfg, None

    def interpreted(*arguments):
        returned = interpret(sdfg, {name: source(arguments) for name, source in traced.sources.items()})
        result = traced.recipes[returned.exit](*returned.values)
        return result.finish(operator.call) if isinstance(result, Resumption) else result

    for step in [lambda unchanged: unchanged, *steps(host_target(fastmath))]:
        if (sdfg := step(sdfg)) is not checked:
            validate(checked := sdfg)
            try:
                assert_same(expected, observe(interpreted, make), rtol)
            except AssertionError as error:
                error.add_note(f"after {step}:\n{sdfg}")
                raise
    return sdfg


def observe(function, make):
    arguments, result, error = make(np.random.default_rng(0)), None, None
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            result = function(*arguments)
        except (
            ArithmeticError,
            AssertionError,
            AttributeError,
            LookupError,
            NameError,
            TypeError,
            ValueError,
        ) as raised:
            error = next(kind for kind in type(raised).__mro__ if not kind.__module__.startswith("numpy._"))
    given, returned = _arrays(arguments), _arrays(result)
    return {
        "error": error,
        "result": result,
        "arguments": arguments,
        "buffers": [a.base for a in given if isinstance(a.base, np.ndarray)],
        "sharing": [[np.shares_memory(r, a) for a in given + returned[:k]] for k, r in enumerate(returned)],
    }


def assert_same(want, got, rtol=0.0, where=""):
    assert type(got) is type(want), f"{where}: {got!r}, NumPy gives {want!r}"
    if isinstance(want, (tuple, list, dict)):
        assert len(got) == len(want), where
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(want[key], got[key], rtol, f"{where}[{key!r}]")
    elif isinstance(want, (np.ndarray, np.generic, float, complex)):
        want, got = np.asarray(want), np.asarray(got)
        if rtol and want.dtype.kind in "fc":
            scale = np.abs(want[np.isfinite(want)])
            atol = rtol * np.median(scale) if scale.size else 0
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
            if want.dtype.kind == "f":
                assert np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0])), f"{where}: sign of zero"
    elif isinstance(want, (int, str, type, np.dtype, slice)):
        assert got == want, f"{where}: {got!r}, NumPy gives {want!r}"


def layouts(value):
    """The axis order of each array, and whether it is writeable."""
    if isinstance(value, (tuple, list)):
        return [layouts(member) for member in value]
    if not isinstance(value, np.ndarray) or not value.size:
        return None
    slowest_first = sorted(range(value.ndim), key=lambda axis: -abs(value.strides[axis]))
    return [axis for axis in slowest_first if value.shape[axis] > 1], value.flags.writeable


def _arrays(value):
    if isinstance(value, (tuple, list, dict)):
        return [a for member in (value.values() if isinstance(value, dict) else value) for a in _arrays(member)]
    return [value] if isinstance(value, np.ndarray) else []
