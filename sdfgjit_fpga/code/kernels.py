"""A kernel's source file: its processes, its dataflow regions in canonical form, and its top function."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from sdfgjit.cxx.expressions import type_name
from sdfgjit.cxx.identifiers import Identifiers
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import DType, Scalar
from sdfgjit.ir.expr import INT64, Expr, Read, cast, index_value, operation
from sdfgjit.ir.index import product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Concurrent, Node, Process
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_fpga.code import ports
from sdfgjit_fpga.code.statements import Statements
from sdfgjit_fpga.design import PORT_BYTES, Number, Signature
from sdfgjit_fpga.launches import RESULT_BYTES
from sdfgjit_fpga.nodes import Burst, Kernel, descriptors, is_on_chip, use_counts
from sdfgjit_fpga.settings import Settings

_RESULTS = "#results"


class KernelSource:
    """`buffers` are the arrays that it takes, and `numbers` the values of its scalar arguments."""

    def __init__(self, name: str, kernel: Kernel, sdfg: SDFG, settings: Settings, has_comments: bool) -> None:
        self._kernel, self._streams, self._has_comments = kernel, sdfg.streams, has_comments
        self._data = descriptors(kernel, sdfg)
        self._wide = {x.memory.container for x in walk(kernel.body) if isinstance(x, Burst) and x.memory}
        self._uses = use_counts(kernel.body) + Counter([*kernel.scalars_in, *kernel.scalars_out])
        self._identifier, self._functions, self._together = Identifiers(), list[str](), list[list[ports.Key]]()

        out = Statements(self._data, self._streams, self._identifier, self._region)
        with out.scope():
            out.body(kernel.body)
            for position, result in enumerate(kernel.scalars_out):
                out.emit(f"sj::give({self._identifier(_RESULTS)}, {position}, {out.values.name(result)});")
        used = {*out.used, *(array for group in self._together for array, _ in group)}
        self.buffers = [array for array, _ in (*kernel.arrays, *kernel.scratch) if array in used]
        buffers = self.buffers + [_RESULTS] * bool(kernel.scalars_out)
        listed = ports.assign(buffers, self._together, self._data, len(settings.banks), self._port)

        self.numbers: list[Expr] = []
        numbers, declarations = list[Number](), list[str]()
        for each, identifier in out.used.items():
            if self._is_symbol(each) and each not in kernel.defines:
                self.numbers.append(index_value(symbol(each)))
                numbers.append(Number(identifier, INT64))
            elif self._is_scalar(each):
                declarations.append(self._scalar(each, numbers))
        self.signature = Signature(name, tuple(listed), tuple(numbers))

        parameters = [f"{self._pointer(buffers[port.buffer])} {port.name}" for port in listed]
        parameters += (f"{type_name(number.dtype)} {number.name}" for number in numbers)
        pragmas = [f"INTERFACE m_axi port={port.name} bundle={port.bundle}" for port in listed]
        for position in range(len(buffers)):
            if len(aliases := [port.name for port in listed if port.buffer == position]) > 1:
                pragmas.append(f"ALIAS ports={','.join(aliases)} distance=0")
        head = [*(f"#pragma HLS {each}" for each in pragmas), *declarations]
        top = _function(f'extern "C" void {name}', parameters, [*head, *out.lines[1:-1]])
        self.text = "\n\n".join(['#include "operations.h"\n#include "dataflow.h"', *self._functions, top]) + "\n"

    def _is_symbol(self, name: str) -> bool:
        """An integer argument is both a symbol and a scalar."""
        return name not in self._streams and (
            name not in self._data or (name not in self._uses and self._is_scalar(name))
        )

    def _is_scalar(self, name: str) -> bool:
        return isinstance(self._data.get(name), Scalar)

    def _is_global(self, name: str) -> bool:
        return name in self._data and not self._is_scalar(name) and not is_on_chip(self._data[name])

    def _port(self, key: ports.Key) -> str:
        return self._identifier(f"{key[0]}#port{key[1]}" if key[1] else key[0])

    def _pointer(self, name: str) -> str:
        if name == _RESULTS:
            return f"sj::word<unsigned char, {RESULT_BYTES}>*"
        dtype = self._data[name].dtype
        return f"sj::word<{type_name(dtype)}, {PORT_BYTES // dtype.itemsize if name in self._wide else 1}>*"

    def _scalar(self, name: str, numbers: list[Number]) -> str:
        """XRT passes only real numbers of 4 or 8 bytes."""
        dtype, identifier, initial = self._data[name].dtype, self._identifier(name), "{}"
        if name in self._kernel.scalars_in:
            value, real = Read(dtype, Memlet.element(name)), np.empty(0, dtype).real.dtype
            parts = [operation(part, real, value) for part in ("real", "imag")] if dtype.kind == "c" else [value]
            parts = [cast(part, _passed_as(real)) for part in parts]
            given = [self._identifier(f"{name}#{hint}") for hint in ("given", "imag")[: len(parts)]]
            self.numbers += parts
            numbers += (Number(each, parts[0].dtype) for each in given)
            initial = f"{{{', '.join(given)}}}" if dtype.kind == "c" else given[0]
        return f"    {type_name(dtype)} {identifier} = {initial};"

    def _region(self, region: Concurrent, use: Callable[[str], str]) -> str:
        """Adds its functions, and gives its call."""
        given: dict[str, str] = {}
        streams: dict[str, str] = {}
        calls, keys = list[str](), list[ports.Key]()
        for process in _in_order_of_flow(region.processes):
            arguments = []
            for name, declared in self._process(process).items():
                if self._is_global(name):
                    keys.append(key := (name, sum(array == name for array, _ in keys)))
                    arguments.append(identifier := self._port(key))
                else:
                    arguments.append(identifier := self._identifier(name) if name in self._streams else use(name))
                (streams if name in self._streams else given)[identifier] = name if name in self._streams else declared
            calls.append(f"    SJ_PROCESS({', '.join([self._identifier(f'{process.name}#'), *arguments])});")
        self._together.append(keys)
        lines = ["#pragma HLS DATAFLOW"]
        for identifier, name in streams.items():
            data = self._streams[name]
            lines.append(
                f"    SJ_STREAM({identifier}, {data.shape[0]}, sj::word<{type_name(data.dtype)}, {data.lanes}>);"
            )
            lines.append(f"#pragma HLS STREAM variable={identifier} depth={data.shape[0]}")
        name = f"region{len(self._together)}"
        parameters = (declared.format(identifier) for identifier, declared in given.items())
        self._functions.append(
            self._comment(region) + _function(f"static void {name}", parameters, [*lines, *calls, "    SJ_JOIN();"])
        )
        return f"{name}({', '.join(given)});"

    def _process(self, process: Process) -> dict[str, str]:
        """Adds its function, and gives the template of each parameter's declaration."""
        out, own = Statements(self._data, self._streams, self._identifier), use_counts(process.body)
        with out.scope():
            out.body(process.body)
        allocated = {node.container for node in walk(process.body) if isinstance(node, Alloc)}
        parameters, declarations = dict[str, str](), list[str]()
        for name, identifier in out.used.items():
            if name in self._streams:
                parameters[name] = (
                    f"sj::stream<{type_name(self._streams[name].dtype)}, {self._streams[name].lanes}>& {{}}"
                )
            elif self._is_symbol(name):
                parameters |= {} if name in process.defines else {name: "long long {}"}
            elif self._is_global(name):
                parameters[name] = f"{self._pointer(name)} {{}}"
            elif not self._is_scalar(name):
                data = self._data[name]
                size = max(product(data.shape).offset, 1)
                parameters |= {} if name in allocated else {name: f"{type_name(data.dtype)} {{}}[{size}]"}
            elif own[name] == self._uses[name]:
                declarations.append(f"    {type_name(self._data[name].dtype)} {identifier} = {{}};")
            else:
                parameters[name] = f"{type_name(self._data[name].dtype)}{'&' * (name in process.writes)} {{}}"
        listed = (declared.format(out.used[name]) for name, declared in parameters.items())
        text = _function(
            f"static void {self._identifier(f'{process.name}#')}", listed, [*declarations, *out.lines[1:-1]]
        )
        self._functions.append(self._comment(process) + text)
        return parameters

    def _comment(self, node: Node) -> str:
        if not (self._has_comments and node.line):
            return ""
        # A backslash at the end would carry the comment over to the next line.
        text = "".join(c if c.isprintable() else " " for c in node.line.text).rstrip("\\/? ")
        return f"// Line {node.line.number}: {text}\n"


def _passed_as(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" or dtype == np.uint64 else INT64


def _function(head: str, parameters: Iterable[str], lines: Iterable[str]) -> str:
    listed = list(parameters)
    one_line = f"{head}({', '.join(listed)}) {{"
    opening = one_line if len(one_line) <= 120 else f"{head}(\n    " + ",\n    ".join(listed) + ") {"
    return "\n".join([opening, *lines, "}"])


def _in_order_of_flow(processes: list[Process]) -> list[Process]:
    """A hand-built region may list a consumer before its producer. Within a cycle, any order will do."""

    def streams(process: Process, kind: type[nodes.StreamAccess]) -> set[str]:
        return {node.stream for node in walk(process.body) if isinstance(node, kind)}

    waiting, ordered = list(processes), list[Process]()
    while waiting:
        unmade = set().union(*(streams(each, nodes.Push) for each in waiting))
        ordered.append(next((each for each in waiting if unmade.isdisjoint(streams(each, nodes.Pop))), waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
