"""Runs a kernel in the FPGA simulator, and tells what hardware it becomes."""

import re
from dataclasses import replace
from unittest import mock

from benchmarks.checks.common import Checked, explain, run_once
from benchmarks.harness import inputs
from benchmarks.harness.case import Case
from benchmarks.harness.shrinking import shrink
from sdfgjit_fpga.launches import Launch


def check(case: Case) -> Checked:
    """The outcome, with the launches of one call, the streaming regions, and what is left to the host."""
    case = shrink(case)
    data = inputs.compute(case)
    with mock.patch.object(Launch, "__call__", autospec=True, side_effect=Launch.__call__) as launches:
        checked, kernel = run_once(case, data, "fpga")
    if checked.status == "fell back":
        return checked
    text = str(explain(kernel, case, data))
    figures = {
        "launches": launches.call_count,
        "kernels": text.count("processing elements"),
        "regions": text.count("streams through"),
        "other_loops": text.count("without streams"),
        "on_the_host": "; ".join(dict.fromkeys(re.findall(r"host: (?:.*since )?(.*)", text))),
    }
    return replace(checked, figures=figures)
