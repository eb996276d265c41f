"""Random programs in the wider language: objects, containers, closures, recursion and callbacks among the arrays.

Every number is a small integer, whatever its type, so no order of operations changes a result.
"""

from random import Random

from .programs import Program
from .statements import block

MODULE = """import itertools
from collections import namedtuple
from functools import partial, reduce

import numpy as np

Pair = namedtuple("Pair", "a s")
G = 1
hidden = eval("lambda function: lambda *args: function(*args)")


class Box:
    def __init__(self, a, s):
        self.a, self.s = a, s

    @property
    def twice(self):
        return self.s * 2 % 7

    def bump(self, by=1):
        self.s = (self.s + by) % 7
        self.a[0] = self.s
        return self.a


def mix(a, s=2, *more, scale=1):
    for each in more:
        s = s + each
    return (a * s * scale) % 7


def descend(a, k):
    if k <= 0:
        return a
    a[1] = k
    return descend(a[::-1] if k % 2 else (a + 1) % 7, k - 1)


@hidden
def meddle(box, k):
    global G
    G = (G + 1) % 5
    box.s = (box.s + k) % 7
    box.a[-1] = G
    return [1, 2.0, np.float32(3), np.int64(4)][G % 4]


def kernel(x, y, box, rng, n):
    global G
    u, s, t, kept, table = x.copy(), 0, 1.0, [y * 1], {{"a": x, "s": 2}}
    {body}
    return u, s, t, kept, table, box.a, box.s, G, rng.integers(99)


def arguments(rng, n, dtype, is_aliased):
    global G
    G = 1
    x, y, z = (rng.integers(0, 7, n).astype(dtype) for _ in range(3))
    return x, x[::-1] if is_aliased else y, Box(x if is_aliased else z, 3), rng, n
"""

# $A is an array, $S a number, $I an index, $N a named array and $V a named number.
NAMED_ARRAYS = ["x", "y", "u", "u", "box.a", "kept[-1]", "kept[0]", 'table["a"]']
NAMED_NUMBERS = ["s", "t", "s", "box.s", 'table["s"]', "G"]
ARRAYS = """($A + $A) % 7; ($A * $S) % 7; $A[::-1]; $A.copy(); np.roll($A, $I); np.where($A > $S, $A, $S); np.sort($A)
np.real_if_close($A); mix($A, $S); mix($A, 1, $S, scale=2); partial(mix, s=$S)($A); descend($A, $I); box.bump($S)
Pair($A, $S).a; ($A if $S > 2 else $A); [$A, $A][$I % 2]; np.cumsum($A) % 7; (lambda z: (z + $S) % 7)($A)
np.array([(z + $S) % 7 for z in $A]); reduce(np.maximum, [$A, $A]); rng.integers(0, 7, n); Box($A, $S).bump()
np.concatenate([$A[:2], $A[2:]]); np.clip($A, 1, 5); np.fft.ifftshift($A); sum(z for z in ($A, $A)) % 7"""
NUMBERS = """($S + $S) % 7; ($S * $S) % 7; $A[$I]; $A.max(); $A.sum() % 7; int($S); float($S); max($S, $S); box.twice
meddle(box, $I); len(kept) % 7; ($S if $S < $S else $S); rng.integers(7); (1, 2.0, $S)[$I % 3]; np.median($A[:3])
sum(z for z in $A if z > $S) % 7; sum(map(abs, $A)) % 7; table.get($I, 0); sorted($A)[0]; np.argmax($A) % 7"""
SIMPLE = """u = $A; u = $A; s = $S; t = $S; $V = $S; $V = $S; $N[:] = $A; $N[$I] = $S; $N[1:] = $A[:-1]; $N[$N > 3] = $S
kept.append($A); kept[-1] = $A; table["a"] = $A; table[$I] = $S; box.a = $A; u, x = x, u; s, t = t, $S; $N.sort()
rng.shuffle($N); u, s = Pair($A, $S); meddle(box, $I); np.minimum($A, $A, out=$N); s, *rest = $S, $S, $S"""
LOOPS = """for i in range(n); for i in range(3); for i, t in enumerate($A); for s, t in zip($A, $A); for u in ($A, $A)
for i, j in np.ndindex(2, n - 3); for i in reversed(range(n)); for u in kept[:2]
for i, j in itertools.product((0, 1), range(2))"""


class LanguageProgram(Program):
    @property
    def source(self):
        return MODULE.format(body="\n    ".join(self.lines))


def generate(seed):
    random = Random(seed)
    lines = [line for _ in range(random.randint(1, 4)) for line in _statement(random, 0, False)]
    return LanguageProgram(tuple(lines), (), False)


def _statement(random, depth, is_in_loop):
    def body(is_loop=is_in_loop):
        return [line for _ in range(random.randint(1, 3)) for line in _statement(random, depth + 1, is_loop)]

    def filled(template):
        return _filled(random, template, 0)

    kinds = {"simple": 8, "loop": 3, "if": 2, "try": 0.3, "closure": 0.4} if depth < 2 else {"simple": 8}
    kinds |= {"jump": 1} if is_in_loop else {}
    match random.choices(list(kinds), list(kinds.values()))[0]:
        case "loop":
            return block(filled(_one_of(random, LOOPS)), *body(True))
        case "if":
            return block(filled("if $S > $S"), *body()) + block("else", *body()) * (random.random() < 0.4)
        case "try":
            return block("try", filled("s = $A[$I + 3]"), filled("u = $A")) + block(
                "except IndexError", filled("t = $S")
            )
        case "closure":
            return [*block("def inner(z)", filled("$N[0] = z"), filled("return $A")), filled("u = inner($S)")]
        case "jump":
            return block(filled("if $S > 3"), random.choice(["break", "continue", "return u, s, kept"]))
    return [filled(_one_of(random, SIMPLE))]


def _one_of(random, templates):
    return random.choice(templates.replace("\n", "; ").split("; "))


def _filled(random, template, depth):
    def part(kind):
        is_plain = random.random() < 0.45 + 0.3 * depth
        if kind == "I":
            return random.choice(["0", "1", "-1", "3", f"(int({part('V')}) % 4)"])
        if kind == "N" or (kind == "A" and is_plain):
            return random.choice(NAMED_ARRAYS)
        if kind == "V" or (kind == "S" and is_plain):
            return random.choice(NAMED_NUMBERS + ["1", "2.0"] * (kind == "S"))
        return f"({_filled(random, _one_of(random, ARRAYS if kind == 'A' else NUMBERS), depth + 1)})"

    first, *rest = template.split("$")
    return first + "".join(part(piece[0]) + piece[1:] for piece in rest)
