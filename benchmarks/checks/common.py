"""What the checks of all targets share."""

import importlib
from dataclasses import dataclass, field
from typing import Any, Literal

import sdfgjit
from benchmarks.harness.case import Case
from benchmarks.harness.frameworks import check_as_drop_in
from benchmarks.harness.inputs import Data
from benchmarks.harness.validation import Outputs, as_list


@dataclass(frozen=True)
class Checked:
    """The outcome for one kernel. Only "ok" passes."""

    status: Literal["ok", "invalid", "spills", "fell back", "failed"]
    reason: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # the sizes that it ran at
    figures: dict[str, int | str] = field(default_factory=dict)  # by the heading of their column


def check_target(target: str, case: Case) -> Checked:
    """The job that checks a kernel. It imports the target's module itself, since importing mpi4py starts MPI."""
    return importlib.import_module(f"benchmarks.checks.{target}").check(case)


def run_once(case: Case, data: Data, target: str) -> tuple[Checked, Any]:
    """Calls a kernel with NumPy's arrays. Returns the outcome, as yet without figures, and the jitted function."""
    kernel = sdfgjit.jit(target=target, strict=True, cache=False)(case.function.load())
    arguments = case.copy_arguments(data.inputs)
    try:
        outputs = Outputs(as_list(kernel(*arguments.values())), arguments)
    except sdfgjit.UnsupportedError as error:
        return Checked("fell back", " ".join(str(error).split()), case.parameters), kernel
    if not kernel.signatures:
        return Checked("fell back", "it ran as plain Python", case.parameters), kernel
    reason = check_as_drop_in(case, data, outputs)
    return Checked("invalid" if reason else "ok", reason, case.parameters), kernel


def explain(kernel: Any, case: Case, data: Data) -> Any:
    return kernel.explain(*(data.inputs[name] for name in case.arguments))
