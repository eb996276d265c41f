"""Gives the symbols, containers, labels and streams of a body other names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sdfgjit.ir import nodes
from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node


@dataclass(frozen=True)
class Renaming:
    """All at once, since an inner name may be an outer one too."""

    symbols: Mapping[str, Index]
    names: Mapping[str, str]
    views: Mapping[str, Memlet]

    def body(self, body: Body) -> Iterable[Node]:
        for node in body:
            changes: dict[str, Any] = {
                field: self.names[getattr(node, field)]
                for field in ("container", "label", "stream")
                if hasattr(node, field)
            }
            if isinstance(node, (nodes.Counted, nodes.Assign)):
                changes["symbol"] = str(self.symbols[node.symbol])
            if isinstance(node, nodes.Invocation):
                changes["results"] = tuple((self.names[name], data) for name, data in node.results)
                changes["shared"] = frozenset(self.names[name] for name in node.shared)
            yield replace(node, **changes).with_parts(self._part).with_bodies(self.body)

    def _part(self, part: Any) -> Any:
        part = part.substitute(self.symbols)
        if isinstance(part, Expr):
            return part.with_leaves(lambda x: Read(x.dtype, self._memlet(x.memlet)) if isinstance(x, Read) else x)
        return self._memlet(part) if isinstance(part, Memlet) else part

    def _memlet(self, memlet: Memlet) -> Memlet:
        if view := self.views.get(memlet.container):
            return view.view(memlet.subset, memlet.shape)
        return Memlet(self.names[memlet.container], memlet.subset, memlet.shape)
