"""Compares a compiled function with plain NumPy: values, types, stores, identities, shared memory and exceptions."""

import operator
import warnings
from dataclasses import dataclass, field
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType

import numpy as np

import sdfgjit
from sdfgjit.cpu.backend import host_model
from sdfgjit.dispatch.compiling import compiling
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.tracer import trace
from sdfgjit.ir.interpreter import interpret
from sdfgjit.passes.manager import recording, validate_after
from sdfgjit.passes.pipeline import PASSES

_EQUATABLE = (int, str, bytes, bytearray, np.dtype, np.ufunc, ModuleType)
# Python does not say when two equal values of these types are one object.
_IMMUTABLE = (
    int, float, complex, str, bytes, tuple, frozenset, range, slice,
    np.generic, np.dtype, MethodType, BuiltinMethodType,
)  # fmt: skip


def agree(function, *makers, rtol=0.0, **options):
    """Each maker turns a seeded generator into arguments. With rtol=0 the bits must match."""
    compiled = sdfgjit.jit(strict=True, **options)(function)
    for make in makers:
        assert_same(observe(function, make), observe(compiled, make), rtol)
    return compiled


def agree_at_every_step(function, make, rtol=0.0, fastmath=False):
    """Interpret the SDFG as traced and after each pass that changes it. Keep the arguments small."""
    code, expected = function.__code__, observe(function, make)
    with compiling():
        traced = trace(function, dict(zip(code.co_varnames, make(np.random.default_rng(0)), strict=False)))
    with recording() as runs:
        final = PASSES.run(traced.sdfg, host_model(), fastmath)
    versions = [("tracing", traced.sdfg), *((run.name, run.after) for run in runs if run.after is not run.before)]

    def interpreted(*arguments):
        returned = interpret(sdfg, {name: source(arguments) for name, source in traced.sources.items()})
        result = traced.result_builders[returned.exit](*returned.values)
        return result.finish(operator.call) if isinstance(result, Resumption) else result

    for name, sdfg in versions:
        validate_after(name, sdfg)
        try:
            assert_same(expected, observe(interpreted, make), rtol)
        except AssertionError as error:
            error.add_note(f"after {name}:\n{sdfg}")
            raise
    return final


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
    """Compare all that two values reach. Gives the pairs of arrays among it."""
    comparison = _Comparison(rtol)
    comparison.compare(want, got, where)
    return [pair for pair in comparison.by_wanted.values() if isinstance(pair[0], np.ndarray)]


@dataclass
class _Comparison:
    """A walk over two graphs of objects, in which each mutable object must have exactly one counterpart."""

    rtol: float
    # The pairs so far, by the `id` of either side. Holding the objects keeps their ids from being reused.
    by_wanted: dict = field(default_factory=dict)
    by_gotten: dict = field(default_factory=dict)

    def compare(self, want, got, where):
        assert _name(type(got)) == _name(type(want)), f"{where}: {got!r}, NumPy gives {want!r}"
        if not isinstance(want, _IMMUTABLE) and not self._is_new_pair(want, got, where):
            return
        if want is got:
            return
        self.compare(type(want), type(got), f"type({where})")
        self._compare_contents(want, got, where)
        if not isinstance(want, type) and type(want).__dictoffset__:
            self.compare(vars(want), vars(got), f"vars({where})")

    def _is_new_pair(self, want, got, where):
        if id(want) in self.by_wanted:
            assert self.by_wanted[id(want)][1] is got, f"{where}: a separate object, NumPy gives one seen before"
            return False
        assert id(got) not in self.by_gotten, f"{where}: an object seen before, NumPy gives a separate one"
        self.by_wanted[id(want)] = self.by_gotten[id(got)] = want, got
        return True

    def _compare_contents(self, want, got, where):
        if isinstance(want, (np.ndarray, np.generic, float, complex)):
            self._compare_arrays(np.asarray(want), np.asarray(got), where)
        elif isinstance(want, _EQUATABLE):
            assert got == want, f"{where}: {got!r}, NumPy gives {want!r}"
        elif isinstance(want, (tuple, list)):
            assert len(got) == len(want), f"{where}: {got!r}, NumPy gives {want!r}"
            for position, pair in enumerate(zip(want, got, strict=True)):
                self.compare(*pair, f"{where}[{position}]")
        elif type(want) is dict:
            self.compare(list(want), list(got), f"list({where})")
            for (key, wanted), gotten in zip(want.items(), got.values(), strict=True):
                self.compare(wanted, gotten, f"{where}[{key!r}]")
        elif isinstance(want, (set, frozenset)):
            self._compare_sets(want, got, where)
        else:
            self.compare(_state(want, where), _state(got, where), f"state({where})")

    def _compare_arrays(self, want, got, where):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{where}: {got!r}, NumPy gives {want!r}"
        if want.dtype.names:
            for name in want.dtype.names:
                self._compare_arrays(want[name], got[name], f"{where}[{name!r}]")
        elif want.dtype == object:
            self.compare(want.tolist(), got.tolist(), where)
        elif self.rtol and want.dtype.kind in "fc":
            scale = np.abs(want[np.isfinite(want)])
            atol = self.rtol * np.median(scale) if scale.size else 0
            np.testing.assert_allclose(got, want, self.rtol, atol, err_msg=where)
        elif got.tobytes() != want.tobytes():
            np.testing.assert_array_equal(got, want, err_msg=where)
            if want.dtype.kind == "f":
                assert np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0])), f"{where}: sign of zero"

    def _compare_sets(self, want, got, where):
        """Members that are hashed by their address come in any order, so each looks for its counterpart."""
        assert len(got) == len(want), f"{where}: {got!r}, NumPy gives {want!r}"
        unmatched = list(got)
        for member in want:
            position = next((k for k, other in enumerate(unmatched) if self._would_match(member, other)), None)
            assert position is not None, f"{where}: {got!r}, NumPy gives {want!r}"
            self.compare(member, unmatched.pop(position), where)

    def _would_match(self, want, got):
        try:
            _Comparison(self.rtol, dict(self.by_wanted), dict(self.by_gotten)).compare(want, got, "")
        except AssertionError:
            return False
        return True


def _name(definition):
    """Two copies of a module, and two runs of a function, define classes that differ only in identity."""
    return definition.__module__, definition.__qualname__


def _state(value, where):
    """What an object holds, as far as its `__dict__` does not tell. For most, that is what `pickle` would save."""
    if isinstance(value, type):
        data = {name: member for name, member in vars(value).items() if _is_class_data(name, member)}
        return _name(value), data
    if isinstance(value, FunctionType):
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        return value.__name__, value.__code__.co_firstlineno, value.__defaults__, value.__kwdefaults__, cells
    if isinstance(value, CellType):
        return () if value == CellType() else (value.cell_contents,)
    try:
        parts = value.__reduce_ex__(4)
    except TypeError as error:
        raise AssertionError(f"{where}: cannot compare objects of type {type(value).__qualname__}") from error
    if isinstance(parts, str):  # The name of a global.
        return parts
    # After the constructor, its arguments and the state come iterators over the members and the items.
    return *parts[:3], *(list(members or ()) for members in parts[3:5])


def _is_class_data(name, member):
    is_internal = (name.startswith("_") and name.endswith("_")) or name == "_abc_impl"
    return not is_internal and (isinstance(member, FunctionType) or not hasattr(type(member), "__get__"))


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
