"""With many arrays, the guard against overlap is a sort in the runtime."""

from itertools import combinations

import numpy as np
import pytest
from building import builder, mapped

import sdfgjit

COUNT = 16


def test_exactly_the_overlaps_with_a_written_array_are_refused():
    b = builder(**{f"a{k}": f"N{k}" for k in range(COUNT)})
    state = b.add_state()
    for k in 0, 7:
        mapped(state, f"i=0:N{k}", "x = 1", {}, {"x": f"a{k}[i]"})
    compiled, memory, random, refusals = b.build().compile(), np.zeros(90), np.random.default_rng(0), 0
    for _ in range(500):
        arrays = [memory[start : start + random.integers(6)] for start in random.integers(85, size=COUNT)]
        pairs = (pair for pair in combinations(range(COUNT), 2) if {0, 7} & set(pair))
        if any(np.shares_memory(arrays[first], arrays[second]) for first, second in pairs):
            refusals += 1
            with pytest.raises(ValueError, match="overlaps"):
                compiled(*arrays)
        else:
            compiled(*arrays)
            assert arrays[0].all() and arrays[7].all()
    assert 100 < refusals < 400


def shift(targets, sources):
    for key in targets:
        targets[key][:] = sources[key] + 1


def test_views_that_overlap_get_a_specialization_which_then_serves():
    def arguments(overlapping):
        memory = np.arange(2 * COUNT * 30.0).reshape(2 * COUNT, 30)
        targets = {k: memory[k, 20:0:-1] for k in range(COUNT)}
        sources = {k: memory[k if k in overlapping else COUNT + k, :20] for k in range(COUNT)}
        return memory, targets, sources

    compiled = sdfgjit.jit(shift, strict=True)
    for overlapping, specializations in ([], 1), ([3, 9], 2), ([9], 2), ([], 2), ([4], 3):
        (found, *given), (expected, *plain) = arguments(overlapping), arguments(overlapping)
        compiled(*given)
        shift(*plain)
        np.testing.assert_array_equal(found, expected)
        assert len(compiled.signatures) == specializations


def test_an_optimizer_step_over_a_hundred_parameters():
    def step(parameters, gradients, momenta):
        for key in parameters:
            momenta[key] *= 0.5
            momenta[key] += gradients[key]
            parameters[key] -= momenta[key]

    parameters, gradients, momenta = ({f"w{k}": np.full(20, 2.0 * k) for k in range(100)} for _ in range(3))
    sdfgjit.jit(step, strict=True)(parameters, gradients, momenta)
    assert [each[19] for each in parameters.values()] == [-k for k in range(100)]
