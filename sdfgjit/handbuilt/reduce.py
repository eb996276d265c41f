"""The library node `Reduce`, which `State.add_reduce` adds. Its expansion is in `program.py`."""

from typing import Any, ClassVar

import numpy as np

from sdfgjit.handbuilt.resolutions import resolution_text
from sdfgjit.ops.definition import LibraryNode, exported, require


@exported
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


def kept_axes(node: Reduce, rank: int) -> list[int]:
    """The axes of `x` that the node does not reduce."""
    reduced = np.lib.array_utils.normalize_axis_tuple(range(rank) if node.axes is None else node.axes, rank)
    return [k for k in range(rank) if k not in reduced]
