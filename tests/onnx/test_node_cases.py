"""Every node case through the expansions as plain NumPy, and a sample of them compiled."""

from tests.onnx.node_cases import OPERATORS, cases, check, check_compiled

SAMPLE = """
averagepool_2d_ceil conv_with_autopad_same div_int32_trunc edge_pad einsum_batch_matmul gather_negative_indices
gelu_default_2 gemm_all_attributes layer_normalization_3d_axis_negative_2_epsilon
maxpool_with_argmax_2d_precomputed_strides reduce_max_empty_set reshape_zero_and_negative_dim slice_neg_steps
split_2d_uneven_split_opset18
""".split()


def test_all_cases_pass_as_numpy(monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    failures = {}
    for name in cases():
        try:
            check(name)
        except Exception as error:
            failures[name] = error
    assert failures == {}
    assert {node.op_type for case in cases().values() for node in case.model.graph.node} == OPERATORS


def test_a_sample_passes_compiled():
    """One test, since each process that runs one takes seconds to make the cases."""
    for name in SAMPLE:
        check_compiled(f"test_{name}")
