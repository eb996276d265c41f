"""Each operator as a NumPy function, which takes its inputs in the schema's order and its attributes by name."""

from sdfgjit.onnx.formulas import (
    elementwise,
    gaussian,
    indexing,
    normalization,
    products,
    reductions,
    resizing,
    scattering,
    shapes,
    spreading,
    windows,
)

__all__ = [
    "elementwise",
    "gaussian",
    "indexing",
    "normalization",
    "products",
    "reductions",
    "resizing",
    "scattering",
    "shapes",
    "spreading",
    "windows",
]
