"""A whole random program: a module with a kernel and the maker of its arguments."""

import re
from dataclasses import dataclass
from random import Random

from .expressions import M, N, Scope
from .idioms import IDIOMS
from .statements import CUBE, KINDS, MATRIX, SQUARE

ARRAYS = {
    "A": MATRIX, "B": MATRIX, "C": MATRIX, "S": SQUARE, "T": SQUARE, "P": CUBE, "Q": CUBE,
    "x": (N,), "y": (N,), "u": (M,), "v": (M,),
}  # fmt: skip
ALIASES = [
    "B = A",
    "B = A[::-1]",
    "wide = fill(n + 1, m + 1); A, B = wide[1:, 1:], wide[:-1, :-1]",
    "wide = fill(n, 2 * m); A, B = wide[:, ::2], wide[:, 1::2]",
    "T = S.T",
    "x = S[1]",
    "x = A[:, 0]",
    "u = A[-1]",
    "long = fill(n + 1); x, y = long[1:], long[:-1]",
]
MODULE = """import numpy as np


def kernel({parameters}):
    {body}


def arguments(fill, index, n, m, depth, steps):
    {setup}
    return ({parameters},)
"""


@dataclass(frozen=True)
class Program:
    lines: tuple[str, ...]
    setup: tuple[str, ...]
    sizes_from_shapes: bool

    @property
    def source(self):
        used = set(re.findall(r"\w+", "\n".join(self.lines)))
        sizes = [size for size in ("n", "m", "depth") if size in used]
        head = ["total = 0"] if "total" in used else []
        if self.sizes_from_shapes:
            for size in list(sizes):
                for name, axes in ARRAYS.items():
                    if name in used and size in sizes and size in (names := [axis.size for axis in axes]):
                        head.append(f"{size} = {name}.shape[{names.index(size)}]")
                        sizes.remove(size)
        parameters = [name for name in (*ARRAYS, "index", "steps") if name in used] + sizes
        aliases = [line for line in self.setup if line in ALIASES]
        needed = used.union(re.findall(r"\w+", " ".join(aliases)))
        return MODULE.format(
            parameters=", ".join(parameters or ["n"]),
            body="\n    ".join([*head, *self.lines]),
            setup="\n    ".join(line for line in self.setup if line in aliases or line[0] in needed),
        )

    @property
    def is_fastmath(self):
        return any("# fastmath" in line for line in self.lines)

    @property
    def regroups(self):
        """Whether the compiler may change the order of some additions."""
        return self.is_fastmath or any(re.search(r"@|\bsum\(|\bdot\(", line) for line in self.lines)

    @property
    def nesting(self):
        """The depth of the deepest nest of loops over the sizes."""
        deepest, open_loops = 0, []
        for line in self.lines:
            open_loops = [each for each in open_loops if each < indentation(line)]
            if re.match(r"\s*for . in", line) and "steps" not in line:
                open_loops.append(indentation(line))
            deepest = max(deepest, len(open_loops))
        return deepest


def indentation(line):
    return len(line) - len(line.lstrip())


def generate(seed):
    random = Random(seed)
    names = ["A", "B", "S", "x", "u"] + [name for name in "CTyv" if random.random() < 0.5]
    names += ["P", "Q"] if random.random() < 0.2 else []
    scope = Scope(random, {name: ARRAYS[name] for name in names}, shifting=random.choice([0.05, 0.2, 0.5]))
    lines = []
    kinds = random.choices(list(KINDS), list(KINDS.values()), k=random.choice([1, 1, 2, 2, 3]))
    if seed % 3 == 2:
        kinds[random.randrange(len(kinds))] = random.choices(list(IDIOMS), list(IDIOMS.values()))[0]
    for kind in kinds:
        lines += kind(scope)
    temporaries = [name for name in scope.arrays if name not in ARRAYS]
    results = [name for name in temporaries if random.random() < (0.8 if name == temporaries[-1] else 0.15)]
    results += ["total"] if any("total" in line for line in lines) else []
    lines += [f"return {', '.join(results)}"] if results else []
    oddness = random.choice([0, 0, 0.3])
    setup = [f"{name} = {_filled(axes, random, oddness)}" for name, axes in ARRAYS.items()]
    setup += [random.choice(ALIASES)] if random.random() < 0.2 else []
    return Program(tuple(lines), tuple(setup), random.random() < 0.6)


def _filled(axes, random, oddness):
    sizes = [axis.size for axis in axes]
    plain = f"fill({', '.join(sizes)})"
    if random.random() >= oddness:
        return plain
    spread = f"fill({', '.join(sizes)} * 2)[..., ::2]"
    return random.choice([f"fill({', '.join(sizes[::-1])}).T", f"{plain}[::-1]", spread])
