"""Statements that make lists, deques, dicts and sets in compiled code, and change, swap and alias them in loops."""

from ...statements import block
from ..writing import function

DEFINITIONS = {"heapq": "import heapq", "bisect": "import bisect", "collections": "import collections"}
NAMES = "one", "two"
MEMBERS = "s % 7", "s % 7", "n", "s % 5 * 0.5", "np.int64(s % 3)"
# By kind: how one is made, and what is done with it. `X` and `Y` are the variables, and `M` is a member.
LIST = (
    ["[]", "[]", "[1, 2]", "[0] * (n + s % 3)", "list(range(s % 4))", "[k for k in range(s % 6) if k % 2]"],
    [
        *["X.append(M)"] * 4,
        *(
            "X.insert(s % 5 - 2, M)",
            "X.extend(Y[:3])",
            "X += [M]",
            "X.reverse()",
            "X.sort()",
            "X.clear()",
            "del X[1:3]",
        ),
        *("if X: s += int(X.pop())", "if X: s += int(X.pop(0))", "if X: X[s % len(X)] = M", "s += int(X[s % 9 // 8])"),
        *("X = Y[::-2]", "X = (X + Y)[:6]", "X = sorted(Y, reverse=True)", "s += M in X", "s += X.count(M)"),
        *("heapq.heappush(X, M)", "if X: s += int(heapq.heappop(X))", "bisect.insort(X, M)", "s += int(sum(X))"),
        "for item in X:\n    s += int(item)\n    if len(Y) < 6: Y.append(M)",
        "for place, item in enumerate(X):\n    if place < len(Y): Y[place] = item + 1",
        "for item in reversed(X):\n    s += opaque(int, item)",
    ],
)
DEQUE = (
    ["collections.deque()", "collections.deque([1, 2])", "collections.deque(range(n), maxlen=3)"],
    [
        *("X.append(M)", "X.append(M)", "X.appendleft(M)", "X.extend(range(n))", "X.clear()", "s += M in X"),
        *("if X: s += int(X.pop())", "if X: s += int(X.popleft())", "if X: X[-1] = M"),
        "for item in X:\n    s += int(item)\n    if item > 5: Y.append(M)",
    ],
)
DICT = (
    ["{}", "{}", "{1: 2, 0: n}", "collections.Counter()", "collections.defaultdict(int)"],
    [
        *("X[M] = s", "X[M] = s", "X[M] = X.get(M, 0) + 1", "s += X.setdefault(M, n)", "s += X.pop(M, 1)"),
        *("s += M in X", "if n in X: del X[n]", "X.clear()", "s += sum(X.values())", "if s % 8 == 0: s += X[M]"),
        "for key in X:\n    s += int(key)\n    X[key] += 1",
        "for key, item in X.items():\n    s += opaque(int, key)\n    Y[key] = item",
    ],
)
SET = (
    ["set()", "{n}", "set(range(n))"],
    ["X.add(M)", "X.add(M)", "X.add(s * 64)", "X.discard(M)", "s += M in X", "X.update(range(n))", "X.clear()"],
)
NESTED = (
    ["[[0] * (s % 3 + 1) for _ in range(n + s % 2 + 1)]", "[[], [1]]"],
    [
        *("X[s % len(X)].append(M)", "X[s % len(X)].append(M)", "X.append([M])", "X.append(Y[-1][:4])", "X[0].sort()"),
        *(
            "if X[-1]: s += int(X[-1].pop(0))",
            "if X[0]: X[0][-1] = M",
            "X[0].extend(X[s % len(X)][:3])",
            "X[0].clear()",
        ),
        *("s += M in X[s % 9 // 4]", "X.append(Y[0])", "X[0] = [M]", "s += opaque(len, X[0])", "s += X[0] is X[s % 2]"),
        "for row in X:\n    for item in row:\n        s += int(item)\n        if len(X[0]) < 5: X[0].append(M)",
        "row = X[s % len(X)]\nX.append([])\nrow.insert(1, M)",
    ],
)
GROUPS = (
    ["collections.defaultdict(list)"],
    [
        *("X[M].append(s)", "X[s % 3].append(M)", "s += len(X[M])", "s += M in X", "if X[n]: s += int(X[n].pop())"),
        "for key, row in X.items():\n    row.append(n)\n    s += opaque(int, key) + len(Y[key])",
    ],
)
ANY = [
    *("X, Y = Y, X", "X, Y = Y, NEW", "X = NEW", "X = NEW", "X = Y", "X = X if s % 2 else NEW", "s += len(X)"),
    *("s += opaque(int, n)", "s += opaque(len, X)", "print(X)", "s += (s + 2) ** (9 * n) % 7"),
]


def containers_that_change(writer):
    kind = writer.pick([LIST, LIST, LIST, DEQUE, DICT, DICT, SET, NESTED, NESTED, GROUPS])
    made = writer.pick(kind[0])
    kind = (kind[0] if kind is LIST else [made]), kind[1], writer.random.sample(MEMBERS, writer.pick([1, 1, 2]))
    body = [f"{name} = {writer.pick(kind[0])}" for name in NAMES]
    body += [*_loop(writer, kind, 2), *_steps(writer, kind, 1), f"return s % 1009, {writer.pick([*NAMES, 'one, two'])}"]
    name = f"changing{len(writer.definitions)}"
    writer.definitions += function(f"def {name}(n, s)", body)
    return [f"s, *made = {name}(n, int(s) % 1009)", "print(made)"]


def _steps(writer, kind, depth):
    return [line for _ in range(writer.pick([2, 3])) for line in _step(writer, kind, depth)]


def _step(writer, kind, depth):
    if depth and writer.chance(0.3):
        return writer.pick([_branch, _loop])(writer, kind, depth - 1)
    makers, steps, members = kind
    text = writer.pick(ANY if writer.chance(0.2) else steps).replace("NEW", writer.pick(makers))
    for mark, part in zip("XYM", [*writer.random.sample(NAMES, 2), f"({writer.pick(members)})"], strict=True):
        text = text.replace(mark, part)
    return text.split("\n")


def _branch(writer, kind, depth):
    return block(f"if s % 3 == {writer.pick('012')}", *_steps(writer, kind, depth))


def _loop(writer, kind, depth):
    leaving = [f"if s % 5 == 1: {writer.pick(['break', 'continue'])}"] if writer.chance(0.3) else []
    steps = _steps(writer, kind, depth)
    return block("for _ in range(n + 2)", "s = (3 * s + 1) % 1009", *leaving, *steps)


KINDS = {containers_that_change: 3}
