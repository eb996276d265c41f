"""The library node for `np.einsum`."""

from typing import Any, ClassVar

import numpy as np

from sdfgjit.ops.definition import LibraryNode, exported, require


@exported
class Einsum(LibraryNode):
    """`out = np.einsum(subscripts, x0, x1, ...)`."""

    outputs: ClassVar = ("out",)
    subscripts: str

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"x{k}" for k in range(self.subscripts.count(",") + 1))

    def allocate(self, *inputs: Any) -> Any:
        return np.empty_like(np.einsum(self.subscripts, *inputs))

    def cost(self, *shapes: Any) -> Any:
        terms = self.subscripts.replace(" ", "").partition("->")[0].split(",")
        extents: dict[Any, Any] = {}  # By letter, or for the axes of `...`, by their place from its end.
        for term, shape in zip(terms, shapes, strict=False):
            before, _, after = term.partition("...")
            extents |= zip([*before, *range(len(before + after) - len(shape), 0), *after], shape, strict=False)
        return len(terms) * np.prod(list(extents.values()))


@Einsum.expansion("contraction")
def _einsum(node: Einsum, *operands: Any) -> None:
    result, out = np.asarray(np.einsum(node.subscripts, *operands[:-1])), operands[-1]
    require(result.shape == out.shape or result.size == out.size == 1, "Einsum's out has another shape than its result")
    out[...] = result
