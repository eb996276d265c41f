"""Random statements, as lines of source. Each shape of code tempts some transformation, legally or nearly so."""

from .expressions import DEPTH, Axis, Counter, M, N

MATRIX, SQUARE, CUBE = (N, M), (N, N), (N, M, DEPTH)


def block(header, *lines):
    return [f"{header}:", *(f"    {line}" for line in lines)]


def repeated(scope, make, most):
    return [line for _ in range(scope.random.randint(1, most)) for line in make()]


def loop(scope, size):
    """The header of a loop over one of the sizes, and the scope of its body."""
    name, margin = "ijklpq"[len(scope.counters)], scope.pick(0, 1, 1, 2)
    start, stop = str(margin), f"{size} - {margin}" if margin else size
    outer = [each for each in scope.counters if each.size == size]
    if outer and scope.chance(0.6):
        other = scope.pick(*outer)
        margin = min(margin, other.margin)
        triangles = [(start, other.name), (start, f"{other.name} + 1"), (other.name, stop), (f"{other.name} + 1", stop)]
        start, stop = scope.pick(*triangles)
    ranges = [f"{start}, {stop}", f"{stop} - 1, {start} - 1, -1", f"{start}, {stop}, 2", f"{stop}, {start}"]
    chosen = scope.random.choices(ranges, [24, 6, 2, 1])[0]
    return f"for {name} in range({chosen})", scope.inside(Counter(name, size, margin))


def trimmed(scope, shape):
    trim = scope.pick(0, 1, 2, 2, 4)
    if scope.chance(0.07):
        return tuple(axis._replace(slices=(":-1:2", "1::2")) for axis in shape)
    return tuple(axis._replace(trim=trim if scope.chance(0.8) else 0) for axis in shape)


def some_shape(scope):
    return scope.pick(*(shape for shape in (MATRIX, MATRIX, MATRIX, SQUARE, (N,), (M,), CUBE) if scope.holders(shape)))


def partial_axis(scope, size):
    """Part of a row, often bounded by a loop variable."""
    names = [each.name for each in scope.counters if each.size == size]
    if not names or scope.chance(0.3):
        return Axis(size, scope.pick(0, 0, 2))
    name = scope.pick(*names)
    options = [(f":{name}",) * 3 + (f"1:{name} + 1",), (f"{name}:",), (f"{name} + 1:",) * 3 + (f"{name}:-1",)]
    return Axis(size, slices=scope.pick(*options))


def define(scope, shape, value):
    name = f"t{len(scope.arrays)}"
    scope.arrays[name] = shape
    return f"{name} = {value}"


def array_statement(scope, shape=None):
    shape = shape or trimmed(scope, some_shape(scope))
    if scope.chance(0.35) and not shape[0].slices:
        view, value = scope.view(shape), scope.expression(shape)
        return [define(scope, shape, scope.pick(value, value, value, f"{view}.copy()", view, f"np.zeros_like({view})"))]
    if scope.chance(0.07):
        return [f"np.add({scope.view(shape)}, {scope.view(shape)}, out={scope.view(shape)})"]
    return [scope.assignment(shape)]


def array_chain(scope):
    shape = trimmed(scope, some_shape(scope))
    return repeated(scope, lambda: array_statement(scope, shape if scope.chance(0.7) else None), 4)


def stencil(scope, shape, source):
    wide = type(scope)(scope.random, scope.arrays, 0.45, scope.counters)
    text = wide.view(shape, source)
    for _ in range(scope.random.randint(1, 4)):
        text += f" {scope.pick(*'++-')} {wide.view(shape, source)}"
    return text


def stencil_chain(scope):
    whole = some_shape(scope)
    source, lines, trim = scope.holder(whole), [], 0
    for _ in range(scope.pick(1, 2)):
        trim += scope.pick(1, 2)
        shape = tuple(axis._replace(trim=trim) for axis in whole)
        lines.append(define(scope, shape, stencil(scope, shape, source)))
        source = list(scope.arrays)[-1]
    shape = tuple(axis._replace(trim=4) for axis in whole)
    return [*lines, f"{scope.target(shape)} = {stencil(scope, shape, source)}"]


def time_loop(scope):
    whole = scope.pick(MATRIX, some_shape(scope))
    shape = tuple(axis._replace(trim=scope.pick(2, 2, 2, 2, 4, 1)) for axis in whole)
    twins = [name for name, axes in scope.arrays.items() if axes == whole]
    if len(twins) < 2:
        return array_chain(scope)
    (first, second), inner = scope.random.sample(twins, 2), scope.inside()
    interior = ", ".join(f"{axis.trim // 2}:-{axis.trim - axis.trim // 2}" for axis in shape)

    def sweep(target, source):
        return f"{target}[{interior}] {scope.pick('=', '=', '+=')} {stencil(inner, shape, source)}"

    lines = scope.pick(
        [sweep(second, first), sweep(first, second)],
        [sweep(second, first), sweep(first, second)],
        [sweep(second, first), f"{first}, {second} = {second}, {first}"],
        [sweep(second, first), f"{first}[:] = {second}"],
        [f"old = {first}.copy()", sweep("@", first).replace(first + "[", "old[").replace("@", first)],
        [sweep(first, first)],
    )
    for _ in range(scope.pick(0, 0, 1, 2, 3)):
        name = scope.pick(first, second)
        edge = scope.pick("0", "-1", *([":, 0", ":, -1"] if len(whole) > 1 else []))
        beside = edge.replace("-1", "-2").replace("0", "1")
        value = scope.pick("step", "1", f"{name}[{beside}]", f"{name}[{edge.replace('-1', '1').replace('0', '-2')}]")
        extra = scope.pick(*[f"{name}[{edge}] = {value}"] * 4, inner.assignment(shape), f"total += {inner.view(())}")
        lines.insert(scope.random.randint(0, len(lines)), extra)
    return block("for step in range(steps)", *lines)


def any_time_loop(scope):
    inner = scope.inside()
    make = scope.pick(array_chain, stencil_chain, loop_nest, sweep, masked, reduction, product)
    return block("for step in range(steps)", *repeated(scope, lambda: make(inner), 2))


def sweep(scope):
    """A loop over one axis, with array statements along the others."""
    whole = scope.pick(*(shape for shape in (MATRIX, SQUARE, CUBE, CUBE) if scope.holders(shape)))
    along = scope.random.randrange(len(whole))
    header, inner = loop(scope, whole[along].size)
    shape = tuple(axis._replace(trim=scope.pick(0, 0, 2)) for k, axis in enumerate(whole) if k != along)
    return block(header, *repeated(scope, lambda: array_statement(inner, shape), 3))


def scalar_statement(scope):
    kind = scope.random.choices(["store", "local", "total", "branch", "jump", "row", "dot", "index", "swap"], WEIGHTS)[
        0
    ]
    row = (partial_axis(scope, scope.pick("n", "n", "m")),)
    match kind:
        case "local":
            line = f"s{len(scope.scalars)} = {scope.expression(())}"
            scope.scalars.append(line.split()[0])
            return [line]
        case "total":
            value = scope.expression(())
            return [scope.pick(f"total += {value}", f"total = max(total, {value})", f"{scope.view(())} += total")]
        case "branch":
            names = [each.name for each in scope.counters]
            test = scope.pick(scope.condition(()), f"{names[-1]} % 3 == 1", f"{names[0]} >= {names[-1]} + 1")
            otherwise = block("else", scope.assignment(())) if scope.chance(0.4) else []
            return block(f"if {test}", scope.assignment(())) + otherwise
        case "jump":
            return block(f"if {scope.condition(())}", scope.pick("break", "continue"))
        case "row":
            return [scope.assignment(row)]
        case "dot":
            left, right = scope.view(row), scope.view(row)
            value = scope.pick(f"{left} @ {right}", f"np.dot({left}, {right})", f"np.sum({left} * {right})")
            return [f"{scope.view(())} {scope.pick('=', '+=', '-=')} {value}"]
        case "index":
            position = scope.pick(*(each.name for each in scope.counters if each.size == "n"), "0")
            element = f"{scope.pick('x', 'y')}[index[{position}]]"
            return [scope.pick(f"{element} += {scope.view(())}", f"{scope.view(())} = {element}", f"{element} = 2")]
        case "swap":
            one, other = scope.view(()), scope.view(())
            return [f"{one}, {other} = {other}, {one}"]
    return [scope.assignment(())]


WEIGHTS = [24, 4, 3, 3, 1, 2, 3, 2, 1]


def loop_nest(scope, sizes=None):
    if sizes is None:
        sizes = scope.pick("n", "nm", "nm", "nm", "mn", "nn", "nn", "nnm", "nmn", "nnn")
    header, inner = loop(scope, sizes[0])
    if len(sizes) == 1:
        return block(header, *repeated(scope, lambda: scalar_statement(inner), scope.pick(1, 3)))
    before = scalar_statement(inner) if scope.chance(0.25) else []
    if scope.chance(0.25):
        name, (nested, innermost) = f"sum{len(scope.counters)}", loop(inner, sizes[1])
        update = block(nested, f"{name} += {innermost.view(())} * {innermost.view(())}")
        middle = [f"{name} = {scope.pick('0', inner.view(()))}", *update, f"{inner.view(())} = {name}"]
    else:
        middle = repeated(scope, lambda: loop_nest(inner, sizes[1:]), scope.pick(1, 1, 2))
    return block(header, *before, *middle, *(scalar_statement(inner) if scope.chance(0.25) else []))


def recurrence(scope):
    """Each element from its neighbours, in directions that allow or forbid interchange, tiling and wavefronts."""
    name = scope.holder(MATRIX)
    if scope.arrays[name] != MATRIX:
        return loop_nest(scope)
    terms = [
        f"{name}[i + {scope.pick(-1, -1, 0, 0, 1)}, j + {scope.pick(-1, 0, 0, 1)}]" for _ in range(scope.pick(1, 2, 4))
    ]
    inner = scope.inside(Counter("i", "n", 1), Counter("j", "m", 1))
    lines = [f"{name}[i, j] = {' + '.join(terms)} - {inner.view(())}"]
    lines += scalar_statement(inner) if scope.chance(0.4) else []
    headers = [f"for {v} in range({scope.pick(*[f'1, {s} - 1'] * 3, f'{s} - 2, 0, -1')})" for v, s in ("in", "jm")]
    scope.random.shuffle(headers)
    nest = block(headers[0], *block(headers[1], *lines))
    return block("for step in range(steps)", *nest) if scope.chance(0.3) else nest


def masked(scope):
    shape = some_shape(scope)
    one, other = scope.view(shape), scope.view(shape)

    def use():
        return [
            scope.pick(
                f"{one}[mask] = {one}[mask] * {scope.pick('2', f'{one}[mask]')} + {other}[mask]",
                f"{one}[mask] {scope.pick('+=', '-=', '=')} {scope.pick('1', f'{other}[mask]')}",
                f"{scope.view(shape)}[{scope.pick('mask', '~mask')}] = {scope.view(())}",
                f"total += {one}[mask].sum()",
                f"total += np.count_nonzero(mask) * {scope.view(())}",
                scope.assignment(shape),
            )
        ]

    test = scope.pick(scope.condition(shape), f"abs({one}) < 20")
    if scope.chance(0.5):
        return [f"mask = {test}", *repeated(scope, use, 3)]
    return block("for _ in range(steps)", f"mask = {test}", *repeated(scope, use, 3))


def reduction(scope):
    shape = trimmed(scope, some_shape(scope))
    value = scope.pick(scope.view(shape), scope.expression(shape), f"({scope.view(shape)} * {scope.view(shape)})")
    method = scope.pick("sum", "sum", "max", "min") if all(axis.trim < 3 for axis in shape) else "sum"
    if len(shape) == 1 or scope.chance(0.2):
        return [scope.pick(f"total += {value}.{method}()", f"{scope.target(shape)} -= {value}.{method}()")]
    axis = scope.random.randrange(len(shape))
    if scope.chance(0.3):
        return [f"{scope.target(shape)} -= {value}.{method}(axis={axis}, keepdims=True)"]
    return result(scope, shape[:axis] + shape[axis + 1 :], f"{value}.{method}(axis={axis})")


def result(scope, shape, value):
    if scope.holders(shape) and (scope.chance(0.6) or any(axis.slices for axis in shape)):
        return [f"{scope.target(shape)} {scope.pick('=', '+=', '-=')} {value}"]
    return [define(scope, shape, value)]


def product(scope):
    rows, inner = trimmed(scope, scope.pick(MATRIX, SQUARE, (M, N)))
    if rows.slices or scope.chance(0.6):
        rows, inner = Axis(rows.size), Axis(inner.size)
    matrix = scope.view((rows, inner))

    def one():
        scale, columns = scope.pick("", "", "2 * "), scope.pick(N, M if inner.size == "n" else N)
        vector, covector = (scope.pick(scope.view((a,)), scope.expression((a,), 1)) for a in (inner, rows))
        shape, value = scope.pick(
            ((rows,), f"{scale}{matrix} @ {vector}"),
            ((inner,), f"{covector} @ {matrix}"),
            ((inner,), f"{matrix}.T @ ({matrix} @ {vector})"),
            ((rows, columns), f"{scale}{matrix} @ {scope.view((inner, columns))}"),
            ((rows,), f"{matrix} @ {scope.view((inner, columns))} @ {scope.view((columns,))}"),
            ((rows, rows), f"{matrix} @ {matrix}.T"),
            ((rows, inner), f"np.outer({covector}, {vector})"),
        )
        addend = f" + 3 * {scope.view(shape)}" if scope.holders(shape) and scope.chance(0.3) else ""
        return result(scope, shape, value + addend)

    return repeated(scope, one, 3)


def indirect(scope):
    shape = scope.pick((N,), (N,), MATRIX)
    target, source, value = scope.view(shape), scope.view(shape), scope.expression(shape, 1)
    return [
        scope.pick(
            f"{target}[:] = {source}[index] + {value}",
            f"{target}[index] = {value}",
            f"{target}[index] += {value}",
            f"np.add.at({target}, index, {value})",
        )
    ]


def branch(scope):
    then, otherwise = (scope.pick(array_chain, swap)(scope.inside()) for _ in range(2))
    return block(f"if {scope.condition(())}", *then) + (block("else", *otherwise) if scope.chance(0.5) else [])


def swap(scope):
    name = scope.pick(*scope.arrays)
    twin = scope.pick(*(other for other, axes in scope.arrays.items() if axes == scope.arrays[name]))
    return [scope.pick(f"{name}, {twin} = {twin}, {name}", f"{name} = {scope.expression(scope.arrays[name])}")]


KINDS = {
    array_chain: 5, stencil_chain: 3, time_loop: 6, any_time_loop: 3, sweep: 4, loop_nest: 9, recurrence: 3,
    masked: 3, reduction: 3, product: 4, indirect: 1, branch: 1, swap: 1,
}  # fmt: skip
