"""`np.linalg`'s factorizations, by `ops.lapack`. Like NumPy's, they work in double precision on column-major copies."""

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value, integer
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.creation import eye, triangle
from sdfgjit.frontend.numpy.shapes import expand_dims, squeeze
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FLOAT64, at_most, compare, equal
from sdfgjit.ops.fortran import INTEGER, LARGEST_SIZE
from sdfgjit.ops.lapack import Factorization


def _square(b: Builder, value: Value) -> ArrayValue:
    """The value as a square matrix. Raises `LinAlgError` where it is none."""
    matrix = as_array(b, value)
    if matrix.ndim > 2:
        raise UnsupportedError("linear algebra on a stack of matrices", "loop over the stack")
    if matrix.ndim < 2:
        b.fail(np.linalg.LinAlgError, "Array must be at least two-dimensional")
    b.check(equal(*matrix.shape), np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    return matrix


def _result_dtype(*operands: ArrayValue) -> DType:
    """The common dtype of the operands, in which integers and booleans count as float64."""
    return np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT64 for x in operands))


def _workspace(b: Builder, matrix: ArrayValue, result: DType) -> ArrayValue:
    """A copy for LAPACK to overwrite: by columns, and in the double precision of the `result` dtype."""
    b.check(at_most(matrix.shape[1], LARGEST_SIZE), ValueError, "the matrix is too large for LAPACK")
    return arrays.stored(b, arrays.converted(b, matrix, np.result_type(result, FLOAT64), (1, 0)), "work")


def _factorize(b: Builder, name: str, *operands: ArrayValue, failure: str) -> None:
    """Call a row of `ops.lapack.ROUTINES`, and raise `LinAlgError` with the message `failure` if it fails."""
    info = b.allocate(INTEGER, (), hint="info")
    b.emit(Factorization(name, tuple(each.stored[0] for each in (*operands, info))))
    b.check(compare("equal", b.load(info.reader()(())), 0), np.linalg.LinAlgError, failure)


@replaces(np.linalg.solve)
def solve(b: Builder, a: Value, rhs: Value, /) -> Value:
    matrix, right = _square(b, a), as_array(b, rhs)
    if right.ndim == 1:
        return squeeze(b, solve(b, matrix, expand_dims(b, right, 1)), 1)
    if right.ndim != 2:
        raise UnsupportedError("np.linalg.solve for a right side that is no vector or matrix", "loop over the stack")
    b.check(equal(matrix.shape[0], right.shape[0]), ValueError, "solve: the operands' core dimensions differ")
    dtype = _result_dtype(matrix, right)
    factors, solution = _workspace(b, matrix, dtype), _workspace(b, right, dtype)
    pivots = b.allocate(INTEGER, matrix.shape[:1], hint="pivots")
    _factorize(b, "Solve", factors, solution, pivots, failure="Singular matrix")
    return arrays.converted(b, solution, dtype, (0, 1))


@replaces(np.linalg.inv)
def inv(b: Builder, a: Value) -> Value:
    matrix = _square(b, a)
    return solve(b, matrix, eye(b, integer(matrix.shape[0]), dtype=_result_dtype(matrix)))


@replaces(np.linalg.cholesky)
def cholesky(b: Builder, a: Value, /) -> ArrayValue:
    matrix = _square(b, a)
    dtype = _result_dtype(matrix)
    factor = _workspace(b, matrix, dtype)
    _factorize(b, "Cholesky", factor, failure="Matrix is not positive definite")
    return triangle(False, b, arrays.converted(b, factor, dtype, (0, 1)))
