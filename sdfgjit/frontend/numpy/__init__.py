"""Replacements for NumPy's functions, one family a file. Importing the package registers them."""

from sdfgjit.frontend.numpy import (
    assembling,  # noqa: F401
    choosing,  # noqa: F401
    conversion,  # noqa: F401
    creation,  # noqa: F401
    grids,  # noqa: F401
    histograms,  # noqa: F401
    indexing,  # noqa: F401
    library_calls,  # noqa: F401
    padding,  # noqa: F401
    paired_ufuncs,  # noqa: F401
    searching,  # noqa: F401
    shapes,  # noqa: F401
    ufuncs,  # noqa: F401
)
from sdfgjit.frontend.numpy.algebra import (
    contractions,  # noqa: F401
    convolutions,  # noqa: F401
    linalg,  # noqa: F401
    products,  # noqa: F401
)
from sdfgjit.frontend.numpy.reducing import (
    extremes,  # noqa: F401
    reductions,  # noqa: F401
)
from sdfgjit.frontend.numpy.traced import (
    composites,  # noqa: F401
    differences,  # noqa: F401
    matrices,  # noqa: F401
    nan_statistics,  # noqa: F401
    norms,  # noqa: F401
    picking,  # noqa: F401
    rearranging,  # noqa: F401
    sampling,  # noqa: F401
    statistics,  # noqa: F401
)
