"""The optimizer for a GPU, top to bottom."""

from functools import partial

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.bodies import find
from sdfgjit.ir.library import ExternCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.pipeline import PASSES, PREPARATION, optimize_for
from sdfgjit.plugin import host_model
from sdfgjit_cuda.passes.launches.graphs import replay_loops
from sdfgjit_cuda.passes.launches.hoisting import hoist_definitions
from sdfgjit_cuda.passes.parallelism.extrema import reduce_extrema
from sdfgjit_cuda.passes.parallelism.map_lifting import lift_maps
from sdfgjit_cuda.passes.parallelism.scans import form_scans
from sdfgjit_cuda.passes.parallelism.scattered_sums import order_scattered_sums
from sdfgjit_cuda.passes.parallelism.scatters import parallelize_scatters
from sdfgjit_cuda.passes.placement.copies import copy_arguments
from sdfgjit_cuda.passes.placement.exits import foresee_exits
from sdfgjit_cuda.passes.placement.first_failures import order_failures
from sdfgjit_cuda.passes.placement.hosting import keep_on_host
from sdfgjit_cuda.passes.placement.offloading import offload
from sdfgjit_cuda.passes.schedules.scheduling import schedule

# The core's passes that suit any machine. Their result is the last that the validator understands.
SHARED = Pipeline(*PREPARATION, *PASSES.only("OuterSums", "ShortSums"))
DEVICE = Pipeline(
    # Find more parallelism.
    Pass("ScatteredSums", order_scattered_sums, is_required=True),
    Pass("Extrema", reduce_extrema),
    Pass("MapLifting", lift_maps),
    Pass("Scans", form_scans),
    Pass("Scatters", parallelize_scatters),
    # Divide the work between the host and the device.
    Pass("FirstFailures", order_failures, is_required=True),
    Pass("DryRuns", foresee_exits),
    Pass("Hosting", keep_on_host, is_required=True),
    Pass("ArgumentCopies", copy_arguments, is_required=True),
    Pass("Offloading", offload, is_required=True),
    # Make the kernels, and then launch them cheaply.
    Pass("KernelScheduling", schedule, is_required=True),
    Pass("DefinitionHoisting", hoist_definitions),
    *PASSES.only("AllocationHoisting", "EarlyRelease"),
    Pass("Graphs", replay_loops),
)


def optimize(sdfg: SDFG, fastmath: bool) -> SDFG:
    """Return the SDFG scheduled for a GPU. The arguments of its `functions` are on the device already."""
    # The context describes the host, which runs the program. What is known of the device is in `tuning`.
    host = host_model()

    def run(device: Pipeline, each: SDFG) -> SDFG:
        prepared = SHARED.run(each, host, fastmath)
        _require_supported(prepared)
        return device.run(prepared, host, fastmath, validates=False)

    return optimize_for("cuda", sdfg, partial(run, DEVICE), partial(run, DEVICE.without("ArgumentCopies")))


def _require_supported(sdfg: SDFG) -> None:
    if sdfg.streams:
        raise UnsupportedError("streams on a GPU", "use the CPU, or pass the data through arrays")
    for node in find(ExternCall, sdfg.body):
        remedy = "give its library node an expansion for CUDA, or use the CPU"
        raise UnsupportedError(f"the native function {node.title} on a GPU", remedy, node.line)
