"""How BLAS and LAPACK take their arguments: everything by address, sizes in 32 bits, and matrices by columns."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import Expr, all_of, at_most, cast, index_value
from sdfgjit.ir.index import ONE, Index, maximum
from sdfgjit.ir.library import ExternCall, ExternFunction, Passing
from sdfgjit.ir.memlet import Memlet

# The letter that a routine's name starts with, for each dtype that has routines.
PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
INTEGER = np.dtype(np.int32)
LARGEST_SIZE = 2**31 - 1


def routine_call(
    name: str, dtype: DType, *arguments: str | Index | Expr | Memlet, written: Collection[Memlet]
) -> ExternCall:
    """The call of a routine such as "gemm", in its form for `dtype`. A string is a one-letter flag."""

    def passing(argument: object) -> Passing:
        if not isinstance(argument, Memlet):
            return Passing.ADDRESS
        return Passing.WRITE if argument in written else Passing.READ

    function = ExternFunction(PREFIXES[dtype.name] + name, tuple(map(passing, arguments)))
    values = (cast(index_value(each), INTEGER) if isinstance(each, Index) else each for each in arguments)
    return ExternCall(function, tuple(values))


class Matrix(NamedTuple):
    """A memlet as BLAS sees it."""

    flag: str  # "N" if it is stored by columns, and "T" if its transpose is.
    lead: Index  # The stride between those columns.
    valid: Expr  # Whether BLAS accepts its sizes.


def as_matrix(memlet: Memlet, data: Mapping[str, Data]) -> Matrix | None:
    """The memlet as a matrix for BLAS, or None if neither of its axes has adjacent elements."""
    strides = memlet.strides(data[memlet.container].strides)
    for flag, fast, slow in (("N", 0, 1), ("T", 1, 0)):
        if strides[fast] is ONE or memlet.shape[fast] is ONE:
            lead = maximum(memlet.shape[fast], 1) if memlet.shape[slow] is ONE else strides[slow]
            sizes = (_fits(size) for size in (*memlet.shape, lead))
            return Matrix(flag, lead, all_of(at_most(memlet.shape[fast], lead), *sizes))
    return None


def as_vector(memlet: Memlet, data: Mapping[str, Data]) -> tuple[Index, Expr]:
    """The stride of a vector, and whether BLAS accepts that and its length."""
    (step,) = memlet.strides(data[memlet.container].strides)
    return step, all_of(_fits(step), _fits(memlet.volume))


def _fits(size: Index) -> Expr:
    return all_of(at_most(1, size), at_most(size, LARGEST_SIZE))
