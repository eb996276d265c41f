"""Takes from the host what it computes anew on each trip of a loop, such as `t * dt` or `time += dt`.

Each kernel computes the values that it needs. What one trip leaves for the next lives in slots, which a kernel of one
thread updates at the trip's end.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Check, Loop, Node, Raise, State, Tasklet
from sdfgjit_cuda.nodes import SLOT, Fetch, Kernel
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.scalars import exposed, read_counts, with_values

SCALAR_CODE = frozenset((Tasklet, Assign, Check, Raise, Branch))


@dataclass(frozen=True)
class Moved:
    before: Body
    loop: Loop
    after: Body
    is_free: bool  # Whether it makes no more launches than the original.


def on_host(body: Body) -> Iterator[Node]:
    for node in body:
        yield node
        if isinstance(node, Branch):
            yield from on_host(node.then + node.otherwise)


def lone_thread(body: Body) -> Kernel:
    return Kernel(ONE, ONE, 1, body, line=body[-1].line)


def move_to_device(loop: Loop, all_reads: Counter[str], context: Context) -> Moved | None:
    """None if the host needs one of these values."""
    stores = Counter(name for node in on_host(loop.body) if isinstance(node, Tasklet) for name in node.writes)
    carried = exposed(loop.body) & stores.keys()
    moved, names = _varying(loop, carried)
    for node in on_host(tuple(node for node in loop.body if node not in moved)):
        used = {name for part in node.parts for name in part.symbols}
        if not names.isdisjoint(used | {each.container for each in node.inputs + node.outputs}):
            return None
    # A later kernel must still see what the host had for the other operands.
    if any(stores[name] > 1 for node in moved for name in node.reads - names):
        return None

    own, line = read_counts(loop.body), loop.line
    kept = sorted(name for name in names & stores.keys() if name in carried or own[name] != all_reads[name])
    slots = [context.allocate(name, context.data[name].dtype, (), line, location=SLOT) for name in kept]
    pairs = [(Memlet.element(name), Memlet.element(slot.container)) for name, slot in zip(kept, slots, strict=True)]

    def copy(target: Memlet, source: Memlet, kind: type[Tasklet] = Tasklet) -> Node:
        return kind(target, Read(context.data[source.container].dtype, source), line=line)

    values, saves = [copy(*pair) for pair in pairs], tuple(copy(slot, scalar) for scalar, slot in pairs)
    body: list[Node] = []
    for is_moved, group in groupby(loop.body, moved.__contains__):
        run = tuple(group)
        if not is_moved:
            body += rewrite_nodes(run, partial(_after_values, values))
        elif State(run).raises:
            body.append(lone_thread(with_values(run, values)))
        values += run * is_moved
    if not saves:
        return Moved((), replace(loop, body=tuple(body)), (), not State(tuple(moved)).raises)
    body.append(lone_thread(with_values(saves, values)))
    fetches = tuple(copy(*pair, Fetch) for pair in pairs)
    return Moved((*slots, lone_thread(saves)), replace(loop, body=tuple(body)), fetches, False)


def _varying(loop: Loop, carried: frozenset[str]) -> tuple[set[Node], set[str]]:
    """The scalar statements that depend on the trip, and the scalars and symbols that do."""
    moved, names = set[Node](), {loop.symbol, *carried}
    rest = [node for node in loop.body if node.kinds <= SCALAR_CODE]
    while found := [node for node in rest if not names.isdisjoint(node.reads | node.writes | node.symbols)]:
        moved.update(found)
        names.update(*(node.writes | node.defines for node in found))
        rest = [node for node in rest if node not in moved]
    return moved, names


def _after_values(values: list[Node], node: Node) -> Iterable[Node]:
    return (replace(node, body=with_values(node.body, values)) if isinstance(node, Kernel) else node,)
