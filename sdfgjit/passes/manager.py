"""The pass manager: named passes, pipelines of them, and the one runner that times, logs and validates."""

from __future__ import annotations

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir.printer import format_node
from sdfgjit.ir.sdfg import SDFG, S
from sdfgjit.passes.context import PassContext, Remark
from sdfgjit.passes.debugging import skipped_passes, topic_logger
from sdfgjit.passes.machine import MachineModel

# The names of all passes that may be switched off, those of plug-ins included.
_OPTIONAL: set[str] = set()
_record: ContextVar[list[PassRun] | None] = ContextVar("record", default=None)


@dataclass(frozen=True)
class Pass:
    """A named function from a context to the rewritten SDFG. If it changes nothing, it returns `context.sdfg` itself.

    A pass that `is_required` cannot be switched off, since no code could be generated without it.
    """

    name: str
    function: Callable[[PassContext], SDFG]
    is_required: bool = False

    def __post_init__(self) -> None:
        if not self.is_required:
            _OPTIONAL.add(self.name)


class PassRun(NamedTuple):
    """The record of one run of a pass."""

    name: str
    before: SDFG
    after: SDFG
    seconds: float
    remarks: tuple[Remark, ...]


class Pipeline:
    """A sequence of passes, in which a pass may stand several times. Choosing by an unknown name raises ValueError."""

    def __init__(self, *passes: Pass) -> None:
        self._passes = passes
        self.names = [each.name for each in passes]

    def __iter__(self) -> Iterator[Pass]:
        return iter(self._passes)

    def __getitem__(self, name: str) -> Pass:
        return self._passes[self._position(name)]

    def only(self, *names: str) -> Pipeline:
        """The pipeline of the named passes, in the given order."""
        return Pipeline(*(self[name] for name in names))

    def without(self, *names: str) -> Pipeline:
        """The pipeline without any run of the named passes."""
        dropped = self.only(*names).names
        return Pipeline(*(each for each in self if each.name not in dropped))

    def after(self, name: str) -> Pipeline:
        """The pipeline of the passes that follow the first run of the named one."""
        return Pipeline(*self._passes[self._position(name) + 1 :])

    def replacing(self, name: str, function: Callable[[PassContext], SDFG]) -> Pipeline:
        """The pipeline in which another function does the named pass's job."""
        new = replace(self[name], function=function)
        return Pipeline(*(new if each.name == name else each for each in self))

    def configured(self, name: str, **options: Any) -> Pipeline:
        """The pipeline in which the named pass's function gets keyword arguments."""
        return self.replacing(name, partial(self[name].function, **options))

    def run(self, sdfg: S, machine: MachineModel, fastmath: bool = False, *, validates: bool = True) -> S:
        """The SDFG after the passes. Its `functions` and its `stage` are left to the caller.

        If it `validates`, the result is checked. While the log is on, so is each pass's own, to name the one at fault.
        """
        logger, skipped, record = topic_logger("passes"), skipped_passes(), _record.get()
        for name in skipped - _OPTIONAL:
            warnings.warn(f"SDFGJIT_SKIP_PASSES: there is no pass {name!r} that can be switched off", stacklevel=1)
        context = PassContext(sdfg, machine, fastmath)
        last_runs: dict[Pass, PassRun] = {}
        for each in self:
            if each.name in skipped and not each.is_required:
                logger.info("%s: %s is skipped", sdfg.name, each.name)
                continue
            start = time.perf_counter()
            if (last := last_runs.get(each)) and last.before is last.after is context.sdfg:
                result = context.sdfg  # It has already found nothing to do here.
                context.remarks += last.remarks
            else:
                result = each.function(context)
            run = PassRun(each.name, context.sdfg, result, time.perf_counter() - start, tuple(context.remarks))
            context.remarks.clear()
            last_runs[each] = run
            if record is not None:
                record.append(run)
            if logger.isEnabledFor(logging.INFO):
                _log(run, logger)
                if validates and result is not run.before:
                    validate_after(each.name, result)
            context = context.at(result)
        if validates:
            validate(context.sdfg)
        return cast(S, context.sdfg)

    def _position(self, name: str) -> int:
        if name not in self.names:
            raise ValueError(f"the pipeline has no pass {name!r}, only {', '.join(dict.fromkeys(self.names))}")
        return self.names.index(name)


@contextmanager
def recording() -> Iterator[list[PassRun]]:
    """A block that collects each run of a pass on this thread, in whichever pipeline."""
    runs: list[PassRun] = []
    token = _record.set(runs)
    try:
        yield runs
    finally:
        _record.reset(token)


def validate_after(name: str, sdfg: SDFG) -> None:
    """Raise `InvalidSDFG`, naming the pass or transformation, if its result breaks a rule."""
    try:
        validate(sdfg)
    except InvalidSDFG as error:
        raise InvalidSDFG(f"after {name}: {error}") from None


def format_remark(remark: Remark) -> str:
    """One line with the node, its place in the source, and what was said of it."""
    place = f" ({remark.node.line})" if remark.node.line else ""
    return f"`{format_node(remark.node)}`{place}: {remark.text}"


def _log(run: PassRun, logger: logging.Logger) -> None:
    """Log the time at the level INFO, and the remarks and any new IR at the level DEBUG."""
    outcome = "unchanged" if run.after is run.before else "changed"
    logger.info("%s: %s, %.2f ms, %s", run.before.name, run.name, 1e3 * run.seconds, outcome)
    for remark in run.remarks:
        logger.debug("  %s %s", "refused" if remark.is_refusal else "rewrote", format_remark(remark))
    if run.after is not run.before:
        logger.debug("%s", run.after)
