"""The optimizer's own steps, by name. Each has one match, the whole SDFG, and keeps its cost test."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sdfgjit.errors import Refused
from sdfgjit.extension.expansion import expand_all
from sdfgjit.ir.sdfg import FINISHED, SDFG
from sdfgjit.passes import pipeline
from sdfgjit.passes.simplify.control_flow import simplify_control_flow
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.passes.simplify.state_fusion import fuse_states
from sdfgjit.passes.target import Target
from sdfgjit.transformations.matching import TRANSFORMATIONS, Match, Transformation

_NO_GAIN = "nothing in the SDFG both allows it and would gain from it"
UNNECESSARY = {
    "MapExpansion": "a map has one parameter, so one over several dimensions is a nest already",
    "MapCollapse": "a nest of maps is treated as one wherever that matters, as when it is shared among threads",
    "InlineSDFG": "nested SDFGs and helpers are inlined when the graph is built or traced; only recursion stays a call",
    "DeduplicateAccess": "equal reads are one object, and a map's outer memlets are derived from those inside",
    "MergeSourceSinkArrays": "access nodes are derived, with one for each version of a container",
}


class _Pass(Transformation):
    def _apply(self, match: Match) -> SDFG:
        before = simplify_control_flow(expand_all(match.sdfg))
        after = pipeline.preparing()[type(self).__name__](before)
        if repr(after) == repr(before):
            raise Refused(_NO_GAIN)
        return after


class _SchedulingPass(Transformation):
    _schedules = True

    def _apply(self, match: Match) -> SDFG:
        name, stage, steps = type(self).__name__, match.sdfg.stage, pipeline.schedule(match._target)
        if stage == FINISHED or match.sdfg.scheduled_for:
            raise Refused("the SDFG is already optimized")
        if stage and list(steps).index(stage) >= list(steps).index(name):
            raise Refused(f"it cannot follow {stage}")
        before = pipeline.ready_to_schedule(expand_all(match.sdfg))
        if repr(after := steps[name](before)) == repr(before):
            raise Refused(_NO_GAIN)
        return replace(after, stage=name)


class PruneUnusedOutputs(Transformation):
    """Removes the stores, allocations and whole nodes on which no result depends."""

    def _apply(self, match: Match) -> SDFG:
        if (pruned := remove_dead_code(match.sdfg)) is match.sdfg:
            raise Refused("every output is used")
        return pruned


class StateFusion(Transformation):
    """Groups dataflow nodes that follow each other into one state. Other transformations see across states anyway."""

    def _apply(self, match: Match) -> SDFG:
        if repr(fused := fuse_states(match.sdfg)) == repr(match.sdfg):
            raise Refused("no two states follow each other")
        return fused


for _name in pipeline.preparing():
    type(_name, (_Pass,), {})
for _name in pipeline.schedule(Target(0, 0, 0)).keys() - {FINISHED}:
    type(_name, (_SchedulingPass,), {})


def names() -> list[str]:
    """Those of all transformations, users' too."""
    return sorted(TRANSFORMATIONS)


def instance(given: Any, options: dict[str, Any]) -> Transformation:
    """From a name, a class or an instance."""
    if isinstance(given, Transformation) and not options:
        return given
    if isinstance(given, str) and given not in TRANSFORMATIONS:
        if given in UNNECESSARY:
            return _Unnecessary(given)
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(given, TRANSFORMATIONS, 1))
        raise ValueError(f"there is no transformation {given!r}{hint or '; see sdfgjit.transformations.names()'}")
    kind = TRANSFORMATIONS[given] if isinstance(given, str) else given
    if not isinstance(kind, type) or not issubclass(kind, Transformation):
        raise TypeError(f"expected a transformation's name or class with options, or else an instance; not {given!r}")
    return kind(**options)


class _Unnecessary(Transformation):
    def __init__(self, name: str) -> None:
        self._name = name

    def __str__(self) -> str:
        return self._name

    def _apply(self, match: Match) -> SDFG:
        raise Refused(f"it is unnecessary: {UNNECESSARY[self._name]}")
