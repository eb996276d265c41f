"""Makes a data race in a generated kernel fail on the emulator, whose threads never interleave between barriers."""

from pathlib import Path
from unittest import mock

from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Read
from sdfgjit.ir.nodes import Alloc, Tasklet
from sdfgjit.ir.resolution import combined
from sdfgjit_cuda import backend
from sdfgjit_cuda.code import kernels
from sdfgjit_cuda.code.statements import Statements
from sdfgjit_cuda.code.values import Values
from sdfgjit_cuda.nodes import SHARED, Atomic, Barrier

_HEADER = Path(__file__).with_suffix(".h").read_text()


def watch_races(monkeypatch, emulator):
    """Only the emulator's builds change, so `generate_code` still gives what a GPU would run."""
    generate, build = backend.CudaBackend.generate, emulator.build

    def watched(*arguments):
        with mock.patch.object(kernels, "Statements", _WatchedStatements):
            return generate(*arguments)

    monkeypatch.setattr(backend.CudaBackend, "generate", watched)
    monkeypatch.setattr(emulator, "build", lambda source, names: build(_HEADER + source, names))


class _WatchedValues(Values):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.private, self.updated = set(), None

    def is_watched(self, memlet):
        return isinstance(self._data.get(memlet.container), Array) and memlet.container not in self.private

    def operands(self, memlet):
        return f"{super().element(memlet)}, {int(self._data[memlet.container].location == SHARED)}"

    def element(self, memlet):
        if not self.is_watched(memlet):
            return super().element(memlet)
        return f"race_watch.{'update' if memlet is self.updated else 'load'}({self.operands(memlet)})"


class _WatchedStatements(Statements):
    def __init__(self, data, site, fastmath):
        super().__init__(data, site, fastmath)
        self.values = _WatchedValues(data, self.emit, fastmath)

    def emit(self, line):
        super().emit(line)
        if line.endswith("_group group{};"):
            super().emit("races::Watch race_watch{{int(group.index) + 1, int(group.lane), 0}};")

    def _node(self, node):
        values = self.values
        values.updated = node.output if isinstance(node, Atomic) else None
        if type(node) is Tasklet and values.is_watched(node.output):
            value = combined(node.wcr, Read(node.value.dtype, node.output), node.value) if node.wcr else node.value
            return self.emit(f"race_watch.store({values.operands(node.output)}, {values.expr(value)});")
        if isinstance(node, Alloc) and node.data.location != SHARED:
            values.private.add(node.container)
        if isinstance(node, Barrier):
            self.emit("++race_watch.self.phase;")
        return super()._node(node)
