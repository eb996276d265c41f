"""The onnx package's own node test cases. `python -m tests.onnx.node_cases [PATTERN]` runs them all compiled."""

import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnxruntime import InferenceSession

import sdfgjit.onnx
from sdfgjit.onnx.formulas.table import DTYPES, FORMULAS

# With `ceil_mode`, its divisor counts places beyond the padding. ONNX Runtime's does not, and ours follows that.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
OPERATORS = {*FORMULAS, "Constant"}
# These spell LogSoftmax out as log(1 + 3e-8) in single precision, or the like, and expect more than that can give.
_UNFIT = re.compile("test_logsoftmax_small_log_probability.*_expanded")


def _is_ours(model):
    """Decided without the importer, so that a case which it refuses counts as a failure."""
    graph = model.graph
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    types += [each.i for node in graph.node for each in node.attribute if each.name == "to"]
    types += [each.t.data_type for node in graph.node for each in node.attribute if each.HasField("t")]
    return set(types) <= DTYPES.keys() and all(not node.domain and node.op_type in OPERATORS for node in graph.node)


@cache
def cases():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return {case.name: case for case in collect_testcases() if _is_ours(case.model) and not _UNFIT.match(case.name)}


def _arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def check(name):
    case = cases()[name]
    model = sdfgjit.onnx.load(case.model, strict=True, cache=False)
    for inputs, outputs in case.data_sets:
        if name == DISPUTED:
            outputs = InferenceSession(case.model.SerializeToString()).run(None, {"x": inputs[0]})
        with np.errstate(all="ignore"):
            found = model(*_arrays(inputs))
        for ours, expected in zip(found, _arrays(outputs), strict=True):
            assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(ours, expected, case.rtol, case.atol)
            else:
                np.testing.assert_array_equal(ours, expected)
    return model


def check_compiled(name):
    model = check(name)
    assert model.signatures
    # Only random numbers may come from Python.
    assert "training_dropout" in name or not model.explain(*_arrays(cases()[name].data_sets[0][0])).callbacks


def _failure(name):
    try:
        check_compiled(name)
    except Exception as error:
        return f"{name}: {type(error).__name__}: {error}"
    return None


def main(pattern=""):
    names, failures = [name for name in cases() if re.search(pattern, name)], 0
    with ProcessPoolExecutor() as pool:
        for failure in filter(None, pool.map(_failure, names)):
            print(failure, flush=True)
            failures += 1
    print(f"{len(names) - failures} of {len(names)} cases pass compiled, for {len(OPERATORS)} operators")
    if DISPUTED in names:
        print(f"{DISPUTED} is compared with ONNX Runtime, not with its own outputs")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
