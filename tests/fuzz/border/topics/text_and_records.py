"""Statements that slice, search and compare texts, and that store to record arrays through rows, fields and views."""

from ...statements import block

DEFINITIONS = {
    "strand": "strand = 'GATTACA7' * 9",
    "accented": "accented = 'aÑ€ 7\\U0001f600A' * 10",
    "payload": "payload = b'\\x00AT\\xff7'",
    "weights": "weights = {'A': 1, 'T': 5, 'G': 2, 'AT': 3}",
    "packed": "packed = np.ones(6, [('a', 'i1'), ('b', 'f8'), ('c', 'i4', 2)])",
    "aligned": "aligned = np.ones(6, np.dtype([('a', 'i2'), ('b', 'f8'), ('c', 'i8', 2)], True)).view(np.recarray)",
}
TEXTS = "strand[n:]", "accented[n : 9 + s % 5]", "strand[s % 7 :: 9]", "opaque(str, accented)", "'AT'", "strand + 'A'"
# `X` and `Y` are the two variables.
ON_TEXTS = (
    *("X = Y[s % 3 :]", "X = Y[::-2]", "X = Y[-n:]", "X, Y = Y, X", "X = Y[s % 2 : n].lower()", "X = chr(60 + s % 9)"),
    *("s += len(X)", "s += ord(X[s % 5 - 2])", "s += X == Y", "s += X < Y", "s += X[:2] in Y", "s += X.find('A', n)"),
    *("s += X.count(Y[:1])", "s += X.startswith(Y[:n])", "s += X.endswith(('7', 'TA'))", "s += X.isalpha()"),
    *("s += weights.get(X[:n], 0)", "s += weights[X[s % 2]]", "s += opaque(len, X)", "print(ascii(X))"),
    *("s += payload[s % 6]", "s += b'AT' in payload[n:]", "s += bool(X)"),
    "for c in X:\n    s += int(c) if c.isdigit() else c in 'AT'",
    "for k, (c, d) in enumerate(zip(X, reversed(Y))):\n    s += c == d\n    if k == n: X = opaque(str, d)",
    "for c in X[:4]:\n    s += opaque(lambda k: k if k % 3 else np.int64(k), ord(c))\n    Y = c",
)
RECORDS = "packed", "packed[n % 3 :]", "packed[::-1]", "packed.copy()", "np.zeros(n + 3, packed.dtype)"
ON_RECORDS = (
    *("X = Y[s % 2 :]", "X, Y = Y, X", "X = Y.copy()", "X = Y[Y['a'] >= 0]", "X = opaque(lambda t: t, Y)"),
    *("X[s % 3]['a'] = s % 140", "X['b'][-1] = s", "X[0]['c'][s % 2] += n", "X[1] = Y[s % 2]", "X[:2] = Y[1:3]"),
    *("X[n % 2] = (n, 0.5 * s, (1, s))", "X['b'] += Y[0]['b'] % 3", "X['c'][:, 0] = X['a']", "X['a'] = n"),
    *("s += int(X['b'].sum())", "s += int(X[s % 4]['c'][1])", "s += len(X)", "s += X is Y", "print(X[0], Y['b'])"),
    *("opaque(np.copyto, X['b'], s)", "opaque(lambda row: row.__setitem__('a', n), X[1])", "X.sort(order='b')"),
    "for row in X:\n    row['a'] = s % 9\n    s += int(Y[-1]['a'])",
    "row = X[0]\nY[0]['b'] = s\ns += int(row['b'])",
    "field = X['b']\nY[1]['b'] = s\nfield[0] = field[1]",
    "for row in X:\n    s += opaque(lambda k: k if k % 3 else np.int64(k), int(row['a']))\n    row['b'] = s",
)


def _uses(writer, names, makers, statements):
    return [*(f"{name} = {writer.pick(makers)}" for name in names), *_steps(writer, names, statements, 2)]


def _steps(writer, names, statements, depth):
    lines = []
    for _ in range(writer.pick([2, 3, 4])):
        if depth and writer.chance(0.3):
            head = writer.pick(["if s % 2", "if n > 2", "for i in range(n)"])
            lines += block(head, *_steps(writer, names, statements, depth - 1))
        else:
            first, second = writer.random.sample(names, 2)
            lines += [*writer.pick(statements).replace("X", first).replace("Y", second).split("\n"), "s %= 1009"]
    return lines


def texts(writer):
    return _uses(writer, ("left", "right"), TEXTS, ON_TEXTS)


def records(writer):
    table = writer.pick(["packed", "aligned"])
    return _uses(writer, ("rows", "others"), [each.replace("packed", table) for each in RECORDS], ON_RECORDS)


KINDS = {texts: 2, records: 2}
