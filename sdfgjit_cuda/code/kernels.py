"""A program's kernels as one CUDA source file, and what the host has to pass to each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import allocated_in, touched
from sdfgjit.cxx.expressions import header, type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir.bodies import walk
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


@dataclass(frozen=True)
class Entry:
    """The kernel takes the call's state, the launch's number and the number of groups before `arguments`."""

    name: str
    signature: str
    arguments: tuple[Expr | Memlet, ...]
    stores: tuple[Memlet, ...]


class Source:
    def __init__(self, sdfg: SDFG, fastmath: bool) -> None:
        self._fastmath, self._names = fastmath, Identifiers()
        kernels = [node for node in walk(sdfg.bodies) if isinstance(node, Kernel)]
        checks = dict.fromkeys(node for node in walk(kernels) if isinstance(node, (Check, Raise)))
        self._sites = {node: number for number, node in enumerate(checks)}
        self.failures = [FailureSite(node.failure, node.line, None) for node in checks]
        # The activations of a function cannot share slots, so there they are ordinary arrays.
        slots = [node.container for node in walk(sdfg.body) if isinstance(node, Alloc) and node.data.location == SLOT]
        first = 1 + max((len(node.failure.values) for node in checks), default=0)
        self.slots = {name: CELL_BYTES * cell for cell, name in enumerate(slots, first)}
        self.state_bytes = CELL_BYTES * (first + len(slots))

        natives = (node.source.header for node in walk(kernels) if isinstance(node, NativeTasklet))
        own = ((files(__package__) / name).read_text(encoding="ascii") for name in _HEADERS)
        self._parts = [header(), *own, *dict.fromkeys(filter(None, natives))]
        self.entries: dict[Kernel, Entry] = {}
        for function in (sdfg, *sdfg.functions.values()):
            classes = Aliases(function).classes()
            for node in walk(function.body):
                if isinstance(node, Kernel) and node not in self.entries:
                    self.entries[node] = self._define(node, function, classes, self.slots if function is sdfg else {})

    @property
    def text(self) -> str:
        return "\n".join(self._parts)

    def _define(self, kernel: Kernel, sdfg: SDFG, classes: Mapping[str, str], slots: Mapping[str, int]) -> Entry:
        out, data = Statements(sdfg.data, self._sites.__getitem__, self._fastmath), sdfg.data
        name, used = out.values.name, sorted(touched(kernel.body) - allocated_in(kernel.body))
        arrays = [each for each in used if not isinstance(data[each], Scalar) and each not in slots]
        given = [each for each in used if isinstance(data[each], Scalar) and each not in kernel.writes]
        symbols = kernel.symbols.union(*(symbols_of(data[each].strides) for each in arrays))
        parameters: list[tuple[str, str, Expr | Memlet]] = []
        for each in arrays:
            kind = _pointer_type(each, kernel, data, [classes.get(other, other) for other in arrays], classes)
            parameters.append(("p", f"{kind} {name(each)}", Memlet.whole(each, data[each].shape)))
        for each in sorted(symbols - kernel.defines - POSITIONS):
            parameters.append(("q", f"long long {name(each)}", index_value(symbol(each))))
        for each in given:
            for suffix, letter, value in _parts(Read(data[each].dtype, Memlet.element(each))):
                parameters.append((letter, f"{_TYPES[letter]} {name(each)}{suffix}", value))

        title = self._names(f"{sdfg.name} line {kernel.line.number if kernel.line else 0} kernel {len(self.entries)}")
        listed = ", ".join(
            ["char* state", "long long launch", f"long long {name(str(GROUPS))}", *(text for _, text, _ in parameters)]
        )
        # Given a bound that any kernel meets, ptxas spills registers to fit more blocks.
        bound = f"__launch_bounds__({kernel.most_lanes}, 1) " * (kernel.most_lanes > BLOCK_THREADS)
        out.emit(f'extern "C" __global__ void {bound}{title}(')
        with out.scope(f"    {listed})"):
            out.emit(f"const sj::{'thread' if kernel.lanes is ONE else 'lane'}_group group{{}};")
            has_failed = " || sj::has_failed_earlier(state, launch)" * bool(self.failures)
            out.emit(f"if (group.index >= {name(str(GROUPS))}{has_failed}) return;")
            for each in used:
                if each not in arrays:
                    out.emit(_declaration(name(each), data[each], slots.get(each), each in kernel.writes))
            out.body(kernel.body)
        self._parts.append("\n".join(out.lines) + "\n")
        stores = tuple(Memlet.whole(each, data[each].shape) for each in arrays if each in kernel.writes)
        signature = "pqq" + "".join(letter for letter, _, _ in parameters)
        return Entry(title, signature, tuple(value for _, _, value in parameters), stores)


def _pointer_type(
    array: str, kernel: Kernel, data: Mapping[str, Data], all_classes: list[str], classes: Mapping[str, str]
) -> str:
    """Lanes exchange data through the arrays that they store to, which `__restrict__` would deny."""
    own = classes.get(array, array)
    is_changed = own in {classes.get(each, each) for each in kernel.writes}
    is_restricted = not is_changed or (all_classes.count(own) == 1 and kernel.lanes is ONE)
    return f"{'const ' * (array not in kernel.writes)}{type_name(data[array].dtype)}*{' __restrict__' * is_restricted}"


def _parts(value: Read) -> Iterator[tuple[str, str, Expr]]:
    """How a scalar travels: each part's suffix, letter and value."""
    if value.dtype.kind == "c":
        wide = cast(value, COMPLEX128)
        yield from ((part, "d", operation(part, FLOAT64, wide)) for part in ("real", "imag"))
    else:
        yield ("given", "d", cast(value, FLOAT64)) if value.dtype.kind == "f" else ("given", "q", cast(value, INT64))


def _declaration(name: str, data: Data, slot: int | None, is_written: bool) -> str:
    kind = type_name(data.dtype)
    if slot is not None:
        place = f"({kind}*)(state + {slot})"
        return f"{kind}* const {name} = {place};" if is_written else f"const {kind} {name}[] = {{*{place}}};"
    if is_written:
        return f"{kind} {name}{{}};"
    if data.dtype.kind == "c":
        return f"const {kind} {name} = sj::cast<{kind}>(sj::make_complex({name}real, {name}imag));"
    return f"const {kind} {name} = static_cast<{kind}>({name}given);"
