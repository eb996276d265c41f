"""A helper that is called from many places becomes a function of the SDFG, and still means what it does in Python."""

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.frontend.interpreter import calls

WEIGHTS = np.linspace(0.0, 1.0, 6)


def vectors(rng):
    return rng.normal(size=6), rng.normal(size=6)


def overlapping(rng):
    whole = rng.normal(size=7)
    return whole[1:], whole[:-1]


def functions_of(compiled, make=vectors):
    member = compiled.specializations_for(*make(np.random.default_rng(0)))[0]
    return member.trace.sdfg.functions


@pytest.fixture
def eagerly(monkeypatch):
    """Has a helper outlined from its second call on."""
    monkeypatch.setattr(calls, "_MOST_COPIED", 0)
    monkeypatch.setattr(calls, "_SMALLEST_OUTLINED", 0)


def blend(a, b):
    return a * 0.5 + b * WEIGHTS


def shift_into(a, b):
    a[1:] = b[:-1] + 1


def bump(a):
    a += 1
    return a


def split(a, k):
    total = a.sum()
    return a - total, total if k > 1 else k


def pick(a, k):
    return a[k] * 2 + a.sum()


def fresh_results(a, b):
    x, y, z = blend(a, b), blend(b * 2, a * 3), blend(a * 4, b * 5)
    y += 1
    return x, y, z, blend(x.astype(np.float32), z)


def aliased_parameters(a, b):
    x, y = a * 1, b * 1
    shift_into(x, y)
    shift_into(y, x)
    shift_into(x, x)
    shift_into(y[::-1], y)
    shift_into(a, b)
    shift_into(b, a)
    return x, y


def returned_parameters(a, b):
    x, y = a * 1, b * 1
    bump(x)
    same, other = bump(x), bump(y)
    same[1:] = x[:-1] * 2
    early = y * 2 + bump(other)
    return x, y, same is x, same, early, bump(a) is a


def tuples_and_choices(a, b):
    results = [split(a, 0), split(b, 1), split(a * b, 2)]
    for k in range(len(a)):
        a, total = split(a * 0.5, k)
        b[k] = total
    return results, a


def raises_after_a_store(a, b):
    a[0] = pick(a, 0) + pick(a * 2, 1)
    return pick(b * 2, int(abs(a[0])) + 6)


def grow(n):
    return n * n * 3 + 1


def outgrows_64_bits_after_a_store(a, b):
    n = grow(grow(int(a[0]) + 1000))
    a += 1
    return grow(grow(n))


def draw(a):
    return a + np.random.rand(6)


def draws(a, b):
    np.random.seed(3)
    return draw(a * 1), draw(b * 1), np.random.rand(), draw(a * b)


def report(a):
    a *= 2
    print(a[0])


def prints(a, b):
    report(a), report(b), report(a)


@pytest.mark.usefixtures("eagerly")
@pytest.mark.parametrize(
    "function", [fresh_results, aliased_parameters, returned_parameters, tuples_and_choices, raises_after_a_store]
)
def test_an_outlined_helper_agrees_with_python(function):
    assert functions_of(agree(function, vectors, overlapping, rtol=1e-12))


@pytest.mark.usefixtures("eagerly")
@pytest.mark.parametrize("function", [outgrows_64_bits_after_a_store, draws, prints])
def test_a_helper_that_may_need_python_agrees_with_it(function):
    agree(function, vectors)


def stacked(folder, result, depth):
    """The top one of helpers that each return `result`, in which `{0}` is the helper below."""
    levels = "".join(f"def h{k + 1}(a, b):\n    return {result.format(f'h{k}')}\n" for k in range(depth))
    path, scope = folder / "helpers.py", {}
    path.write_text("def h0(a, b):\n    return a * 0.5 + b\n" + levels)
    exec(compile(path.read_text(), str(path), "exec"), scope)
    return scope[f"h{depth}"]


def test_a_chain_of_helpers_is_refused_past_its_limit(tmp_path):
    with pytest.raises(sdfgjit.UnsupportedError, match="over 256 calls deep"):
        agree(stacked(tmp_path, "{0}(a, b)", 300), vectors)


def test_a_tree_of_helpers_is_not_inlined_leaf_by_leaf(tmp_path):
    compiled = agree(stacked(tmp_path, "{0}({0}(a, b), b)", 13), vectors, rtol=1e-12)
    assert len(compiled.stats.compilations) == 1
    assert 0 < len(functions_of(compiled)) < 30


@pytest.mark.usefixtures("eagerly")
def test_an_sdfg_for_the_user_has_its_helpers_inlined():
    assert not sdfgjit.jit(fresh_results).to_sdfg(*vectors(np.random.default_rng(0))).functions
