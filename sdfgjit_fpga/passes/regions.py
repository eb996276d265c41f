"""Joins stages into a dataflow region: an array is read once, and what one makes for another stays on the chip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Concurrent, Node, Process
from sdfgjit_fpga.passes import boxes
from sdfgjit_fpga.passes.boxes import Offset, Taps
from sdfgjit_fpga.passes.context import Context, words_in
from sdfgjit_fpga.passes.line_buffers import Window, lead
from sdfgjit_fpga.passes.memory_access import access
from sdfgjit_fpga.passes.stages import Site, Stage

_MOST_STAGES = 12


@dataclass(eq=False)
class Use:
    stage: Stage
    site: Site
    taps: Taps


@dataclass(eq=False)
class Source:
    """A box that is streamed: from memory, or else from the stage that stores `element`."""

    box: Memlet
    lanes: int
    producer: Stage | None = None
    element: Memlet | None = None
    uses: list[Use] = field(default_factory=list)

    def lead(self, use: Use) -> Offset:
        return lead(use.taps.offsets(self.box), self.lanes)


class Region:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.sources: list[Source] = []
        # Whether every read of what an earlier stage has stored comes from that stage's stream.
        self._is_connected = True
        for stage in stages:
            for site in stage.sites:
                for taps in site.reads:
                    self._connect(Use(stage, site, taps))
            for site in stage.sites:
                self.sources += (Source(view, site.lanes, stage, element) for element, view in site.writes.items())

    def joined(self, stage: Stage) -> Region | None:
        """None unless the stage gains from running alongside the others, and gets the same values."""
        stages = *self.stages, stage
        if len(stages) > _MOST_STAGES or not all(each.is_perfect and len(each.sites) == 1 for each in stages):
            return None
        read, written = (frozenset().union(*(getattr(each, x) for each in self.stages)) for x in ("reads", "writes"))
        direct = frozenset().union(*(each.direct for each in stages))
        region = Region(stages)
        streamed = {source.box.container for source in region.sources} - direct
        if stage.writes & written or not streamed >= (stage.reads & written) | (stage.writes & read):
            return None
        if not region._is_connected or any(stage.direct & each.direct for each in self.stages):
            return None
        is_related = any(
            source.producer in self.stages or source.uses[0].stage is not stage
            for source in region.sources
            if any(use.stage is stage for use in source.uses)
        )
        is_safe = all(
            region._is_read_first(stage, view) for view in stage.sites[0].writes.values() if view.container in read
        )
        return region if is_related and is_safe else None

    def build(self, context: Context, is_stored: Callable[[str], bool]) -> Node:
        """`is_stored` says whether an array that a stage makes is also needed in memory."""
        inputs: dict[Taps, str] = {}
        outputs: dict[Memlet, str] = {}
        readers, after = list[Process](), {stage: list[Process]() for stage in self.stages}
        for source in self.sources:
            context.line = (source.producer or source.uses[0].stage).original.line
            name, dtype = source.box.container, context.data[source.box.container].dtype
            stream = context.stream(f"{name}_{'out' if source.producer else 'in'}", dtype, source.lanes)
            made = after[source.producer] if source.producer else readers
            if source.element:
                outputs[source.element] = stream
            else:
                made += access(source.box, stream, False, context)
            has_writer = bool(source.producer) and (is_stored(name) or not source.uses)
            branches = _fork(source, stream, len(source.uses) + has_writer, made, context)
            for use, branch in zip(source.uses, branches, strict=False):
                data = context.streams[branch]
                context.streams[branch] = replace(data, shape=(data.shape[0] + self._slack(source, use, context),))
                inputs[use.taps] = _tapped(source, use.taps, branch, made, context)
            made += access(source.box, branches[-1], True, context) if has_writer else ()
        rest = (process for stage in self.stages for process in (stage.element(inputs, outputs), *after[stage]))
        return Concurrent((*readers, *rest), line=self.stages[0].original.line)

    def _connect(self, use: Use) -> None:
        box = use.taps.box
        related = [source for source in self.sources if source.box.container == box.container]
        if made := next((source for source in related if source.producer), None):
            self._is_connected &= made.lanes == use.site.lanes and boxes.contains(made.box, box)
            made.uses.append(use)
            return
        for source in related:
            if source.lanes == use.site.lanes and (both := boxes.hull(source.box, box)):
                source.box = both
                source.uses.append(use)
                return
        self.sources.append(Source(box, use.site.lanes, uses=[use]))

    def _is_read_first(self, stage: Stage, view: Memlet) -> bool:
        """Whether the array's one reader has passed each element by the time that the stage has its new value."""
        readers = [each for each in self.sources if each.box.container == view.container and not each.producer]
        gaps = (boxes.offset(each, view) for each in self._awaited(stage) if each.container == view.container)
        return len(readers) == 1 and any(gap is not None and gap >= (0,) * len(gap) for gap in gaps)

    def _awaited(self, stage: Stage) -> set[Memlet]:
        """The views of memory whose element at an iteration has been read when the stage makes that iteration."""
        found: set[Memlet] = set()
        for source in self.sources:
            for taps in (use.taps for use in source.uses if use.stage is stage):
                if not source.producer:
                    found.update(taps.views.values())
                    continue
                furthest = max(taps.offsets(source.box))
                found.update(
                    boxes.shifted(view, furthest) for view in self._awaited(source.producer) if boxes.dimensions(view)
                )
        return found

    @cached_property
    def _delays(self) -> dict[tuple[Stage | None, int], Offset]:
        """By stage and rank, how far its iterations lag behind the readers, if each starts as soon as it can."""
        delays: dict[tuple[Stage | None, int], Offset] = {}
        for stage in self.stages:
            for source in self.sources:
                for use in (use for use in source.uses if use.stage is stage):
                    key = stage, len(source.box.shape)
                    delays[key] = max(delays.get(key, ()), _arrival(source, use, delays))
        return delays

    def _slack(self, source: Source, use: Use, context: Context) -> int:
        """The words that wait in a branch while those of the longest path are on their way to the same stage."""
        if len(source.uses) == 1 and not source.producer:
            return 0  # Its reader can wait.
        shape, words = source.box.shape, 0
        due, arrival = self._delays[use.stage, len(shape)], _arrival(source, use, self._delays)
        if axis := next((k + 1 for k in range(len(shape)) if due[k] != arrival[k]), 0):
            words += (due[axis - 1] - arrival[axis - 1] + 1) * context.capacity(shape[axis:], source.lanes)
        # Loops that follow each other in one element walk the same rows at different times.
        siblings = (
            other.site.scopes for other in source.uses if other.stage is use.stage and other.site is not use.site
        )
        if common := [sum(a is b for a, b in zip(scopes, use.site.scopes, strict=True)) for scopes in siblings]:
            words += context.capacity(shape[min(common) :], source.lanes)
        return words


def _arrival(source: Source, use: Use, delays: dict[tuple[Stage | None, int], Offset]) -> Offset:
    rank = len(source.box.shape)
    return tuple(a + b for a, b in zip(delays.get((source.producer, rank), (0,) * rank), source.lead(use), strict=True))


def _fork(source: Source, stream: str, count: int, made: list[Process], context: Context) -> list[str]:
    if count == 1:
        return [stream]
    box, data = source.box, context.streams[stream]
    branches = [context.stream(f"{box.container}_branch", data.dtype, data.lanes) for _ in range(count)]

    def copy(_: object) -> Body:
        word = context.register(stream)
        return word, context.receive(stream, word), *(context.send(word, branch) for branch in branches)

    made.append(
        context.process(
            f"fork_{box.container}", context.loops([*box.shape[:-1], words_in(box.shape[-1], data.lanes)], copy)
        )
    )
    return branches


def _tapped(source: Source, taps: Taps, stream: str, made: list[Process], context: Context) -> str:
    if list(taps.views.values()) == [source.box]:
        return stream
    target = context.stream(
        f"{source.box.container}_taps", context.streams[stream].dtype, source.lanes * len(taps.views)
    )
    made.append(Window(source.box, taps.domain, taps.offsets(source.box), stream, context).process(target))
    return target
