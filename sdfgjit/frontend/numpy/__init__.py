"""Replacements for NumPy's functions, one family a file. Importing the package registers them."""

from sdfgjit.frontend.numpy import (  # noqa: F401
    assembling,
    composites,
    contractions,
    conversion,
    creation,
    grids,
    histograms,
    indexing,
    linalg,
    padding,
    products,
    reductions,
    shapes,
    statistics,
    ufuncs,
)
