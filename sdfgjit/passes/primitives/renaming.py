"""Renaming: the symbols, containers, labels and streams of a body get other names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import with_memlets
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node


@dataclass(frozen=True)
class Renaming:
    """A change of names, made all at once, since a new name may be an old one too. What is not listed stays."""

    symbols: Mapping[str, Index]  # A symbol that the body defines must be given another symbol.
    names: Mapping[str, str]  # For containers, labels and streams.
    views: Mapping[str, Memlet]  # For containers that become a view of another.

    def body(self, body: Body) -> Iterable[Node]:
        """The renamed nodes."""
        for node in body:
            own = ((field, getattr(node, field, "")) for field in ("container", "label", "stream"))
            changes: dict[str, Any] = {field: self.names[name] for field, name in own if name in self.names}
            if isinstance(node, (nodes.Counted, nodes.Assign)) and node.symbol in self.symbols:
                changes["symbol"] = str(self.symbols[node.symbol])
            node = node.with_parts(lambda part: with_memlets(part.substitute(self.symbols), self._memlet))
            if isinstance(node, nodes.Invocation):
                changes["results"] = tuple((self.names.get(name, name), data) for name, data in node.results)
                changes["shared"] = frozenset(self.names.get(name, name) for name in node.shared)
            yield (replace(node, **changes) if changes else node).with_bodies(self.body)

    def _memlet(self, memlet: Memlet) -> Memlet:
        if view := self.views.get(memlet.container):
            return view.view(memlet.subset, memlet.shape)
        return Memlet(self.names.get(memlet.container, memlet.container), memlet.subset, memlet.shape)
