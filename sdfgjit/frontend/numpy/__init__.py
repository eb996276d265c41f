"""The lowerings of NumPy's functions, one family a file. Importing the package imports every file in it.

To find a function, search for its name: each is registered by `replaces(np.f)` or `traces(np.f)`. To add one, prefer
NumPy code under `traced/`; docs/extending.md has the steps.

    ufuncs, paired_ufuncs   element-wise functions, and `out`     conversion   asarray, astype; helpers for all
    creation, grids         zeros, arange, meshgrid               shapes       views, reshape
    slicing, indexing       subscripts, take, where               choosing     select, choose, put
    assembling, padding     concatenate, roll, tile, pad          searching    searchsorted, interp
    histograms              bincount, histogram                   index_objects  r_, mgrid
    reducing/               sums, extremes, scans                 algebra/     products, einsum, linalg
    library_calls           library nodes, native functions       traced/      functions written as NumPy code
"""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
