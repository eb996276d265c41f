"""Elimination gives the answers of isl and of a plain search, and spares most programs the import of isl."""

import itertools
import os
import random
import subprocess
import sys

import pytest

from sdfgjit.analysis import polyhedra
from sdfgjit.analysis.elimination import Constraint, Junction, is_solvable
from sdfgjit.analysis.polyhedra import System
from sdfgjit.ir.index import as_index, maximum, minimum, symbol

REACH = 3


def drawn_formula(rng, depth=1):
    if depth and rng.random() < 0.25:
        return Junction(
            rng.choice(["and", "or"]), tuple(drawn_formula(rng, depth - 1) for _ in range(rng.randrange(3)))
        )
    terms = tuple((k, rng.choice([1, -1, 1, -1, 2, -2, 3, -5])) for k in range(3) if rng.random() < 0.6)
    return Constraint(terms, rng.randint(-4, 6), rng.choice(["=", ">=", ">="]))


def is_true(formula, point):
    if isinstance(formula, Junction):
        return (all if formula.word == "and" else any)(is_true(part, point) for part in formula.parts)
    total = formula.offset + sum(point[k] * coefficient for k, coefficient in formula.terms)
    return total == 0 if formula.relation == "=" else total >= 0


def test_a_verdict_is_that_of_trying_every_point():
    rng, verdicts = random.Random(0), []
    box = [Constraint(((k, sign),), REACH, ">=") for k in range(3) for sign in (1, -1)]
    points = list(itertools.product(range(-REACH, REACH + 1), repeat=3))
    for _ in range(400):
        formulas = [drawn_formula(rng) for _ in range(rng.randint(1, 4))]
        verdicts.append(is_solvable(box + formulas))
        assert verdicts[-1] in (None, any(all(is_true(each, point) for each in formulas) for point in points)), formulas
    assert verdicts.count(True) > 100 and verdicts.count(False) > 100


def drawn_index(rng, depth=1):
    if depth and rng.random() < 0.4:
        left, right = drawn_index(rng, depth - 1), drawn_index(rng, depth - 1)
        return rng.choice([minimum(left, right), maximum(left, right), left // 3, left % 2, left * symbol("n")])
    terms = (symbol(name) * rng.choice([1, 1, -1, 2]) for name in "ijn" if rng.random() < 0.4)
    return sum(terms, as_index(rng.randint(-3, 3)))


def drawn_system(seed):
    rng, system = random.Random(seed), System()
    for _ in range(rng.randint(2, 6)):
        relation, primed = rng.choice(["<", "<=", "=", "!=", ">=", ">"]), frozenset(rng.choice(["", "", "i"]))
        system.relate(drawn_index(rng), relation, drawn_index(rng), primed)
    return system


def test_systems_with_functions_get_the_answers_of_isl(monkeypatch):
    own = [drawn_system(seed).is_empty() for seed in range(300)]
    monkeypatch.setattr(polyhedra, "_is_solvable", lambda formulas, functions: None)
    assert own == [drawn_system(seed).is_empty() for seed in range(300)] and 30 < sum(own) < 270


@pytest.mark.parametrize(("primed", "is_empty"), [("", True), ("n", True), ("i", False)])
def test_a_primed_symbol_has_a_value_of_its_own(primed, is_empty):
    system = System()
    system.relate(symbol("i") // 2, "<", symbol("i") // 2, frozenset(primed))
    assert system.is_empty() == is_empty


def test_a_stencil_in_a_time_loop_does_not_import_isl(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy, sdfgjit\n"
        "def f(a, b, steps):\n"
        "    for _ in range(steps):\n"
        "        b[1:-1] = a[2:] + a[:-2]\n"
        "        a[1:-1] = b[2:] - b[:-2]\n"
        "print(sdfgjit.jit(f).to_sdfg(numpy.ones(90), numpy.ones(90), 20), 'islpy' in sys.modules)\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True, env=environment)
    assert "loop wave" in done.stdout and done.stdout.endswith(" False\n")
