"""Each transformation at a place where it applies and at one where it must not."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import agree
from building import builder, mapped, run

import sdfgjit
from sdfgjit import ExtensionError, InvalidSDFG, Memlet
from sdfgjit.passes.pipeline import PASSES
from sdfgjit.transformations import Alloc, Loop, Map, Refused, Tasklet, Transformation, walk


def arrays(*shapes):
    return lambda rng: tuple(rng.integers(-4, 5, shape).astype(float) for shape in shapes)


def traced(function, make):
    return sdfgjit.jit(function).to_sdfg(*make(np.random.default_rng(0)), optimize=False)


def applied(function, make, *steps):
    """The SDFG after the steps, each a name and options. It must agree with NumPy with and without the optimizer."""

    def transform(sdfg):
        for name, options in steps:
            sdfg = sdfg.apply(name, **options)
        return sdfg

    agree(function, make, transform=transform)
    agree(function, make, transform=lambda sdfg: transform(sdfg).finalize())
    return transform(traced(function, make))


def count(sdfg, kind):
    return sum(isinstance(node, kind) for node in walk(sdfg.body))


def chain(a, b):
    first = a + b
    second = first * a
    return second - first


def shifted(a, b):
    first = a + 1
    return first[::-1] * b


MATRICES = arrays((37, 21), (37, 21))


def test_map_fusion_one_at_a_time_or_all():
    sdfg = traced(chain, MATRICES)
    one, other = sdfg.matches("MapFusion")
    assert (one.line.text, other.line.text) == ("first = a + b", "second = first * a")
    assert (len(sdfg.maps()), len(sdfg.apply(other).maps()), len(sdfg.apply_all("MapFusion").maps())) == (3, 2, 1)
    assert count(applied(chain, MATRICES, ("MapFusion", {}), ("MapFusion", {})), Alloc) == 1
    with pytest.raises(ValueError, match="another SDFG"):
        sdfg.apply(one).apply(other)


def test_subgraph_fusion_takes_a_whole_run():
    sdfg = applied(chain, MATRICES, ("SubgraphFusion", {}))
    assert count(sdfg, Map) == 2 and count(sdfg, Alloc) == 1


def running(a, b):
    for i in range(1, len(a)):
        for j in range(a.shape[1] - 1):
            a[i, j] += a[i - 1, j + 1]


def summed(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i, 0]
    return total


def triangle(a, b):
    for i in range(b.shape[1]):
        a[i, :i] = b[i, :i]


def parabola(a, b):
    for i in range(4):
        for j in range(i * i):
            a[i, j] = b[i, j]


def stale_copy(a, b):
    old = a.copy()
    a[:] = b
    b[:] = old + 1


@pytest.mark.parametrize(
    ("function", "name", "options", "reason"),
    [
        (shifted, "MapFusion", {}, "in different iterations"),
        (shifted, "SubgraphFusion", {}, "in different iterations"),
        (running, "MapInterchange", {}, "reverse a dependence"),
        (parabola, "MapInterchange", {}, "does not move evenly"),
        (summed, "LoopToMap", {}, "rounding of `total"),
        (chain, "MapTiling", {"sizes": (2, 2, 2)}, "2 dimensions"),
        (stale_copy, "RedundantArray", {}, "`old` or `a` changes"),
        (chain, "LocalStorage", {"array": "c"}, "no outer array `c`"),
        (chain, "PruneUnusedOutputs", {}, "every output is used"),
        (chain, "TimeTiling", {}, "would gain"),
        (summed, "TimeTiling", {}, r"would gain.*\n  `loop i .*test_by_name.py:\d+\): it has fewer than two sweeps"),
        (chain, "LoopToMap", {}, "nowhere"),
        *((chain, name, {}, f"{name}: it is unnecessary") for name in ("MapExpansion", "MapCollapse", "InlineSDFG")),
        *((chain, name, {}, "derived") for name in ("DeduplicateAccess", "MergeSourceSinkArrays")),
    ],
)
def test_a_refusal_has_its_reason(function, name, options, reason):
    sdfg = traced(function, MATRICES)
    with pytest.raises(Refused, match=reason):
        sdfg.apply(name, **options)
    assert not sdfg.matches(name, **options) and sdfg.apply_all(name, **options).body == sdfg.body


def test_loop_to_map_takes_only_the_independent_loop():
    sdfg = applied(running, MATRICES, ("LoopToMap", {}))
    (refusal,) = sdfg.refusals("LoopToMap")
    assert count(sdfg, Map) == 1 and "a trip writes a[i + 1, j], and a later one reads a[i, j + 1]" in refusal.refusal
    assert count(applied(summed, MATRICES, ("LoopToMap", {"regroup": True})), Loop) == 0


def test_tiling_and_interchange():
    (nest,) = applied(shifted, MATRICES, ("MapTiling", {"sizes": (None, 8)}), ("MapInterchange", {})).maps()[:1]
    assert [each.symbol.endswith("tile") for each in walk([nest]) if isinstance(each, Map)] == [False, True, False]
    assert count(traced(chain, MATRICES).apply_all("MapTiling", sizes=5), Map) == 12


def test_a_triangle_is_interchanged():
    (nest,) = applied(triangle, MATRICES, ("MapInterchange", {})).maps()
    assert isinstance(nest.body[0], Loop) and nest.symbol in nest.body[0].range_symbols


def test_every_pass_has_a_public_name_and_no_options():
    assert set(PASSES.names) <= set(sdfgjit.transformations.names())
    with pytest.raises(TypeError, match="TimeTiling takes no options"):
        traced(chain, MATRICES).apply("TimeTiling", steps=2)


def through_copies(a, b):
    source = a[1:].copy()
    result = source * source[::-1]
    b[:-1] = result


def test_redundant_arrays_on_either_side():
    sdfg = applied(through_copies, MATRICES, ("RedundantArray", {}), ("RedundantArray", {}))
    assert count(sdfg, Alloc) == 0 and count(sdfg, Tasklet) == 1


def smoothed(a, b):
    b[1:-1] += a[2:] + a[:-2]


def test_local_storage_copies_in_and_back():
    steps = ("MapTiling", {"sizes": 8}), ("LocalStorage", {"array": "a"}), ("LocalStorage", {"array": "b"})
    assert count(applied(smoothed, MATRICES, *steps), Alloc) == 2


def test_local_storage_refuses_parts_that_overlap():
    b = builder(A="2 * N")
    mapped(b.add_state(), "i=0:N", "x = 1; y = 2", {}, {"x": "A[i]", "y": "A[i + N]"})
    assert "may overlap" in b.build().refusals("LocalStorage", array="A")[0].refusal


def test_vectorization_infers_which_values_are_vectors():
    b = builder(A="N", gain="1", B="N", total="1")
    code = "same = g * g + 1\nown = a * same\nb = own + same\nt = own"
    mapped(
        b.add_state(), "i=0:N", code, {"a": "A[i]", "g": "gain[0]"}, {"b": "B[i]", "t": Memlet("total[0]", wcr="add")}
    )
    sdfg = b.build().apply("Vectorization", width=8)
    vectors = {name.rstrip("0123456789") for name, data in sdfg.data.items() if data.lanes == 8}
    assert "own" in vectors and "same" not in vectors
    for size in (5, 16, 21):
        a = np.arange(size, dtype=float)
        result = run(sdfg, A=a, gain=np.full(1, 2.0), B=0 * a, total=np.zeros(1), N=size)
        assert np.array_equal(result["B"], 5 * a + 5) and result["total"] == 5 * a.sum()
    assert "not a tasklet" in traced(chain, MATRICES).refusals("Vectorization")[0].refusal


def test_reduce_expansion_pruning_and_state_fusion():
    b = builder(A="N, M", B="N", tmp="N")
    state = b.add_state()
    reduce = state.add_reduce("lambda a, b: a + b", [1], 0)
    state.add_edge(state.add_read("A"), None, reduce, None, Memlet("A"))
    state.add_edge(reduce, None, state.add_write("B"), None, Memlet("B"))
    mapped(b.add_state(after=state), "i=0:N", "t = b", {"b": "B[i]"}, {"t": "tmp[i]"})
    sdfg = b.build().apply("ReduceExpansion").apply("PruneUnusedOutputs")
    assert [sdfg.classify(each) for each in sdfg.maps()] == ["element-wise", "reduction"] and "tmp" not in sdfg.data
    assert str(sdfg := sdfg.apply("StateFusion")).count("state") == 1
    assert list(run(sdfg, A=np.ones((2, 3)), B=np.ones(2), N=2, M=3)["B"]) == [3, 3]


def test_copy_to_device_copies_back_only_what_is_written():
    sdfg = applied(smoothed, MATRICES, ("CopyToDevice", {}))
    assert str(sdfg).count("on the device") == 2 and sorted(sdfg.writes()) == ["a.device", "b", "b.device"]
    assert not sdfg.matches("CopyToDevice")


def test_copy_to_device_copies_back_before_an_exception():
    def count(totals, places):
        totals += 1
        for k in range(len(places)):
            totals[places[k]] += 1
        if totals[0] > 2:
            raise OverflowError
        totals += totals[places[::-1] + 1].sum()

    compiled = sdfgjit.jit(count, strict=True, transform=lambda sdfg: sdfg.apply("CopyToDevice"))
    for places, error in ([1, 9, 2], IndexError), ([0, 0, 1], OverflowError), ([1, 2, 3], IndexError):
        found, expected = np.zeros((2, 4))
        for function, totals in (compiled, found), (count, expected):
            with pytest.raises(error):
                function(totals, np.array(places))
        assert found.tolist() == expected.tolist()


def test_scheduling_steps_go_only_forward():
    sdfg = applied(chain, MATRICES, ("ProducerInlining", {}), ("Parallelization", {}))
    assert "on threads" in str(sdfg)
    assert "cannot follow Parallelization" in sdfg.refusals("TimeTiling")[0].refusal
    assert all("already scheduled" in each.refusal for each in sdfg.refusals("MapTiling"))


class DropStores(Transformation):
    pattern = (Tasklet,)

    def __init__(self, container):
        self.container = container

    def rewrite(self, match):
        if match.nodes[0].output.container != self.container:
            raise Refused("it stores elsewhere")
        return []


class Rename(Transformation):
    pattern = (Map,)

    def rewrite(self, match):
        return [replace(match.nodes[0], symbol="other")]


def test_a_users_transformation_is_known_by_name_and_is_in_the_caches_key():
    a, b = np.ones((5, 3)), np.zeros((5, 3))
    sdfgjit.jit(smoothed, transform=lambda sdfg: sdfg.apply_all("DropStores", container="b"))(a, b)
    assert not b.any()
    sdfgjit.jit(smoothed, transform=lambda sdfg: sdfg.apply_all(DropStores("a")))(a, b)
    assert b.any()


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda sdfg: None, "must return an SDFG"),
        (lambda sdfg: sdfg.apply("MapFussion"), "did you mean 'MapFusion'"),
        (lambda sdfg: sdfg.apply("MapTiling", sizes=0), "positive"),
        (lambda sdfg: sdfg.apply(Rename), "InvalidSDFG: after Rename"),
    ],
)
def test_a_failing_transform_is_raised_and_never_falls_back(transform, message):
    with pytest.raises(ExtensionError, match=message):
        sdfgjit.jit(chain, transform=transform)(np.ones(3), np.ones(3))


def test_an_invalid_result_names_the_transformation():
    with pytest.raises(InvalidSDFG, match="after Rename"):
        traced(chain, MATRICES).apply_all("Rename")


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda a, k: a * a[0] + a[:, :1], "irregular"),
        (lambda a, k: np.exp(a) + k, "element-wise"),
        (lambda a, k: a[1:, 1:] - a[:-1, :-1], "stencil"),
        (lambda a, k: a.max(axis=0), "reduction"),
        (lambda a, k: a + a.T, "irregular"),
        (lambda a, k: a[k], "irregular"),
    ],
)
def test_maps_are_classified(function, kind):
    sdfg = sdfgjit.jit(function).to_sdfg(np.ones((9, 9)), np.zeros(9, int), optimize=False)
    assert sdfg.classify(sdfg.maps()[-1]) == kind


def test_tiling_keeps_the_first_failure_first():
    def looked_up(a, index):
        out = np.empty(index.shape)
        for i in range(index.shape[0]):
            for j in range(index.shape[1]):
                out[i, j] = a[index[i, j]] + 1 // int(index[i, j])
        return out

    def make(rng):
        index = np.ones((20, 20), int)
        index[0, 15], index[1, 0] = 0, 99
        return np.ones(5), index

    to_maps = ("LoopToMap", {}), ("LoopToMap", {})
    sdfg = applied(looked_up, make, *to_maps)
    assert "which exception comes first" in sdfg.refusals("MapTiling", sizes=8)[0].refusal
    applied(looked_up, make, *to_maps, ("MapTiling", {"sizes": (8, None)}))
