"""One stencil, in plain Python, in a jitted function and in a built graph."""

import numpy as np
import pytest

import sdfgjit
from sdfgjit import SDFG, Memlet, SDFGBuilder
from sdfgjit.stencils import Stencil
from tests.stencils.references import BOUNDARIES, shifted, stencils_in, stored

RNG = np.random.default_rng(0)
DIFFERENCE = Stencil(["u"], ["d"], "d = u[1] - u[-1]")


def both(function):
    return function, sdfgjit.jit(function, strict=True)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (2, 1), (4, 5)])
def test_offsets_may_exceed_the_domain(boundary, shape):
    u = RNG.random(shape)
    result = Stencil(["u"], ["v"], "v = u[3, -1] + u[0, -3]", boundary=boundary)(u)
    np.testing.assert_array_equal(result, stored(shifted(u, (3, -1), boundary) + shifted(u, (0, -3), boundary)))


def test_lower_dimensional_fields_numbers_and_several_outputs():
    code = """
        slope = dt * (u[0, 1] - n0[-1])  # The names are also those that an expansion would choose.
        high = np.maximum(slope, si0[1])
        sign = slope[1, 0] > 0.1
    """
    boundary = {"u": "periodic", "n0": "copy", "si0": -np.inf, "slope": "periodic"}
    node = Stencil(["u", "n0", "si0", "dt"], ["high", "sign"], code, boundary=boundary, axes={"n0": [0], "si0": [1]})
    u, rows, columns = RNG.random((20, 30), np.float32), RNG.random(20, np.float32), RNG.random(30, np.float32)
    slope = 0.5 * (shifted(u, (0, 1), "periodic") - shifted(rows, (-1,), "copy")[:, None])
    for function in both(lambda *operands: node(*operands)):
        high, sign = function(u, rows, columns, np.float32(0.5))
        np.testing.assert_array_equal(high, np.maximum(slope, shifted(columns, (1,), -np.inf)), strict=True)
        np.testing.assert_array_equal(sign, np.roll(slope, -1, 0) > 0.1, strict=True)


def test_inputs_are_read_first_and_outputs_are_stored_in_order():
    node = Stencil(["u"], ["a", "b"], "a = u[-1] + 1; b = 2 * u[1]", boundary="periodic")
    for function in both(lambda u, v: node(u[:-2], v[1:-1], v[2:])):
        x = np.arange(30)
        function(x, x)
        assert x.tolist() == [0, 28, *range(2, 56, 2), 0]


def test_a_long_sum():
    node = Stencil(["u"], ["v"], "v = " + " + ".join(f"u[{k}]" for k in range(343)), boundary="periodic")
    assert node(np.arange(7)).tolist() == [49 * 21] * 7


def test_a_field_to_the_power_of_a_half_is_a_root():
    node = Stencil(["u", "p"], ["a", "b"], "t = u[0]; half = 2 ** -1; a = t ** half; b = 2 * u[0] ** p")
    for function in both(lambda u: node(u, np.float32(0.5))):
        for result, factor in zip(function(np.float32([-np.inf, -0.0, 4])), (1, 2), strict=True):
            np.testing.assert_array_equal(result, np.float32([np.nan, 0, 2 * factor]), strict=True)
            assert np.signbit(result[1])


def test_an_integer_exponent_may_be_a_difference():
    node = Stencil(["level"], ["cells"], "cells = 2 ** (level[0] - 2)")
    for function in both(lambda level: node(level)):
        assert function(np.arange(2, 6)).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize("options", [{"boundary": np.nan}, {"fill": np.nan}])
def test_nan_need_not_fit_a_mask_that_never_takes_it(options):
    node = Stencil(["u", "land"], ["v", "sea"], "sea = ~land[0]; v = u[1] if sea else 0", **options)
    for function in both(lambda u, land: node(u, land)):
        v, sea = function(np.arange(3.0), np.array([False, True, False]))
        np.testing.assert_array_equal(v, [1, 0, np.nan])
        assert sea.tolist() == [True, False, True]


def test_the_sign_of_an_offset_costs_nothing():
    assert DIFFERENCE.cost((10,), (10,)) == 10


def test_a_name_that_python_respells_is_explained():
    with pytest.raises(ValueError, match="so write `\N{GREEK SMALL LETTER MU}`"):
        Stencil(["\N{MICRO SIGN}"], ["v"], "v = \N{MICRO SIGN}[0]")


def test_a_masked_array_is_rejected():
    with pytest.raises(TypeError, match="would ignore a mask"):
        DIFFERENCE(np.ma.masked_greater([1.0, 1e20, 3.0, 4.0], 5))


def test_skipped_points_are_kept_or_filled():
    filling = Stencil(["u"], ["d"], "d = u[1] - u[-1]", fill=-1)
    for function in both(lambda u, a, b: (DIFFERENCE(u), DIFFERENCE(u, a), filling(u, b))):
        results = function(np.arange(4), np.full(4, 7), np.full(4, 7))
        np.testing.assert_array_equal(results, [[0, 2, 2, 0], [7, 2, 2, 7], [-1, 2, 2, -1]])


def test_a_built_graph_is_saved_loaded_and_fused(tmp_path):
    b, n = SDFGBuilder("curvature"), sdfgjit.symbol("N")
    b.add_array("A", [n], np.float64)
    b.add_transient("T", [n], np.float32)
    b.add_array("B", [n], np.float64)
    state = b.add_state()
    arrays = [state.add_access(name) for name in "ATB"]
    for source, target, boundary in (0, 1, np.inf), (1, 2, "copy"):
        node = state.add_node(Stencil(["u"], ["d"], "d = u[1] - u[0]", boundary=boundary))
        state.add_edge(arrays[source], None, node, "u", Memlet("ATB"[source]))
        state.add_edge(node, "d", arrays[target], None, Memlet("ATB"[target]))
    b.build().apply("StencilFusion").save(tmp_path / "fused.sdfg")
    loaded = SDFG.load(tmp_path / "fused.sdfg")
    assert len(stencils_in(loaded)) == 1
    loaded.compile()(A=(a := RNG.random(9)), B=(out := np.empty(9)))
    rounded = (shifted(a, (1,), np.inf) - a).astype(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, shifted(rounded, (1,), "copy") - rounded)


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("v = u[0", {}, "not valid in line 1"),
        ("v += u[0]", {}, "name = expression"),
        ("v = u[0]; v = u[1]", {}, "new name"),
        ("u = 1; v = u[0]", {}, "assigns its input"),
        ("_0 = u[0]; v = _0", {}, "cannot have the name"),
        ("v = u[i]", {}, "integer literals"),
        ("v = u[0] + w", {}, "`w` is neither"),
        ("v = u[0] + u[0, 1]", {}, "same number of offsets"),
        ("v = u[0] + u", {}, "same number of offsets"),
        ("w = u[0]", {}, "never assigns `v`"),
        ("v = 1", {}, "never reads `u`"),
        ("v = u", {}, "needs an axis"),
        ("v = 0 < u[0] < 1", {}, "single comparisons"),
        ("v = np.sum(u[0])", {}, "ufuncs"),
        ("v = np.add(u[0], 1, u[0])", {}, "ufuncs"),
        ("v = u[0] + print('text')", {}, "cannot have `print"),
        ("v = u[0].real", {}, "cannot have"),
        ("v = u[0]", {"boundary": "wrap"}, "a number or one of"),
        ("v = u[0]", {"boundary": np.zeros(2)}, "a number or one of"),
        pytest.param("v = u[0]" + " * u[0]" * 200, {}, "too long", id="deep product"),
        pytest.param("v = u[0]" + " + u[0]" * 2000, {}, "too long", id="endless sum"),
        ("v = u[0]", {"boundary": {"w": 0}}, "`boundary` has 'w'"),
        ("v = u[0]", {"fill": "copy"}, "must be a number"),
        ("v = u[0, 0]", {"axes": {"u": [1, 0]}}, "increasing"),
        ("v = u[0]", {"axes": {"u": [1]}}, "each of its axes"),
    ],
)
def test_bad_definitions_are_explained(code, options, message):
    with pytest.raises(ValueError, match=message):
        Stencil(["u"], ["v"], code, **options)


@pytest.mark.parametrize(
    ("node", "operands", "error", "message"),
    [
        (DIFFERENCE, [np.ones(3)] * 3, TypeError, "takes `u` and then, optionally, `d`"),
        (DIFFERENCE, [np.ones((3, 3))], ValueError, "`u` must have 1 axes, not 2"),
        (DIFFERENCE, [np.ones(30), np.ones(31)], ValueError, "`u` and `d` differ along axis 0"),
        (DIFFERENCE, [np.ones(3), np.ones(3, int)], TypeError, "cannot be stored as int64"),
        (Stencil(["u"], ["v"], "v = u[1]", boundary=0.5), [np.ones(3, int)], ValueError, "cannot hold 0.5"),
    ],
)
def test_bad_operands_are_explained(node, operands, error, message):
    for function in both(lambda *given: node(*given)):
        with pytest.raises(error, match=message):
            function(*operands)
