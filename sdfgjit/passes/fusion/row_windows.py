"""The legality test of RowBuffers: which rows of each temporary have to exist while a row is consumed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.errors import Refused
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ONE, Index
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Map, Node, State
from sdfgjit.ir.resolution import Resolution
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.fusion.stages import as_stage, reach, row_axis, row_of
from sdfgjit.passes.primitives.refusals import require, require_plain

# Stands for the consumers' own rows among the names of temporaries.
_CONSUMED = ""


class Window(NamedTuple):
    """While the rows `start:stop` are consumed, the rows `start + low:stop + high` are held."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low


class Chain(NamedTuple):
    """A stretch of statements that can move down the rows together."""

    hoisted: Body  # What stood between the statements, and can run before them.
    originals: Body  # The statements as they were.
    producers: Sequence[Map]  # The first stages, which store only to the temporaries.
    consumers: Sequence[Map]  # The other stages.
    windows: Mapping[str, Window]  # By temporary.
    private: frozenset[str]
    reductions: Mapping[str, Resolution]  # By scalar.

    def window_of(self, producer: Map) -> Window:
        """The window of the temporaries that a producer stores to. They all move in step."""
        return self.windows[min(producer.writes & self.windows.keys())]


def as_chain(stretch: Body, temporaries: frozenset[str], context: PassContext) -> Chain:
    """The stretch as a chain, or else `Refused`. Nothing outside the stretch may use the temporaries."""
    hoisted: list[Node] = []
    originals: list[Node] = []
    for node in stretch:
        is_apart = temporaries.isdisjoint(node.touches) and all(context.dependences.commute(x, node) for x in originals)
        (hoisted if is_apart else originals).append(node)
    require_plain(State(tuple(originals)), LibraryCall)
    owned = [context.private_to(node.body) if isinstance(node, Map) else frozenset() for node in originals]
    private, rows, offsets = frozenset[str]().union(*owned), [], []
    count = sum(not node.writes.isdisjoint(temporaries) for node in originals)
    are_producers = all(node.writes - private and node.writes - private <= temporaries for node in originals[:count])
    require(count < len(originals) and are_producers, "its producers do not all come before its consumers")
    scalars = State(tuple(originals)).touches & context.scalars
    for node, own in zip(originals, owned, strict=True):
        require(private & node.touches == own, "a scalar passes from one statement to another")
        found = [a for a in accesses(node) if a.memlet.container not in private and a.memlet.container not in scalars]
        anchors = [access.memlet for access in found if access.is_write]
        # A reduction to a scalar follows the rows of the last array that it is handed.
        anchors += [a.memlet for each in reversed(originals) for a in found if a.memlet.container in each.writes]
        rows.append(row_of(node, anchors, context.data))
        offsets.append(list(_offsets(node, rows[-1], temporaries, context.data)))
    row = context.names.fresh("row")
    stages = [as_stage(node, index, row) for node, index in zip(originals, rows, strict=True)]
    producers, consumers = stages[:count], stages[count:]
    reductions = _reductions(stages, scalars - private, context.data)
    ignored = private.union(temporaries, reductions)
    for first, second in combinations_with_replacement(consumers, 2):
        require(context.dependences.reach(first, second, ignored, 0) is not None, "its consumers depend across rows")
    windows = _windows(stages, offsets, count, temporaries, ignored, context)
    return Chain(tuple(hoisted), tuple(originals), producers, consumers, windows, private, reductions)


def _reductions(stages: Sequence[Map], scalars: frozenset[str], data: Mapping[str, Data]) -> dict[str, Resolution]:
    """The WCR of each shared scalar that the stages change. They may not use it in any other way."""
    changed, found = scalars & State(tuple(stages)).writes, dict[str, Resolution]()
    for access in accesses_in(stages):
        if (name := access.memlet.container) in changed:
            require(access.wcr and found.setdefault(name, access.wcr) == access.wcr, f"`{name}` is no plain reduction")
            is_coarse = access.wcr == "add" and data[name].dtype.char in "efF"
            require(not is_coarse, "one running sum over all the strips would be too coarse in single precision")
    return found


def _windows(
    stages: Sequence[Map],
    offsets: Sequence[list[tuple[str, int]]],
    count: int,
    temporaries: frozenset[str],
    ignored: frozenset[str],
    context: PassContext,
) -> dict[str, Window]:
    """The least windows that give every stage its rows, found as a fixed point. The first `count` are producers."""
    # Each need says that the first window must hold the rows of the second, shifted by the offset.
    needs: list[tuple[str, str, int]] = []
    for position, stage in enumerate(stages):
        own = sorted(stage.writes & temporaries) or [_CONSUMED]
        unfinished = State(tuple(stages[position:count])).writes
        for name, offset in offsets[position]:
            needs += [(name, each, offset) for each in own]
            if name in unfinished:  # Whatever touches a temporary until its last store moves in step.
                require(not offset, f"`{name}` is read at another row before it is complete")
                needs += [(each, name, 0) for each in own]
        # A producer must stay ahead of the consumers that overwrite its inputs.
        for consumer in stages[count:] if position < count else ():
            if (rows := reach(stage, consumer, ignored, context.dependences)) >= 0:
                needs += [(own[0], _CONSUMED, -rows), (own[0], _CONSUMED, rows)]
    windows = dict.fromkeys((_CONSUMED, *sorted(temporaries)), Window(0, 0))
    for _ in range(len(windows) + 1):
        before = dict(windows)
        for name, other, offset in needs:
            held, wanted = windows[name], windows[other]
            windows[name] = Window(min(held.low, wanted.low + offset), max(held.high, wanted.high + offset))
        if windows == before:
            return {name: windows[name] for name in sorted(temporaries)}
    raise Refused("its windows would have to grow without end")


def _offsets(
    node: Node, row: Index, temporaries: frozenset[str], data: Mapping[str, Data]
) -> Iterator[tuple[str, int]]:
    """For each access to a temporary, how many rows from the node's own `row` it lies."""
    is_one_row = isinstance(node, Map) and node.extent is ONE and node.symbol in row.symbols
    only = {node.symbol: node.start} if isinstance(node, Map) and is_one_row else {}
    for memlet in (access.memlet for access in accesses(node) if access.memlet.container in temporaries):
        offset = (memlet.subset[row_axis(data[memlet.container])] - row).substitute(only)
        require(offset.is_constant and abs(offset.offset) <= tuning.MAX_REACH, f"{memlet} lies too many rows away")
        yield memlet.container, offset.offset
