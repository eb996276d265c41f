"""Matrix products and contractions."""

import numpy as np

from sdfgjit.onnx.formulas.table import Tensor, as_dtype, defines, stretched
from sdfgjit.ops.definition import require


@defines("MatMul", stays_whole=True)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@defines("Gemm", stays_whole=True)
def gemm(a: Tensor, b: Tensor, c: Tensor = None, *, alpha: float, beta: float, transA: int, transB: int) -> Tensor:
    require(b.ndim == 2, "Gemm's B must be a matrix")
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    if alpha != 1:
        y = alpha * y
    if c is not None and beta != 0:
        y = y + stretched(c if beta == 1 else beta * c, y)
    return as_dtype(y, a.dtype)


@defines("Einsum", stays_whole=True)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return np.einsum(equation, *operands)
