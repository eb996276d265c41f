"""The library nodes that come with sdfgjit. `Reduce` needs the builder; the others are defined in `ops`.

The functions that are not in `__all__` are for a target that gives `Reduce` expansions of its own.
"""

from sdfgjit.handbuilt.program import reduce_with_maps as reduce_with_maps
from sdfgjit.handbuilt.reduce import Reduce
from sdfgjit.handbuilt.reduce import kept_axes as kept_axes
from sdfgjit.handbuilt.resolutions import resolution as resolution
from sdfgjit.ops.einsum import Einsum
from sdfgjit.ops.products import Axpy, Dot, Gemm, Gemv

__all__ = ["Axpy", "Dot", "Einsum", "Gemm", "Gemv", "Reduce"]
