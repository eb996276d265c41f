"""A native function means the same in plain Python, in the interpreter and compiled, and maps treat it as declared."""

import ctypes
import ctypes.util
import math

import numpy as np
import pytest

import sdfgjit
from sdfgjit.extension import NativeFunction
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.interpreter import interpret
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.nodes import Callback, Loop, Map

libc, libm = (ctypes.CDLL(ctypes.util.find_library(name)) for name in "cm")
gamma = NativeFunction(libm.tgamma, ["float64"], "float64")
scale = NativeFunction(libm.ldexpf, ["float32", "int32"], "float32")
split = NativeFunction(libm.modf, ["float64", "float64[out]"], "float64")
copy = NativeFunction(libc.memcpy, ["float64[out]", "float64[]", "uint64"])
seed = NativeFunction(libc.srand48, ["int64"], state="drand48")
draw = NativeFunction(libc.drand48, [], "float64", state="drand48")


def compiled(function):
    return sdfgjit.jit(function, strict=True)


def holders(sdfg, kind):
    return [node for node in walk(sdfg.body) if isinstance(node, kind) and node.contains(ExternCall)]


def shifted_gammas(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = gamma(x[i])
    z = np.empty_like(x)
    for i in range(len(x)):
        z[i] = gamma(y[i]) + 1
    return z


def test_numbers_go_by_value_and_convert():
    def f(x, n):
        return scale(x, n), gamma(n)

    for each in f, compiled(f):
        scaled, factorial = each(1.5, 4)
        assert (type(scaled), scaled, type(factorial), factorial) == (np.float32, 24, np.float64, 6)


def test_maps_around_calls_fuse_and_run_on_threads():
    x, function = np.linspace(1, 3, 20_000), compiled(shifted_gammas)
    np.testing.assert_array_equal(function(x), shifted_gammas(x))
    sdfg = function.to_sdfg(x)
    threads, inner = holders(sdfg, Map)
    assert threads.parallel and sum(isinstance(node, ExternCall) for node in walk(inner.body)) == 2
    assert not any(isinstance(node, Callback) for node in walk(sdfg.body))


def test_an_invariant_call_leaves_its_loop():
    calls = []
    counted = NativeFunction(
        ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: calls.append(x) or 2 * x), [float], float
    )

    def f(x, a):
        for i in range(1, len(x)):
            x[i] = x[i - 1] + counted(a)

    compiled(f)(x := np.zeros(100), 0.5)
    assert x[-1] == 99 and len(calls) < 5


def test_a_call_whose_result_is_unused_is_dropped():
    def f(x):
        gamma(x[0])
        return x + 1

    assert not holders(compiled(f).to_sdfg(np.ones(3)), object)


def reversed_into(target, source):
    copy(target, source[::-1] * 2, source.nbytes)
    whole = np.empty(1)
    return split(target[0, 0] + 0.25, whole), whole[0]


@pytest.mark.parametrize("order", "CF")
def test_arrays_go_by_address_in_c_order(order):
    source = np.arange(6.0).reshape(2, 3)
    for function in reversed_into, compiled(reversed_into):
        target = np.zeros((2, 3), order=order)
        assert function(target, source) == (0.25, 6)
        np.testing.assert_array_equal(target, source[::-1] * 2)


@pytest.mark.parametrize("optimize", [False, True])
def test_the_interpreter_calls_it_too(optimize):
    x = np.array([3.0, 4.0])
    (result,) = interpret(compiled(shifted_gammas).to_sdfg(x, optimize=optimize), {"x": x}).values
    assert result.tolist() == [2, 121]


def walk_randomly(x, n):
    seed(n)
    draw()  # Its result is unused, but it moves the stream on.
    y = np.empty_like(x)
    for i in range(len(x)):
        x[i] = draw()
    for i in range(len(x)):
        y[i] = x[i] - draw()
    return y


def test_calls_with_a_state_stay_in_order():
    ours, theirs, function = np.empty(20_000), np.empty(20_000), compiled(walk_randomly)
    got, following = function(ours, 7), draw()
    np.testing.assert_array_equal(got, walk_randomly(theirs, 7))
    np.testing.assert_array_equal(ours, theirs)
    assert draw() == following
    sdfg = function.to_sdfg(ours, 7)
    assert len(holders(sdfg, Loop)) == 2 and not holders(sdfg, Map)


def test_a_state_is_ordered_with_python_and_with_exceptions():
    def f(x, k):
        for i in range(len(x)):
            x[i] = draw()
        first = libc.lrand48()
        return first + x[k] + draw()

    outcomes = []
    for function in f, sdfgjit.jit(f):
        seed(1)
        result = function(np.empty(3), 0)
        with pytest.raises(IndexError):
            function(np.empty(3), 3)
        outcomes.append([result, draw()])
    assert outcomes[0] == outcomes[1]


def test_a_call_that_has_changed_a_state_is_not_run_again():
    def f(n):
        return draw(), n * n

    outcomes = []
    for function in f, sdfgjit.jit(f):
        function(2)
        seed(1)
        outcomes.append([function(2**40), draw()])
    assert outcomes[0] == outcomes[1]


class Gamma(sdfgjit.LibraryNode):
    inputs, outputs = ("x",), ("y",)

    def allocate(self, x):
        return np.empty_like(x)


@Gamma.expansion("libm", target="cpu")
def with_libm(node, x, y):
    for i in range(len(x)):
        y[i] = gamma(x[i])


def test_a_library_node_calls_it():
    node, x = Gamma(), np.array([1.5, 5.0])
    for function in node, compiled(lambda x: node(x)):
        np.testing.assert_allclose(function(x), [math.gamma(1.5), 24])


def test_cached_code_calls_the_function_that_it_is_given():
    for name, expected in (("floor", 1), ("ceil", 2)):
        native = NativeFunction(ctypes.cast(getattr(libm, name), ctypes.c_void_p).value, [float], float)
        assert sdfgjit.jit(lambda x: native(x), strict=True, cache=True)(1.5) == expected  # noqa: B023


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: gamma(x), TypeError),
        (lambda x: gamma(x[0], 1), TypeError),
        (lambda x: scale(1, x[0]), TypeError),
        (lambda x: split(1, x.astype(np.float32)), TypeError),
        (lambda x: split(1, x[0]), TypeError),
        (lambda x: split(1, np.broadcast_to(x, (2, 3))), ValueError),
    ],
)
def test_arguments_that_do_not_fit(call, error):
    for function in call, sdfgjit.jit(call):
        with pytest.raises(error):
            function(np.ones(3))


def test_declarations_that_do_not_fit():
    with pytest.raises(TypeError, match="complex128 by value"):
        NativeFunction(libm.cexp, [complex], complex)
    with pytest.raises(ValueError, match="null"):
        NativeFunction(0, [])


def test_a_graph_with_a_native_call_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="a call of tgamma cannot be saved"):
        compiled(shifted_gammas).to_sdfg(np.ones(3)).save(tmp_path / "graph.sdfg")


def in_a_nest(a):
    out = np.empty_like(a)
    for j in range(a.shape[1]):
        for i in range(a.shape[0]):
            out[i, j] = gamma(a[i, j])
    return out


def in_a_sum(a):
    total = 0.0
    for i in sdfgjit.prange(len(a)):
        total += gamma(a[i, 0])
    return total


def in_a_search(a):
    k = 0
    while gamma(a[k, 0]) < 2:
        k += 1
    return k


def on_rows(a):
    out = np.empty_like(a)
    for i in range(len(a)):
        row = a[i] * 2
        copy(out[i], row, row.nbytes)
    return out + 1


def in_a_recursion(a, n=9):
    return draw() if n == 0 else in_a_recursion(a, n - 1) * 2 + draw()


def in_time_steps(a):
    b = np.zeros_like(a)
    for _ in range(3):
        for i in range(1, len(a)):
            for j in range(a.shape[1]):
                b[i, j] = gamma(a[i - 1, j]) * 0.1 + 1
        a[1:] = b[1:]
    return a


@pytest.mark.parametrize("function", [in_a_nest, in_a_sum, in_a_search, on_rows, in_a_recursion, in_time_steps])
def test_the_optimizer_keeps_the_meaning_of_calls(function):
    results = []
    for each in function, compiled(function):
        seed(3)
        results.append((each(np.linspace(1, 4, 600 * 40).reshape(600, 40)), draw()))
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-13)
    assert results[0][1] == results[1][1]
