"""Where the stencil transformations apply, and where they refuse."""

import numpy as np
import pytest

import sdfgjit
from sdfgjit import Memlet, SDFGBuilder
from sdfgjit.stencils import Stencil
from tests.stencils.references import shifted, stencils_in, stored

AHEAD = Stencil(["u"], ["v"], "v = u[1, 0] - u[0, 0]")
ASIDE = Stencil(["u", "dt"], ["v"], "v = dt * u[0, -1]", boundary="periodic")
U, V = np.random.default_rng(0).random((2, 20, 20))


def traced(function, *arguments):
    return sdfgjit.jit(function, strict=True).to_sdfg(*arguments, optimize=False)


def test_siblings_merge_and_keep_their_own_borders():
    def merge(sdfg):
        (merged,) = stencils_in(sdfg := sdfg.apply("StencilMerging"))
        assert len(merged.outputs) == 2
        return sdfg

    kept, new = sdfgjit.jit(lambda u, v: (AHEAD(u, v), ASIDE(u, 2.0)), transform=merge, strict=True)(U, V.copy())
    np.testing.assert_array_equal(kept, stored(shifted(U, (1, 0), "shrink") - U, V))
    np.testing.assert_array_equal(new, 2 * np.roll(U, 1, 1))


def test_a_time_loop_fuses_past_other_work_and_updates_in_place():
    def steps(u, v, dt):
        for _ in range(3):
            ASIDE(AHEAD(u), dt * v[0, 0], u)

    assert len(stencils_in(traced(steps, U, V, 0.5).apply("StencilFusion"))) == 1
    sdfgjit.jit(steps, strict=True)(u := U.copy(), V, 0.5)
    expected = U
    for _ in range(3):
        expected = 0.5 * V[0, 0] * np.roll(stored(shifted(expected, (1, 0), "shrink") - expected), 1, 1)
    np.testing.assert_array_equal(u, expected)


def changed_between(u, v):
    t = AHEAD(u)
    u[:] = 0
    return AHEAD(t)


@pytest.mark.parametrize(
    ("name", "function", "reason"),
    [
        ("StencilFusion", lambda u, v: (AHEAD(u), AHEAD(v)), "does not read"),
        ("StencilFusion", lambda u, v: AHEAD(AHEAD(u)[::-1]), "does not read"),
        ("StencilFusion", lambda u, v: AHEAD(AHEAD(u, v)), "keeps older values"),
        ("StencilFusion", lambda u, v: AHEAD(ASIDE(u, 1.0, v), v), "may overlap"),
        ("StencilFusion", changed_between, "has to stay between"),
        ("StencilMerging", lambda u, v: AHEAD(AHEAD(u)), "for StencilFusion"),
        ("StencilMerging", lambda u, v: AHEAD(AHEAD(u)[::-1]), "may overlap"),
        ("StencilMerging", lambda u, v: (AHEAD(u), AHEAD(u[1:])), "domains differ"),
    ],
)
def test_refusals(name, function, reason):
    (match,) = traced(function, U, V).refusals(name)
    assert reason in match.refusal


def test_a_moving_view_keeps_what_an_earlier_trip_stored():
    def slide(u, out):
        scratch = np.empty((22, 20))
        for k in range(3):
            AHEAD(AHEAD(u[k], scratch[2 - k : 22 - k]), out[k])

    u, out = np.random.default_rng(0).random((2, 3, 20, 20))
    sdfgjit.jit(slide, strict=True)(u, out)
    change = np.diff(u, axis=1)
    np.testing.assert_array_equal(out[1:, 18], change[:-1, 18] - change[1:, 18])


def test_costly_producers_fuse_only_on_request():
    costly = Stencil(["u"], ["v"], "v = np.exp(np.sin(u[0, 0])) + np.log(u[0, 0])")
    sdfg = traced(lambda u: AHEAD(costly(u)), U)
    assert sdfg.matches("StencilFusion") and not sdfg.matches("StencilFusion", only_if_faster=True)


def test_a_loop_over_levels_becomes_an_axis():
    def levels(u, weights, out):
        for k in range(1, u.shape[1]):
            ASIDE(AHEAD(u[:, k - 1]), weights[k, ...], out[:, k])

    def absorb(sdfg):
        sdfg = sdfg.apply("StencilFusion").apply("StencilMapAbsorption")
        assert not sdfg.maps() and "loop" not in str(sdfg) and "u[1, 0, 0]" in stencils_in(sdfg)[0].code
        return sdfg

    u, out = np.random.default_rng(0).random((2, 20, 20, 20))
    expected = out.copy()
    expected[:, 1:] = V[0, 1:, None] * np.roll(stored(shifted(u, (1, 0, 0), "shrink") - u), 1, 2)[:, :-1]
    sdfgjit.jit(levels, transform=absorb, strict=True)(u, V[0], out)
    np.testing.assert_array_equal(out, expected)


def test_a_sweep_over_levels_is_refused():
    def sweep(u):
        for k in range(1, len(u)):
            AHEAD(u[k - 1], u[k])

    (match,) = traced(sweep, np.ones((20, 20, 20))).refusals("StencilMapAbsorption")
    assert "depend on each other" in match.refusal


def test_a_number_for_each_level_is_refused_with_a_remedy():
    def levels(u, weights):
        for k in range(len(u)):
            ASIDE(u[k], weights[k], u[k])

    (match,) = traced(levels, np.ones((20, 20, 20)), V[0]).refusals("StencilMapAbsorption")
    assert "like `w[k, ...]`" in match.refusal


def test_a_built_vertical_map_becomes_an_axis():
    b = SDFGBuilder("levels")
    for name, shape in {"A": ["I", "K"], "W": ["I"], "B": ["I", "K"]}.items():
        b.add_array(name, shape, np.float64)
    state = b.add_state()
    entry, leave = state.add_map("levels", {"k": "0:K"})
    node = state.add_node(Stencil(["a", "w"], ["b"], "b = a[1] * w[-1]", boundary={"a": "copy", "w": 2}))
    state.add_memlet_path(state.add_read("A"), entry, node, memlet=Memlet("A[0:I, k]"), dst_conn="a")
    state.add_memlet_path(state.add_read("W"), entry, node, memlet=Memlet("W"), dst_conn="w")
    state.add_memlet_path(node, leave, state.add_write("B"), memlet=Memlet("B[0:I, k]"), src_conn="b")
    sdfg = b.build().apply("StencilMapAbsorption")
    assert not sdfg.maps()
    sdfg.compile()(A=U, W=V[0], B=(out := np.empty_like(U)))
    np.testing.assert_array_equal(out, shifted(U, (1, 0), "copy") * shifted(V[0], (-1,), 2)[:, None])
