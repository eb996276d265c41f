"""Takes the result of a shortcut apart, with a check of each type. It mirrors `Kind.outputs` in the tracer."""

from collections.abc import Iterator

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.objects import references
from sdfgjit.cpu.codegen.objects.attempt import PAYLOAD, Attempt
from sdfgjit.cpu.scalar import Value, literal
from sdfgjit.ir.data import Object, Scalar
from sdfgjit.ir.expr import BOOL, INT64
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Form, Shape, Word

_OWNS_DATA = 0x4


def receive(attempt: Attempt, form: Form, result: str) -> None:
    """Store the parts of a borrowed object in the callback's results. It is required to have the form."""
    out = attempt.out
    if form.shape is Shape.CHOICE:
        return _receive_one_of(attempt, form, result)
    if form.shape is Shape.CONSTANT:
        return attempt.require_that(f"icmp eq ptr {result}, {attempt.word(form.words[0])}")
    if form.shape is Shape.BOOL:
        is_true, is_false = (out.value(f"icmp eq ptr {result}, {attempt.word(word)}") for word in form.words)
        attempt.require_that(f"or i1 {is_true}, {is_false}")
        return give(attempt, form.places[0], Value(BOOL, (is_true,)))
    if form.words:
        attempt.require(attempt.is_a(result, attempt.word(Word.ARRAY if form.shape is Shape.ARRAY else form.words[0])))
    match form.shape:
        case Shape.NUMBER:
            give(attempt, form.places[0], attempt.values.load_from(attempt.field(result, PAYLOAD), form.dtype))
        case Shape.INTEGER:
            found = attempt.routine("{ i64, i1 }", "int_value", f"ptr {result}")
            attempt.require_that(f"extractvalue {{ i64, i1 }} {found}, 1")
            give(attempt, form.places[0], Value(INT64, (out.value(f"extractvalue {{ i64, i1 }} {found}, 0"),)))
        case Shape.TUPLE:
            receive_members(attempt, form, result, attempt.field(result, layout.TUPLE_ITEMS))
        case Shape.ARRAY:
            _receive_array(attempt, form, result)
        case Shape.INSTANCE | Shape.OBJECT:
            if form.shape is Shape.INSTANCE:
                table = attempt.word(Word.RESULT_CLASSES)
                attempt.require(attempt.routine("i1", "has_known_names", f"ptr {result}", f"ptr {table}"))
            references.point(attempt.function, attempt.node.results[form.places[0]][0], result)


def receive_members(attempt: Attempt, form: Form, sequence: str, members: str) -> None:
    """Like `receive` for a tuple's form, with any sequence whose members are at this address."""
    attempt.require_that(f"icmp eq i64 {attempt.load('i64', sequence, layout.SIZE)}, {len(form.parts)}")
    for position, part in enumerate(form.parts):
        receive(attempt, part, attempt.load("ptr", members, layout.WORD * position))


def give(attempt: Attempt, place: int, value: Value) -> None:
    """Store a number in one of the callback's results."""
    attempt.values.store(Memlet.element(attempt.node.results[place][0]), value)


def _receive_one_of(attempt: Attempt, form: Form, result: str) -> None:
    done = attempt.out.label("received")
    for tag, part in enumerate(form.parts):
        with attempt.trying(done):
            receive(attempt, part, result)
            choose(attempt, form, tag)
    attempt.out.jump(attempt.otherwise)
    attempt.out.enter(done)


def choose(attempt: Attempt, choice: Form, tag: int) -> None:
    """Record that the alternative with this tag has been received, and no other."""
    give(attempt, choice.places[0], literal(tag, INT64))
    for other in (*choice.parts[:tag], *choice.parts[tag + 1 :]):
        _blank(attempt, other)


def _blank(attempt: Attempt, form: Form) -> None:
    """Give the results of a form the values that they have when it is not the one."""
    for place in (place for each in forms_in(form) for place in each.places):
        name, data = attempt.node.results[place]
        if isinstance(data, Scalar):
            give(attempt, place, literal(0, data.dtype))
        elif isinstance(data, Object):
            references.point(attempt.function, name, "null")
        else:
            attempt.function.point(name, data, "null", "null")


def forms_in(form: Form) -> Iterator[Form]:
    """The form and all within it."""
    yield form
    for part in form.parts:
        yield from forms_in(part)


def _receive_array(attempt: Attempt, form: Form, array: str) -> None:
    out, (place, *extents) = attempt.out, form.places
    flags = abi.C_ORDER | abi.ALIGNED | (abi.WRITEABLE if form.is_writeable else 0)
    operands = f"ptr {array}", f"ptr {attempt.word(form.words[0])}", f"i32 {len(extents)}", f"i32 {flags}"
    attempt.require(attempt.routine("i1", "is_array_of", *operands))
    if form.is_fresh:  # The one reference is that of the shortcut.
        attempt.require_that(f"icmp eq i64 {attempt.load('i64', array)}, 1")
        owns = out.value(f"and i32 {attempt.load('i32', array, abi.ARRAY_FLAGS)}, {_OWNS_DATA}")
        attempt.require_that(f"icmp ne i32 {owns}, 0")
    shape = attempt.load("ptr", array, abi.ARRAY_SHAPE)
    for axis, extent in enumerate(extents):
        size = attempt.load("i64", shape, layout.WORD * axis)
        if axis in form.ones:
            attempt.require_that(f"icmp eq i64 {size}, 1")
        give(attempt, extent, Value(INT64, (size,)))
    holder = out.extern("ptr", "sdfgjit_hold", f"ptr {array}")
    attempt.function.point(*attempt.node.results[place], attempt.load("ptr", array, abi.ARRAY_DATA), holder)
