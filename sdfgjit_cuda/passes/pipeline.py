"""The optimizer for a GPU, top to bottom."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.pipeline import PASSES, PREPARATION, optimize_for
from sdfgjit.plugin import host_target
from sdfgjit_cuda.passes.copies import copy_arguments
from sdfgjit_cuda.passes.exits import foresee_exits
from sdfgjit_cuda.passes.first_failures import order_failures
from sdfgjit_cuda.passes.graphs import replay_loops
from sdfgjit_cuda.passes.hoisting import hoist_invariants
from sdfgjit_cuda.passes.hosting import keep_on_host
from sdfgjit_cuda.passes.map_lifting import lift_maps
from sdfgjit_cuda.passes.offloading import offload
from sdfgjit_cuda.passes.regrouping import regroup_loops
from sdfgjit_cuda.passes.scans import form_scans
from sdfgjit_cuda.passes.scattered_sums import order_scattered_sums
from sdfgjit_cuda.passes.scatters import share_scatters
from sdfgjit_cuda.passes.schedules.scheduling import schedule

S = TypeVar("S", bound=SDFG)


def _named(name: str, function: Callable[[SDFG], SDFG], is_required: bool = False) -> Pass:
    return Pass(name, lambda context: function(context.sdfg), is_required)


SHARED = Pipeline(*PREPARATION, *PASSES.only("OuterSums", "ShortSums"))
DEVICE = Pipeline(
    Pass("ScatteredSums", lambda c: c.sdfg if c.fastmath else order_scattered_sums(c.sdfg), is_required=True),
    Pass("Extrema", regroup_loops),
    Pass("MapLifting", lift_maps),
    Pass("Scans", lambda context: form_scans(context.sdfg, context.fastmath)),
    _named("Scatters", share_scatters),
    _named("FirstFailures", order_failures, True),
    _named("DryRuns", foresee_exits),
    _named("Hosting", keep_on_host, True),
    _named("ArgumentCopies", copy_arguments, True),
    _named("Offloading", offload, True),
    _named("KernelScheduling", schedule, True),
    _named("DefinitionHoisting", hoist_invariants),
    *PASSES.only("AllocationHoisting", "EarlyRelease"),
    _named("Graphs", replay_loops),
)


def optimize(sdfg: S, fastmath: bool) -> S:
    def run(device: Pipeline, each: S) -> S:
        if each.streams:
            raise UnsupportedError("streams on a GPU", "use the CPU, or pass the data through arrays")
        host = host_target(fastmath)
        return device.run(SHARED.run(each, host, fastmath), host, fastmath, validates=False)

    return optimize_for("cuda", sdfg, partial(run, DEVICE), partial(run, DEVICE.without("ArgumentCopies")))
