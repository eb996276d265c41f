"""Native code that reads a trace's inputs, and tests that they have the fingerprints of examples."""

from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.dispatch.native.writer import ObjectWriter
from sdfgjit.frontend.boundary import sources
from sdfgjit.frontend.boundary.fingerprint import LONGEST_OPTION, SMALL_INTEGER, fingerprint
from sdfgjit.frontend.core.values import Source, is_number
from sdfgjit.frontend.introspection.classes import MISSING, hides_class, is_container, is_traceable, stands_for_itself


class Reader:
    """Writes the code that reads a trace's sources, each of them once. It serves one path through a stub."""

    def __init__(self, out: ObjectWriter, arguments: Sequence[str]) -> None:
        self._out, self._arguments = out, arguments
        self._found: dict[Source, str] = {}

    def read(self, source: Source) -> str:
        """Return the object that a source gives."""
        if source not in self._found:
            self._found[source] = self._read(source)
        return self._found[source]

    def _read(self, source: Source) -> str:
        """Write the reading of a source. The common kinds are read natively, and Python is called for the rest."""
        out = self._out
        match source:
            case sources.Argument():
                return self._arguments[source.position]
            case sources.Fixed():
                return out.constant(source.value)
            case sources.Global() if type(source.scope) is dict:
                found, name = out.slot("ptr"), out.constant(source.name)
                out.store("ptr", out.api("ptr", "PyDict_GetItem", out.constant(source.scope), name), found)
                with out.when(out.is_null(out.field("ptr", found))):
                    out.store("ptr", out.api("ptr", "PyDict_GetItem", out.constant(source.builtins), name), found)
                value = out.field("ptr", found)
                value = out.value(f"select i1 {out.is_null(value)}, ptr {out.constant(MISSING)}, ptr {value}")
                out.api("void", "Py_IncRef", value)
                return out.own(value)
            case sources.Part(get=sources.Attribute(name=name, avoids_hook=False)):
                return out.result_of(getattr, self.read(source.owner), out.constant(name), out.constant(MISSING))
            case sources.Part():
                return out.result_of(source.get, self.read(source.owner))
        return out.result_of(lambda *arguments: source(arguments), *self._arguments)


def require_fingerprint(out: ObjectWriter, value: str, expected: object, exact: bool, depth: int = 0) -> None:
    """Require a fingerprint by having Python compute it. That is slow, but serves for any value."""
    out.require(out.is_(out.result_of(lambda given: fingerprint(given, exact, depth) == expected, value), True))


def require_like(out: ObjectWriter, value: str, example: Any, exact: bool = False, depth: int = 0) -> None:
    """Require that a value has the example's fingerprint, natively where the example's type allows.

    The test may refuse a value that has that fingerprint, but never takes one that has not.
    """
    kind: Any = type(example)
    if hides_class(kind) and kind is not np.recarray:
        return out.require(out.has_type(value, kind))
    if example is None or kind is bool or (stands_for_itself(example) and not isinstance(example, np.dtype)):
        return out.require(out.is_(value, example))
    out.require(out.has_type(value, kind))
    if kind is np.ndarray and example.flags.forc and example.dtype.names is None:
        out.require(out.is_(out.field("ptr", value, abi.ARRAY_DTYPE), example.dtype))
        out.require(out.compare("eq", out.field("i32", value, abi.ARRAY_RANK), example.ndim, "i32"))
        mask = abi.C_ORDER | abi.ALIGNED | abi.WRITEABLE | (0 if example.flags.c_contiguous else abi.F_ORDER)
        flags = out.value(f"and i32 {out.field('i32', value, abi.ARRAY_FLAGS)}, {mask}")
        out.require(out.compare("eq", flags, example.flags.num & mask, "i32"))
    elif kind is int and not exact and abs(example) < SMALL_INTEGER:
        overflow = out.slot("i32")
        number = out.api("i64", "PyLong_AsLongLongAndOverflow", value, overflow)
        out.require(out.compare("eq", out.field("i32", overflow), 0, "i32"))
        shifted = out.value(f"add i64 {number}, {SMALL_INTEGER - 1}")
        out.require(out.compare("ult", shifted, 2 * SMALL_INTEGER - 1))
    elif kind is str and not exact and len(example) > LONGEST_OPTION:
        out.require(out.compare("sgt", out.api("i64", "PyUnicode_GetLength", value), LONGEST_OPTION))
    elif kind is FunctionType:
        out.require(out.is_(out.api("ptr", "PyFunction_GetCode", value), example.__code__))
        out.require(out.is_(out.api("ptr", "PyFunction_GetGlobals", value), example.__globals__))
    elif isinstance(example, tuple) and is_container(example) and is_traceable(example, depth):
        out.require(out.has_length(value, len(example)))
        for position, member in enumerate(example):
            require_like(out, out.api("ptr", "PyTuple_GetItem", value, f"i64 {position}"), member, exact, depth + 1)
    elif kind in (str, int) or isinstance(example, np.dtype) or (exact and is_number(example)):
        with out.when(out.negated(out.is_(value, example))):  # These are immutable, so the same object will do.
            require_fingerprint(out, value, fingerprint(example, exact, depth), exact, depth)
    elif kind in (np.ndarray, np.recarray, slice, range, MethodType, BuiltinFunctionType) or is_container(example):
        require_fingerprint(out, value, fingerprint(example, exact, depth), exact, depth)
