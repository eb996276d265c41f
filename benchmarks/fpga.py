"""Validates NPBench's kernels in the FPGA simulator, at small sizes, and prints what hardware each becomes."""

import argparse
import os
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import sdfgjit
from benchmarks import store
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.gpu.sizes import shrink
from benchmarks.npbench import load_cases
from benchmarks.validation import Outputs, as_list
from sdfgjit_fpga.launches import Launch


def check(case):
    data = store.compute(case := shrink(case))
    inputs = {name: data.inputs[name] for name in case.arguments}
    arguments = {name: np.copy(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}
    kernel = sdfgjit.jit(target="fpga", strict=True)(case.function.load())
    with mock.patch.object(Launch, "__call__", autospec=True, side_effect=Launch.__call__) as launches:
        outputs = Outputs(as_list(kernel(*arguments.values())), arguments)
    wrong = FRAMEWORKS["sdfgjit"].check(case, data, outputs)
    text = str(kernel.explain(*inputs.values()))
    counts = launches.call_count, *map(text.count, ("processing elements", "streams through", "without streams"))
    hosted = "; ".join(dict.fromkeys(re.findall(r"host: (?:.*since )?(.*)", text)))
    print(f"| {case.name} | {wrong or 'valid'} | {' | '.join(map(str, counts))} | {hosted} |", flush=True)
    return wrong


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fpga", description=__doc__)
    parser.add_argument("npbench", type=Path, help="a checkout")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    options = parser.parse_args(argv)
    os.environ["SDFGJIT_FPGA_MODE"] = "sim"
    print(
        "| Kernel | Result | Launches | Kernels | Regions | Other loops | On the host |\n|---|---|--:|--:|--:|--:|---|"
    )
    cases = (case for case in load_cases(options.npbench, "S") if case.name in options.only or not options.only)
    faults = [check(case) for case in cases]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
