"""Statements that make, alias, change and compare instances, and loops that update attributes, globals and cells."""

from ...statements import block

DEFINITIONS = {
    "Pair": """import dataclasses
@dataclasses.dataclass
class Pair:
    x: int
    y: float = 0.5
    def __add__(self, other):
        if not isinstance(other, Pair):
            return NotImplemented
        return Pair((self.x + other.x) % 97, self.y + other.y)
    def __rmul__(self, factor):
        return type(self)(self.x * factor % 89, self.y)
    def __isub__(self, step):
        self.x -= step
        return self
    def __getitem__(self, k):
        return (self.x, 12 // (self.x % 7))[k]
    def __bool__(self):
        return self.x % 2 == 1
    def bump(self, k):
        self.x += k
        if self.x > 5:
            self.y = self.y * 0.5
            return 1
        return 0
class Triple(Pair):
    def __init__(self, x):
        super().__init__(x)
        self.z = np.full(2, 1.0 * x)
    def __radd__(self, other):
        return other
    def bump(self, k):
        self.z += k
        return super().bump(k) + 2""",
    "clock": "import types\nclock = types.SimpleNamespace(t=0, u=np.zeros(2))",
    "ticks": "ticks = 0\ndef tick(k):\n    global ticks\n    ticks = (ticks + k) % 101\n    return ticks",
}
NAMES = "left", "right"
MAKERS = "Pair(n)", "Pair(s % 5, 1.5)", "Pair(y=2.0, x=3)", "Triple(n)"
SHOWN = "s = (3 * s + left.x + 5 * right.x + int(left.y + right.y) + (left is right)) % 1009"


def instances_in_use(writer):
    start = ["s = int(s)", *(f"{name} = {writer.pick(MAKERS)}" for name in NAMES)]
    end = [SHOWN, "if n == 4: return left, right, s"] if writer.chance(0.6) else [SHOWN]
    return [*start, *_steps(writer, 2, _on_instances), *end]


def state_in_a_loop(writer):
    inner = ["own = 1", *block("def grow(k)", "nonlocal own", "own = own * 3 % 53 + k", "return own")]
    loop = block(f"for j in range({writer.pick('n4')})", *_steps(writer, 1, _on_state))
    return [*inner, *loop, "s += clock.t + ticks + own + clock.u[0]", "print(vars(clock), tick(0))"]


def _steps(writer, depth, simple):
    return [line for _ in range(writer.pick([1, 2, 3])) for line in _step(writer, depth, simple)]


def _step(writer, depth, simple):
    if not depth or writer.chance(0.55):
        return simple(writer)
    body = _steps(writer, depth - 1, simple)
    if writer.chance(0.5):
        return block(f"if (n + s) % 3 > {writer.pick('01')}", *body)
    leaving = [f"if s % 4 == 1: {writer.pick(['break', 'continue'])}"] if writer.chance(0.3) else []
    return block(f"for i in range({writer.pick('n3')})", *body, *leaving)


def _on_instances(writer):
    name, other = writer.random.sample(NAMES, 2)
    choices = [
        f"{name} = {writer.pick(MAKERS)}",
        f"{name} = {other}",
        f"{name}, {other} = {other}, {name}",
        f"{name} = {name} + {other}",
        f"{name} += 2 * {other}",
        f"{name} = {name} if {other} else {other}",
        f"{name} -= n",
        f"{name}.x = s % 11",
        f"s += {name}.bump(n)",
        f"s += {name}[1]",
        f"s += {name} == {other}",
        f"s += ({name}.x + 2**62) * 4 % 7",
        f"s += opaque(getattr, {name}, 'x')",
        f"s += int({writer.effect()})",
        SHOWN,
    ]
    return [writer.pick(choices)]


def _on_state(writer):
    choices = [
        "clock.t = (clock.t + n) % 103",
        "clock.t += 1",
        "clock.u = clock.u * 0.5 + clock.t",
        "clock.u[0] = j",
        "clock.last = j",
        "s += tick(j)",
        "s += grow(j)",
        "s += 12 // (clock.t % 9)",
        "s += (clock.t % 2 + 1) * 2**62 % 5",
        "if j == 2: print(vars(clock), ticks)",
        "if j == 1: s += opaque(tick, 3)",
        "if j == 3: return s",
        writer.change("j"),
    ]
    return [writer.pick(choices)]


KINDS = {instances_in_use: 3, state_in_a_loop: 3}
