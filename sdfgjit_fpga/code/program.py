"""The design of a scheduled SDFG, and the host's program, which has a launch in place of each kernel."""

from dataclasses import replace
from importlib.resources import files

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.cxx.expressions import header
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, rewrite_kind
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Expr, index_value
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Node
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.pipeline import PASSES, finalize, ready_to_schedule
from sdfgjit.passes.primitives.rewriter import zero_unset
from sdfgjit.plugin import host_model
from sdfgjit_fpga.code.kernels import KernelSource
from sdfgjit_fpga.design import Design
from sdfgjit_fpga.launches import Copy, Hardware, Launch
from sdfgjit_fpga.nodes import Kernel
from sdfgjit_fpga.settings import Settings


class Program:
    """A scheduled SDFG's printed kernels, as `hardware`, and its `host` program.

    The source that is built has no comments, since they quote the user's lines, and those may change with no new build.
    """

    def __init__(self, sdfg: SDFG, settings: Settings, has_comments: bool = False) -> None:
        self._sdfg, self._aliases = sdfg, Aliases(sdfg)
        self.sources = {
            kernel: KernelSource(f"kernel{number}", kernel, sdfg, settings, has_comments)
            for number, kernel in enumerate(find(Kernel, sdfg.body), 1)
        }
        texts = {f"{source.signature.name}.cpp": source.text for source in self.sources.values()}
        operations = header("".join(texts.values()))
        texts["dataflow.h"] = files("sdfgjit_fpga").joinpath("include/dataflow.h").read_text()
        texts["operations.h"] = f"#pragma once\n\n{operations}"
        design = Design(texts, tuple(source.signature for source in self.sources.values()))
        self.hardware = Hardware(design, settings, cache=True)

    def host(self) -> SDFG:
        """Return the SDFG for the CPU back end."""
        sdfg = self._sdfg
        given = (name for kernel in self.sources for name in kernel.scalars_in)
        body = (*zero_unset(sdfg, given), *rewrite_kind(sdfg.body, Kernel, lambda kernel: (self._launch(kernel),)))
        used = {node.stream for node in find(nodes.StreamAccess, body)}
        streams = {name: data for name, data in sdfg.streams.items() if name in used}
        host = ready_to_schedule(replace(sdfg, body=body, streams=streams, stage=None))
        return finalize(PASSES.only("EarlyRelease").run(host, host_model(), validates=False))

    def _launch(self, kernel: Kernel) -> Node:
        """Return the call that copies a kernel's arrays, runs it, and gives its scalars back."""
        source, data = self.sources[kernel], self._sdfg.data
        arrays = {name: each for name, each in kernel.arrays if name in source.buffers and isinstance(each, Array)}
        copies = tuple(Copy(x.order, name not in kernel.fresh, name in kernel.writes) for name, x in arrays.items())
        scratch = ((name, size) for name, size in kernel.scratch if name in source.buffers)
        sizes = [index_value(size * data[name].dtype.itemsize) for name, size in scratch]
        results = tuple((name, data[name]) for name in kernel.scalars_out)
        position = list(self.sources).index(kernel)
        launch = Launch(self.hardware, position, copies, len(sizes), tuple(each.dtype for _, each in results))
        memlets = [Memlet.whole(name, each.shape) for name, each in arrays.items()]
        stores = tuple(memlet for memlet in memlets if memlet.container in kernel.writes)
        is_visible = bool(self._aliases.visible(memlet.container for memlet in stores))
        arguments: tuple[Expr | Memlet, ...] = *memlets, *sizes, *source.numbers.values()
        call = RuntimeCall(arguments, results, frozenset(), "", launch, is_visible, is_confined=True, stores=stores)
        return replace(call, label=source.signature.name, line=kernel.line)
