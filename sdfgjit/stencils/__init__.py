"""Stencils as library nodes, and their transformations.

`language` parses the code, and `program` works out its borders. `arrays` runs it in NumPy; `points` and `expansions`
build its maps. `fusion` and `vertical` are the transformations, which assemble new nodes through `drafts`.
"""

from sdfgjit.stencils import expansions
from sdfgjit.stencils.fusion import StencilFusion, StencilMerging
from sdfgjit.stencils.node import Stencil
from sdfgjit.stencils.vertical import StencilMapAbsorption

__all__ = ["Stencil", "StencilFusion", "StencilMapAbsorption", "StencilMerging"]

Stencil.expansion("rows", target="cpu", builds=True)(expansions.by_rows)
Stencil.expansion("points", builds=True)(expansions.by_points)
Stencil.before_expansion(StencilFusion(only_if_faster=True))
