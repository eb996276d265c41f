"""Whole idioms that some transformation looks for, each with variants that it has to refuse."""

from .expressions import Counter, M, N
from .statements import (
    MATRIX,
    SQUARE,
    array_statement,
    block,
    define,
    result,
    scalar_statement,
    some_shape,
    stencil,
    trimmed,
)


def whole_array(scope, shape):
    return scope.pick(*(name for name, axes in scope.arrays.items() if axes == shape))


def rolls(scope):
    shape = scope.pick(MATRIX, MATRIX, SQUARE, (N,))
    name = whole_array(scope, shape)

    def rolled():
        source, axis = scope.pick(name, name, scope.expression(shape, 1)), scope.random.randrange(len(shape))
        shift = scope.pick("1", "-1", "2", "0", "steps", "-steps * 3")
        return scope.pick(
            *[f"np.roll({source}, {shift}, {axis})"] * 3,
            f"np.roll({source}, ({shift}, -1), ({axis}, -1))",
            f"np.concatenate(({name}[2:], {name}[:2]))",
        )

    value = " + ".join(rolled() for _ in range(scope.pick(1, 2, 3)))
    if scope.chance(0.5):
        return result(scope, shape, value)
    return block("for step in range(steps)", f"{name}{scope.pick('[:] =', ' +=', ' =')} ({value}) % 7")


def clamps(scope):
    target, source = (whole_array(scope, MATRIX) for _ in range(2))

    def clamped(counter, size):
        low, high = f"max({counter} - {scope.pick(1, 3)}, 0)", f"min({counter} + {scope.pick(1, 7)}, {size} - 1)"
        return scope.pick(counter, low, high, f"max({size} - 3 - {counter}, 0)")

    terms = " + ".join(f"{source}[{clamped('i', 'n')}, {clamped('j', 'm')}]" for _ in range(scope.pick(1, 3)))
    return block("for i in range(n)", *block("for j in range(m)", f"{target}[i, j] = {terms}"))


def rebinding(scope):
    shape = scope.pick(MATRIX, (N,))
    names = [name for name, axes in scope.arrays.items() if axes == shape]

    def term():
        return scope.pick(*names * 3, "step", scope.view(shape))

    lines = [
        f"{scope.pick(*names)} = ({term()} + {term()} + {scope.pick(*names)}) % 7" for _ in range(scope.pick(1, 3))
    ]
    if scope.chance(0.3):
        one, other = scope.pick(*names), scope.pick(*names)
        extra = scope.pick(f"{one} = {other}", f"{one} += {other}", f"total += {scope.view(())}")
        lines.insert(scope.random.randint(0, len(lines)), extra)
    return [*block("for step in range(steps)", *lines), *(define(scope, shape, name) for name in names)]


def reshapes(scope):
    source = scope.pick(whole_array(scope, MATRIX), scope.expression(MATRIX, 1))
    lines = [define(scope, MATRIX, source)]
    name = list(scope.arrays)[-1]
    flat, pairs = f"{name}.reshape(-1)", f"({name}[:, : m // 2 * 2] + 1).reshape(n, m // 2, 2)"
    uses = (
        lambda: result(scope, (M, N), f"{name}.reshape(m, n) + 1"),
        lambda: result(scope, MATRIX, f"({flat} * 2).reshape(n, m)"),
        lambda: result(scope, (N,), f"{pairs}.max(axis=2).sum(axis=1)"),
        lambda: result(scope, (N,), f"{pairs}[:, 0, 1] + {flat}[1 : n + 1]"),
        lambda: [f"{flat}[{scope.pick('::m', '1:m + 3', 'm:2 * m', '::m + 1')}] += 1"],
        lambda: block("for i in range(n)", f"x[i] = {flat}[i * m : i * m + m].sum()"),
        lambda: block("for i in range(n)", f"{scope.pick('x[i]', f'{name}[i, 0]')} = {name}[i].reshape(1, m, 1).sum()"),
        lambda: block("for i in range(n - 1)", f"x[i] = {name}[i : i + 2].ravel()[1:].max()", f"{name}[i + 1, 1] += 1"),
        lambda: array_statement(scope),
    )
    return lines + [line for use in scope.random.sample(uses, scope.pick(1, 2, 3)) for line in use()]


def substitution(scope):
    """Each trip sums over what earlier ones stored, or over a little more."""
    inner, span = scope.inside(Counter("i", "n", 1)), scope.pick(":i", ":i", ":i", "1:i", ":i + 1", ":i - 1", "2:i")
    target = scope.pick("x[i]", "x[i]", "x[i]", "x[i - 1]", "x[i // 2]", "S[i + 1, 0]", "S[i, i]")
    lines = [f"{target} = (x[i] - {scope.pick(f'S[i, {span}]', f'S[{span}, i]')} @ x[{span}]) % 7"]
    if scope.chance(0.3):
        extra = scalar_statement(inner)
        lines = scope.pick(lines + extra, extra + lines)
    return block("for i in range(1, n - 1)", *lines)


def relaxation(scope):
    """Temporaries of a matrix's shape, stencils that read them, borders, and a measure of the change."""
    inner, name = scope.inside(), whole_array(scope, MATRIX)
    shape = tuple(axis._replace(trim=scope.pick(2, 2, 4)) for axis in MATRIX)
    interior = ", ".join(f"{axis.trim // 2}:-{axis.trim // 2}" for axis in shape)
    lines, source = [], name
    for _ in range(scope.pick(0, 1, 1, 1, 2, 3)):
        if scope.chance(0.5):
            lines.append(define(inner, MATRIX, scope.pick(f"{source}.copy()", f"({source} * {name}) % 7")))
        else:
            value = stencil(inner, shape, source)
            lines.append(define(inner, MATRIX, f"np.zeros_like({name})"))
            lines.append(f"{list(inner.arrays)[-1]}[{interior}] = ({value}) % 7")
        source = list(inner.arrays)[-1]
    target = scope.pick(name, name, whole_array(scope, MATRIX))
    lines.append(f"{target}[{interior}] {scope.pick('=', '+=')} ({stencil(inner, shape, source)}) % 7")
    for _ in range(scope.pick(0, 0, 1, 2)):
        edge = f"{scope.pick(target, target, source)}[{scope.pick('0', '-1', ':, 0', '1')}]"
        extra = scope.pick(f"{edge} = 1", f"{edge} += 2", f"{target}[-1] = {target}[-2]", inner.assignment(shape))
        lines.insert(scope.random.randint(max(len(lines) - 1, 0), len(lines)), extra)
    if scope.chance(0.5):
        change = scope.pick(f"{target} - {source}", f"{target}[1:] - {source}[:-1]")
        lines.append(f"total += abs({change}).{scope.pick('max', 'sum')}()")
    return block("for step in range(min(steps, 3))", *lines) if scope.chance(0.4) else lines


def interior(scope):
    """A new array, and a store to most of it."""
    whole = some_shape(scope)
    name, shape = whole_array(scope, whole), trimmed(scope, whole)
    inner = scope.inside()
    lines = [define(inner, whole, scope.pick(f"{name}.copy()", f"np.ones_like({name})", f"{name} % 5"))]
    new = list(inner.arrays)[-1]
    lines += [inner.assignment(shape, new) for _ in range(scope.pick(1, 1, 2))]
    return block("for step in range(min(steps, 3))", *lines, f"{name} = {new}") + [define(scope, whole, name)]


def matrix_nest(scope):
    """A product of matrices in scalar loops, with the comment that has the checker allow regrouping."""
    out = scope.pick(*[whole_array(scope, MATRIX)] * 4, "A")
    left, right = scope.pick("S[i, k]", "S[i, k]", "S[k, i]", "S[i, n - 1 - k]"), scope.pick("A[k, j]", "B[k, j]")
    term = f"{scope.pick('', '', '2 * ', 'steps * ', 'x[0] * ', 'x[i] * ')}{left} * {right}"
    rows, columns = (f"for {v} in range({scope.pick(s, s, f'1, {s} - 1', f'7, {s}')})" for v, s in ("in", "jm"))
    terms, sign = f"for k in range({scope.pick('n', 'n', '2, n', '6, n', 'i')})", scope.pick("+=", "-=")
    update = f"{out}[i, j] {sign} {term}"
    inner = scope.pick(
        block(columns, *block(terms, update)),
        block(columns, f"{out}[i, j] *= 3", *block(terms, update), f"{out}[i, j] += x[i]"),
        block(columns, "s = 1.0", *block(terms, f"s {sign} {term}"), f"{out}[i, j] = s"),
        ["s = 0.0", *block(columns, *block(terms, f"s {sign} {term}")), "x[i] = s"],
        block(columns, f"s = {out}[i, j]", *block(terms, update), f"{out}[i, j] += s"),
        [f"{out}[i] = 0", *block(terms, f"s = 2 * {left}", *block(columns, f"{out}[i, j] += s * {right}"))],
        block(terms, f"{out}[i] += {left} * {right.replace(', j', '')}"),
    )
    return ["pass  # fastmath", *block(rows, *inner)]


def scatter(scope):
    """Rows that an index array picks, perhaps on each of several trips."""
    target, source = (whole_array(scope, MATRIX) for _ in range(2))
    row = scope.pick(f"{source}[i]", f"({source}[i] * u) % 7", f"{target}[index[i]] % 3", f"{target}[0] % 3")
    update = [f"{target}[index[i], :] {scope.pick('=', '+=', '-=')} {row}"]
    update += [scope.pick("x[index[i]] += 1", "total += x[i]", "x[i] = i")] if scope.chance(0.3) else []
    lines = scope.pick(
        block("for i in range(n)", *update),
        [f"np.add.at({target}, index, {source} % 7)"],
        [f"{target}[index] = {source}[index] - {source}"],
    )
    lines += [scope.pick("index[0] = step % 2", "index[:] = index[::-1].copy()")] * scope.chance(0.3)
    return block(f"for step in range({scope.pick('1', 'min(steps, 3)')})", *lines)


IDIOMS = {
    interior: 3,
    scatter: 3,
    matrix_nest: 3,
    rolls: 3,
    clamps: 1,
    rebinding: 2,
    reshapes: 3,
    substitution: 2,
    relaxation: 6,
}
