"""Every scalar operation for every dtype, held to the same samples and bounds as the CPU back end."""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import pytest

from sdfgjit.cxx.expressions import operation_text, type_name
from sdfgjit.ir import operations
from tests.cpu.test_scalar import (
    BOOL,
    COMPLEX128,
    DTYPES,
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    Loop,
    agrees,
    check,
    numpy_loops,
    pairs,
    same_bits,
    samples,
    special_values,
    within,
)
from tests.cxx.compilers import SANITIZE, build, check_with_nvrtc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

Run = Callable[..., Array]

PARTS = {np.dtype("c8"): FLOAT32, COMPLEX128: FLOAT64}
OVERFLOWS = ("add_overflows", "subtract_overflows", "multiply_overflows")


def other_loops() -> list[Loop]:
    loops = [Loop("cast", (source,), target) for source in DTYPES for target in DTYPES]
    loops += [Loop(name, (INT64, INT64), BOOL) for name in OVERFLOWS]
    loops += [Loop("multiply_high", (dtype, dtype), dtype) for dtype in (INT64, np.dtype(np.uint64))]
    for dtype in DTYPES:
        loops += [Loop("select", (BOOL, dtype, dtype), dtype), Loop("product", (dtype, dtype), dtype)]
        loops += [Loop(name, (dtype,), PARTS.get(dtype, dtype)) for name in ("real", "imag")]
        loops += [Loop("multiply_add", (dtype,) * 3, dtype)]
    for whole, part in PARTS.items():
        loops += [Loop(name, (part,), part) for name in ("erf", "erfc", "mantissa")]
        bits = np.dtype(f"u{part.itemsize}")
        loops += [Loop("to_bits", (part,), bits), Loop("from_bits", (bits,), part)]
        loops += [Loop("exponent", (part,), np.dtype(np.int32)), Loop("complex", (part, part), whole)]
    return loops


def reduction_steps(name: str) -> list[Loop]:
    dtypes = dict.fromkeys(loop.inputs[0] for loop in numpy_loops(name))
    return [Loop(name, (dtype, dtype), dtype, reduces=True) for dtype in dtypes]


LOOPS = [loop for name in sorted(operations.UFUNCS) for loop in numpy_loops(name)] + other_loops()
LOOPS += [loop for name in sorted(operations.REDUCTIONS) for loop in reduction_steps(name)]


def statement(loop: Loop) -> str:
    operands = [f"(({type_name(dtype)}*)in{k})[i]" for k, dtype in enumerate(loop.inputs)]
    if loop.reduces:
        value = f"sj::{loop.name}({', '.join(operands)})"
    else:
        value = operation_text(loop.name, operands, loop.inputs, loop.output)
    result = type_name(loop.output)
    return f"(({result}*)out)[i] = exactly<{result}>({value});"


@pytest.fixture(scope="module")
def run(tmp_path_factory: pytest.TempPathFactory) -> Run:
    cases = "\n".join(f"case {number}: {statement(loop)} break;" for number, loop in enumerate(LOOPS))
    text = f"""extern "C" void run(int number, int size, void* out, void* in0, void* in1, void* in2) {{
        for (int i = 0; i < size; ++i) switch (number) {{ {cases} }}
    }}"""
    function = build(text, tmp_path_factory.mktemp("operations"), *SANITIZE).run
    function.argtypes = [ctypes.c_int] * 2 + [ctypes.c_void_p] * 4

    def run(loop: Loop, *operands: Array) -> Array:
        result = np.empty(len(operands[0]), loop.output)
        pointers = [each.ctypes.data for each in (result, *operands)] + [None] * (3 - len(operands))
        function(LOOPS.index(loop), len(result), *pointers)
        return result

    return run


def reference(loop: Loop, operands: Sequence[Array]) -> Array:
    if loop.name in operations.ELEMENTARY and loop.output == FLOAT32:  # NumPy's own float32 loops are a few ulp off.
        operands = [operand.astype(FLOAT64) for operand in operands]
    if loop.name in ("power", "select", "complex", "erf", "erfc", "multiply_high", *OVERFLOWS):  # Only on scalars.
        return np.array([operations.apply(loop.name, list(row), loop.output) for row in zip(*operands, strict=True)])
    return np.asarray(operations.apply(loop.name, list(operands), loop.output))


def loops_of(name: str) -> list[Loop]:
    loops = [loop for loop in LOOPS if loop.name == name]
    assert loops
    return loops


@pytest.mark.parametrize("name", sorted(operations.OPERATIONS - {"cast"}))
def test_operation(name: str, run: Run, capfd: pytest.CaptureFixture[str]) -> None:
    for loop in loops_of(name):
        operands = [operand[-500:] if name == "select" else operand for operand in samples(loop.inputs)]
        got, want = run(loop, *operands), reference(loop, operands)
        if name in ("erf", "erfc"):
            good = within(4, got, want)
        else:
            good = agrees("multiply" if name == "product" else name, operands, got, want)
        check(loop, good, *operands, got, want)
    assert not capfd.readouterr().err  # The sanitizer reports there.


def truncated(value: float, dtype: np.dtype) -> int:
    """What x86-64 converts a float to, before it is wrapped into the dtype."""
    half = 2**63 if dtype.itemsize == 8 else 2**31
    if dtype.kind == "u" and dtype.itemsize >= 4 and value >= half:
        return int(value) if value < 2 * half else 0
    return int(value) if abs(value) < half else half


def test_cast(run: Run, capfd: pytest.CaptureFixture[str]) -> None:
    for loop in loops_of("cast"):
        (values,) = samples(loop.inputs)
        if values.dtype.kind in "fc" and loop.output.kind in "iu":  # Out of range, NumPy's result is the machine's.
            want = np.array([truncated(x, loop.output) % 2**64 for x in values.real.tolist()], "u8").astype(loop.output)
        else:
            want = reference(loop, [values])
        got = run(loop, values)
        check(loop, same_bits(got, want), values, got, want)
    assert not capfd.readouterr().err


def test_multiply_add(run: Run, capfd: pytest.CaptureFixture[str]) -> None:
    rng = np.random.default_rng(0)
    for loop in loops_of("multiply_add"):
        if loop.output.kind in "biu":
            a, b, c = samples(loop.inputs)
        else:  # Small whole numbers, which nothing rounds.
            a, b, c = rng.integers(-99, 99, (3, 400)).astype(PARTS.get(loop.output, loop.output)).view(loop.output)
        np.testing.assert_array_equal(run(loop, a, b, c), a * b + c)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("dtype", [*PARTS, *PARTS.values()], ids=str)
def test_multiply_add_is_fused(dtype: np.dtype, run: Run) -> None:
    x = np.array([1 + np.finfo(dtype).eps], dtype)
    error = Fraction(float(x.real[0])) ** 2 - Fraction(float((x * x).real[0]))
    assert run(Loop("multiply_add", (dtype,) * 3, dtype), x, x, -(x * x))[0] == float(error) != 0


COMPLEX_FUNCTIONS = "sqrt exp log sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh".split()


@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_each_part_of_a_complex_function(name: str, run: Run) -> None:
    """Also a part that is far smaller than the other: near the axes, the unit circle, and overflow."""
    if np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("needs a reference with more precision than float64")
    rng = np.random.default_rng(0)
    edges = special_values(FLOAT64)
    edges = np.concatenate([edges[np.isfinite(edges)], [1e-200, 1e-20, 1 - 2**-53, 1 + 2**-52, 20, 360, 1400, 1e200]])
    circle = np.exp(1j * rng.uniform(-np.pi, np.pi, 1000)) * (1 + 10 ** rng.uniform(-12, 0, 1000))
    spread = rng.normal(size=(2, 2000)) * 10 ** rng.uniform(-20, 20, (2, 2000))
    values = np.concatenate([pairs(*np.meshgrid(edges, edges)), circle, pairs(*spread)])
    got = run(Loop(name, (COMPLEX128,), COMPLEX128), values)
    want = getattr(np, name)(values.astype(np.clongdouble)).astype(COMPLEX128)
    check(name, within(4, got.real, want.real) & within(4, got.imag, want.imag), values, got, want)


def test_operands_are_evaluated_once() -> None:
    for loop in LOOPS:
        operands = [f"operand{k}()" for k in range(len(loop.inputs))]
        text = operation_text(loop.name, operands, loop.inputs, loop.output)
        assert all(text.count(operand) == 1 for operand in operands)
        assert not any(lazy in text for lazy in ("&&", "||", "?"))


def test_plain_arithmetic_is_infix() -> None:
    assert operation_text("multiply", ["a", "b[i]"], [FLOAT64] * 2, FLOAT64) == "(a * b[i])"
    assert operation_text("less", ["a", "b"], [INT64] * 2, BOOL) == "(a < b)"
    assert operation_text("add", ["a", "b"], [INT64] * 2, INT64) == "sj::add(a, b)"


def test_unknown_operation_or_dtype() -> None:
    with pytest.raises(ValueError, match="not an operation"):
        operation_text("matmul", ["a", "b"], [FLOAT64] * 2, FLOAT64)
    with pytest.raises(TypeError, match="float16"):
        type_name(np.dtype(np.float16))


def test_everything_compiles_for_the_gpu() -> None:
    kernels = [
        f"__global__ void {name}_(void* out, void* in0, void* in1, void* in2, int i) {{\n"
        + "\n".join(f"{statement(loop)} ++i;" for loop in loops)
        + "}"
        for name, loops in itertools.groupby(sorted(LOOPS, key=lambda loop: loop.name), lambda loop: loop.name)
    ]
    check_with_nvrtc("\n".join(kernels))
