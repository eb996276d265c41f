"""Statements that make long lists at once, and then read, alias, change or hand them to Python."""

from ...statements import block
from ..writing import function

DEFINITIONS = {"itertools": "import itertools"}
NAMES = "one", "two"
LENGTHS = "s % 5", "s % 5", "20 + n", "s % 3 + 18"
# How a list is made, and the number that its member `M` gives. `L` is a length, and `grid` a matrix with 24 rows.
NUMBERS = (
    [
        *("[k * n for k in range(L)]", "[max(t, 1) for t in grid[:L, 0]]", "[k for k in range(L) if (k + s) % 3]"),
        *("[n] * (L)", "list(range(L))", "grid[:L, 1].tolist()", "list(grid[:L, 2])", "[t for t in Y]", "Y[1::2]"),
        *("sorted(Y, key=lambda t: t % 3)", "[1] + Y", "[12 // (k - 3) for k in range(L)]", "list(filter(None, Y))"),
        *("[(k + 2) ** (9 * n) % 7 for k in range(L)]", "[opaque(int, k) for k in range(L)]"),
        *("[bumped(grid, k) for k in range(L)]", "list(itertools.accumulate(range(L)))"),
    ],
    "M",
    ["X.append(n)", "if X: X[-1] = n", "X += [n]", "s += n in X", "s += int(max(X, key=abs, default=1))"],
)
TUPLES = (
    ["[(k, grid[k, 0]) for k in range(L)]", "list(enumerate(range(L)))", "list(itertools.combinations(range(L), 2))"],
    "M[1]",
    ["X = sorted(X, reverse=True)", "if X: s += max(X)[0]", "X.reverse()", "s += (1, 2) in X"],
)
ARRAYS = (
    ["[row + n for row in grid[:L]]", "[grid[k, 1:] for k in range(L)]", "list(grid[:L])", "[grid[0]] * (L)", "Y[1:]"],
    "M[0]",
    ["if X: X[0][0] += 1", "for item in X: item += 1", "if X: opaque(np.copyto, X[-1], 3)", "grid[1] += 1"],
)
LISTS = (
    [
        "[[k, j, n] for k, j in enumerate(range(L))]",
        "grid[:L].tolist()",
        "[[j * k for j in range(n + 17)] for k in range(L)]",
    ],
    "M[1]",
    ["if X: X[0][1] = n", "if X: X[-1].append(n)", "for item in X: s += len(item)", "X = X[::-1]"],
)
ANY = [
    *("X = NEW", "X = NEW", "X = Y", "X, Y = Y, X", "X = X if s % 2 else NEW", "s += len(X)", "s += X is Y"),
    *("for item in X: s += int(READ_item)", "for item in reversed(X): s += opaque(int, READ_item)"),
    *("if X: s += int(READ_X[s % len(X)])", "s += int(READ_X[s % 9 // 8])", "s += int(np.array(X).sum())"),
    *("print(np.array(X).shape, np.array(X).dtype)", "print(X)", "s += opaque(len, X)", "s += opaque(int, n)"),
    "s += (s + 2) ** (9 * n) % 7",
    "try:\n    X = NEW\nexcept ZeroDivisionError:\n    s += 1",
]
ROW_STEPS = [
    *("row = row + grid[i]", "row = row + grid[i]", "row = row / 2", "row += 1", "row[1] = i", "other = row"),
    *("row, other = other + 1, row", "other[0] += 1", "grid[i // 2] += 1", "row = row[::-1]", "s += len(kept)"),
    *("if i % 3: row = other * 2", "if i % 4: kept.append(row)", "opaque(np.copyto, other, 3)"),
]
DEFINITIONS["bumped"] = "def bumped(grid, k):\n    grid[k, 0] += 1\n    return grid[k - 1, 0]"


def lists_made_at_once(writer):
    kind = writer.pick([NUMBERS, NUMBERS, NUMBERS, TUPLES, ARRAYS, LISTS])
    first = [maker for maker in kind[0] if "Y" not in maker]
    body = ["grid = np.arange(72.0).reshape(24, 3) % 5"]
    body += [f"{name} = {writer.pick(first).replace('L', writer.pick(LENGTHS))}" for name in NAMES]
    body += [*_steps(writer, kind, 1), f"return s % 1009, grid.sum(), {writer.pick(['0', '0', *NAMES, 'one, two'])}"]
    name = f"listing{len(writer.definitions)}"
    writer.definitions += function(f"def {name}(n, s)", body)
    return [f"s, *made = {name}(n % 4, int(s) % 1009)", "print(*made)"]


def _steps(writer, kind, depth):
    return [line for _ in range(writer.pick([2, 3])) for line in _step(writer, kind, depth)]


def _step(writer, kind, depth):
    if depth and writer.chance(0.35):
        head = writer.pick(["for i in range(n)", "for i in range(3)", "if s % 3"])
        return block(head, *_steps(writer, kind, depth - 1))
    makers, number, steps = kind
    text = writer.pick(ANY if writer.chance(0.7) else steps).replace("NEW", writer.pick(makers))
    for member in ("item", "X[s % len(X)]", "X[s % 9 // 8]"):
        text = text.replace(f"READ_{member}", number.replace("M", member))
    for mark, part in zip("XYL", [*writer.random.sample(NAMES, 2), writer.pick(LENGTHS)], strict=True):
        text = text.replace(mark, part)
    return text.split("\n")


def a_history_of_arrays(writer):
    steps = ["kept.append(" + writer.pick(["row", "row", "row.copy()", "row + i", "grid[i]", "other"]) + ")"]
    steps += [writer.pick(ROW_STEPS) for _ in range(writer.pick([1, 2, 3]))]
    writer.random.shuffle(steps)
    body = ["grid = np.arange(72.0).reshape(24, 3) % 5", "row, other = np.ones(3), grid[0]"]
    body += [f"kept = {writer.pick(['[]', '[row]', '[row + 1]'])}", *block("for i in range(20 + n)", *steps)]
    body += [writer.pick(ROW_STEPS), f"return np.{writer.pick(['array', 'stack', 'vstack'])}(kept).tolist()"]
    name = f"recording{len(writer.definitions)}"
    writer.definitions += function(f"def {name}(n, s)", body)
    return [f"print({name}(n % 4, int(s) % 1009))"]


KINDS = {lists_made_at_once: 2, a_history_of_arrays: 1}
