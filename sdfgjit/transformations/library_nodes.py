"""Opening library nodes up, so that other transformations reach their maps."""

from dataclasses import replace

from sdfgjit.errors import Refused
from sdfgjit.extension.expansion import Expander
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import Extension, definition_name
from sdfgjit.transformations.matching import Match, Transformation


class LibraryExpansion(Transformation):
    """Replaces a library node by an expansion, by default its own choice. A traced product becomes maps."""

    pattern = (LibraryCall,)

    def __init__(self, implementation: str | None = None) -> None:
        self.implementation = implementation

    def _apply(self, match: Match) -> SDFG:
        node: Node = match.nodes[0]
        if not isinstance(node, Extension):
            if self.implementation or (body := match.nodes[0].expand(match.sdfg.names)) is None:
                raise Refused("it has no such form")
            return match._replaced(body)
        if self.implementation:
            node = replace(node, definition=replace(node.definition, implementation=self.implementation))
        expander = Expander(match.sdfg)
        sdfg = match._replaced(expander.expanded(node, Refused))
        return replace(sdfg, streams=expander.streams, functions=expander.functions)


class ReduceExpansion(LibraryExpansion):
    """Replaces a `Reduce` by maps with a WCR. A traced reduction has that form from the start."""

    def _apply(self, match: Match) -> SDFG:
        kinds = type(getattr(match.nodes[0], "definition", None)).__mro__
        if "sdfgjit.nodes.Reduce" not in map(definition_name, kinds):
            raise Refused("it is not a Reduce node")
        return super()._apply(match)
