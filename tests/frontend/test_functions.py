"""Helpers, closures, generators and containers."""

import linecache
from collections import namedtuple
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pytest
from agreement import agree

import sdfgjit

Bounds = namedtuple("Bounds", "low high", defaults=[1.0])
Axis = IntEnum("Axis", "X Y")
SCALE = 3.0
halve, double, curried = lambda x: x / 2, lambda x: x * 2, lambda x: lambda y: x - y


def vector(n):
    return lambda rng: (rng.normal(size=n),)


def clear_until(a, limit):
    for i in range(len(a)):
        if a[i] > limit:
            return i
        a[i] = 0
    return None


def helper_returns_early(a):
    stop = clear_until(a, 0.5)
    return -1 if stop is None else stop + 1


def bump(a):
    a += 1
    return a


def operands_are_read_in_order(a):
    b = a * 2 + bump(a) + a
    a[a > 1] += bump(a)[0]
    return b, (a + 1, np.negative(a, a), a + 1)


def weighted(x, /, y=2.0, *rest, scale=SCALE, **options):
    return (x + y + len(rest)) * scale + options.get("shift", 0)


def every_kind_of_parameter(a):
    return weighted(a), weighted(a, 1, 2, 3, scale=a), weighted(*(a, a), **{"shift": 1, "x": 2})


def closure_sees_later_values(a):
    def scaled(x):
        return x * factor

    factor = 1
    for i in range(len(a)):
        if a[i] > 0:
            factor = a[i]
        a[i] = scaled(a[i])
    return scaled(2)


def late_and_early_binding(a):
    late = [lambda x: x + k for k in range(3)]  # noqa: B023
    lazy = tuple(lambda x: x + k for k in range(3))  # noqa: B023
    early = [lambda x, k=k: x + k for k in range(3)]
    return [f(a) for f in (*late, *lazy, *early)]


def make_shift(a):
    shift = 0
    if a[0] > 0:
        shift = a[0]
    return lambda x: x + shift


def closure_outlives_its_maker(a):
    return make_shift(a)(a)


def lambdas_on_one_line(a):
    return halve(a), double(a), curried(a)(1)


def function_depends_on_the_path(a):
    f = np.abs if a[-1] > 0 else double
    return f(a)


def generator_reads_later_values(a):
    k = 1.0
    pairs = enumerate(x * k for x in a)
    total = 0.0
    for i, x in pairs:
        total += i * x
        k += 1
    return total


def generators_that_are_used_up(a):
    return sum(x * x for x in a), sum(a[i] * j for i in range(3) for j in range(3) if i != j)


def power(a, n):
    return a if n == 1 else a * power(a, n - 1)


def recursion_of_known_depth(a):
    return power(a, 4)


def starred_targets(a):
    first, *middle, last = a[0], a + 1, a * 2, len(a)
    *nothing, n = a.shape
    return first, middle, last, nothing, n


def dict_views_follow_the_dict(a):
    fields = {name: a * k for k, name in enumerate("uv")}
    values, total = fields.values(), 0
    for name, field in fields.items():
        fields["v"] = field + len(name)
        total = total + field
    return total, list(values), len(values), "u" in fields.keys(), "w" in {"u", "v"}  # noqa: SIM118


def list_holds_numbers_of_either_type(a):
    found = []
    for k in range(2):
        found.append(a[k] if a[k] > 0 else 0)
    found[0] = None if a[2] > 0 else 1
    return found


def named_tuples(a):
    bounds = Bounds(a - 1)
    for x in a:
        bounds = Bounds(high=max(bounds.high, x), low=bounds.low * 2)
    return bounds


def list_is_extended_in_place(a):
    parts = alias = [a]
    parts += (a * 2,)
    a[:] = 0
    return alias


def imports_inside(a):
    import math
    from operator import __name__ as name

    import numpy.linalg as la

    return math.sqrt(len(a)), name, la.__name__


def reads_a_declared_global(a):
    global SCALE
    return a * SCALE


@pytest.mark.parametrize(
    "function",
    [
        helper_returns_early,
        operands_are_read_in_order,
        every_kind_of_parameter,
        closure_sees_later_values,
        late_and_early_binding,
        closure_outlives_its_maker,
        lambdas_on_one_line,
        function_depends_on_the_path,
        generator_reads_later_values,
        generators_that_are_used_up,
        recursion_of_known_depth,
        starred_targets,
        dict_views_follow_the_dict,
        list_holds_numbers_of_either_type,
        named_tuples,
        list_is_extended_in_place,
        imports_inside,
        reads_a_declared_global,
    ],
)
def test_compiles(function):
    agree(function, vector(9), lambda rng: (-rng.random(4),))


def list_grows_in_its_last_trip(a):
    work = [a]
    for x in work:
        if len(work) < 3:
            work.append(x * 2)
    return work


def list_grows_in_a_loop(a):
    found = []
    k = 0
    while k < len(a):
        found.append(a[k])
        k += 1
    return found


def positives_or_none(a):
    if a[-1] > 0:
        return [a[-1] * 2]
    return None


def result_is_a_list_on_one_path(a):
    return positives_or_none(a) is None


def tuple_holds_a_list_on_one_path(a):
    pair = (0, None)
    if a[-1] > 0:
        pair = (1, [a * 2])
    return pair[1] is None


def filtered_generator_sees_stores(a):
    for x in (a[i] for i in range(3) if i != 1):
        a[2] = x + 1


def inner_generator(a):
    def never_started():
        a[0] = 1
        return
        yield

    never_started()


def counts_through_nonlocal(a):
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    count()
    return calls


def one_list_twice(a):
    shared = [a]
    return shared, shared


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def wide_recursion(a):
    return fibonacci(20)


def refine(a, levels):
    for _ in (1, 2, 3, 4, 5, 6):
        a = a + a[::-1] - a.mean()
    return refine(0.25 * a, levels - 1) if levels else a


def large_recursion(a):
    return refine(a, 20)


class Point(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


def tuple_with_its_own_operator(a):
    return Point(a[0], 1.0) + Point(a[1], 2.0)


def updates_a_field_of_a_tuple(a):
    bounds = Bounds(a)
    bounds.low += 1


def counts_with_an_enum(a):
    if a[-1] > -100:
        for i in range(Axis.Y):
            a[i] = 0


def prints(a):
    a += 1
    print(a[0])


@pytest.mark.parametrize(
    "function",
    [
        list_grows_in_its_last_trip,
        list_grows_in_a_loop,
        result_is_a_list_on_one_path,
        tuple_holds_a_list_on_one_path,
        filtered_generator_sees_stores,
        counts_through_nonlocal,
        one_list_twice,
        wide_recursion,
        tuple_with_its_own_operator,
        updates_a_field_of_a_tuple,
        counts_with_an_enum,
        prints,
        inner_generator,
    ],
)
def test_needs_pythons_help(function):
    agree(function, vector(5), vector(5))


def test_a_large_recursion_compiles():
    agree(large_recursion, vector(5), rtol=1e-12)


def test_generators_and_coroutines_are_refused():
    def generator(a):
        return a
        yield

    async def coroutine(a):
        return a

    for function in (generator, coroutine):
        with pytest.raises(sdfgjit.UnsupportedError, match="a generator or a coroutine"):
            sdfgjit.jit(function, strict=True)(1.0)


def test_a_function_without_source_is_refused(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<another input>", (1, None, ["lambda y: y + 1\n"], "<another input>"))
    with pytest.raises(sdfgjit.UnsupportedError, match="not available"):
        sdfgjit.jit(eval("lambda unheard_of: unheard_of"), strict=True)(1.0)


def test_source_that_was_edited_after_import_is_not_trusted(tmp_path):
    path, scope = tmp_path / "edited.py", {}
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), scope)
    path.write_text("def f(x):\n    return x + 2\n")
    with pytest.warns(sdfgjit.FallbackWarning, match="does not match"):
        assert sdfgjit.jit(scope["f"])(1) == 2


def test_assertions(tmp_path):
    # In a file of its own, because pytest rewrites the assertions of this one.
    path, scope = tmp_path / "asserting.py", {}
    path.write_text("def f(a):\n    assert a[0] > 0, f'{a[0]} is not positive'\n    return a[0]\n")
    exec(compile(path.read_text(), str(path), "exec"), scope)
    with pytest.raises(AssertionError, match=r"^-2 is not positive"):
        agree(scope["f"], vector(2))(np.array([-2]))
