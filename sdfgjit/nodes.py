"""The library nodes that come with sdfgjit. `Reduce` needs the builder; the others are defined in `ops`."""

from typing import Any, ClassVar

import numpy as np

from sdfgjit.handbuilt.memlets import Memlet
from sdfgjit.handbuilt.program import SDFGBuilder
from sdfgjit.handbuilt.resolutions import resolution, resolution_text
from sdfgjit.ir.data import DType
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ops.definition import LibraryNode, Operand, require
from sdfgjit.ops.einsum import Einsum
from sdfgjit.ops.products import Axpy, Dot, Gemm, Gemv

__all__ = ["Axpy", "Dot", "Einsum", "Gemm", "Gemv", "Reduce"]


class Reduce(LibraryNode):
    """Combines the elements of `x` along `axes`, by default all, starting from `identity` or else from what `y` holds.

    `wcr` is what a `Memlet` takes.
    """

    inputs: ClassVar = ("x",)
    outputs: ClassVar = ("y",)
    wcr: Any
    axes: Any = None
    identity: complex | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "wcr", resolution_text(self.wcr))
        object.__setattr__(self, "axes", (self.axes,) if isinstance(self.axes, int) else self.axes)

    def allocate(self, x: Any) -> Any:
        require(self.identity is not None, "without an identity, Reduce needs an output to start from")
        return np.empty(x.sum(axis=self.axes).shape, x.dtype)

    def cost(self, x: Any, y: Any) -> Any:
        return np.prod(x)

    def resolution(self, dtype: DType) -> Resolution:
        """The write-conflict resolution that `wcr` stands for in this dtype."""
        return resolution(self.wcr, self.identity, dtype)


def kept_axes(node: Reduce, rank: int) -> list[int]:
    """The axes of `x` that the node does not reduce."""
    reduced = np.lib.array_utils.normalize_axis_tuple(range(rank) if node.axes is None else node.axes, rank)
    return [k for k in range(rank) if k not in reduced]


@Reduce.expansion("maps", builds=True)
def reduce_with_maps(node: Reduce, x: Operand, y: Operand) -> Any:
    """An SDFG of one map that updates `y` through a write-conflict resolution, after one that clears it."""
    kept = kept_axes(node, len(x.shape))
    b = SDFGBuilder("reduce")
    b.add_array("x", x.shape, x.dtype)
    b.add_array("y", [x.shape[k] for k in kept] or [1], y.dtype)
    state, ranges = b.add_state(), {f"i{k}": (0, extent) for k, extent in enumerate(x.shape)}
    source, target = Memlet(f"x[{', '.join(ranges) or '()'}]"), f"y[{', '.join(f'i{k}' for k in kept) or 0}]"
    if node.identity is not None:
        outer = {f"i{k}": ranges[f"i{k}"] for k in kept}
        state.add_mapped_tasklet("clear", outer, {}, f"out = {node.identity!r}", {"out": Memlet(target)})
    update = Memlet(target, wcr=node.wcr, identity=node.identity)
    state.add_mapped_tasklet("combine", ranges, {"element": source}, "out = element", {"out": update})
    return b.build()
