"""A jitted function among other decorators, in other processes, and with arguments that only look like arrays."""

import copy
import functools
import inspect
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import sdfgjit

strict = sdfgjit.jit(strict=True)


def plus_one(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


def scale(x, factor: float = 2):
    """A multiple of x."""
    return x * factor


def either_order(decorator, function):
    return strict(decorator(function)), decorator(strict(function))


@dataclass(frozen=True)
class Circle:
    radius: float
    SIDES = 1

    @strict
    def area(self, turns=1):
        """Roughly."""
        return 3 * self.radius**2 * turns

    static_a, static_b = either_order(staticmethod, scale)
    class_a, class_b = either_order(classmethod, lambda cls, x: cls.SIDES + x)
    property_a, property_b = either_order(property, lambda self: 2 * self.radius)

    @strict
    def everything(self):
        statics, classes = self.static_a(1) + Circle.static_b(1), self.class_a(1) + Circle.class_b(1)
        return self.area() + statics + classes + self.property_a + self.property_b


def test_methods_under_other_decorators():
    circle = Circle(2.0)
    assert [circle.static_a(4), Circle.static_b(4), Circle.class_a(4), circle.class_b(4)] == [8, 8, 5, 5]
    assert [circle.property_a, circle.property_b, circle.everything()] == [4, 4, 28]
    assert Circle.static_a.signatures and Circle.class_a.signatures and Circle.property_a.fget.signatures


def test_a_wrapper_is_never_skipped():
    for wrapped in either_order(plus_one, scale):
        assert wrapped(3, factor=5) == strict(lambda f: f(3, factor=5))(wrapped) == strict(wrapped)(3, 5) == 16


def test_partial_functions_and_bound_methods():
    for tripled in either_order(lambda f: functools.partial(f, factor=3), scale):
        assert tripled(2) == 6 and tripled.func.signatures
    assert strict(Circle(1.0).area)(2) == 6


def test_a_cache_goes_on_top():
    cached = functools.lru_cache(strict(scale))
    assert (cached(2), cached(2), cached.cache_info().hits, len(cached.__wrapped__.signatures)) == (4, 4, 1, 1)
    with pytest.raises(TypeError, match="put @jit below that decorator"):
        strict(functools.lru_cache(scale))


@pytest.mark.parametrize("decorator", [strict, sdfgjit.njit("f8(f8, f8)")])
def test_names_docstrings_and_signatures_are_kept(decorator):
    def looks(function):
        return (
            function.__name__,
            function.__qualname__,
            function.__module__,
            function.__doc__,
            inspect.signature(function),
        )

    assert looks(decorator(scale)) == looks(scale)
    assert looks(Circle(1.0).area) == looks(Circle.area.py_func.__get__(Circle(1.0)))


def test_copies_are_the_function_itself():
    local = strict(lambda x: x)
    assert copy.copy(local) is local and copy.deepcopy([local])[0] is local
    assert copy.deepcopy(Circle(2.0).area)() == 12


def test_cloudpickle_takes_a_used_local_function_and_its_wrapper():
    offset = 10
    shifted = sdfgjit.njit("f8(f8)", strict=True)(lambda x: x + offset)
    shifted(1)
    clone, wrapper = pickle.loads(cloudpickle.dumps((shifted, plus_one(shifted))))
    assert (repr(clone(1)), wrapper(1), len(clone.signatures)) == ("11.0", 12, 1)


POOLS = """
import multiprocessing, sdfgjit
from dataclasses import dataclass

@sdfgjit.jit(strict=True)
def decorated(x):
    return x + 1

def slow(x):
    return x + 2

fast = sdfgjit.jit(slow, strict=True)

@dataclass
class Model:
    shift: int

    @sdfgjit.jit(strict=True)
    def method(self, x):
        return x + self.shift

    @sdfgjit.jit(strict=True)
    @staticmethod
    def static(x):
        return x + 4

def count_specializations(function):
    return len(function.signatures)

if __name__ == "__main__":
    decorated(0)
    for start in ("fork", "spawn"):
        with multiprocessing.get_context(start).Pool(1) as pool:
            print(*(pool.apply(f, [10]) for f in (decorated, fast, Model(3).method, Model.static)))
            print(pool.apply(count_specializations, [fast]))
"""


def test_pools_of_processes(tmp_path):
    (script := tmp_path / "pools.py").write_text(POOLS, encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(Path(sdfgjit.__file__).parent.parent)}
    output = subprocess.check_output([sys.executable, script], env=environment, text=True, timeout=120)
    assert output == "11 12 13 14\n1\n" * 2


def arithmetic(a, b):
    a += 1
    return a * b, (a + b).sum(), np.mean(a), a[1:]


@pytest.mark.filterwarnings("ignore::sdfgjit.FallbackWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda a: np.ma.masked_greater(a, 2),
        np.matrix,
        lambda a: pd.Series(a.ravel(), index=a.ravel()[::-1].astype(int)),
        lambda a: pd.DataFrame(np.where(a == 1, np.nan, a)),
    ],
    ids=["masked", "matrix", "series", "frame"],
)
def test_array_likes_keep_their_own_meaning(make):
    def outcome(function):
        a, b = np.arange(4.0).reshape(2, 2), np.arange(4.0)[::-1].reshape(2, 2)
        function(a.copy(), b)
        a, b = make(a), make(b)
        return [(type(value), repr(value)) for value in (*function(a, b), a)]

    assert outcome(sdfgjit.jit(arithmetic)) == outcome(arithmetic)
    assert outcome(sdfgjit.jit(lambda *pair: arithmetic(*pair))) == outcome(arithmetic)
