"""A stencil as one nest of maps."""

from collections.abc import Iterable
from typing import Any

from sdfgjit.api.sdfg import SDFG
from sdfgjit.handbuilt.memlets import Memlet
from sdfgjit.handbuilt.program import SDFGBuilder
from sdfgjit.stencils.node import Stencil
from sdfgjit.stencils.points import PointCode


def by_points(node: Stencil, *operands: Any) -> SDFG:
    """The SDFG with the same code at every point, which suits a device."""
    nest = _Nest(node, operands)
    nest.add_part(nest.columns)
    return nest.builder.build()


def by_rows(node: Stencil, *operands: Any) -> SDFG:
    """The SDFG with each row in three parts. The middle one has plain offsets along the row, and so vectorizes."""
    nest, program = _Nest(node, operands), node._program
    last, column, length = program.ndim - 1, nest.indices[-1], nest.shape[-1]
    depths = []
    for index, extent, (low, high), (start, end) in zip(
        nest.indices[:-1], nest.shape, program.reach, program.untouched, strict=False
    ):
        # Each is positive where the row is clear of one side of this axis.
        if low > start:
            depths.append(f"{index} + 1 - {low}")
        if high > end:
            depths.append(f"{extent} - {high} - {index}")
    (low, high), (start, end) = program.reach[-1], program.untouched[-1]
    # A map of one trip or none is a branch whose condition the compiler can use to prove bounds.
    branch, depth = f"{nest.prefix}if", f"min(1, {', '.join(depths or '1')})"
    middle = {column: f"{low}:{length} - {high}"}
    nest.add_part({branch: f"0:{depth}"} | middle, interior=range(last + 1))
    if depths:
        nest.add_part({branch: f"max(0, {depth}):1"} | middle, interior=[last])
    if low > start:
        nest.add_part({column: f"{start}:{low}", branch: f"0:min(1, {length} - {end} - {column})"})
    if high > end:
        nest.add_part({column: f"{length} - {high}:{length} - {end}", branch: f"0:min(1, {column} + 1 - {low})"})
    return nest.builder.build()


class _Nest:
    """Maps over all axes but the last, which hold a map for each part of a row."""

    def __init__(self, node: Stencil, operands: tuple[Any, ...]) -> None:
        self._node, self.builder = node, SDFGBuilder("stencil")
        self._operands = dict(zip((*node.inputs, *node.outputs), operands, strict=True))
        self._dtypes = node._program.dtypes([self._operands[name].dtype for name in node.inputs])
        self.prefix = "s"
        while any(name.startswith(self.prefix) for name in self._operands):
            self.prefix += "s"
        self.shape = operands[-1].shape
        self.indices = [f"{self.prefix}i{axis}" for axis in range(len(self.shape))]
        for name, operand in self._operands.items():
            axes = node._program.axes[name] if name in node.inputs else range(len(self.shape))
            self.builder.add_array(name, [self.shape[axis] for axis in axes], operand.dtype)
        self._state = state = self.builder.add_state()
        self._arrays = {name: state.add_access(name) for name in self._operands}
        spans = zip(self.indices, self.shape, node._program.untouched, strict=True)
        rows = {index: f"{start}:{extent} - {end}" for index, extent, (start, end) in spans}
        self.columns = dict([rows.popitem()])
        self._rows = [state.add_map("rows", rows)] if rows else []

    def add_part(self, ranges: dict[str, str], interior: Iterable[int] = ()) -> None:
        """Add a map over these ranges to each row. Along the `interior` axes, its points meet no boundary."""
        node, state = self._node, self._state
        code = PointCode(node._program, self._dtypes, self.indices, self.shape, self.prefix, interior)
        outputs = {f"{self.prefix}y{k}": name for k, name in enumerate(node.outputs)}
        for connector, name in outputs.items():
            code.store(name, connector, self._operands[name].dtype)
        tasklet = state.add_tasklet("point", code.reads.values(), outputs, "\n".join(code.lines))
        entries, exits = zip(*self._rows, state.add_map("row", ranges), strict=True)
        state.add_memlet_path(*entries, tasklet, memlet=Memlet())
        for element, connector in code.reads.items():
            source = self._arrays[element.partition("[")[0]]
            state.add_memlet_path(source, *entries, tasklet, memlet=Memlet(element), dst_conn=connector)
        for connector, name in outputs.items():
            # Skipped points are not stored, and each point belongs to one part.
            memlet = Memlet(f"{name}[{', '.join(self.indices)}]", dynamic=True)
            state.add_memlet_path(tasklet, *exits[::-1], self._arrays[name], memlet=memlet, src_conn=connector)
