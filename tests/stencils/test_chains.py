"""Fused chains give what their stages give one by one, on every target."""

import numpy as np
import pytest

import sdfgjit
from benchmarks.suites.stencils import chain
from tests.stencils.references import BOUNDARIES, diffusion, random_stage, stencils_in, stored


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("target", ["cpu", "cuda", "fpga"])
def test_horizontal_diffusion(target, boundary, monkeypatch):
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sim")
    diffuse = chain(boundary, 3)
    compiled = sdfgjit.jit(diffuse, target=target, strict=True)
    for shape in (21, 19, 18), (2, 3, 2):
        u, c, old = np.random.default_rng(0).random((3, *shape))
        for function in diffuse, compiled:
            function(u, c, out := old.copy())
            np.testing.assert_array_equal(out, diffusion(u, c, old, boundary))


def test_horizontal_diffusion_fuses_to_one_map_unasked():
    sdfg = sdfgjit.jit(chain("copy", 2)).to_sdfg(*np.ones((3, 20, 20)))
    assert len(sdfg.maps()) == 1 and list(sdfg.writes()) == ["out"]


@pytest.mark.parametrize("seed", range(3))
def test_random_chains_with_mixed_boundaries(seed):
    rng = np.random.default_rng(seed)
    ndim = 1 + seed % 2
    stages = [random_stage(rng, ndim, 2 + k) for k in range(3)]
    first, second, third = (stencil for stencil, _, _ in stages)
    i, j, k = (int(sources[1]) for _, sources, _ in stages)
    is_in_place, is_observed = seed % 3 == 0, seed % 4 == 0

    def run(x, y):
        p = first(y, (x, y)[i])
        q = second(p, (x, y, p)[j])
        r = third(q, (x, y, p, q)[k], x) if is_in_place else third(q, (x, y, p, q)[k])
        return (p, r) if is_observed else (r,)

    def fuse(sdfg):
        fused = sdfg.apply_all("StencilFusion")
        assert len(stencils_in(fused)) == 1
        return fused

    compiled = sdfgjit.jit(run, strict=True, transform=fuse)
    for shape in (23, 19), (2, 3), (5, 2), (7, 8):
        fields = list(rng.random((2, *shape[:ndim])))
        for _, (a, b), reference in stages:
            old = fields[0] if is_in_place and len(fields) == 4 else 0
            fields.append(stored(reference(a=fields[a], b=fields[b]), old))
        for function in run, compiled:
            results = function(fields[0].copy(), fields[1].copy())
            np.testing.assert_array_equal(results, [fields[2], fields[4]][not is_observed :])
