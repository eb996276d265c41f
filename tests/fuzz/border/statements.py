"""The statements of a kernel. Each kind takes a `Writer` and gives lines, which add what they read to `s`."""

from ..statements import block
from .writing import function

# `{}` is a small integer. Only some of its values, from 0 to 5, leave 64 bits or change the type.
WIDE = (
    "({} + 1) ** 30 % 1009",
    "({} * 2**61 + 5) // 2**59",
    "(1 << {} * 20) % 1013",
    "(({} + 2**40) * 25214903917 + 11) % 2**48",
    "-(-(2**63) + 3 - {}) % 11",
    "factorial({} * 7) % 1019",
    "2 ** (2 - {})",
    "((4.0 if {} < 3 else -4.0) ** 0.5).real",
    "int(2.0**61 * {}) % 1021",
)
# The same for exceptions.
RAISING = (
    "6 // ({} - 3)",
    "np.arange(4)[{}]",
    "(1, 2, 3, 4)[{}]",
    "math.sqrt(4 - {})",
    "{{0: 1, 1: 1, 2: 2, 3: 5, 5: 8}}[{}]",
    "depth({} - 1)",
)


def direct_change(writer):
    return [writer.change(writer.number())]


def effect_among_reads(writer):
    form = writer.pick(["s += {effect} + {read}", "s += {read} + {effect} + {read}", "{effect}", "s += {effect}"])
    return [form.format(effect=writer.effect(), read=writer.read())]


def hooked_statement(writer):
    return [writer.hook_statement()]


def augmented_assignment(writer):
    return [f"{writer.pick(writer.subject('targets').targets)} += {writer.effect()}"]


def wide_number(writer):
    return [f"s += {writer.pick(WIDE).format(writer.number())}"]


def exception(writer):
    number = writer.number()
    if writer.chance(0.3):
        return [writer.pick([f"if {number} == 3: raise ValueError(s)", f"assert {number} != 4"])]
    return [f"s += {writer.pick(RAISING).format(number)}"]


def identity(writer):
    objects = writer.subject("objects").objects
    return [f"s += 10 if {writer.pick(objects)} is {writer.pick(objects)} else 20"]


def branch(writer):
    return block(f"if {writer.pick([writer.read(), writer.number()])} > 2", *_simple(writer))


def counted_loop(writer):
    return block(f"for i in range({writer.pick(['n', '3', '5'])})", *_loop_body(writer))


def growing_hash(writer):
    body = [*_simple(writer), "digest = digest * 1000003 + i"]
    return ["digest = 7", *block("for i in range(n)", *body), "s += digest % 1009"]


def loop_over_state(writer):
    iterable = _iterable(writer)
    head = writer.pick(
        [
            f"for i, item in enumerate({iterable})",
            f"for i, item in zip(range(3), {iterable})",
            f"for item, i in zip({iterable}, range(2))",
            None,
        ]
    )
    if head is None:
        return block(f"for item in {iterable}", "s += item", *_simple(writer))
    return block(head, "s += item", *_loop_body(writer))


def iterator_held_over_a_change(writer):
    lines = [f"cursor = iter({_iterable(writer)})", "s += next(cursor, 0)", *_simple(writer)]
    return [*lines, writer.pick(["s += next(cursor, 0)", "s += sum(cursor)", "keep(cursors, cursor)"])]


def alias_held_over_a_change(writer):
    subject = writer.subject("objects")
    lines = [f"alias = {writer.pick(subject.objects)}", *_simple(writer), subject.store.format("alias")]
    return [*lines, f"s += int(alias is {subject.objects[0]})"]


def kept_by_python(writer):
    """Both sides change an object after Python has got hold of it."""
    subject = writer.subject("objects")
    value, store = writer.pick(subject.objects), subject.store
    keeping = writer.pick(["keep(kept, shared)", "kept.append(shared)", "opaque(kept.append, shared)"])
    name = f"change_kept{len(writer.definitions)}"
    writer.definitions += function(f"def {name}()", [store.format("kept[-1]")])
    later = writer.pick([f"opaque({name})", f"on_thread({name})", f"{name}()"])
    return [f"shared = {value}", keeping, store.format("shared"), later]


def local_container(writer):
    made, store, read = writer.pick(
        [
            ("[n, 2]", "{}[0] += 1", "own[0]"),
            ("[n, 2]", "{}.append(4)", "len(own)"),
            ("{'x': n}", "{}['x'] += 1", "own['x']"),
            ("[[n], [2]]", "{}[1].append(4)", "own[1][-1]"),
            ("np.ones(4)", "{}[0] += 1", "own.sum()"),
            ("np.ones(4)", "{}.shape = (2, 2)", "len(own)"),
            ("np.ones(4)", "{}.resize(6, refcheck=False)", "own[-1]"),
            ("types.SimpleNamespace(x=n)", "{}.x += 1", "own.x"),
        ]
    )
    name = f"change_own{len(writer.definitions)}"
    writer.definitions += function(f"def {name}()", [store.format("kept[-1]")])
    changes = [writer.pick([f"opaque({name})", f"on_thread({name})", f"{name}()"])]
    changes += [store.format("own")] if "shape" not in store and writer.chance(0.5) else []
    writer.random.shuffle(changes)
    return [f"own = {made}", writer.pick(["keep(kept, own)", "kept.append(own)"]), *changes, f"s += {read}"]


def closure(writer):
    definition = block("def inner(j)", "nonlocal s", "s += j", "return j")
    use = writer.pick(["inner(n)", "opaque(inner, n)", "on_thread(inner, n)", "sorted([n, 1], key=inner)[0]"])
    return [*definition, writer.pick([f"s += {use}", f"s = {use} + s"])]


def recursion(writer):
    name = f"descend{len(writer.definitions)}"
    result = f"return 1 if k <= 0 else {name}(k - 1) * {writer.pick(['2', '2**20'])} + 1"
    writer.definitions += function(f"def {name}(k)", [writer.change(), result])
    return [f"s += {name}({writer.number()}) % 1009"]


def printing(writer):
    return [f"print({writer.pick(['s', writer.read()])})"]


def _iterable(writer):
    if writer.chance(0.15):
        return writer.generator()
    iterable = writer.pick(writer.subject("iterables").iterables)
    if writer.chance(0.15):
        return f"map({writer.helper()}, range(3))"
    if writer.chance(0.2):
        return f"(j + {writer.effect()} for j in {iterable})"
    is_reversible = iterable in ("xs", "o.items", "d.values()", "queue", "a")
    return f"reversed({iterable})" if is_reversible and writer.chance(0.25) else iterable


def _simple(writer):
    return writer.pick([direct_change, effect_among_reads, effect_among_reads, augmented_assignment])(writer)


def _loop_body(writer):
    writer.numbers += ["i"] * 6
    lines = _simple(writer)
    if writer.chance(0.5):
        lines += writer.pick([wide_number, wide_number, exception])(writer)
        writer.random.shuffle(lines)
    if writer.chance(0.15):
        lines.append(f"if {writer.read()} > 3: {writer.pick(['break', 'continue'])}")
    del writer.numbers[-6:]
    return lines


# With how often each is drawn.
KINDS = {
    direct_change: 4, effect_among_reads: 8, hooked_statement: 2, augmented_assignment: 3, wide_number: 3, exception: 2,
    identity: 1, branch: 2, counted_loop: 3, growing_hash: 1, loop_over_state: 4, iterator_held_over_a_change: 2,
    alias_held_over_a_change: 1, kept_by_python: 1, local_container: 2, closure: 1, recursion: 1, printing: 1,
}  # fmt: skip
