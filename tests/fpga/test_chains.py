"""Random chains of stencils, at the largest size that their FIFOs are built for. FUZZ_SEEDS=100:300 runs more."""

import os
from random import Random

import pytest

from tests.fpga.running import floats, simulate
from tests.fuzz.checking import imported

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:4").split(":")))


def chain(random, rank):
    """Each field is smaller than the arguments by its margins, and is made of shifted parts of earlier ones."""
    margins, lines = {"a": (0,) * rank, "b": (0,) * rank}, ["def chain(a, b):"]

    def part(name, wanted):
        spare = [total - own for total, own in zip(wanted, margins[name], strict=True)]
        starts = [random.randint(0, each) for each in spare]
        return f"{name}[{', '.join(f'{k}:{k - n or None}' for k, n in zip(starts, spare, strict=True))}]"

    for number in range(random.randint(2, 5)):
        inputs = [list(margins)[-1], *random.choices(list(margins), k=random.randint(1, 4))]
        wanted = tuple(max(each) + random.choice((0, 1, 2)) for each in zip(*map(margins.get, inputs), strict=True))
        lines.append(f"    f{number} = " + " - 0.5 * ".join(part(name, wanted) for name in inputs))
        margins[f"f{number}"] = wanted
    if random.random() < 0.5:
        lines.append(f"    {part('a', wanted)} = f{number}")
    lines.append(f"    return f{random.randint(0, number)}, f{number}.max()")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_neither_deadlocks_nor_overtakes_its_reader(seed, tmp_path):
    random = Random(seed)
    shape = random.choice([(500,), (17, 208), (17, 208), (13, 14, 48)])
    print(source := chain(random, len(shape)))
    options = {"vector_width": 1 << seed % 4, "longest_row": shape[-1], "largest_plane": 14 * 48}
    smaller = tuple(extent - 1 for extent in shape)
    simulate(imported(source, tmp_path).chain, floats(shape, shape), floats(smaller, smaller), **options)
