"""Lets go of each Python object where it stops being live, on every path. It is a part of the pass EarlyRelease.

    callback 'open' -> file           ->    callback 'open' -> file
    if c:                                   if c:
      callback 'write'(file)                  callback 'write'(file)
                                              free file
                                            else:
                                              free file

Unlike a buffer, an object may do something when it dies, so this is part of the program's meaning.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sdfgjit.analysis.liveness import Live, live_before
from sdfgjit.ir.nodes import Bind, Block, Body, Branch, Break, Free, Invocation, Loop, Node, Raise, Return, While


def release_objects(body: Body, objects: frozenset[str]) -> Body:
    """The body with a `Free` for each of these containers wherever it stops being live."""
    return _Releaser(objects).body(body, frozenset(), {})[0] if objects else body


@dataclass(frozen=True)
class _Releaser:
    """Rewrites bodies from their ends. Each method takes what is live after, and also returns what is live before."""

    objects: frozenset[str]

    def body(self, body: Body, live: Live, exits: Mapping[str, Live]) -> tuple[Body, Live]:
        """The body with its `Free`s. `exits` has what is live after each enclosing block."""
        backwards: list[Node] = []
        for node in reversed(body):
            nodes, live = self._node(node, live, exits)
            backwards += reversed(nodes)
        return tuple(reversed(backwards)), live

    def _node(self, node: Node, live: Live, exits: Mapping[str, Live]) -> tuple[Body, Live]:
        touched = self.objects & node.touches
        match node:
            case Break():
                return (node,), exits[node.label]
            case Return() | Raise():
                return (node,), touched
            case _ if not (touched or node.open_labels):
                return (node,), live
            case Bind() | Invocation():
                return (node, *_frees(touched - live, node)), live - node.writes | touched & node.reads
            case Block():
                body, before = self.body(node.body, live, {**exits, node.label: live})
                return (replace(node, body=body),), before
            case Branch():
                arms = [self.body(arm, live, exits) for arm in node.bodies]
                before = arms[0][1] | arms[1][1]
                then, otherwise = (_entered(arm, before - needed, node) for arm, needed in arms)
                return (replace(node, then=then, otherwise=otherwise),), before
            case Loop() | While():
                after = live if isinstance(node, Loop) else frozenset()
                head = after | self.objects & live_before(node.body, frozenset(), exits)
                body, needed = self.body(node.body, head, exits)
                loop = replace(node, body=_entered(body, head - needed, node))
                return (loop, *_frees(head - after, node)) if isinstance(node, Loop) else (loop,), head
        return (node, *_frees(touched - live, node)), live | touched


def _entered(body: Body, dead: Live, scope: Node) -> Body:
    """The body, after letting go of what only other paths need. The end of the call would do that anyway."""
    return body if len(body) == 1 and isinstance(body[0], (Return, Raise)) else (*_frees(dead, scope), *body)


def _frees(containers: Live, place: Node) -> Iterator[Node]:
    return (Free(name, line=place.line) for name in sorted(containers))
