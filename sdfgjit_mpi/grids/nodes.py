"""The library nodes that move blocks. A layout is an operand, so one program serves every grid, size and rank."""

from typing import Any, ClassVar

from sdfgjit.ops.definition import LibraryNode
from sdfgjit_mpi.grids.lowering import lower_calls
from sdfgjit_mpi.grids.transfers import block_gather, block_scatter, redistribute

for _function in (block_scatter, block_gather, redistribute):
    lower_calls(_function, stores_last=True)


class BlockScatter(LibraryNode):
    """Gives each rank its block of the root's array."""

    inputs: ClassVar = ("layout", "whole")
    outputs: ClassVar = ("block",)


@BlockScatter.expansion("alltoallw")
def _scatter(node: BlockScatter, layout: Any, whole: Any, block: Any) -> None:
    block_scatter(layout, whole, block)


class BlockGather(LibraryNode):
    """Puts the blocks together on the root. `op` combines those that differ only in unused dimensions of the grid."""

    inputs: ClassVar = ("layout", "block")
    outputs: ClassVar = ("whole",)
    op: str | None = None


@BlockGather.expansion("alltoallw")
def _gather(node: BlockGather, layout: Any, block: Any, whole: Any) -> None:
    block_gather(node.op, layout, block, whole)


class Redistribute(LibraryNode):
    """Turns the blocks of one layout into those of another."""

    inputs: ClassVar = ("layout", "new_layout", "block")
    outputs: ClassVar = ("new_block",)


@Redistribute.expansion("alltoallw")
def _redistribute(node: Redistribute, layout: Any, new_layout: Any, block: Any, new_block: Any) -> None:
    redistribute(layout, new_layout, block, new_block)
