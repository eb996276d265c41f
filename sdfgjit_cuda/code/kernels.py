"""A program's kernels as one CUDA source file, and what the host has to pass to each."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import NamedTuple

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.cxx.expressions import header, type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir.bodies import find, walk
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.devices import NativeTasklet
from sdfgjit.ir.expr import COMPLEX128, FLOAT64, INT64, Expr, Read, cast, index_value, operation
from sdfgjit.ir.index import ONE, symbol, symbols_of
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Check, Raise
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.plugin import FailureSite
from sdfgjit_cuda.code.statements import Statements
from sdfgjit_cuda.nodes import BLOCK_THREADS, GROUPS, POSITIONS, SLOT, Kernel
from sdfgjit_cuda.runtime.state import CELL_BYTES

_HEADERS = ("group.cuh", "atomics.cuh")
_TYPES = {"q": "long long", "d": "double"}


class Entry(NamedTuple):
    """How the host launches a kernel, which takes the call's state, a launch number and its groups before `arguments`.

    `signature` has a letter for each parameter: "p" for a pointer, "q" for an integer, and "d" for a double.
    """

    name: str
    signature: str
    arguments: tuple[Expr | Memlet, ...]
    stores: tuple[Memlet, ...]


class Source:
    """The CUDA source of an SDFG and its functions, with an `Entry` for each kernel.

    Each call has a *state* on the device: cells for the first failure and its values, and then one for each of `slots`,
    which are given by their offsets in bytes.
    """

    def __init__(self, sdfg: SDFG, fastmath: bool) -> None:
        self._fastmath, self._names = fastmath, Identifiers()
        kernels = list(find(Kernel, sdfg.bodies))
        checks = dict.fromkeys(node for node in walk(kernels) if isinstance(node, (Check, Raise)))
        self._sites = {node: number for number, node in enumerate(checks)}
        self.failures = [FailureSite(node.failure, node.line, None) for node in checks]
        # The activations of a function cannot share slots, so there they are ordinary arrays.
        slots = [node.container for node in find(Alloc, sdfg.body) if node.data.location == SLOT]
        first = 1 + max((len(node.failure.values) for node in checks), default=0)
        self.slots = {name: CELL_BYTES * cell for cell, name in enumerate(slots, first)}
        self.state_bytes = CELL_BYTES * (first + len(slots))

        natives = (node.source.header for node in find(NativeTasklet, kernels))
        own = ((files(__package__) / name).read_text(encoding="ascii") for name in _HEADERS)
        self._parts = [header(), *own, *dict.fromkeys(filter(None, natives))]
        self.entries: dict[Kernel, Entry] = {}
        for function in (sdfg, *sdfg.functions.values()):
            classes = Aliases(function).classes()
            for node in find(Kernel, function.body):
                if node not in self.entries:
                    self.entries[node] = self._define(node, function, classes, self.slots if function is sdfg else {})

    @property
    def text(self) -> str:
        return "\n".join(self._parts)

    def _define(self, kernel: Kernel, sdfg: SDFG, classes: Mapping[str, str], slots: Mapping[str, int]) -> Entry:
        """Add a kernel's text, and return its entry. `classes` has one name for the arrays that may overlap."""
        out, data = Statements(sdfg.data, self._sites.__getitem__, self._fastmath), sdfg.data
        name, used = out.values.name, sorted(kernel.touches - allocated_in(kernel.body))
        arrays = [each for each in used if not isinstance(data[each], Scalar) and each not in slots]
        memories = [classes.get(each, each) for each in arrays]
        changed = {classes.get(each, each) for each in kernel.writes}
        parameters: list[tuple[str, str, Expr | Memlet]] = []  # Each one's letter, declaration and argument.
        for each, memory in zip(arrays, memories, strict=True):
            # Lanes exchange data through the arrays that they store to, which `__restrict__` would deny.
            is_exclusive = kernel.lanes is ONE and memories.count(memory) == 1
            restrict = " __restrict__" if is_exclusive or memory not in changed else ""
            const = "" if each in kernel.writes else "const "
            declared = f"{const}{type_name(data[each].dtype)}*{restrict} {name(each)}"
            parameters.append(("p", declared, Memlet.whole(each, data[each].shape)))
        symbols = kernel.symbols.union(*(symbols_of(data[each].strides) for each in arrays))
        for each in sorted(symbols - kernel.defines - POSITIONS):
            parameters.append(("q", f"long long {name(each)}", index_value(symbol(each))))
        for each in used:
            if isinstance(data[each], Scalar) and each not in kernel.writes:
                for suffix, letter, value in _parts(Read(data[each].dtype, Memlet.element(each))):
                    parameters.append((letter, f"{_TYPES[letter]} {name(each)}{suffix}", value))

        title = self._names(f"{sdfg.name} line {kernel.line.number if kernel.line else 0} kernel {len(self.entries)}")
        groups, listed = name(str(GROUPS)), "".join(f", {declared}" for _, declared, _ in parameters)
        # Given a bound that any kernel meets, ptxas spills registers to fit more blocks.
        bound = f"__launch_bounds__({kernel.max_lanes}, 1) " if kernel.max_lanes > BLOCK_THREADS else ""
        out.emit(f'extern "C" __global__ void {bound}{title}(')
        with out.scope(f"    char* state, long long launch, long long {groups}{listed})"):
            out.emit(f"const sj::{'thread' if kernel.lanes is ONE else 'lane'}_group group{{}};")
            has_failed = " || sj::has_failed_earlier(state, launch)" if self.failures else ""
            out.emit(f"if (group.index >= {groups}{has_failed}) return;")
            for each in used:
                if each not in arrays:
                    out.emit(_declaration(name(each), data[each], slots.get(each), each in kernel.writes))
            out.body(kernel.body)
        self._parts.append("\n".join(out.lines) + "\n")
        stores = tuple(Memlet.whole(each, data[each].shape) for each in arrays if each in kernel.writes)
        signature = "pqq" + "".join(letter for letter, _, _ in parameters)
        return Entry(title, signature, tuple(value for _, _, value in parameters), stores)


def _parts(value: Read) -> Iterator[tuple[str, str, Expr]]:
    """Yield the parameters in which a scalar travels: each one's suffix to the name, letter and value."""
    if value.dtype.kind == "c":
        wide = cast(value, COMPLEX128)
        yield from ((part, "d", operation(part, FLOAT64, wide)) for part in ("real", "imag"))
    else:
        yield ("given", "d", cast(value, FLOAT64)) if value.dtype.kind == "f" else ("given", "q", cast(value, INT64))


def _declaration(name: str, data: Data, slot: int | None, is_written: bool) -> str:
    """Return the declaration of a slot at this offset in the state, or else of a scalar."""
    kind = type_name(data.dtype)
    if slot is not None:
        place = f"({kind}*)(state + {slot})"
        return f"{kind}* const {name} = {place};" if is_written else f"const {kind} {name}[] = {{*{place}}};"
    if is_written:
        return f"{kind} {name}{{}};"
    if data.dtype.kind == "c":
        return f"const {kind} {name} = sj::cast<{kind}>(sj::make_complex({name}real, {name}imag));"
    return f"const {kind} {name} = static_cast<{kind}>({name}given);"
