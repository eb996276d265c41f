"""A dispatch stub takes calls of one form and one set of argument types to their specializations, without Python."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from sdfgjit.cpu.program import Failed
from sdfgjit.dispatch.binding import Binder
from sdfgjit.dispatch.native.entering import boxed_outputs, enter
from sdfgjit.dispatch.native.metering import count_calls, timed
from sdfgjit.dispatch.native.reading import Reader, require_fingerprint, require_like
from sdfgjit.dispatch.native.writer import ObjectWriter
from sdfgjit.dispatch.specialization import Specialization
from sdfgjit.dispatch.specializer import Specializer
from sdfgjit.frontend.boundary import float_errors
from sdfgjit.frontend.boundary.fingerprint import LONGEST_OPTION, Identity
from sdfgjit.frontend.boundary.guards import Guard
from sdfgjit.frontend.boundary.variants import Variant
from sdfgjit.frontend.callbacks.resumption import Resumption
from sdfgjit.frontend.introspection.classes import MISSING, is_container
from sdfgjit.ir.nodes import Outcome

_EQUAL = 2  # Python's C API calls it Py_EQ.


# The positional and the keyword arguments of a call.
Call = tuple[tuple[Any, ...], dict[str, Any]]
# Given what a program gave in place of a result, it raises or gives a function that finishes the call.
Recovery = Callable[[Specialization, Failed | Resumption], Callable[..., Any]]


def stub(
    owner: Specializer,
    call: Call,
    members: Sequence[Specialization],
    threads: int,
    recover: Recovery,
    following: Any,
    detour: Callable[[Specialization], Callable[..., Any] | None],
    refusals: Sequence[Sequence[Guard]],
    python: Callable[..., Any],
) -> Callable[..., Any]:
    """Return a stub for calls like `call`. It tries the `members` in turn, and passes other calls to `following`.

    A member that has a `detour` is not entered. That takes the program's inputs, and gives what makes the call.
    A call that passes all the guards of one of the `refusals` goes to `python`.
    """
    out, arguments, meter = ObjectWriter(), owner.bind(*call), owner.stats.meter
    result, finisher = out.slot("ptr", "null"), out.slot("ptr", "null")

    def hand_over(function: str) -> None:
        """Leave, and have another callable give the result for the same arguments."""
        out.api("void", "Py_IncRef", function)
        out.store("ptr", function, finisher)
        out.jump("leave")

    def try_member(member: Specialization, reader: Reader) -> None:
        """Run a specialization and leave, or miss if one of its guards fails."""
        _require_guards(out, reader, member.trace.guards, arguments)
        inputs, image = [reader.read(source) for source in member.trace.sources.values()], member.native.image
        if choose := detour(member):
            return hand_over(out.result_of(choose, *inputs))
        with timed(out, meter):
            status, outputs = enter(out, member.native, inputs, threads)
        for exit in image.returns:
            with out.when(out.compare("eq", status, exit)):
                if exit < len(member.trace.result_builders):
                    values = boxed_outputs(out, image, exit, outputs, inputs)
                    made = out.result_of(member.trace.result_builders[exit], *values)
                    with out.when(out.has_type(made, Resumption)):
                        hand_over(out.result_of(partial(recover, member), made))
                    out.api("void", "Py_IncRef", made)
                    out.store("ptr", made, result)
                out.jump("leave")
        for position, site in enumerate(image.failures):
            if site.failure.outcome is Outcome.GUARD:
                out.require(out.compare("ne", status, -1 - position))
        code = out.own(out.api("ptr", "PyLong_FromLongLong", f"i64 {status}"))
        place = out.own(out.api("ptr", "PyLong_FromVoidPtr", outputs))
        hand_over(out.result_of(lambda *given: recover(member, member.native.failure_at(*given)), code, place))

    general = _general_arguments(owner, members)
    count_calls(out, meter, 1)
    with out.attempt():
        given = _bound(out, owner.function, owner.bind, call)
        _require_silent_float_errors(out)
        for position, (value, sample) in enumerate(zip(given, arguments, strict=True)):
            if position in owner.table.object_positions and is_container(sample):
                out.require(out.has_type(value, type(sample)))
            elif position in general and type(sample) is str:
                _require_general_text(out, value, owner.table.variants.specific(general[position]))
            else:
                require_like(out, value, sample)
        for member in members:
            with out.attempt():
                try_member(member, Reader(out, given))
        for guards in refusals:
            with out.attempt():
                _require_guards(out, Reader(out, given), guards, arguments)
                hand_over(out.constant(python))
    count_calls(out, meter, -1)  # The next callable counts it.
    hand_over(out.constant(following))
    out.enter("leave")
    out.drop_owned()  # First, so that the rest of the call can let the program's objects die.
    function = out.field("ptr", finisher)
    with out.when(out.negated(out.is_null(function))):
        out.store("ptr", out.api("ptr", "PyObject_Vectorcall", function, "%args", "i64 %count", "%names"), result)
        out.api("void", "Py_DecRef", function)
    out.do(f"ret ptr {out.field('ptr', result)}")
    return out.load()


def _general_arguments(owner: Specializer, members: Sequence[Specialization]) -> dict[int, Variant]:
    """Return the arguments that are general in these specializations, by position."""
    homes = (each for each in owner.table.sets() if members and any(members[0] is x for x in each.members))
    return next((each.general_arguments for each in homes), {})


def _require_general_text(out: ObjectWriter, value: str, specific: frozenset[Hashable]) -> None:
    """Require any string but those that have better code of their own."""
    out.require(out.has_type(value, str))
    is_short = out.compare("sle", out.api("i64", "PyUnicode_GetLength", value), LONGEST_OPTION)
    with out.when(is_short):  # Hashing a long one would take time.
        out.require(out.compare("eq", out.api("i32", "PySet_Contains", out.constant(specific), value), 0, "i32"))


def _require_silent_float_errors(out: ObjectWriter) -> None:
    """Require that NumPy would not report floating-point errors.

    Python is asked only if NumPy's error state or the warning filters are not what they are now.
    """
    state, filters = float_errors.ERROR_STATE.get(), list(float_errors.warning_filters())
    is_unchanged = "false"
    if float_errors.HAS_GLOBAL_FILTERS:
        found = out.slot("ptr")
        out.api("i32", "PyContextVar_Get", out.constant(float_errors.ERROR_STATE), "null", found)
        has_state = out.is_(out.own(out.field("ptr", found)), state)
        present = out.api("ptr", "PyDict_GetItem", out.constant(vars(warnings)), out.constant("filters"))
        are_equal = out.api("i32", "PyObject_RichCompareBool", present, out.constant(filters), f"i32 {_EQUAL}")
        is_unchanged = out.all_of(has_state, out.compare("eq", are_equal, 1, "i32"))
    with out.when(out.negated(is_unchanged)):
        out.require(out.is_(out.result_of(float_errors.are_reported), False))


def _bound(out: ObjectWriter, function: FunctionType, bind: Binder, call: Call) -> list[str]:
    """Require a call of this form, and return the value of each parameter."""
    count, names = len(call[0]), list(call[1])
    out.require(out.compare("eq", "%count", count))
    out.require(out.is_(out.api("ptr", "PyFunction_GetCode", out.constant(function)), bind.code))
    out.require(out.compare("ne" if names else "eq", "%names", "null", "ptr"))
    if names:
        out.require(out.has_length("%names", len(names)))
    for position, name in enumerate(names):
        out.require(out.is_(out.api("ptr", "PyTuple_GetItem", "%names", f"i64 {position}"), name))
    parameters, positional = bind.names, bind.code.co_argcount
    found = {name: out.field("ptr", "%args", 8 * k) for k, name in enumerate((*parameters[:count], *names))}
    if omitted := [k for k, name in enumerate(parameters[:positional]) if name not in found]:
        defaults = function.__defaults__ or ()
        out.require(out.is_(out.api("ptr", "PyFunction_GetDefaults", out.constant(function)), defaults))
        found |= {parameters[k]: out.constant(defaults[k - positional]) for k in omitted}
    for name in parameters[positional:]:
        if name not in found:
            found[name] = out.result_of(partial(_keyword_default, function, name))
    return [found[name] for name in parameters]


def _keyword_default(function: FunctionType, name: str) -> Any:
    return (function.__kwdefaults__ or {}).get(name, MISSING)


def _require_guards(out: ObjectWriter, reader: Reader, guards: Sequence[Guard], arguments: tuple[Any, ...]) -> None:
    """Require the guards that a specialization has on Python's side: those on globals, cells and attributes."""
    has_examples = True
    for guard in guards:
        # Once one fails, those after it may not even be readable.
        has_examples = has_examples and guard.holds(arguments)
        if guard.fingerprint == Identity(guard.constant):
            out.require(out.is_(reader.read(guard.source), guard.constant))
        elif has_examples:
            require_like(out, reader.read(guard.source), guard.source(arguments), guard.exact_numbers)
        else:
            require_fingerprint(out, reader.read(guard.source), guard.fingerprint, guard.exact_numbers)
