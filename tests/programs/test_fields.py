"""Whole programs give Python's results, and call back only for what is listed here."""

import numpy as np
import pytest
from agreement import agree
from programs import field_life as life
from programs import field_physics as physics
from programs import field_society as society

# The start of each callback's name.
CALLBACKS = {
    physics.ising: "np.random.default_rng; rng.random; magnetisation.append; np.mean; np.std",
    physics.quantum_circuit: "",
    physics.finite_elements: "rows.app; columns.app; entries.app; sparse; sparse; stiff; stiff; spsolve; stiff",
    physics.ray_tracer: "",
    physics.debye_heat_capacity: "",
    physics.kalman_smoother: "try; np.linalg.slogdet; filt; filt; filt; rev; for; smooth; smooth; np.vstack",
    life.gillespie: "np.random.seed; log.debug; np.random.exp; np.random.rand; times.append; states.append; np.array",
    life.align: "len; the loop; first[; second[",
    life.spiking_network: "Izhikevich; super",
    life.baum_welch: "",
    life.forest_patches: "the loop; Counter; Counter; sorted",
    society.savings_problem: "warnings.warn",
    society.shortest_routes: "the loop; set; the loop; len",
    society.bayesian_regression: "optimize; optimize; rng.normal; rng.uniform; np.quantile; special.expit; f-string",
    society.regression_tree: "np.argsort; best[0]",
    society.sudoku: "filter; for",
}


@pytest.mark.parametrize("program", CALLBACKS, ids=lambda program: program.__name__)
def test_a_program_runs_as_it_is_written(program):
    arguments = program.__globals__[f"{program.__name__}_arguments"]
    compiled = agree(program, lambda rng: arguments(rng, 1), lambda rng: arguments(rng, 3), rtol=1e-9)
    found = compiled.explain(*arguments(np.random.default_rng(0), 3)).callbacks
    expected = list(filter(None, CALLBACKS[program].split("; ")))
    assert len(found) == len(expected) and all(map(str.startswith, found, expected)), found
