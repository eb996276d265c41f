"""Takes from the host what it computes anew on each trip of a loop, so that the launches can be recorded.

Each kernel computes the values that it needs. What one trip leaves for the next lives in slots, which a kernel of one
thread updates at the trip's end:

    loop t in 0:T:                    kernel:  slot = time
      time = time + dt          ->    loop t in 0:T:
      kernel:  ... time ...             kernel:  time = slot;  time = time + dt;  ... time ...
                                        kernel:  time = slot;  time = time + dt;  slot = time
                                      time = fetch slot
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sdfgjit.analysis.uses import read_counts
from sdfgjit.ir.bodies import rewrite_kind
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Check, Loop, Node, Raise, State, Tasklet
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import SLOT, Fetch, Kernel
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import live_in, with_definitions

SCALAR_CODE = frozenset((Tasklet, Assign, Check, Raise, Branch))


class Moved(NamedTuple):
    """A loop whose host code no longer depends on the trip, with what fills and reads its slots."""

    before: Body
    loop: Loop
    after: Body
    adds_launches: bool


def on_host(body: Body) -> Iterator[Node]:
    """Yield the body's nodes, and those in the arms of its branches."""
    for node in body:
        yield node
        if isinstance(node, Branch):
            yield from on_host(node.then + node.otherwise)


def lone_thread(*body: Node) -> Kernel:
    return Kernel(ONE, ONE, 1, body, line=body[-1].line)


def move_to_device(loop: Loop, rewriter: GpuRewriter) -> Moved:
    """Return the loop with its varying scalar code in its kernels. It raises `Refused` if the host needs the values."""
    stores = Counter(node.output.container for node in on_host(loop.body) if isinstance(node, Tasklet))
    carried = live_in(loop.body) & stores.keys()
    moved, varying = _varying(loop, carried)
    for node in on_host(tuple(node for node in loop.body if node not in moved)):
        used = {name for part in node.parts for name in part.symbols}
        used |= {memlet.container for memlet in node.inputs + node.outputs}
        require(used.isdisjoint(varying), "a launch or a size depends on the trip")
    # A later kernel must still see what the host had for the other operands.
    operands = {name for node in moved for name in node.reads - varying}
    require(all(stores[name] <= 1 for name in operands), "the host assigns a variable twice on a trip")

    own_reads = read_counts(loop.body)
    read_elsewhere = {name for name in varying & stores.keys() if own_reads[name] != rewriter.reads[name]}
    kept = sorted(carried | read_elsewhere)
    slots = {Memlet.element(name): rewriter.array(name, rewriter.data[name].dtype, (), location=SLOT) for name in kept}
    saves = tuple(rewriter.store(element(slot), scalar) for scalar, slot in slots.items())
    # The statements so far in the trip, from which a kernel takes those that it needs.
    definitions: list[Node] = [rewriter.store(scalar, element(slot)) for scalar, slot in slots.items()]

    def self_contained(kernel: Kernel) -> Body:
        return (replace(kernel, body=with_definitions(kernel.body, definitions)),)

    body: list[Node] = []
    for is_moved, group in groupby(loop.body, moved.__contains__):
        run = tuple(group)
        if not is_moved:
            body += rewrite_kind(run, Kernel, self_contained)
            continue
        if State(run).raises:  # The checks have to run even if no kernel needs the values.
            body += self_contained(lone_thread(*run))
        definitions += run
    if not saves:
        return Moved((), replace(loop, body=tuple(body)), (), any(node.raises for node in moved))
    body += self_contained(lone_thread(*saves))
    fetches = tuple(Fetch(scalar, rewriter.read(element(slot)), line=loop.line) for scalar, slot in slots.items())
    return Moved((*slots.values(), lone_thread(*saves)), replace(loop, body=tuple(body)), fetches, True)


def _varying(loop: Loop, carried: frozenset[str]) -> tuple[set[Node], set[str]]:
    """Return the scalar statements that depend on the trip, and the scalars and symbols that do."""
    moved, names = set[Node](), {loop.symbol, *carried}
    scalar_code = {node for node in loop.body if node.kinds <= SCALAR_CODE}
    while found := [node for node in scalar_code - moved if names & (node.touches | node.symbols)]:
        moved.update(found)
        names.update(*(node.writes | node.defines for node in found))
    return moved, names
