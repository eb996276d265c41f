"""Types, constants, indices and scalar operations as C++ expressions.

Every text taken or returned binds as tightly as a call, so it can be an operand as it is.
"""

from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from sdfgjit.ir.data import DType
from sdfgjit.ir.index import Factor, Index
from sdfgjit.ir.operations import OPERATIONS, RELATIONS

_BOOL, _INT64, _UINT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.uint64)

# Each header may use those before it.
_HEADERS = ("base.h", "integers.h", "floats.h", "elementary.h", "complex.h", "complex_elementary.h", "casts.h")
# Operations with a header of their own. A new one goes here, so that the source of designs without it stays the same.
_OPTIONAL = ("multiply_high",)

_TYPE_NAMES: dict[DType, str] = {
    np.dtype("bool"): "bool",
    np.dtype("int8"): "signed char",
    np.dtype("int16"): "short",
    np.dtype("int32"): "int",
    np.dtype("int64"): "long long",
    np.dtype("uint8"): "unsigned char",
    np.dtype("uint16"): "unsigned short",
    np.dtype("uint32"): "unsigned int",
    np.dtype("uint64"): "unsigned long long",
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
    np.dtype("complex64"): "sj::complex<float>",
    np.dtype("complex128"): "sj::complex<double>",
}
_INTEGER_SUFFIXES = {"int32": "", "int64": "LL", "uint32": "U", "uint64": "ULL"}

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "product": "*", "divide": "/"}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
# Operations whose function has another name. `sj::complex` is taken by the type.
_RENAMED = {"complex": "make_complex", "fabs": "absolute"}


def header(code: str | None = None) -> str:
    """Return the self-contained definition of namespace `sj`: all of it, or what some printed `code` needs."""
    extras = (f"{name}.h" for name in _OPTIONAL if code is None or f"sj::{name}(" in code)
    return "\n".join((files("sdfgjit.cxx") / name).read_text(encoding="ascii") for name in (*_HEADERS, *extras))


def type_name(dtype: DType) -> str:
    """Return the C++ type of a dtype."""
    if dtype not in _TYPE_NAMES:
        raise TypeError(f"{dtype} has no C++ type")
    return _TYPE_NAMES[dtype]


def literal(value: Any, dtype: DType) -> str:
    """Return a C++ constant with exactly this value's bits and this type. Integers wrap around."""
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind in "iu":
        return _integer_literal(int(value), dtype)
    with np.errstate(all="ignore"):
        numbers = np.array(value, dtype, ndmin=1)
    if dtype.kind == "c":
        return f"sj::make_complex({_float_literal(numbers.real[0])}, {_float_literal(numbers.imag[0])})"
    return _float_literal(numbers[0])


def _integer_literal(value: int, dtype: DType) -> str:
    lowest = int(np.iinfo(dtype).min)
    value = (value - lowest) % (1 << 8 * dtype.itemsize) + lowest
    if dtype.itemsize < 4:
        return f"static_cast<{type_name(dtype)}>({value})"
    suffix = _INTEGER_SUFFIXES[dtype.name]
    if value >= 0:
        return f"{value}{suffix}"
    # The minus is an operator, and the magnitude of the lowest value does not fit the type.
    return f"({value + 1}{suffix} - 1)" if value == lowest else f"({value}{suffix})"


def _float_literal(number: np.floating[Any]) -> str:
    """Return the shortest text that reads back as this number. A NaN keeps its sign and payload."""
    if np.isnan(number):
        bits = number.view(f"u{number.itemsize}")
        return f"sj::from_bits(0x{int(bits):X}{_INTEGER_SUFFIXES[bits.dtype.name]})"
    size = abs(number)
    if np.isinf(size):
        text = f"sj::infinity<{type_name(number.dtype)}>()"
    else:
        is_moderate = size == 0 or 1e-4 <= size < 1e16
        spell = np.format_float_positional if is_moderate else np.format_float_scientific
        text = spell(size, trim="0") + ("f" if number.itemsize == 4 else "")
    return f"(-{text})" if np.signbit(number) else text


def index_text(index: Index, name: Callable[[str], str]) -> str:
    """Return an index as a `long long` expression. `name` gives each symbol's text, which must be a `long long`."""
    if index.is_constant:
        return literal(index.offset, _INT64)
    terms = [(coefficient, [_factor_text(each, name) for each in monomial]) for monomial, coefficient in index.terms]
    if index.offset:
        terms.append((index.offset, []))
    if len(terms) == 1 and terms[0][0] == 1 and len(terms[0][1]) == 1:
        return terms[0][1][0]
    text = " ".join(_term_text(*term) for term in sorted(terms, key=lambda term: (not term[1], term[0] < 0)))
    return f"({text[2:]})" if text[0] == "+" else f"(-{text[2:]})"


def _term_text(coefficient: int, factors: list[str]) -> str:
    """Return one term of a polynomial, after its sign, such as `- 2 * i * n`."""
    if abs(coefficient) >= 2**63:
        return "+ " + " * ".join([literal(coefficient, _INT64), *factors])
    scale = [] if abs(coefficient) == 1 and factors else [str(abs(coefficient))]
    return ("- " if coefficient < 0 else "+ ") + " * ".join(scale + factors)


def _factor_text(factor: Factor, name: Callable[[str], str]) -> str:
    """Return a symbol, a minimum, a maximum or a floor division. Division by a power of two is a shift."""
    if isinstance(factor, str):
        return name(factor)
    left, right = index_text(factor.left, name), index_text(factor.right, name)
    if factor.name != "floordiv":
        return f"sj::{factor.name}imum({left}, {right})"
    divisor = factor.right.offset
    if not factor.right.is_constant or not 0 < divisor < 2**63:
        return f"sj::floor_divide({left}, {right})"
    if divisor.bit_count() == 1:
        return f"({left} >> {divisor.bit_length() - 1})"
    return f"sj::floor_divide_by_positive({left}, {right})"


def operation_text(name: str, operands: Sequence[str], operand_dtypes: Sequence[DType], dtype: DType) -> str:
    """Return one of the IR's `OPERATIONS`, applied to the operands' texts.

    C++'s own operator is used only where it means what NumPy's does. Everything else calls a function of `header`.
    The extra operation "multiply_add" is `a * b + c`, which is fused for floats.
    """
    if name not in OPERATIONS and name != "multiply_add":
        raise ValueError(f"{name!r} is not an operation")
    first = operand_dtypes[0]
    if name == "real" and first.kind == "c":
        return _cast(_call(name, operands), np.dtype(f"f{first.itemsize // 2}"), dtype)
    if name in ("cast", "real"):
        return _cast(operands[0], first, dtype)
    if name.startswith("logical_"):
        truths = [_cast(text, each, _BOOL) for text, each in zip(operands, operand_dtypes, strict=True)]
        return _cast(f"(!{truths[0]})" if name == "logical_not" else _call(name, truths), _BOOL, dtype)
    if name in RELATIONS and first.kind != "c":
        return _comparison(name, operands, operand_dtypes)
    if name == "negative" and dtype.kind == "f":
        return f"(-{operands[0]})"
    if name in _ARITHMETIC and dtype.kind == "f":
        return f"({operands[0]} {_ARITHMETIC[name]} {operands[1]})"
    if name in _BITWISE and dtype.itemsize >= 4:  # Narrower operands would be promoted to int.
        return f"({operands[0]} {_BITWISE[name]} {operands[1]})"
    return _call(_RENAMED.get(name, name), operands)


def _call(function: str, operands: Sequence[str]) -> str:
    return f"sj::{function}({', '.join(operands)})"


def _cast(text: str, source: DType, target: DType) -> str:
    """Return a conversion. C++ leaves one from a float to an integer undefined out of range, so `sj::cast` does it."""
    if source == target:
        return text
    is_native = "c" not in (source.kind, target.kind) and not (source.kind == "f" and target.kind in "iu")
    return f"{'static_cast' if is_native else 'sj::cast'}<{type_name(target)}>({text})"


def _comparison(name: str, operands: Sequence[str], dtypes: Sequence[DType]) -> str:
    """Return a comparison. C++ would compare a signed with an unsigned integer as unsigned; `sj::order` does not."""
    if {each.kind for each in dtypes} != {"i", "u"}:
        return f"({operands[0]} {RELATIONS[name]} {operands[1]})"
    pairs = zip(operands, dtypes, strict=True)
    wide = [_cast(text, each, _INT64 if each.kind == "i" else _UINT64) for text, each in pairs]
    return f"({_call('order', wide)} {RELATIONS[name]} 0)"
