"""Replacements for NumPy's functions, one family a file. Importing the package registers them."""

from sdfgjit.frontend.numpy import (
    assembling,
    composites,
    conversion,
    creation,
    histograms,
    indexing,
    linalg,
    products,
    reductions,
    shapes,
    ufuncs,
)

__all__ = [
    "assembling", "composites", "conversion", "creation", "histograms", "indexing", "linalg", "products",
    "reductions", "shapes", "ufuncs",
]  # fmt: skip
