"""The optimizer's own passes as transformations, and the lookup of any transformation by its name."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from sdfgjit.errors import Refused
from sdfgjit.extension.expansion import expand_all
from sdfgjit.ir.sdfg import FINISHED, SDFG
from sdfgjit.passes.manager import format_remark, recording
from sdfgjit.passes.pipeline import PASSES, SCHEDULE, passes_after, ready_to_schedule
from sdfgjit.transformations.matching import TRANSFORMATIONS, Match, Transformation

UNNECESSARY = {
    "MapExpansion": "a map has one parameter, so one over several dimensions is a nest already",
    "MapCollapse": "a nest of maps is treated as one wherever that matters, as when it is shared among threads",
    "InlineSDFG": "nested SDFGs and helpers are inlined when the graph is built or traced; only recursion stays a call",
    "DeduplicateAccess": "equal reads are one object, and a map's outer memlets are derived from those inside",
    "MergeSourceSinkArrays": "access nodes are derived, with one for each version of a container",
}
# Whoever asks for one of these by name accepts the rounding that `fastmath` allows it.
_AS_UNDER_FASTMATH = "Contractions", "ProductChains", "LoopProducts"
_NO_CANDIDATE = "it has recorded no refusal; an earlier pass may have to make the form that it looks for"


class _OptimizerPass(Transformation):
    """One of the optimizer's passes, with its own tests of what pays. Its one match is the whole SDFG."""

    def __init__(self, name: str) -> None:
        self._name, self._schedules = name, name in SCHEDULE.names

    def __str__(self) -> str:
        return self._name

    def _apply(self, match: Match) -> SDFG:
        name, stage, sdfg = self._name, match.sdfg.stage, expand_all(match.sdfg)
        if self._schedules:
            if stage == FINISHED or sdfg.scheduled_for:
                raise Refused("the SDFG is already optimized")
            if name not in passes_after(stage).names:
                raise Refused(f"it cannot follow {stage}")
            sdfg = ready_to_schedule(sdfg)
        elif name != "ControlFlow":
            sdfg = PASSES.only("ControlFlow").run(sdfg, match._machine, validates=False)
        # By name, inlining goes as far as it does by the end of the pipeline.
        result = _run("Recomputation" if name == "ProducerInlining" else name, sdfg, match)
        return replace(result, stage=name) if self._schedules else result


class PruneUnusedOutputs(Transformation):
    """Removes the stores, allocations and whole nodes on which no result depends."""

    def _apply(self, match: Match) -> SDFG:
        return _run("DeadCode", match.sdfg, match, "every output is used")


class StateFusion(Transformation):
    """Groups dataflow nodes that follow each other into one state. Other transformations see across states anyway."""

    def _apply(self, match: Match) -> SDFG:
        return _run("StateFusion", match.sdfg, match, "no two states follow each other")


class _Unnecessary(_OptimizerPass):
    """A transformation that is familiar from elsewhere, and has nothing to do in this IR."""

    def _apply(self, match: Match) -> SDFG:
        raise Refused(f"it is unnecessary: {UNNECESSARY[self._name]}")


def names() -> list[str]:
    """The names of all transformations, users' too."""
    return sorted({*TRANSFORMATIONS, *PASSES.names})


def instance(given: Any, options: dict[str, Any]) -> Transformation:
    """The transformation for a name or a class with options, or for an instance. A class hides a pass of its name."""
    if isinstance(given, Transformation) and not options:
        return given
    if isinstance(given, str) and given not in TRANSFORMATIONS:
        if given in UNNECESSARY:
            return _Unnecessary(given)
        if given in PASSES.names:
            if options:
                raise TypeError(f"{given} takes no options")
            return _OptimizerPass(given)
        close = get_close_matches(given, names(), 1)
        hint = f"did you mean {close[0]!r}?" if close else "see sdfgjit.transformations.names()"
        raise ValueError(f"there is no transformation {given!r}; {hint}")
    kind = TRANSFORMATIONS[given] if isinstance(given, str) else given
    if not isinstance(kind, type) or not issubclass(kind, Transformation):
        raise TypeError(f"expected a transformation's name or class with options, or else an instance; not {given!r}")
    return kind(**options)


def _run(
    name: str, sdfg: SDFG, match: Match, idle: str = "nothing in the SDFG both allows it and would gain from it"
) -> SDFG:
    """The SDFG after one pass. If that changes nothing, `Refused` says `idle`, and then the recorded reasons."""
    with recording() as runs:
        result = PASSES.only(name).run(sdfg, match._machine, name in _AS_UNDER_FASTMATH, validates=False)
    if result is sdfg:
        reasons = (format_remark(remark) for run in runs for remark in run.remarks if remark.is_refusal)
        raise Refused("\n  ".join([idle, *(dict.fromkeys(reasons) or [_NO_CANDIDATE])]))
    return result
