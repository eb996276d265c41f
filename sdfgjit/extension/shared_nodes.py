"""Library nodes that expand into a call, so that a program with many of them compiles their code once."""

from collections.abc import Sequence

from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import LibraryNode
from sdfgjit.passes.primitives.rewriter import Rewriter


class SharedNode(LibraryNode):
    """A library node that on the CPU becomes a call of a function, which takes the sizes as arguments.

    Other targets, and plain Python, use its ordinary expansions.
    """

    def as_call(self, operands: Sequence[Memlet], rewriter: Rewriter) -> tuple[Body, SDFG]:
        """The nodes that do the node's work, and the function that they call. Functions of one name must be equal."""
        raise NotImplementedError
