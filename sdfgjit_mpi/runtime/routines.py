"""MPI's routines in the form that a `NativeCall` calls. The first result of each is MPI's error code."""

import ctypes
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from mpi4py import MPI

from sdfgjit.plugin import Library
from sdfgjit_mpi.runtime import linking

# The kinds of parameters:
#   address  a buffer, or a C array of integers      int     an integer that has to fit in 32 bits
#   counts   a C array of `count_dtype`              count   likewise, unless the library has large counts
#   handle   an mpi4py object's handle               result  an integer that the routine gives
#   place    where one keeps its handle or status    extent  likewise, of the size of an address
#            (0 for one that nobody wants)           total   likewise, of the size of a count
_MESSAGE, _VECTOR = "address count handle", "address counts counts handle"
_SIGNATURES = {
    "Comm_rank": "handle result",
    "Comm_size": "handle result",
    "Type_get_extent": "handle extent extent",
    "Get_count": "place handle total",
    **dict.fromkeys(("Send", "Ssend"), f"{_MESSAGE} int int handle"),
    **dict.fromkeys(("Recv", "Isend", "Issend", "Irecv"), f"{_MESSAGE} int int handle place"),
    "Sendrecv": f"{_MESSAGE} int int {_MESSAGE} int int handle place",
    "Sendrecv_replace": f"{_MESSAGE} int int int int handle place",
    "Wait": "place place",
    "Barrier": "handle",
    "Bcast": f"{_MESSAGE} int handle",
    "Reduce": "address address count handle handle int handle",
    **dict.fromkeys(("Allreduce", "Scan", "Exscan"), "address address count handle handle handle"),
    **dict.fromkeys(("Scatter", "Gather"), f"{_MESSAGE} {_MESSAGE} int handle"),
    **dict.fromkeys(("Allgather", "Alltoall"), f"{_MESSAGE} {_MESSAGE} handle"),
    "Scatterv": f"{_VECTOR} {_MESSAGE} int handle",
    "Gatherv": f"{_MESSAGE} {_VECTOR} int handle",
    "Allgatherv": f"{_MESSAGE} {_VECTOR} handle",
    "Alltoallv": f"{_VECTOR} {_VECTOR} handle",
    "Cart_create": "handle int address address int place",
    "Cart_shift": "handle int int result result",
    "Cart_sub": "handle address place",
    "Cart_rank": "handle address result",
    "Cartdim_get": "handle result",
}
_RESULTS = {"result", "extent", "total"}
_COUNTS = {"count", "counts", "total"}
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Routine:
    """A native function that takes an array of words: the arguments, and then room for the results.

    It is compiled when it is first needed. Called from Python, as the interpreter does, it takes arrays and objects for
    their addresses.
    """

    def __init__(self, name: str, results: int, link: Callable[[], Library]) -> None:
        self.name, self.results, self._link = name, results, cache(link)

    @cached_property
    def address(self) -> int:
        return self._link()[f"call.{self.name}"]

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle it by name. The disk cache holds only the routines that passes have added to a program."""
        return routine, (self.name.removeprefix("MPI_"),)

    def __call__(self, *arguments: Any) -> tuple[int, ...]:
        given = (x.ctypes.data if isinstance(x, np.ndarray) else x if type(x) is int else id(x) for x in arguments)
        words = (ctypes.c_int64 * (len(arguments) + self.results))(*given)
        _Entry(self.address)(words)
        return tuple(words[len(arguments) :])


@cache
def routine(name: str) -> Routine:
    """Return the wrapper of the routine `MPI_<name>`."""
    kinds, name = _SIGNATURES[name].split(), f"MPI_{name}"
    results = 1 + sum(kind in _RESULTS for kind in kinds)
    return Routine(name, results, lambda: linking.link(_wrapper(name, kinds), f"call.{name}"))


def count_dtype(name: str) -> np.dtype[Any]:
    """Return the type of a routine's counts and displacements. MPI 4 has a form of each routine that takes 64 bits."""
    return np.dtype(np.int64 if linking.has(f"MPI_{name}_c") else np.int32)


@cache
def status_field(field: str) -> Routine:
    """Return a routine that reads a field of a status.

    Each library has its own layout, which shows in a status that is filled with a mark.
    """
    status, mark = MPI.Status(), 0x5DF6
    setattr(status, field, mark)
    position = list((ctypes.c_int * (MPI._sizeof(status) // 4)).from_address(MPI._addressof(status))).index(mark)
    return _field_reader(f"Status_{field}", "i32", position)


@cache
def handle_value() -> Routine:
    """Return a routine that reads the handle of an mpi4py object."""
    return _field_reader("handle", linking.HANDLE, 0)


def _field_reader(name: str, kind: str, position: int) -> Routine:
    code = f"""define void @call.{name}(ptr %words) nounwind {{
        {_word("word", 0)}
        %object = call ptr @place(i64 %word)
        %field = getelementptr {kind}, ptr %object, i64 {position}
        %found = load {kind}, ptr %field
        {_result("code", "i32", "0", 1)}
        {_result("value", kind, "%found", 2)}
        ret void
    }}"""
    return Routine(name, 2, partial(linking.link, code, f"call.{name}"))


def _word(name: str, position: int) -> str:
    """Return IR that loads the word at a position into `%<name>`."""
    return f"%{name}.at = getelementptr i64, ptr %words, i64 {position}\n%{name} = load i64, ptr %{name}.at"


def _result(name: str, kind: str, value: str, position: int) -> str:
    """Return IR that stores an integer of the type `kind` as the word at a position."""
    widened = f"sext i32 {value} to i64" if kind == "i32" else f"add i64 {value}, 0"
    place = f"%{name}.to = getelementptr i64, ptr %words, i64 {position}"
    return f"%{name}.wide = {widened}\n{place}\nstore i64 %{name}.wide, ptr %{name}.to"


def _wrapper(name: str, kinds: list[str]) -> str:
    """Return the IR of a routine's wrapper. An integer that does not fit its parameter gives MPI_ERR_ARG."""
    is_large = not _COUNTS.isdisjoint(kinds) and linking.has(f"{name}_c")
    given = sum(kind not in _RESULTS for kind in kinds)
    before, after = [_word(f"w{k}", k) for k in range(given)], list[str]()
    operands, fits = [], "true"
    for k, kind in enumerate(kinds):
        word, value = f"%w{k}", f"%v{k}"
        if kind in _RESULTS:
            before += [f"{value} = alloca i64", f"store i64 0, ptr {value}"]
            width = "i64" if kind == "extent" or (kind == "total" and is_large) else "i32"
            after += [f"%r{k} = load {width}, ptr {value}", _result(f"r{k}", width, f"%r{k}", k + 1)]
            operands.append(f"ptr {value}")
        elif kind == "handle":
            before.append(f"{value} = call $handle @handle(i64 {word})")
            operands.append(f"$handle {value}")
        elif kind == "place":
            before += [f"%spare{k} = alloca [8 x i64]", f"%own{k} = call ptr @place(i64 {word})"]
            before += [f"%none{k} = icmp eq i64 {word}, 0", f"{value} = select i1 %none{k}, ptr %spare{k}, ptr %own{k}"]
            operands.append(f"ptr {value}")
        elif kind in ("address", "counts") or (kind == "count" and is_large):
            operands.append(f"i64 {word}")
        else:
            before += [f"{value} = trunc i64 {word} to i32", f"%back{k} = sext i32 {value} to i64"]
            before += [f"%fit{k} = icmp eq i64 %back{k}, {word}", f"%fits{k} = and i1 {fits}, %fit{k}"]
            operands.append(f"i32 {value}")
            fits = f"%fits{k}"
    callee = f"@{name}_c" if is_large else f"@{name}"
    lines = [
        f"declare i32 {callee}({', '.join(operand.split()[0] for operand in operands)})",
        f"define void @call.{name}(ptr %words) nounwind {{\nentry:",
        *before,
        f"br i1 {fits}, label %call, label %done\ncall:",
        f"%returned = call i32 {callee}({', '.join(operands)})",
        "br label %done\ndone:",
        f"%code = phi i32 [%returned, %call], [{MPI.ERR_ARG}, %entry]",
        _result("code", "i32", "%code", given),
        *after,
        "ret void\n}",
    ]
    return "\n".join(lines)
