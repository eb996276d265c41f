"""Generators and `match`, which are traced as plainer statements; and statements that only Python can run."""

import dataclasses

import numpy as np
import pytest
from agreement import agree


def numbers(rng):
    return (rng.integers(0, 5, 30),)


def neighbours(i, n, reach=1):
    if i >= reach:
        yield i - reach
    if i + reach >= n:
        return
    yield i + reach


def pairs(n):
    for i in range(n):
        for j in neighbours(i, n):
            yield i, j
        yield from ((i, i),)


def over_neighbours(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        for j in neighbours(i, n=len(a)):
            out[i] += a[j]
    return out


def leaves_a_generator(a):
    total = 0
    for limit in (40, 4000):
        for i, j in pairs(len(a)):
            if a[i] == 2:
                continue
            total += a[i] * a[j]
            if total > limit:
                break
        else:
            total = -total
    return total, i, j


def folds_generators(a):
    total = 0
    for i in range(len(a)):
        total += sum(neighbours(i, len(a))) + max(a[j] for j in neighbours(i, len(a)))
        total += any(a[j] > 3 for j in neighbours(i, len(a), 2))
    return total


class Ring:
    def __init__(self, size):
        self.size = size

    def around(self, i):
        yield (i + 1) % self.size
        yield (i - 1) % self.size

    def smooth(self, a):
        return [sum(a[j] for j in self.around(i)) for i in range(2)], list(self.around(0))


def test_a_generator_that_is_used_up_at_once_needs_no_python():
    assert "callback" not in str(agree(folds_generators, numbers).to_sdfg(np.arange(30)))
    agree(Ring.smooth, lambda rng: (Ring(30), *numbers(rng)))


def outgrows_a_generator(a):
    product = 1
    for i, j in pairs(len(a)):
        a[i] += 1
        product *= int(a[j]) + 1000
    return product


def matching(a):
    total = 0
    for i in range(len(a)):
        match int(a[i]), i % 2:
            case 0, 0:
                continue
            case (1 | 2, parity) if parity:
                total += 10
            case (3, _):
                total *= 2
            case other, _:
                total += other
    return total


def chosen_function(a):
    total = 0
    for value in a:
        if value > 2:
            change = lambda x: x + 1  # noqa: E731
        else:
            change = lambda x: x * 2  # noqa: E731
        total = change(total) % 1000
    return total


def chosen_range_and_slice(a):
    total = 0
    for shift in a - 2:
        if shift >= 0:
            places, part = range(len(a) - shift), slice(shift, None)
        else:
            places, part = range(len(a) - 1, -shift, -2), slice(1, shift)
        for i in places:
            total += a[i] * a[i + shift]
        total += a[part].sum()
    return total, places, part


@pytest.mark.parametrize(
    "function", [over_neighbours, leaves_a_generator, matching, chosen_function, chosen_range_and_slice]
)
def test_it_needs_no_python(function):
    compiled = agree(function, numbers)
    assert "callback" not in str(compiled.to_sdfg(np.arange(30)))


def test_compiled_code_can_be_left_in_mid_generator():
    agree(outgrows_a_generator, numbers, numbers)


def with_a_class(a):
    scale = 3

    @dataclasses.dataclass
    class Total:
        value: int = scale

    total = 0
    for value in a:
        total += int(value)
    return repr(Total(total))


def matching_a_mapping(a):
    match {"size": len(a)}:
        case {"size": size}:
            for i in range(size):
                a[i] += i
    return size


def with_a_walrus(a):
    total = 0
    for i in range(3):
        if i and (last := i * 2) > 2:
            total += last
        for value in a:
            total += value
    total += sum(last := value for value in a if value > 1)
    return total, last


@pytest.mark.parametrize("function", [with_a_class, matching_a_mapping, with_a_walrus])
def test_an_obstacle_leaves_the_rest_compiled(function):
    agree(function, numbers, numbers)
