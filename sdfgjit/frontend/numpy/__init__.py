"""The lowerings of NumPy's functions, one family a file. Importing the package imports every file in it.

To find a function, search for its name: each is registered by `replaces(np.f)` or `traces(np.f)`. To add one, prefer
NumPy code under `traced/`; docs/internals/adding_a_function.md has the steps.

    conversion              asarray, astype, and the helpers that every lowering uses on its arguments
    ufuncs, paired_ufuncs   element-wise functions, and `out`
    creation, grids         zeros, arange, meshgrid
    shapes                  views, reshape
    slicing, indexing       subscripts, take, where
    index_objects           r_, mgrid
    choosing                select, choose, put
    assembling, padding     concatenate, roll, tile, pad
    searching, histograms   searchsorted, interp, bincount, histogram
    reducing/               sums, extremes, scans
    algebra/                products, einsum, convolve, linalg
    late_modules            matlib
    library_calls           library nodes and native functions
    traced/                 functions written as NumPy code, with `tracing_aids`
"""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
