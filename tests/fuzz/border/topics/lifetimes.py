"""Statements that make, pass on and drop objects with finalizers, and count the deaths as they go."""

from ...statements import block
from ..writing import function

DEFINITIONS = {
    "deaths": "deaths = []",
    "Mortal": "class Mortal:\n    def __del__(self):\n        deaths.append(1)",
    "Owner": "class Owner:\n    def __init__(self):\n        self.member = Mortal()",
    "started": """def tidy():
    try:
        yield from range(5)
    finally:
        deaths.append(1)
def started():
    next(generator := tidy())
    return generator""",
}
NAMES = "first", "second"
MAKERS = "Mortal()", "opaque(Mortal)", "Owner()", "[Mortal()]", "(Mortal(), n)", "opaque(started)"
COUNT = "s = (3 * s + len(deaths)) % 1009"


def objects_that_die(writer):
    return [*(f"{name} = None" for name in NAMES if writer.chance(0.7)), *_steps(writer, 2), COUNT]


def _steps(writer, depth):
    return [line for _ in range(writer.pick([1, 2, 3])) for line in _step(writer, depth)]


def _step(writer, depth):
    name, other = writer.random.sample(NAMES, 2)
    made = writer.pick(MAKERS)
    if depth and writer.chance(0.4):
        return writer.pick([_branch, _loop, _helper])(writer, depth - 1)
    lines = writer.pick(
        [
            [f"{name} = {made}"],
            [f"{name} = {made}"],
            [f"{name} = None"],
            [f"{name} = {made}", f"{other} = {name}"],
            [f"{name} = {made}", COUNT, f"del {name}"],
            [f"{name}, {other} = {made}, n"],
            [made],
            [f"s += opaque(bool, {made}) + len(deaths)"],
            ["s += next(opaque(started)) + len(deaths)"],
            block("for item in opaque(started)", "if item > n: break"),
            ["s += np.arange(10_000.0).sum() > n"],
        ]
    )
    return [*lines, writer.pick([COUNT, COUNT, "print(len(deaths))", "s += opaque(len, deaths)"])]


def _branch(writer, depth):
    return block(f"if n > {writer.pick('123')}", *_steps(writer, depth))


def _loop(writer, depth):
    leaving = [f"if s % 4 == 1: {writer.pick(['break', 'continue'])}"] if writer.chance(0.3) else []
    return block(f"for i in range({writer.pick('n3')})", *_steps(writer, depth), *leaving)


def _helper(writer, depth):
    body = [*_steps(writer, depth), "return s"]
    name = f"holding{len(writer.definitions)}"
    writer.definitions += function(f"def {name}(n, s, first)", body)
    return [f"s = {name}(n, s, {writer.pick([*MAKERS, 'None'])}) + len(deaths)"]


KINDS = {objects_that_die: 2}
