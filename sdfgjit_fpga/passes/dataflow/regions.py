"""Joins stages into a dataflow region: an array is read once, and what one makes for another stays on the chip.

    t[i] = x[i + 1] + x[i]              read_x -> fork_x -+-> window_x -> compute -> window_t -+-> compute -> write_y
    y[i] = t[i + 1] - t[i] + x[i + 2]                     +-> window_x ------------------------+

Where paths fork and meet again, the shorter one needs a FIFO for the difference, or the region would deadlock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import add

from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Concurrent, Node, Process
from sdfgjit.passes.primitives.refusals import require
from sdfgjit_fpga import tuning
from sdfgjit_fpga.passes.dataflow import boxes
from sdfgjit_fpga.passes.dataflow.boxes import Offset, Taps
from sdfgjit_fpga.passes.dataflow.line_buffers import Window, lead
from sdfgjit_fpga.passes.dataflow.memory_access import access
from sdfgjit_fpga.passes.dataflow.stages import Site, Stage
from sdfgjit_fpga.passes.rewriter import FpgaRewriter, in_words


@dataclass(eq=False)
class Use:
    """The reads of one source at one site of a stage."""

    stage: Stage
    site: Site
    taps: Taps


@dataclass(eq=False)
class Source:
    """A box that is streamed: from memory, or else from the `producer`, which stores it as `element`."""

    box: Memlet
    lanes: int
    producer: Stage | None = None
    element: Memlet | None = None
    uses: list[Use] = field(default_factory=list)


class Region:
    """Consecutive stages, with the sources that feed them."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.sources: list[Source] = []
        # Whether every read of what an earlier stage has stored can come from that stage's stream.
        self._is_connected = True
        self._lags: dict[tuple[Stage | None, int], Offset] = {}
        for stage in stages:
            for site in stage.sites:
                for taps in site.reads:
                    self._connect(Use(stage, site, taps))
            for site in stage.sites:
                self.sources += (Source(view, site.lanes, stage, stored) for stored, view in site.writes.items())

    def joined(self, stage: Stage) -> Region:
        """Return the region with one more stage. It raises `Refused` unless that gains, and gets the same values."""
        stages = *self.stages, stage
        require(len(stages) <= tuning.MAX_STAGES, "the region before it is full")
        are_simple = all(each.is_perfect and len(each.sites) == 1 for each in stages)
        require(are_simple, "it or the region before it has a nest that is not perfect")
        read = {name for each in self.stages for name in each.reads}
        written = {name for each in self.stages for name in each.writes}
        require(stage.writes.isdisjoint(written), "it stores to an array that the region before it does too")

        region = Region(stages)
        direct = {name for each in self.stages for name in each.direct}
        streamed = {source.box.container for source in region.sources} - direct - stage.direct
        is_streamed = streamed >= (stage.reads & written) | (stage.writes & read) and stage.direct.isdisjoint(direct)
        require(is_streamed and region._is_connected, "what it shares with the region before it cannot be a stream")
        # A source that an earlier stage makes or reads has that stage as its producer, or in its first use.
        firsts = (source.producer or source.uses[0].stage for source, _ in region._uses(stage))
        require(any(first is not stage for first in firsts), "it shares no stream with the region before it")
        overwritten = (view for view in stage.sites[0].writes.values() if view.container in read)
        is_safe = all(region._is_read_first(stage, view) for view in overwritten)
        require(is_safe, "it could overwrite what the region before it has yet to read")
        return region

    def build(self, rewriter: FpgaRewriter, is_stored: Callable[[str], bool]) -> Node:
        """Return the processes, in the order of flow. `is_stored` says whether an array is also needed in memory."""
        for stage in self.stages:
            for source, use in self._uses(stage):
                key = stage, len(source.box.shape)
                self._lags[key] = max(self._lags.get(key, ()), self._arrival(source, use))
        inputs: dict[Taps, str] = {}
        outputs: dict[Memlet, str] = {}
        # The processes that handle each stage's output. None stands for memory.
        after = {stage: list[Process]() for stage in (None, *self.stages)}
        for source in self.sources:
            here, made = rewriter.at((source.producer or source.uses[0].stage).original.line), after[source.producer]
            name = source.box.container
            stream = here.stream(f"{name}_{'out' if source.producer else 'in'}", here.data[name].dtype, source.lanes)
            if source.element:
                outputs[source.element] = stream
            else:
                made += access(source.box, stream, False, here)
            has_writer = bool(source.producer) and (is_stored(name) or not source.uses)
            branches = _fork(source.box, stream, len(source.uses) + has_writer, made, here)
            for use, branch in zip(source.uses, branches, strict=False):
                fifo = here.streams[branch]
                here.streams[branch] = replace(fifo, shape=(fifo.shape[0] + self._slack(source, use, here),))
                inputs[use.taps] = _tapped(source, use.taps, branch, made, here)
            if has_writer:
                made += access(source.box, branches[-1], True, here)
        rest = (process for stage in self.stages for process in (stage.process(inputs, outputs), *after[stage]))
        return Concurrent((*after[None], *rest), line=rewriter.line)

    def _uses(self, stage: Stage) -> Iterator[tuple[Source, Use]]:
        return ((source, use) for source in self.sources for use in source.uses if use.stage is stage)

    def _connect(self, use: Use) -> None:
        """Feed a use from the stage that makes its array, or else from a reader, whose box may grow for it."""
        box, lanes = use.taps.box, use.site.lanes
        related = [source for source in self.sources if source.box.container == box.container]
        if made := next((source for source in related if source.producer), None):
            self._is_connected &= made.lanes == lanes and boxes.hull(made.box, box) is made.box
            made.uses.append(use)
            return
        for source in related:
            if source.lanes == lanes and (both := boxes.hull(source.box, box)):
                source.box = both
                source.uses.append(use)
                return
        self.sources.append(Source(box, lanes, uses=[use]))

    def _is_read_first(self, stage: Stage, view: Memlet) -> bool:
        """Whether the array's one reader has passed each element of a view by the time that the stage stores it."""
        readers = [each for each in self.sources if each.box.container == view.container and not each.producer]
        gaps = (boxes.offset(each, view) for each in self._awaited(stage))
        return len(readers) == 1 and any(gap is not None and gap >= (0,) * len(gap) for gap in gaps)

    def _awaited(self, stage: Stage) -> set[Memlet]:
        """Return the views of memory whose element at an iteration has been read when the stage makes that one."""
        found: set[Memlet] = set()
        for source, use in self._uses(stage):
            if source.producer:
                furthest = max(use.taps.offsets(source.box))
                earlier = filter(boxes.dimensions, self._awaited(source.producer))
                found.update(boxes.shifted(view, furthest, view.shape) for view in earlier)
            else:
                found.update(use.taps.views.values())
        return found

    def _arrival(self, source: Source, use: Use) -> Offset:
        """Return how far the readers are ahead when a use has all its taps, if each stage starts as soon as it can.

        `_lags` has the latest of those for each stage, by the rank of the boxes.
        """
        rank = len(source.box.shape)
        lag = self._lags.get((source.producer, rank), (0,) * rank)
        return tuple(map(add, lag, lead(use.taps.offsets(source.box), source.lanes)))

    def _slack(self, source: Source, use: Use, rewriter: FpgaRewriter) -> int:
        """Return the words that wait in a branch while those of the longest path are on their way to the same stage."""
        if len(source.uses) == 1 and not source.producer:
            return 0  # Its reader can wait.
        shape, words = source.box.shape, 0
        due, arrival = self._lags[use.stage, len(shape)], self._arrival(source, use)
        for axis in range(len(shape)):
            if due[axis] != arrival[axis]:
                words = (due[axis] - arrival[axis] + 1) * rewriter.capacity(shape[axis + 1 :], source.lanes)
                break
        # Loops that follow each other in one stage walk the same rows at different times.
        siblings = (other.site for other in source.uses if other.stage is use.stage and other.site is not use.site)
        common_depths = [len(set(site.scopes) & set(use.site.scopes)) for site in siblings]
        if common_depths:
            words += rewriter.capacity(shape[min(common_depths) :], source.lanes)
        return words


def _fork(box: Memlet, stream: str, count: int, made: list[Process], rewriter: FpgaRewriter) -> list[str]:
    """Return `count` streams that each carry the box. The process that copies it, if any, is added to `made`."""
    if count == 1:
        return [stream]
    data = rewriter.streams[stream]
    branches = [rewriter.stream(f"{box.container}_branch", data.dtype, data.lanes) for _ in range(count)]
    copying = rewriter.loops(in_words(box.shape, data.lanes), lambda _: rewriter.relay(stream, *branches))
    made.append(rewriter.process(f"fork_{box.container}", copying))
    return branches


def _tapped(source: Source, taps: Taps, stream: str, made: list[Process], rewriter: FpgaRewriter) -> str:
    """Return the stream of a stencil's taps. The window that makes it, if any, is added to `made`."""
    box = source.box
    if list(taps.views.values()) == [box]:
        return stream
    target = rewriter.stream(f"{box.container}_taps", rewriter.streams[stream].dtype, source.lanes * len(taps.views))
    made.append(Window(box, taps.domain, taps.offsets(box), stream, rewriter).process(target))
    return target
