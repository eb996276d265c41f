"""Every scalar operation, compiled in a loop for every dtype and compared with NumPy."""

import ctypes
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from sdfgjit.cpu import loader
from sdfgjit.cpu.machine import Machine, host
from sdfgjit.cpu.runtime.libm import address_of
from sdfgjit.cpu.scalar import ScalarLowering, Value, literal, memory_type, register_type
from sdfgjit.cpu.writer import FunctionWriter, ModuleWriter
from sdfgjit.ir import operations
from sdfgjit.ir.data import DType

Array = NDArray[Any]

DTYPES = [np.dtype(name) for name in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "c8", "c16"]]
BOOL, INT64, UINT64, FLOAT32, FLOAT64, COMPLEX128 = (np.dtype(name) for name in ["?", "i8", "u8", "f4", "f8", "c16"])
EXTREMES = ("maximum", "minimum", "fmax", "fmin")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Loop(NamedTuple):
    """An operation over arrays. `constant` is a further, literal operand; a reduction stores its running total."""

    name: str
    inputs: tuple[DType, ...]
    output: DType
    constant: Any = None
    reduces: bool = False


def addresses(out: FunctionWriter, array: str, index: str, dtype: DType) -> list[str]:
    parts = 2 if dtype.kind == "c" else 1
    element = f"[{parts} x {memory_type(dtype)}]"
    return [out.value(f"getelementptr inbounds {element}, ptr {array}, i64 {index}, i64 {k}") for k in range(parts)]


def load(out: FunctionWriter, array: str, index: str, dtype: DType) -> Value:
    parts = [out.value(f"load {memory_type(dtype)}, ptr {each}") for each in addresses(out, array, index, dtype)]
    return Value(dtype, (out.value(f"icmp ne i8 {parts[0]}, 0"),) if dtype == BOOL else tuple(parts))


def store(out: FunctionWriter, array: str, index: str, value: Value) -> None:
    parts = [out.value(f"zext i1 {value.parts[0]} to i8")] if value.dtype == BOOL else value.parts
    for part, address in zip(parts, addresses(out, array, index, value.dtype), strict=True):
        out.do(f"store {memory_type(value.dtype)} {part}, ptr {address}")


def write(loops: Sequence[Loop], machine: Machine, fastmath: bool = False) -> tuple[str, dict[str, int]]:
    module, lowering = ModuleWriter(), ScalarLowering(machine, fastmath)
    for number, loop in enumerate(loops):
        arrays = "".join(f", ptr %in{k}" for k in range(len(loop.inputs)))
        width = f'"prefer-vector-width"="{machine.vector_bits}"'
        out = FunctionWriter(module, f"define void @loop{number}(i64 %n, ptr noalias %out{arrays}) {width}")
        out.enter("body")
        index = out.value("phi i64 [0, %entry], [%next, %body]")
        operands = [load(out, f"%in{k}", index, dtype) for k, dtype in enumerate(loop.inputs)]
        if loop.constant is not None:
            operands.append(literal(loop.constant, loop.inputs[0]))
        if loop.reduces:
            store(out, "%out", "0", lowering.reduce(out, loop.name, load(out, "%out", "0", loop.output), *operands))
        else:
            store(out, "%out", index, lowering.operation(out, loop.name, operands, loop.output))
        out.do(f"%next = add nuw nsw i64 {index}, 1")
        # One vector per trip keeps the sweep's compile time down.
        hints = module.metadata(
            'distinct !{!self, !{!"llvm.loop.interleave.count", i32 1}, !{!"llvm.loop.unroll.disable"}}'
        )
        out.do(f"br i1 {out.value('icmp slt i64 %next, %n')}, label %body, label %exit, !llvm.loop {hints}")
        out.start("exit")
        out.do("ret void")
        out.finish()
    return module.text(), lowering.imports()


def build(loops: Sequence[Loop], machine: Machine | None = None, fastmath: bool = False) -> list[Callable[..., Array]]:
    machine = machine or host()
    text, imports = write(loops, machine, fastmath)
    code = loader.emit_object(loader.optimize(text, machine), machine)
    library = loader.load(code, imports, [f"loop{number}" for number in range(len(loops))])

    def runner(number: int, loop: Loop) -> Callable[..., Array]:
        def run(*arrays: Array) -> Array:
            if loop.reduces:
                result = np.full(1, operations.identity(loop.name, loop.output))
            else:
                result = np.empty(len(arrays[0]), loop.output)
            signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(arrays)))
            signature(library[f"loop{number}"])(len(arrays[0]), *(each.ctypes.data for each in (result, *arrays)))
            return result

        return run

    return [runner(number, loop) for number, loop in enumerate(loops)]


def pairs(real: Array, imag: Array) -> Array:
    return np.stack([real, imag], axis=-1).view(f"c{2 * real.itemsize}").ravel()


@cache
def special_values(dtype: DType) -> Array:
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 65, 100, 2**53 + 1])
        edges = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max], dtype)
        return np.concatenate([small.astype(dtype), (-small).astype(dtype), edges])
    if dtype.kind == "c":
        part = np.array([0, -0.0, 1, -1, 2, 3, -2.5, np.inf, -np.inf, np.nan], f"f{dtype.itemsize // 2}")
        return pairs(np.repeat(part, len(part)), np.tile(part, len(part)))
    info = np.finfo(dtype)
    sizes = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 88.5, 100, 709.5, 740, 2.0**31, 2.0**32, 2.0**63, 2.0**64], dtype)
    sizes = np.append(sizes, [info.smallest_subnormal, info.smallest_normal, info.eps, info.max, dtype.type(np.inf)])
    return np.concatenate([sizes, -sizes, [dtype.type(np.nan)]])


def random_values(rng: np.random.Generator, dtype: DType, size: int) -> Array:
    """Half of them are ordinary numbers, and half have random bits."""
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    if dtype.kind == "c":
        part = np.dtype(f"f{dtype.itemsize // 2}")
        return pairs(random_values(rng, part, size), random_values(rng, part, size))
    wild = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype) * dtype.type(1)  # The product quiets NaNs.
    ordinary = rng.normal(0, 3, size) if dtype.kind == "f" else rng.integers(-20, 21, size)
    return np.where(np.arange(size) % 2, wild, ordinary.astype(dtype))


@cache
def samples(dtypes: tuple[DType, ...]) -> list[Array]:
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*(special_values(dtype) for dtype in dtypes))
    return [np.concatenate([grid.ravel(), random_values(rng, grid.dtype, 2001)]) for grid in grids]


def same_bits(got: Array, want: Array) -> Array:
    if got.dtype.kind == "c":
        return np.asarray(same_bits(got.real, want.real) & same_bits(got.imag, want.imag))
    if got.dtype.kind != "f":
        return np.asarray(got == want)
    return np.asarray((got == want) & (np.signbit(got) == np.signbit(want)) | np.isnan(got) & np.isnan(want))


def within(ulps: float, got: Array, want: Array, scale: Array | None = None) -> Array:
    """The error of a complex number is measured against its larger finite part."""
    if got.dtype.kind == "c":
        parts = np.nan_to_num([want.real, want.imag], posinf=0, neginf=0)
        scale = np.abs(parts).max(axis=0) if scale is None else scale
        return np.asarray(within(ulps, got.real, want.real, scale) & within(ulps, got.imag, want.imag, scale))
    spacing = np.spacing(np.minimum(np.abs(want if scale is None else scale), np.finfo(got.dtype).max * 0.99))
    return np.asarray(same_bits(got, want) | (got != want) & (np.abs(got - want) <= ulps * spacing))


def expected(name: str, operands: Sequence[Array], dtype: DType) -> Array:
    if name == "power" and dtype.kind == "i":
        return np.where(operands[1] < 0, 0, np.power(operands[0], np.maximum(operands[1], 0)))
    if name in operations.ELEMENTARY and dtype == FLOAT32:  # NumPy's own float32 loops are a few ulp off.
        operands = [operand.astype(FLOAT64) for operand in operands]
    return np.asarray(getattr(np, name)(*operands).astype(dtype))


def agrees(name: str, operands: Sequence[Array], got: Array, want: Array) -> Array:
    kind = operands[0].dtype.kind
    if name in EXTREMES:  # Which zero wins a tie depends on NumPy's build.
        return np.asarray(same_bits(got, want) | (got == want))
    if kind == "f" and name.startswith("logaddexp"):  # The last addition can cancel.
        return within(4, got, want, np.abs(want) + np.abs(np.maximum(*operands)))
    if kind == "f" and name in operations.ELEMENTARY:
        return within(4, got, want)
    if kind != "c" or got.dtype == BOOL:
        return same_bits(got, want)
    if name in ("absolute", "sign"):
        return within(4, got, want)
    if name in ("multiply", "square"):  # Whether NumPy fuses decides where they overflow.
        finite = np.all(np.isfinite(operands), axis=0)
        return np.asarray(within(4, got, want) | finite & ~np.isfinite(want))
    if name in ("power", "expm1", "log1p"):  # Ill-conditioned: only moderate and special operands are comparable.
        parts = np.abs([part for operand in operands for part in (operand.real, operand.imag)])
        moderate = np.all((parts == 0) | ~np.isfinite(parts) | (parts > 1e-3) & (parts < 10), axis=0)
        return np.asarray(within(200, got, want, np.fmax(np.nan_to_num(np.abs(want), posinf=0), 1)) | ~moderate)
    if name in operations.ELEMENTARY or name == "sqrt":
        # C leaves the signs open where the operand is not finite.
        unsigned = [pairs(np.abs(each.real), np.abs(each.imag)) for each in (got, want)]
        return np.asarray(within(8, got, want) | ~np.isfinite(operands[0]) & within(8, *unsigned))
    return same_bits(got, want)


def check(label: object, good: Array, *columns: Array) -> None:
    rows = [tuple(column[index].item() for column in columns) for index in np.flatnonzero(~good)[:5]]
    assert not rows, f"{label}: {np.count_nonzero(~good)} wrong, such as (operands, got, expected) {rows}"


def numpy_loops(name: str) -> list[Loop]:
    ufunc = getattr(np, name)
    signatures = [types.split("->") for types in ufunc.types if set(types) <= set("?bBhHiIlLqQfdFD->")]
    return list(dict.fromkeys(Loop(name, tuple(map(np.dtype, ins)), np.dtype(out)) for ins, out in signatures))


def check_against_numpy(loops: Sequence[Loop], machine: Machine | None = None) -> None:
    for loop, run in zip(loops, build(loops, machine), strict=True):
        operands = samples(loop.inputs)
        got = run(*operands)
        if loop.constant is not None:
            operands = [*operands, np.full(len(got), loop.constant, loop.inputs[0])]
        want = expected(loop.name, operands, loop.output)
        check(loop, agrees(loop.name, operands, got, want), *operands, got, want)


@pytest.mark.parametrize("name", sorted(operations.UFUNCS))
def test_ufunc(name: str) -> None:
    check_against_numpy(numpy_loops(name))


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod", "power"])
def test_literal_integer_operand(name: str) -> None:
    cases = {"i1": [-128, -1, 0, 1, 2, 7], "i8": [-3, 8, 10], "u1": [0, 128, 255], "u8": [7, 2**63]}
    check_against_numpy([Loop(name, (np.dtype(t),), np.dtype(t), n) for t, numbers in cases.items() for n in numbers])


def test_literal_complex_exponent() -> None:
    check_against_numpy([Loop("power", (COMPLEX128,), COMPLEX128, n) for n in (0, 1, 2, 3, 5, -1, -4, 0.5, 1j)])


def test_literals_keep_their_bits() -> None:
    assert literal(-0.0, FLOAT32).parts == ("0x8000000000000000",)
    assert literal(0.1, FLOAT32).parts == ("0x3FB99999A0000000",)
    assert literal(np.uint32(0xFF800001).view(FLOAT32), FLOAT32).parts == ("0xFFF0000020000000",)
    assert literal(complex(1, -math.inf), COMPLEX128).parts == ("0x3FF0000000000000", "0xFFF0000000000000")
    assert literal(2**64 - 1, UINT64).parts == ("-1",)
    assert (register_type(BOOL), memory_type(BOOL)) == ("i1", "i8")


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_cast(source: DType) -> None:
    (values,) = samples((source,))
    for target, run in zip(DTYPES, build([Loop("cast", (source,), target) for target in DTYPES]), strict=True):
        got, want = run(values), values.astype(target)
        good = same_bits(got, want)
        if source.kind in "fc" and target.kind in "iu":
            whole, limits = np.trunc(values.real.astype(FLOAT64)), np.iinfo(target)
            # Out of range, NumPy gives what the machine does; for uint32 even that depends on the array's length.
            if not host().triple.startswith("x86_64") or target == np.uint32:
                good |= ~((whole >= limits.min) & (whole < float(limits.max + 1)))
        check(target, good, values, got, want)


def test_operations_that_are_not_ufuncs() -> None:
    loops = [Loop("select", (BOOL, dtype, dtype), dtype) for dtype in (BOOL, INT64, FLOAT32, COMPLEX128)]
    loops += [Loop(f"{name}_overflows", (INT64, INT64), BOOL) for name in ("add", "subtract", "multiply")]
    loops += [Loop("multiply_high", (dtype, dtype), dtype) for dtype in (INT64, UINT64)]
    loops += [Loop(name, (dtype,), dtype) for name in ("erf", "erfc") for dtype in (FLOAT32, FLOAT64)]
    loops += [Loop("product", (dtype, dtype), dtype) for dtype in (BOOL, INT64, FLOAT64)]
    loops += [Loop(name, (COMPLEX128,), FLOAT64) for name in ("real", "imag")]
    loops += [Loop("complex", (FLOAT64, FLOAT64), COMPLEX128)]
    for real, bits in (FLOAT32, np.dtype(np.uint32)), (FLOAT64, UINT64):
        loops += [Loop("to_bits", (real,), bits), Loop("from_bits", (bits,), real)]
    loops += [Loop("mantissa", (dtype,), dtype) for dtype in (FLOAT32, FLOAT64)]
    loops += [Loop("exponent", (dtype,), np.dtype(np.int32)) for dtype in (FLOAT32, FLOAT64)]
    assert {loop.name for loop in loops} | {"cast"} == operations.OTHERS.keys()
    for loop, run in zip(loops, build(loops), strict=True):
        operands = [operand[-4000:] for operand in samples(loop.inputs)]
        got = run(*operands)
        want = np.array([operations.apply(loop.name, list(row), loop.output) for row in zip(*operands, strict=True)])
        check(loop, within(4, got, want) if loop.name.startswith("erf") else same_bits(got, want), *operands, got, want)


@pytest.mark.parametrize("name", sorted(operations.REDUCTIONS))
def test_reduction(name: str) -> None:
    dtypes = [loop.output for loop in numpy_loops(name) if loop.inputs[0] == loop.output]
    rng = np.random.default_rng(0)
    for dtype, run in zip(dtypes, build([Loop(name, (dtype,), dtype, reduces=True) for dtype in dtypes]), strict=True):
        ordinary = rng.choice([-1, 1, 1, 1, 1, 1, 1, 3] if name != "multiply" else [-1, 1], 203).astype(dtype)
        for position, value in itertools.product((0, 77, 202), (0, 5, np.nan) if dtype.kind in "fc" else (0, 5)):
            values = ordinary.copy()
            values[position] = value
            np.testing.assert_array_equal(run(values)[0], getattr(np, name).reduce(values, dtype=dtype))


def without_extensions() -> Machine:
    """The host's baseline, which on x86-64 has no FMA and 128-bit vectors."""
    return dataclasses.replace(host(), cpu="generic", features="", vector_bits=128)


@pytest.mark.parametrize("machine", [host, without_extensions])
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_exp_and_log_over_their_range(dtype: DType, machine: Callable[[], Machine]) -> None:
    exp, log = build([Loop(name, (dtype,), dtype) for name in ("exp", "log")], machine())
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    exponents = rng.uniform(math.log(info.smallest_subnormal) - 2, math.log(info.max) + 1, 200_000)
    exponents = np.concatenate([exponents, rng.normal(0, 0.5, 200_000)])
    for name, run, values in (("exp", exp, exponents.astype(dtype)), ("log", log, np.exp(exponents).astype(dtype))):
        got, want = run(values), expected(name, [values], dtype)
        check(name, within(2, got, want), values, got, want)
        alone = np.concatenate([run(value) for value in values[:100, None]])
        np.testing.assert_array_equal(alone, got[:100])


@pytest.mark.parametrize("machine", [host, without_extensions])
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_real_modulo_near_whole_quotients(dtype: DType, machine: Callable[[], Machine]) -> None:
    rng, digits = np.random.default_rng(0), np.finfo(dtype).nmant
    b = (rng.normal(size=50_000) * rng.choice([1, np.finfo(dtype).smallest_normal], 50_000)).astype(dtype)
    a = b * np.floor(2 ** np.linspace(0, digits + 2, len(b))).astype(dtype)
    a = np.nextafter(a, a * rng.integers(0, 3, len(b)).astype(dtype)) * rng.choice([-1, 1], len(b)).astype(dtype)
    loops = [Loop(name, (dtype, dtype), dtype) for name in ("fmod", "remainder", "floor_divide")]
    for loop, run in zip(loops, build(loops, machine()), strict=True):
        got, want = run(a, b), expected(loop.name, [a, b], dtype)
        check(loop, same_bits(got, want), a, b, got, want)
    check_against_numpy([Loop("remainder", (dtype,), dtype, 0.3)], machine())


def test_complex_results_near_overflow() -> None:
    exp, absolute = build([Loop("exp", (COMPLEX128,), COMPLEX128), Loop("absolute", (COMPLEX128,), FLOAT64)])
    values = np.array([710 + 0.8j, 1400 + 1e-305j, 1450 + 5e-324j, 800 + 0j])
    assert within(4, exp(values).view(FLOAT64), np.exp(values).view(FLOAT64)).all()
    values = np.array([1e308 + 1e308j, 3e-320 + 4e-320j, 1e-200 + 1e200j])
    assert within(2, absolute(values), np.abs(values)).all()


def test_only_fastmath_relaxes_arithmetic() -> None:
    loops = [Loop(name, (FLOAT64, FLOAT64), FLOAT64) for name in ("add", "multiply", "divide")]
    assert not re.search("reassoc|contract|arcp|fmuladd", write(loops, host())[0])
    relaxed = write(loops, host(), fastmath=True)[0]
    assert relaxed.count("reassoc contract arcp") == len(loops)
    assert not re.search("nnan|ninf", relaxed)
    assert "reassoc" not in write([Loop("exp", (FLOAT64,), FLOAT64)], host(), fastmath=True)[0]


def test_imports_can_be_found_again_by_name() -> None:
    imports = write([Loop("sin", (FLOAT64,), FLOAT64)], host())[1]
    assert imports and imports == {name: address_of(name) for name in imports}


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "real") for name in ("exp", "log", "sin", "tanh")]
    + [(name, "reduction") for name in ("add", "multiply", *EXTREMES)]
    + [("exp", "complex"), ("absolute", "complex"), ("add", "complex reduction")],
)
def test_vectorizes(name: str, kind: str, dtype: DType) -> None:
    source = np.result_type(dtype, 1j) if "complex" in kind else dtype
    loop = Loop(name, (source,), dtype if name == "absolute" else source, reduces="reduction" in kind)
    text, imports = write([loop], host())
    if imports and not any(symbol.startswith("_ZGV") for symbol in imports):
        pytest.skip("needs libmvec")
    optimized = str(loader.optimize(text, host()))
    assert "vector.body" in optimized
    assert bool(re.search(r"call .*@_ZGV", optimized)) == bool(imports)


@pytest.mark.skipif("+fma" not in host().features.split(","), reason="needs FMA")
@pytest.mark.parametrize(
    "name, dtype, reduces, fastmath, expected",
    [
        ("add", FLOAT64, False, False, False),
        ("exp", FLOAT64, False, False, False),
        ("add", INT64, True, True, False),
        ("add", FLOAT64, False, True, True),
        ("product", COMPLEX128, False, False, True),
        ("add", FLOAT64, True, False, True),
        ("maximum", FLOAT32, True, False, True),
        ("sin", FLOAT64, False, False, address_of("_ZGVbN2v_sin") is not None),
    ],
)
@pytest.mark.parametrize("is_exact", [False, True])
def test_it_is_known_whether_the_bits_depend_on_the_optimizer(name, dtype, reduces, fastmath, expected, is_exact):
    scalars, out = ScalarLowering(host(), fastmath, is_exact), FunctionWriter(ModuleWriter(), "define void @f()")
    x = literal(1, dtype)
    if reduces:
        scalars.reduce(out, name, x, x)
    else:
        scalars.operation(out, name, [x] if name in operations.ELEMENTARY else [x, x], dtype)
    assert scalars.depends_on_optimizer is (expected and not is_exact)
