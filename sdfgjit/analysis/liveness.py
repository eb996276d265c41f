"""Liveness: the containers whose present buffer may still be used at some point of a program."""

from collections.abc import Mapping

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.nodes import Alloc, Bind, Block, Body, Branch, Break, Invocation, Loop, Return, While

Live = frozenset[str]


def live_before(body: Body, live: Live, exits: Mapping[str, Live], among: Live | None = None) -> Live:
    """The containers that are live before a body, from those `live` after it and after each block that it `exits`.

    If only some are of interest, `among` keeps the sets small.
    """

    def wanted(names: Live) -> Live:
        return names if among is None else names & among

    for node in reversed(body):
        used = wanted(frozenset([memlet.container for memlet in node.inputs]))
        match node:
            case Alloc() | Bind():
                live = live - {node.container} | used
            case Invocation():
                live = live - node.writes | used
            case Break():
                live = exits[node.label]
            case Return():
                live = used
            case Block():
                live = live_before(node.body, live, {**exits, node.label: live}, among)
            case Branch():
                live = used.union(*[live_before(arm, live, exits, among) for arm in node.bodies])
            case Loop() | While():
                live |= live_before(node.body, live, exits, among)
            case _ if not live.issuperset(touched := wanted(node.touches)):
                live |= touched - allocated_in((node,))
    return live
