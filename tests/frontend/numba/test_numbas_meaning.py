"""Which code has Numba's meaning, and that it keeps it however the call is run."""

import math
import types
import warnings

import cloudpickle
import numba
import numpy as np
import pytest
from agreement import assert_same
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload, register_jitable

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback

BYTES = np.full(1000, 200, np.uint8)
strict = sdfgjit.jit(strict=True)


def byte_total(pixels):
    total = 0
    for i in range(len(pixels)):
        total += pixels[i]
    return total


def twice(x):
    pass


@overload(twice)
def _twice(x):
    return lambda x: 2 * x


@intrinsic
def set_bits(context, x):
    return x(x), lambda context, builder, signature, args: builder.ctpop(args[0])


def compensated_sum(a):
    total = error = 0.0
    for x in a:
        term = x - error
        new = total + term
        error = (new - total) - term
        total = new
    return total


def calling(helper, decorator=strict):
    return decorator(lambda *arguments: helper(*arguments))


def is_native(compiled, *arguments):
    return "callback" not in str(compiled.to_sdfg(*arguments, optimize=False))


@pytest.mark.parametrize(
    "make",
    [
        sdfgjit.njit,
        sdfgjit.jit(nopython=True),
        lambda f: sdfgjit.jit(numba.njit(f)),
        lambda f: sdfgjit.jit(sdfgjit.njit(f)),
        lambda f: calling(numba.njit(f)),
        lambda f: calling(sdfgjit.njit(f)),
        lambda f: cloudpickle.loads(cloudpickle.dumps(sdfgjit.njit(f))),
    ],
)
def test_each_way_to_ask_for_numbas_meaning(make):
    compiled = make(byte_total)
    assert_same([200_000] * 6, [compiled(BYTES) for _ in range(6)])
    assert is_native(compiled, BYTES)


def test_a_jitable_helper_has_the_meaning_of_its_caller():
    doubled = register_jitable(lambda a: a[0] + a[0])
    assert_same(np.uint8(144), strict(lambda a: doubled(a))(BYTES))
    assert_same(400, sdfgjit.njit(lambda a: doubled(a))(BYTES))


def test_the_caller_of_a_helper_keeps_pythons_meaning():
    first = numba.njit(lambda a: a[0])
    assert_same((200 * 2**62, np.uint8(144)), sdfgjit.jit(lambda a: (first(a) * 2**62, a[0] + a[0]))(BYTES))


def test_an_overload_is_traced_and_an_intrinsic_left_to_numba():
    overloaded, counting = sdfgjit.njit(lambda x: twice(x)), sdfgjit.njit(lambda x: set_bits(x))
    assert (overloaded(21), counting(7), calling(counting)(15)) == (42, 3, 4)
    assert is_native(overloaded, 21)
    assert not is_native(counting, 7)


def gathered(a):
    return np.array([x + x for x in a[:2]])


def factorial(n):
    return 1 if n < 2 else n * FACTORIAL(n - 1)


FACTORIAL = sdfgjit.njit(factorial)


def test_what_has_no_translation_is_left_to_numba():
    for compiled in sdfgjit.njit(gathered), calling(numba.njit(gathered)):
        assert_same(numba.njit(gathered)(BYTES), compiled(BYTES))
    assert_same(math.factorial(30) % 2**64 - 2**64, FACTORIAL(30))


def test_every_kind_of_parameter():
    named, variadic = sdfgjit.njit(lambda a, *, k=3: a[0] * k), sdfgjit.njit(lambda *given: given[0] + given[1])
    assert_same([600, 400, 400], [named(BYTES), named(BYTES, k=2), variadic(*BYTES[:2])])
    with pytest.raises(TypeError):
        named()


def test_numbas_own_objects_go_to_numba():
    summed = sdfgjit.njit(byte_total)
    assert_same([400] * 2, [f(numba.typed.List(BYTES[:2])) for f in (summed, calling(summed))])
    assert_same(400, summed(list(BYTES[:2])))


def test_an_index_is_checked_in_code_that_is_left_to_numba():
    with pytest.raises(IndexError):
        sdfgjit.njit(lambda a: set_bits(a[1000]))(BYTES)


def test_what_numba_cannot_type_keeps_pythons_meaning():
    def normalized(a, options):
        return a / np.linalg.norm(a, axis=1, keepdims=True) * options["scale"]

    a = np.arange(6.0).reshape(2, 3)
    compiled, fixed = sdfgjit.njit(normalized, strict=True), sdfgjit.njit(lambda a: a.mean(axis=0), strict=True)
    assert_same((normalized(a, {"scale": 2}), a.mean(axis=0)), (compiled(a, {"scale": 2}), fixed(a)), 1e-15)
    assert is_native(compiled, a, {"scale": 2}) and is_native(fixed, a)
    with np.errstate(all="raise"):
        assert_same((a.mean(axis=0), 0), (fixed(a), sdfgjit.njit(byte_total)([])))


@pytest.mark.parametrize(
    ("function", "options"),
    [(lambda a: twice(a.mean(axis=0)), {}), (lambda a: a.mean(axis=0), {"locals": {"a": numba.float32[:]}})],
)
def test_what_only_numba_could_run_raises_its_error(function, options):
    with pytest.raises(TypingError):
        sdfgjit.njit(function, **options)(np.ones((2, 2)))


def test_floating_point_errors_are_not_reported():
    def overflowing(a):
        return byte_helper(a) * 1e308 * 1e308

    byte_helper = sdfgjit.njit(byte_total)
    with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
        assert sdfgjit.njit(overflowing)(BYTES) == math.inf


def test_the_meaning_survives_leaving_compiled_code():
    def mixed(state, rounds):
        for _ in range(rounds):
            state = state * np.uint64(6364136223846793005) + np.uint64(1)
        return state

    def caller(seed):
        return [helper(np.uint64(seed), rounds) + 1 for rounds in range(1, 5)]

    helper = numba.njit(mixed)
    compiled = sdfgjit.jit(caller)
    assert_same([caller(seed) for seed in range(4)], [compiled(seed) for seed in range(4)])


@pytest.mark.parametrize("is_compiled_first", [False, True])
def test_a_helpers_globals_are_frozen(is_compiled_first):
    gain, table, settings = 2, np.arange(3.0), types.ModuleType("settings")
    settings.offset = 10
    helpers = [numba.njit(f) for f in (lambda i: i * gain, lambda i: table[i], lambda i: i + settings.offset)]
    callers = list(map(calling, helpers))
    assert [f(1) for f in (helpers if is_compiled_first else callers)] == [2, 1, 11]
    gain, table[1], settings.offset = 3, 5, 20
    assert [f(1) for f in callers + helpers] == [2, 1, 11] * 2
    for helper in helpers:
        helper.recompile()
    assert [f(1) for f in callers] == [3, 5, 21]


def test_a_helper_that_numba_has_compiled_is_still_traced():
    gain = 2
    helper = numba.njit(lambda x: x * gain)
    assert helper(1) == 2
    assert is_native(calling(helper), 1)


def test_globals_are_frozen_for_each_signature():
    gain = 2
    lazy, eager = sdfgjit.njit(lambda x: x * gain), sdfgjit.njit("i8(i8)")(lambda x: x * gain)
    assert lazy(1) == 2
    gain = 3
    assert (lazy(1), lazy(1.0), eager(1)) == (2, 3, 2)
    with np.errstate(all="raise"):
        assert (lazy(1), lazy(1.0), eager(1)) == (2, 3, 2)


@pytest.mark.parametrize("decorator", [sdfgjit.jit, sdfgjit.njit])
def test_a_callers_fastmath_leaves_a_helper_exact(decorator):
    a, helper = np.array([1.0] + [1e-17] * 1000), numba.njit(compensated_sum)
    assert decorator(lambda a: helper(a), fastmath=True)(a) == helper(a) > 1


def test_a_helpers_fastmath_lets_its_loops_be_regrouped():
    exact, fast = (calling(numba.njit(byte_total, fastmath=flag)) for flag in (False, True))
    assert "stay in order" in str(exact.explain(np.ones(99)))
    assert "stay in order" not in str(fast.explain(np.ones(99)))


def test_a_translated_loop_runs_on_threads():
    def inverted(a, out):
        for i in sdfgjit.prange(1, len(a)):
            out[i] += 1 / a[i - 1] ** 2

    assert "trips are independent" in str(sdfgjit.njit(inverted, parallel=True).explain(np.ones(9), np.ones(9)))


def test_numbas_callers_get_numbas_types():
    narrow, summed = sdfgjit.njit(lambda a: a[0]), sdfgjit.njit(byte_total)
    caller = numba.njit(lambda a: (np.full(1, narrow(a)), summed(a), FACTORIAL(4)))
    assert_same((BYTES[:1], 200_000, 24), caller(BYTES))


def test_a_function_with_pythons_meaning_keeps_it_under_njit():
    wrapped = sdfgjit.jit(lambda a: a[0] + a[0])
    assert_same(144 + 400, sdfgjit.njit(lambda a: np.int64(wrapped(a)) + (a[0] + a[0]) * 1)(BYTES))


def test_a_signature_converts_as_numba_does():
    for signature, value in ("i1(i8)", 300), ("f8(i1)", 300), ("f8(u1)", 200):
        assert_same(numba.njit(signature)(lambda x: x - 1)(value), sdfgjit.njit(signature)(lambda x: x - 1)(value))


def weighted(numbers):
    total = numbers[-1] * len(numbers)
    for each in numbers:
        total += each * 2**62
    return total


def doubled(numbers):
    numbers[0] *= 2
    return weighted_in_numba(numbers)


weighted_in_numba = numba.njit(weighted)


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
@pytest.mark.parametrize("decorator", [numba.njit, sdfgjit.njit])
@pytest.mark.parametrize("function", [weighted, doubled])
def test_a_helper_gives_a_native_list_numbas_meaning(decorator, function):
    helper = decorator(function)

    def caller(n):
        numbers = []
        for i in range(n):
            numbers.append(i + 1)
        return helper(numbers), numbers

    compiled = sdfgjit.jit(caller, strict=True)
    assert_same([caller(5), caller(40)], [compiled(5), compiled(40)])
    (specialization,) = compiled.specializations_for(5)
    assert any(isinstance(node, Callback) for node in walk(specialization.trace.sdfg.body)) == (function is doubled)
    with pytest.raises(ValueError if decorator is numba.njit else IndexError):
        compiled(0)


def test_a_helper_inside_a_library_is_inlined():
    helper = numba.njit(types.FunctionType(byte_total.__code__, {"__name__": "pandas.core.kernels"}))
    compiled = strict(lambda a: helper(a))
    assert compiled(BYTES) == 200_000
    assert not any(isinstance(node, Callback) for node in walk(compiled.to_sdfg(BYTES).body))


RISE = np.dtype([("place", "i1"), ("height", "f4"), ("count", "i8")], align=True)


def rises(a):
    found, count = np.zeros(len(a), dtype=RISE), 0
    for i in range(1, len(a)):
        if a[i] > a[i - 1]:
            row = found[count]
            found[count]["place"] = 100 * i
            row.height = a[i] - a[i - 1]
            row["count"] += row.place * 2
            count += 1
    return found[:count]


def test_records_that_a_function_makes_are_translated():
    compiled, a = sdfgjit.njit(rises, strict=True), np.sin(np.arange(20.0))
    wanted, given = numba.njit(rises)(a), compiled(a)
    assert (given.dtype, given.tolist()) == (wanted.dtype, wanted.tolist())
    assert not any(isinstance(node, Callback) for node in walk(compiled.specializations_for(a)[0].trace.sdfg.body))
    assert numba.njit(lambda a: compiled(a)[0].place)(a) == 100
