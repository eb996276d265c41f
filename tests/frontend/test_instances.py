"""Instances that the traced code makes, and the special methods of the user's classes."""

import abc
import dataclasses
import functools
import math
import operator
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree

import sdfgjit


def with_callbacks(function, *arguments):
    """Compare with Python, and give the callbacks."""
    compiled = agree(function, *(lambda rng, each=each: each for each in arguments or [(3,), (0,)]))
    return compiled.explain(*(arguments or [(3,)])[0]).callbacks


def natively(function, *arguments):
    assert not with_callbacks(function, *arguments)


@dataclasses.dataclass
class Vector:
    x: float
    y: float = 0.5

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return type(self)(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __neg__(self):
        return self.__class__(-self.x, -self.y)

    def __abs__(self):
        return math.sqrt(self.x * self.x + self.y * self.y)

    def __iter__(self):
        yield self.y
        yield self.x

    def __lt__(self, other):
        return abs(self) < abs(other)

    @property
    def total(self):
        return self.x + self.y

    @total.setter
    def total(self, value):
        self.y = value - self.x

    @classmethod
    def diagonal(cls, value):
        return cls(value, value)

    @staticmethod
    def half(value):
        return value / 2


@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    low: float
    scale: dataclasses.InitVar[float] = 2.0
    high: float = dataclasses.field(init=False)
    unit: str = dataclasses.field(init=False, default="m")
    marks: list = dataclasses.field(default_factory=list, kw_only=True)

    def __post_init__(self, scale):
        object.__setattr__(self, "high", self.low * scale)


class Model(abc.ABC):
    gain = 0.25

    def __init__(self, n):
        super().__init__()
        self.t = 0.0
        if n > 2:
            self.u = np.ones(4)
        else:
            self.u = np.zeros(4)

    @abc.abstractmethod
    def rate(self): ...

    def step(self):
        self.t += 0.5
        if self.t > 1:
            self.u = self.u + self.rate()
            return 1
        self.u += self.gain
        return 0


class Decay(Model):
    def __init__(self, n, k=0.1):
        super().__init__(n)
        self.k, self.steps = k, 0

    def rate(self):
        return -self.k * self.u

    def step(self):
        self.steps += 1
        return super().step()


def test_values_made_on_every_trip():
    def orbit(n):
        place, speed = Vector(1.0, 0.0), Vector.diagonal(Vector.half(1.0))
        for _ in range(n):
            speed += -place * (0.1 / abs(place))
            place = place + 0.1 * speed
            if speed > place:
                place = np.float64(0.5) * place
        return place, speed.total

    natively(orbit)


def test_an_object_that_a_loop_changes():
    def simulate(n):
        model, count = Decay(n), 0
        same = model
        for _ in range(n):
            count += same.step()
        return model, same, count

    natively(simulate, (5,), (1,), (0,))


def test_an_object_that_each_trip_makes_and_changes():
    def run(n):
        total = 0.0
        for i in range(n):
            point = Vector(0.5 * i)
            for j in range(i):
                point.total = point.total + j
            total += point.y
        return total

    natively(run)


def test_a_store_before_several_returns():
    def bump(point, n):
        point.x = point.x * n + 1
        if n > 1:
            return 1
        return 2

    def run(n):
        point = Vector(n * 0.5)
        return bump(point, n), point

    natively(run)


def test_a_store_in_a_conditional_expression():
    def mark(point):
        point.x = 7.0
        return 1.0

    def run(n):
        point = Vector(0.0)
        return (mark(point) if n % 2 else 2.0), point

    natively(run)


def test_the_forms_of_a_dataclass():
    def run(n):
        first, second = Span(n * 1.0), Span(1.0, scale=n + 0.5, marks=[n])
        return first, second, first.high + second.high, dataclasses.replace(Vector(1.0), y=n)

    natively(run)


def test_a_frozen_instance_refuses_a_store():
    def run(n):
        span = Span(1.0)
        if n:
            span.low = 2.0
        return span.low

    with_callbacks(run)


def test_unpacking_and_hasattr():
    def run(n):
        first, second = point = Vector(1.0) * n
        return first, second, hasattr(point, "x"), hasattr(point, "z"), hasattr(point, "__add__")

    natively(run)


def test_a_function_that_keeps_nothing_still_gets_the_one_object():
    def run(n):
        point = Vector(1.0 * n)
        before, others = id(point), set(map(id, [Vector(2.0), Vector(3.0)]))
        return len({before, id(point)}), before in others

    with_callbacks(run)


def test_a_jitted_helper_of_a_library_is_followed():
    scope = {"__name__": "scipy.helpers", "__file__": zeros.__code__.co_filename, "np": np}
    helper = sdfgjit.jit(type(zeros)(zeros.__code__, scope))
    natively(lambda n: helper(n))


def test_a_namespace():
    def run(n):
        state = SimpleNamespace(b=0, a=1.0)
        for i in range(n):
            state.b += i
        state.c = state.a
        return state

    natively(run)


def test_carried_instances_keep_their_identity():
    def run(n):
        first = previous = present = Vector(1.0)
        for i in range(n):
            previous = present
            if i != 2:
                present = present * 2.0
        return first, previous, present, previous is present, first is present

    natively(run, (0,), (1,), (2,), (3,), (4,))


@pytest.mark.parametrize("changes_original", [False, True])
def test_a_change_shows_in_an_alias_after_a_join(changes_original):
    def run(n):
        original = Vector(1.0)
        chosen = original if n % 2 else Vector(2.0)
        (original if changes_original else chosen).x = 5.0
        return original.x, chosen.x

    with_callbacks(run)


def test_chains_and_cycles():
    def chain(n):
        head = None
        for i in range(n):
            head = SimpleNamespace(value=i, rest=head)
        return head

    def cycle(n):
        node = SimpleNamespace(value=n)
        node.rest = node
        return node

    with_callbacks(chain)
    with_callbacks(cycle)


def test_a_field_that_only_some_paths_set():
    def run(n):
        state = SimpleNamespace()
        if n % 2:
            state.a = 1
        state.b = 2
        state.a = 3
        return state

    with_callbacks(run)


def test_an_instance_that_python_keeps_is_real():
    def run(n):
        kept, point = set(), Decay(n)
        kept.add(point)
        point.t = 4.0
        return kept.pop().t

    assert "Decay" in with_callbacks(run)


def test_only_the_result_that_python_keeps_is_real():
    def run(n):
        trail, place = [], Vector(1.0)
        for _ in range(n):
            place = place * 0.5 + Vector(1.0)
            trail.append(place * 2.0)
            trail[-1].x += 1
        return trail, place

    assert not {"Vector", "type(self)"} & set(with_callbacks(run, (40,), (0,)))


class Member:
    def __init__(self, group):
        group.members = (self,)


def test_an_instance_that_files_itself_and_is_then_kept():
    def run(n):
        kept, found = [], 0
        for _ in range(n):
            group = SimpleNamespace()
            kept.append(Member(group))
            found += group.members[0] is kept[-1]
        return found

    with_callbacks(run, (40,))


class Growing:
    def __init__(self, n):
        self.before = n
        self.power = n * n * n
        self.after = 1

    def __add__(self, other):
        return NotImplemented if self.before * other.before * other.before > 5 else 0

    def __radd__(self, other):
        return "reflected"


class Other(Growing):
    pass


def test_leaving_inside_a_special_method():
    def run(a, n):
        a[0] += 1
        made = Growing(n)
        return made, made + Other(n)

    agree(run, *(lambda rng, n=n: (np.zeros(1), n) for n in (1, 2, 2**40)))


class Overriding(Vector):
    def __radd__(self, other):
        return "derived"


def test_the_order_of_reflection():
    def run(n):
        left, right = Vector(n * 1.0), Overriding(2.0)
        return left + right, right + left, left == right, left != Vector(3.0, 1.0), left == n, left == None  # noqa: E711

    def refused(n):
        return Vector(1.0) + n if n % 2 else 0

    natively(run)
    agree(refused, lambda rng: (1,))


class Grid:
    def __init__(self, n):
        self.cells = np.zeros(n)

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, k):
        return self.cells[k % len(self)]

    def __setitem__(self, k, value):
        self.cells[k % len(self)] = value

    def __contains__(self, value):
        return (self.cells == value).sum()

    def __call__(self, scale):
        return scale * self.cells.sum()

    def __float__(self):
        return float(self.cells.max())

    def __iadd__(self, value):
        self.cells += value
        return self


def fill(grid, n):
    for i in range(n):
        grid[i + 1] += grid[i] + 1
        grid += 0.5
    return (float(grid), grid(2), 1.0 in grid, 9.0 not in grid) if grid else None


def test_container_methods_of_an_instance_that_is_taken_apart():
    natively(lambda n: fill(Grid(n), n))


def test_container_methods_of_an_outside_object():
    compiled = agree(fill, lambda rng: (Grid(3), 4), lambda rng: (Grid(0), 0))
    assert not compiled.explain(Grid(3), 4).callbacks


def test_a_replaced_method_is_noticed(monkeypatch):
    def run(n):
        return (Vector(1.0) * n).total, bool(Vector(1.0))

    compiled = sdfgjit.jit(run, strict=True)
    assert compiled(2) == (3.0, True)
    monkeypatch.setattr(Vector, "__mul__", lambda self, factor: Vector(0.0, factor))
    assert compiled(2) == (2.0, True)
    monkeypatch.setattr(Vector, "__len__", lambda self: 0, raising=False)
    assert compiled(2) == (2.0, False)
    monkeypatch.setattr(Vector, "__setattr__", lambda self, name, x: vars(self).update({name: x + 1}), raising=False)
    assert compiled(2) == run(2)


def passing_through(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@functools.wraps(np.zeros)
def zeros(shape):
    return np.zeros(shape) + 1


def test_wrapped_helpers_are_followed():
    wrapped, total = passing_through(zeros), passing_through(np.sum)
    twice, static = functools.partial(operator.mul, 2), staticmethod(zeros)

    def run(n):
        return twice(total(wrapped(shape=n) + static(n), axis=0))

    natively(run)


def test_a_cached_helper_keeps_its_meaning():
    @functools.lru_cache
    def table(n):
        return np.zeros(n)

    def run(n):
        table(n)[0] += 1
        return table(n)[0]

    compiled = sdfgjit.jit(run, strict=True)
    assert [compiled(2), compiled(2), table.cache_info().misses] == [1, 2, 1]
