"""The legality test of `row_buffers`: which rows of each temporary have to exist while a row is consumed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

from sdfgjit.analysis.accesses import accesses, accesses_in
from sdfgjit.analysis.dependence import Dependences, private_to, touched
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.index import ONE, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Body, Map, Node
from sdfgjit.ir.resolution import Resolution
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.fusion.stages import LONGEST_REACH, as_stage, row_axis


class Window(NamedTuple):
    """While the rows `start:stop` are consumed, the rows `start + low:stop + high` are held."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low


@dataclass(frozen=True)
class Chain:
    hoisted: Body  # What stood between the stages, and can run before them.
    originals: Body
    producers: Sequence[Map]  # They store only to the temporaries.
    consumers: Sequence[Map]
    windows: Mapping[str, Window]  # By temporary.
    private: frozenset[str]
    reductions: Mapping[str, Resolution]

    def window_of(self, producer: Map) -> Window:
        return self.windows[min(producer.writes & self.windows.keys())]


def legal_chain(stretch: Body, temporaries: frozenset[str], sdfg: SDFG, dependences: Dependences) -> Chain | None:
    """Nothing outside the stretch may use the temporaries."""
    hoisted: list[Node] = []
    originals: list[Node] = []
    for node in stretch:
        is_apart = temporaries.isdisjoint(touched((node,))) and all(dependences.commute(n, node) for n in originals)
        (hoisted if is_apart else originals).append(node)
    if any(node.raises or node.contains(LibraryNode) for node in originals):
        return None
    row, scalars = sdfg.names.fresh("row"), {name for name, data in sdfg.data.items() if isinstance(data, Scalar)}
    owned = [private_to(node.body, scalars) if isinstance(node, Map) else frozenset() for node in originals]
    private = frozenset[str]().union(*owned)
    stages = []
    for node, own in zip(originals, owned, strict=True):
        stage = _as_stage(node, originals, row, private | scalars, sdfg.data)
        if stage is None or private & touched((node,)) != own:
            return None
        stages.append(stage)
    count = sum(not stage.writes.isdisjoint(temporaries) for stage in stages)
    producers, consumers = stages[:count], stages[count:]
    if not consumers or not all(
        stage.writes - private and stage.writes - private <= temporaries for stage in producers
    ):
        return None
    if (reductions := _reductions(stages, scalars - private, sdfg.data)) is None:
        return None
    ignored = private.union(temporaries, reductions)
    pairs = combinations_with_replacement(consumers, 2)
    if any(dependences.reach(first, second, ignored, 0) is None for first, second in pairs):
        return None
    if (windows := _windows(producers, consumers, temporaries, ignored, sdfg, dependences)) is None:
        return None
    return Chain(tuple(hoisted), tuple(originals), producers, consumers, windows, private, reductions)


def _as_stage(
    node: Node, chain: Sequence[Node], row: str, ignored: frozenset[str], data: Mapping[str, Data]
) -> Map | None:
    """A reduction to a scalar follows the rows of the last array that it is handed."""
    found = [access for access in accesses(node) if access.memlet.container not in ignored]
    anchors = [access.memlet for access in found if access.is_write]
    anchors += [a.memlet for each in reversed(chain) for a in found if a.memlet.container in each.writes]
    return as_stage(node, anchors[0], row, data) if anchors and anchors[0].subset else None


def _reductions(stages: Sequence[Map], scalars: set[str], data: Mapping[str, Data]) -> dict[str, Resolution] | None:
    """The WCR of each shared scalar that the stages change. They may not use it in any other way."""
    found = {a.memlet.container: a.wcr for a in accesses_in(stages) if a.wcr and a.memlet.container in scalars}
    changed = scalars.intersection(name for stage in stages for name in stage.writes)
    if any(
        not a.wcr or a.wcr != found[a.memlet.container] for a in accesses_in(stages) if a.memlet.container in changed
    ):
        return None
    # One running sum over all strips would be too coarse in single precision.
    is_coarse = any(wcr == "add" and data[name].dtype.char in "efF" for name, wcr in found.items())
    return None if is_coarse else found


def _windows(
    producers: Sequence[Map],
    consumers: Sequence[Map],
    temporaries: frozenset[str],
    ignored: frozenset[str],
    sdfg: SDFG,
    dependences: Dependences,
) -> dict[str, Window] | None:
    # A window must hold the rows of another, shifted by an offset. The consumers' own rows go by the name "".
    needs: list[tuple[str, str, int]] = []
    for position, stage in enumerate((*producers, *consumers)):
        own = sorted(stage.writes & temporaries) or [""]
        unfinished = {name for later in producers[position:] for name in later.writes}
        for name, offset in _offsets(stage, temporaries, sdfg.data):
            if offset is None or (name in unfinished and offset):
                return None
            needs += [(name, each, offset) for each in own]
            if name in unfinished:  # Whatever touches a temporary until its last store moves in step.
                needs += [(each, name, 0) for each in own]
        # A producer must stay ahead of the consumers that overwrite its inputs.
        for consumer in consumers if position < len(producers) else ():
            if (reach := dependences.reach(stage, consumer, ignored, LONGEST_REACH)) is None:
                return None
            needs += [(own[0], "", offset) for offset in (-reach, reach) if reach >= 0]
    windows = dict.fromkeys(("", *sorted(temporaries)), Window(0, 0))
    for _ in range(len(windows) + 1):
        before = dict(windows)
        for name, other, offset in needs:
            held, wanted = windows[name], windows[other]
            windows[name] = Window(min(held.low, wanted.low + offset), max(held.high, wanted.high + offset))
        if windows == before:
            return {name: window for name, window in windows.items() if name}
    return None


def _offsets(stage: Map, temporaries: frozenset[str], data: Mapping[str, Data]) -> Iterator[tuple[str, int | None]]:
    """How many rows from the stage's own each access to a temporary lies, or None if that is far or varies."""
    row = stage.start if stage.extent is ONE else symbol(stage.symbol)
    for memlet in (access.memlet for access in accesses(stage) if access.memlet.container in temporaries):
        offset = memlet.subset[row_axis(data[memlet.container])].substitute({stage.symbol: row}) - row
        yield memlet.container, offset.offset if offset.is_constant and abs(offset.offset) <= LONGEST_REACH else None
