"""Bodies under construction. The IR is frozen, but a trace has to add to places that it has already passed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sdfgjit.frontend.core.retracing import RetraceHint
from sdfgjit.ir import nodes


class _Scope(NamedTuple):
    """A node whose bodies are still drafts."""

    node: nodes.Node
    bodies: tuple[Draft, ...]


class Draft:
    """A sequence of nodes, and of other drafts that may still change. `finished` turns it into a body of the IR."""

    def __init__(self, entries: Iterable[nodes.Node | _Scope | Draft] = ()) -> None:
        self._entries = list(entries)
        # What the next attempt needs if this draft ends up in the program, and not in a pass that is thrown away.
        self.retrace_hint: RetraceHint | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, node: nodes.Node, *bodies: Draft) -> None:
        """Append a node. A scope takes a draft for each of its bodies."""
        self._entries.append(_Scope(node, bodies) if bodies else node)

    def extend(self, other: Draft | nodes.Body) -> None:
        """Append what another draft holds now, or finished nodes."""
        self._entries += other._entries if isinstance(other, Draft) else other

    def include(self, other: Draft) -> Draft:
        """Append another draft, whose later changes show here too. Returns that draft."""
        self._entries.append(other)
        return other

    def replace_with(self, other: Draft) -> None:
        """Hold what the other draft holds, and nothing else."""
        self._entries = list(other._entries)

    def tail(self, position: int) -> Draft:
        """The entries from a position on."""
        return Draft(self._entries[position:])

    def cut(self, position: int) -> Draft:
        """Remove the entries from a position on, and return them."""
        removed = self.tail(position)
        del self._entries[position:]
        return removed

    def drop_last_after(self, place: Draft) -> bool:
        """Remove the last entry if it directly follows `place`. Returns whether it did."""
        follows = len(self._entries) > 1 and self._entries[-2] is place
        if follows:
            self._entries.pop()
        return follows

    def retrace_hints(self) -> Iterator[RetraceHint]:
        """The hints of this draft and of all those inside it."""
        if self.retrace_hint:
            yield self.retrace_hint
        for entry in self._entries:
            for inner in entry.bodies if isinstance(entry, _Scope) else [entry]:
                if isinstance(inner, Draft):
                    yield from inner.retrace_hints()

    def finished(self) -> nodes.Body:
        """The nodes as they are now."""
        body: list[nodes.Node] = []
        for entry in self._entries:
            if isinstance(entry, Draft):
                body += entry.finished()
            elif isinstance(entry, _Scope):
                bodies: dict[str, Any] = dict(zip(entry.node.BODIES, map(Draft.finished, entry.bodies), strict=True))
                body.append(replace(entry.node, **bodies))
            else:
                body.append(entry)
        return tuple(body)
