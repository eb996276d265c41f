"""A kernel's source file: its processes, its dataflow regions in Vitis's canonical form, and its top function."""

from collections import Counter
from collections.abc import Callable, Iterable

from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.uses import use_counts
from sdfgjit.cxx.expressions import type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.cxx.values import array_declaration
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Scalar, Stream
from sdfgjit.ir.expr import INT64, Expr, Read, cast, index_value, operation
from sdfgjit.ir.index import symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Concurrent, Node, Process
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_fpga.code import ports
from sdfgjit_fpga.code.statements import Statements
from sdfgjit_fpga.design import PORT_BYTES, Number, Signature
from sdfgjit_fpga.launches import RESULT_BYTES
from sdfgjit_fpga.nodes import Burst, Kernel, descriptors, is_global
from sdfgjit_fpga.settings import Settings

# The buffer in which the kernel's scalars go back to the host. No user's name can equal it.
_RESULTS = "#results"
_LINE_WIDTH = 120


class KernelSource:
    """The `text` of one kernel, and its `signature`.

    `buffers` are the arrays that it takes, and `numbers` its scalar arguments, each with the host's value for it.
    """

    def __init__(self, name: str, kernel: Kernel, sdfg: SDFG, settings: Settings, has_comments: bool) -> None:
        self._kernel, self._streams, self._has_comments = kernel, sdfg.streams, has_comments
        self._data, self._identifier = descriptors(kernel, sdfg), Identifiers()
        self._in_bursts = {x.memory.container for x in find(Burst, kernel.body) if x.memory}
        self._uses = use_counts(kernel.body) + Counter([*kernel.scalars_in, *kernel.scalars_out])
        self._functions: list[str] = []
        self._region_ports: list[list[ports.Key]] = []
        self.numbers: dict[Number, Expr] = {}

        out = Statements(self._data, self._identifier, self._region)
        out.body(kernel.body)
        for position, result in enumerate(kernel.scalars_out):
            out.emit(f"sj::give({self._identifier(_RESULTS)}, {position}, {out.values.name(result)});")
        used = {*out.used, *(array for keys in self._region_ports for array, _ in keys)}
        self.buffers = [array for array, _ in (*kernel.arrays, *kernel.scratch) if array in used]
        buffers = [*self.buffers, _RESULTS] if kernel.scalars_out else self.buffers
        listed = ports.assign(buffers, self._region_ports, self._data, len(settings.banks), self._port)

        head = [f"#pragma HLS INTERFACE m_axi port={port.name} bundle={port.bundle}" for port in listed]
        for position in range(len(buffers)):
            aliases = [port.name for port in listed if port.buffer == position]
            if len(aliases) > 1:
                head.append(f"#pragma HLS ALIAS ports={','.join(aliases)} distance=0")
        for each, identifier in out.used.items():
            if self._is_symbol(each) and each not in kernel.defines:
                self.numbers[Number(identifier, INT64)] = index_value(symbol(each))
            elif isinstance(self._data.get(each), Scalar):
                head.append(self._scalar(each, self._received(each) if each in kernel.scalars_in else "{}"))
        self.signature = Signature(name, tuple(listed), tuple(self.numbers))

        parameters = [f"{self._pointer(buffers[port.buffer])} {port.name}" for port in listed]
        parameters += (f"{type_name(number.dtype)} {number.name}" for number in self.numbers)
        self._define(f'extern "C" void {name}', parameters, [*head, *out.lines])
        self.text = "\n\n".join(['#include "operations.h"\n#include "dataflow.h"', *self._functions]) + "\n"

    def _is_symbol(self, name: str) -> bool:
        """Whether a name stands for a symbol. An integer argument is a scalar too, but not if nothing reads it so."""
        if name in self._data:
            return isinstance(self._data[name], Scalar) and name not in self._uses
        return name not in self._streams

    def _port(self, key: ports.Key) -> str:
        array, number = key
        return self._identifier(f"{array}#port{number}" if number else array)

    def _pointer(self, name: str) -> str:
        """Return the type of a buffer's ports. They have the memory's full width only if it is accessed in bursts."""
        if name == _RESULTS:
            return f"sj::word<unsigned char, {RESULT_BYTES}>*"
        dtype = self._data[name].dtype
        return f"sj::word<{type_name(dtype)}, {PORT_BYTES // dtype.itemsize if name in self._in_bursts else 1}>*"

    def _scalar(self, name: str, initial: str) -> str:
        return f"    {type_name(self._data[name].dtype)} {self._identifier(name)} = {initial};"

    def _received(self, name: str) -> str:
        """Add the arguments that bring a scalar, and return its initializer. XRT passes only reals of 4 or 8 bytes."""
        value = Read(self._data[name].dtype, Memlet.element(name))
        real = value.dtype.type().real.dtype
        passed = real if real.kind == "f" or real == "uint64" else INT64
        parts: dict[str, Expr] = {"given": value}
        if value.dtype.kind == "c":
            parts = {"given": operation("real", real, value), "imag": operation("imag", real, value)}
        numbers = {Number(self._identifier(f"{name}#{hint}"), passed): cast(x, passed) for hint, x in parts.items()}
        self.numbers |= numbers
        listed = ", ".join(number.name for number in numbers)
        return f"{{{listed}}}" if len(numbers) > 1 else listed

    def _region(self, region: Concurrent, use: Callable[[str], str]) -> str:
        """Add a region's functions, and return its call. `use` gives a name's identifier in the top function."""
        parameters: dict[str, str] = {}  # By identifier, the declaration.
        streams: dict[str, str] = {}  # By identifier, the name.
        calls, keys = list[str](), list[ports.Key]()
        for process in _in_order_of_flow(region.processes):
            arguments = []
            for name, template in self._process(process).items():
                if name in self._streams:
                    identifier = self._identifier(name)
                    streams[identifier] = name
                else:
                    if name in self._data and is_global(self._data[name]):  # Each process has a port of its own.
                        keys.append((name, sum(array == name for array, _ in keys)))
                        identifier = self._port(keys[-1])
                    else:
                        identifier = use(name)
                    parameters[identifier] = template.format(identifier)
                arguments.append(identifier)
            calls.append(f"    SJ_PROCESS({', '.join([self._identifier(f'{process.name}#'), *arguments])});")
        self._region_ports.append(keys)
        lines = ["#pragma HLS DATAFLOW"]
        for identifier, name in streams.items():
            data = self._streams[name]
            word, depth = f"sj::word<{type_name(data.dtype)}, {data.lanes}>", data.shape[0]
            lines.append(f"    SJ_STREAM({identifier}, {depth}, {word});")
            lines.append(f"#pragma HLS STREAM variable={identifier} depth={depth}")
        title = f"region{len(self._region_ports)}"
        self._define(f"static void {title}", parameters.values(), [*lines, *calls, "    SJ_JOIN();"], region)
        return f"{title}({', '.join(parameters)});"

    def _process(self, process: Process) -> dict[str, str]:
        """Add a process's function. Return the declaration of each name that it takes, with `{}` for the identifier."""
        out = Statements(self._data, self._identifier)
        out.body(process.body)
        own_uses, allocated = use_counts(process.body), allocated_in(process.body)
        parameters, declarations = dict[str, str](), list[str]()
        for name in out.used:
            data = self._streams.get(name) or self._data.get(name)
            if isinstance(data, Stream):
                parameters[name] = f"sj::stream<{type_name(data.dtype)}, {data.lanes}>& {{}}"
            elif data is None or self._is_symbol(name):
                if name not in process.defines:
                    parameters[name] = "long long {}"
            elif is_global(data):
                parameters[name] = f"{self._pointer(name)} {{}}"
            elif not isinstance(data, Scalar):
                if name not in allocated:
                    parameters[name] = array_declaration("{}", data)
            elif own_uses[name] == self._uses[name]:
                declarations.append(self._scalar(name, "{}"))
            else:
                parameters[name] = f"{type_name(data.dtype)}{'&' if name in process.writes else ''} {{}}"
        listed = (template.format(out.used[name]) for name, template in parameters.items())
        title = self._identifier(f"{process.name}#")
        self._define(f"static void {title}", listed, [*declarations, *out.lines], process)
        return parameters

    def _define(self, head: str, parameters: Iterable[str], lines: Iterable[str], origin: Node | None = None) -> None:
        """Add a function. If comments are wanted, it gets one with the source line of its `origin`."""
        listed = list(parameters)
        opening = f"{head}({', '.join(listed)}) {{"
        if len(opening) > _LINE_WIDTH:
            opening = f"{head}(\n    " + ",\n    ".join(listed) + ") {"
        if self._has_comments and origin and origin.line:
            # A backslash at the end would carry the comment over to the next line.
            text = "".join(c if c.isprintable() else " " for c in origin.line.text).rstrip("\\/? ")
            opening = f"// Line {origin.line.number}: {text}\n{opening}"
        self._functions.append("\n".join([opening, *lines, "}"]))


def _in_order_of_flow(processes: list[Process]) -> list[Process]:
    """Return the processes with producers first, as a hand-built region need not have them. A cycle has any order."""

    def streams(process: Process, kind: type[nodes.StreamAccess]) -> set[str]:
        return {node.stream for node in find(kind, process.body)}

    waiting, ordered = list(processes), list[Process]()
    while waiting:
        unmade = set().union(*(streams(each, nodes.Push) for each in waiting))
        ready = (each for each in waiting if unmade.isdisjoint(streams(each, nodes.Pop)))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
