"""The pieces of state that programs share with Python, and the ways to read and to change each.

A change is one line, so shrinking never parts it from the test that keeps it finite. It may use the number `k`.
All arithmetic is exact or element-wise, and no array has more than eight elements, so every bit is promised.
"""

from typing import NamedTuple


class Subject(NamedTuple):
    reads: tuple[str, ...]  # Expressions that give a number.
    changes: tuple[str, ...]
    iterables: tuple[str, ...] = ()  # Of numbers.
    objects: tuple[str, ...] = ()  # Mutable ones, of which the first is a variable.
    store: str = ""  # Changes one of the objects, which goes in the braces.
    targets: tuple[str, ...] = ()  # Of an augmented assignment.
    aliases: tuple[str, ...] = ()  # Statements that give the subject a second name before the first call.


LIST = Subject(
    reads=("xs[0]", "xs[-1]", "len(xs)", "sum(xs)", "o.items[0]", "len(o.items)"),
    changes=(
        "if len(xs) < 6: xs.append(k)",
        "if len(xs) < 6: xs.insert(0, k)",
        "if len(o.items) < 6: o.items += [k]",
        "if len(xs) > 1: xs.pop()",
        "if len(xs) > 1: del xs[0]",
        "xs[0] = k",
        "xs[-1] += 1",
        "xs[-1] = k / 2",
        "xs[:] = [k, 7]",
        "xs.reverse()",
        "xs.sort()",
        "o.items[0] = k + 1",
        "o.items = [k, 4, 1]",
        "globals()['xs'] = [k, 5, 2]",
    ),
    iterables=("xs", "xs", "o.items"),
    objects=("xs", "o.items"),
    store="{}[0] += 1",
    targets=("xs[0]", "xs[-1]", "o.items[0]"),
    aliases=("o.items = xs",),
)
DICT = Subject(
    reads=("d['x']", "len(d)", "d.get('z', 9)", "int('z' in d)", "sum(d.values())", "table.x"),
    changes=(
        "d['x'] = k",
        "d['x'] += 1",
        "d['z'] = k",
        "d.pop('z', None)",
        "d['x'] = d.pop('x')",
        "d.update(x=k, y=1)",
        "d.setdefault('z', k)",
        "table.x = k + 1",
        "globals()['d'] = {'y': k, 'x': 3}",
    ),
    iterables=("d.values()", "map(len, d)", "(value for _, value in d.items())"),
    objects=("d", "vars(table)"),
    store="{}['x'] += 1",
    targets=("d['x']", "table.x"),
    aliases=("d = vars(table)",),
)
SET_AND_QUEUE = Subject(
    reads=("len(seen)", "int(2 in seen)", "queue[0]", "len(queue)"),
    changes=("seen.add(k % 5)", "seen.discard(k % 5)", "queue.append(k)", "queue.rotate()", "queue[0] = k"),
    iterables=("seen", "queue"),
    targets=("queue[0]",),
)
ATTRIBUTE = Subject(
    reads=("o.x", "o.x", "p.x", "boxes[0].x", "o.scale", "o.twice", "getattr(o, 'extra', 0)", "slotted.x"),
    changes=(
        "o.x = k",
        "o.x += 1",
        "o.x = k / 2",
        "p.x = k + 1",
        "o.extra = k",
        "vars(o).pop('extra', None)",
        "vars(o)['x'] = k",
        "setattr(o, 'x', k)",
        "boxes[0].x = k + 2",
        "boxes.reverse()",
        "[box for box in boxes if box.x > -k][0].x = k",
        "Box.scale = k",
        "o.scale = k",
        "slotted.x += 1",
        "globals()['o'] = Box(k)",
    ),
    iterables=("(box.x for box in boxes)",),
    objects=("o", "p", "boxes[0]"),
    store="{}.x += 1",
    targets=("o.x", "boxes[0].x", "slotted.x"),
    aliases=("p = o", "boxes[0] = o", "o.other, p.other = p, o"),
)
CHOICE = Subject(
    reads=("o.mode.value", "int(o.mode is Mode.ON)", "mode.weight", "mode.price", "o.ufunc(-3.0)", "o.kind(2.5)"),
    changes=(
        "o.mode = Mode.OFF if o.mode is Mode.ON else Mode.ON",
        "Mode.ON.price = k",
        "mode.price += 1",
        "o.ufunc = np.sign if o.ufunc is np.negative else np.negative",
        "o.kind = int if o.kind is float else float",
    ),
    targets=("mode.price",),
)
GLOBAL = Subject(
    reads=("g", "g", "step(2)", "int(flag)", "(3 if flag else 4)"),
    changes=("g = k", "g += 1", "g = k / 2", "globals()['g'] = k", "flag = not flag", "step = lambda j: j + 5"),
    targets=("g",),
)
CELL = Subject(reads=("c",), changes=("c = k", "c += 1", "c = k / 2"), targets=("c",))
ARRAY = Subject(
    reads=("a[0]", "a[-1]", "a.sum()", "b[1]", "o.array[0]", "(a * o.array).sum()"),
    changes=(
        "a[0] = k",
        "a[:] = a * 0.5 + 1",
        "a[1:] += a[:-1]",
        "b[1] -= 1",
        "a.sort()",
        "np.negative(a, out=a)",
        "rng.shuffle(a)",
        "o.array += 1",
        "o.array = o.array + 1",
        "o.array, p.array = p.array, o.array",
        "globals()['a'] = np.full(4, 1.5)",
    ),
    iterables=("a", "o.array"),
    objects=("a", "b", "o.array", "a[:]", "np.asarray(a)", "(a + 1)"),
    store="{}[0] += 1",
    targets=("a[0]", "a[1:]", "o.array"),
    aliases=("b = a", "b = a[::-1]", "o.array = a", "o.array = a[:]"),
)
# No view of `h` outlives an expression without calls, so resizing it leaves none dangling.
# NumPy does not zero the new elements of a read-only array.
HEADER = Subject(
    reads=("len(h)", "h.ndim", "h.size", "int(h.sum())", "int(h[-1].sum())", "h.itemsize", "(h - 9).max() / 2"),
    changes=(
        "h.shape = (2, -1) if h.ndim == 1 else (-1,)",
        "h.dtype = np.uint64 if h.dtype == np.int64 else np.int64",
        "h.flags.writeable = not h.flags.writeable",
        "h.setflags(write=True)",
        "if h.flags.writeable: h.resize(8 if h.size == 4 else 4, refcheck=False)",
        "if h.flags.writeable: h.resize((2, 3), refcheck=False)",
        "h[0] = 3",
        "h[...] += 1",
    ),
    objects=("h",),
    store="{}[-1] = 5",
)
LIBRARY = Subject(
    reads=("math.fabs(-2.5)", "np.square(a)[1]", "np.flip(a)[0]", "abs(-n)"),
    changes=(
        "math.fabs = lambda x: x + 1",
        "math.fabs = lambda x: print('patched') or 1.0",
        "np.square = np.negative",
        "np.flip = lambda x: x * 2",
        "globals()['abs'] = lambda x: x - 1",
    ),
)
STREAMS = Subject(
    reads=("np.random.random()", "random.randrange(9)", "int(rng.integers(9))", "rng.random(2)[1]"),
    changes=("print(k)", "print('at', k, end=' ')", "np.random.seed(7)", "random.random()", "rng.random(2)"),
)
FLOAT_ERRORS = Subject(
    reads=("(1 / z).min()", "(z * 1e308 * 4).min()", "np.sqrt(z - 1)[1]"),
    changes=(
        "np.seterr(divide='raise')",
        "np.seterr(all='raise')",
        "np.seterr(all='ignore')",
        "warnings.simplefilter('error', RuntimeWarning)",
        "z[0] = 1 - z[0]",
    ),
)
# With how often each is drawn.
SUBJECTS = {
    LIST: 6, DICT: 4, SET_AND_QUEUE: 1, ATTRIBUTE: 5, CHOICE: 2, GLOBAL: 3, CELL: 2, ARRAY: 4, HEADER: 3, LIBRARY: 2,
    STREAMS: 2, FLOAT_ERRORS: 1,
}  # fmt: skip
# The globals that a function may also get as arguments, and those that are assigned by name.
PASSABLE = ("xs", "d", "table", "seen", "queue", "o", "p", "boxes", "slotted", "mode", "a", "b", "h", "z", "rng")
ASSIGNED = ("g", "flag", "step")
PATCHED = ("math.fabs", "numpy.square", "numpy.flip")

# The definition of each global. A program gets those that it mentions, and those that they mention, in this order.
DEFINITIONS = {
    **{name: f"import {name}" for name in "collections contextlib dataclasses enum functools itertools".split()},
    **{name: f"import {name}" for name in "math random re types warnings".split()},
    "ThreadPoolExecutor": "from concurrent.futures import ThreadPoolExecutor",
    "np": "import numpy as np",
    "Mode": """class Mode(enum.Enum):
    ON, OFF = 1, 2
    weight = property(lambda self: self.price * 2)
Mode.ON.price = 3""",
    "Box": """class Box:
    scale = 2
    twice = property(lambda self: self.x * 2)
    def __init__(self, x):
        self.x, self.items, self.array = x, [x, 6], np.arange(4.0)
        self.mode, self.ufunc, self.kind = Mode.ON, np.negative, float""",
    "Slotted": """@dataclasses.dataclass(slots=True)
class Slotted:
    x: int""",
    "on_thread": """def on_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()""",
    "opaque": """opaque = eval("lambda function, *arguments: function(*arguments)")""",
    "keep": """def keep(where, value):
    try:
        where.append(value)
    except MemoryError:
        pass""",
    "depth": "def depth(k):\n    return 0 if k == 0 else depth(k - 1) + 1",
    "factorial": "def factorial(k):\n    return 1 if k < 2 else k * factorial(k - 1)",
    "step": "def step(j):\n    return j + 1",
    "xs": "xs = [3, 1, 2]",
    "d": "d = {'x': 1, 'y': 2}",
    "table": "table = types.SimpleNamespace(x=4, y=5)",
    "seen": "seen = {1, 3}",
    "queue": "queue = collections.deque([1, 2], maxlen=4)",
    "o": "o = Box(1)",
    "p": "p = Box(2)",
    "boxes": "boxes = [Box(3), Box(4)]",
    "slotted": "slotted = Slotted(1)",
    "mode": "mode = Mode.ON",
    "g": "g = 1",
    "flag": "flag = True",
    "a": "a = np.array([0.5, -1.0, 2.25, 0.1])",
    "b": "b = np.ones(4)",
    "h": "h = np.array([1, 2, 3, 4])",
    "z": "z = np.array([0.0, 2.0])",
    "rng": "rng = np.random.default_rng(1)",
    "kept": "kept = []",
    "cursors": "cursors = []",
}
