"""The SDFG as users get it. What its methods need is imported when they are called, to keep the start quick."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sdfgjit.cpu.backend import host_model
from sdfgjit.dispatch import compiler
from sdfgjit.dispatch.compiling import compiling, room_to_recurse, with_compilers_stack
from sdfgjit.dispatch.options import require_thread_count
from sdfgjit.errors import InvalidSDFG, Refused
from sdfgjit.extension.context import expanding_for
from sdfgjit.ir import nodes
from sdfgjit.ir import sdfg as ir
from sdfgjit.ir.bodies import outermost_maps, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.names import Names
from sdfgjit.ir.runtime_calls import is_users_callback
from sdfgjit.targets.interface import CPU, Backend, Request
from sdfgjit.targets.registry import backend_for

if TYPE_CHECKING:
    from sdfgjit.analysis.classification import Kind
    from sdfgjit.analysis.volumes import Counts
    from sdfgjit.api.executable import CompiledSDFG
    from sdfgjit.transformations import Match, Transformation

    Named = str | type[Transformation] | Transformation

File = str | os.PathLike[str]
TargetOptions = Mapping[str, Any] | None


class Movement(NamedTuple):
    """What a node reads or writes of one array.

    `subset` has a start and a stop for each axis of a box around the elements. `volume` counts the accesses.
    """

    subset: tuple[tuple[Any, Any], ...]
    volume: Any
    wcr: str | None
    dynamic: bool


@dataclass(frozen=True, eq=False, repr=False)
class SDFG(ir.SDFG):
    """A stateful dataflow multigraph. It prints as text, and never changes: a transformation gives a new one."""

    # What it was before any transformation.
    _origin: SDFG | None = None

    @staticmethod
    def of(sdfg: ir.SDFG) -> SDFG:
        """Return the public form of an SDFG, which may be the object itself."""
        if isinstance(sdfg, SDFG):
            return sdfg
        return SDFG(**{field.name: getattr(sdfg, field.name) for field in fields(ir.SDFG)})

    # Running

    @with_compilers_stack
    def compile(
        self,
        *,
        target: str | Backend = CPU,
        target_options: TargetOptions = None,
        optimize: bool = True,
        fastmath: bool = False,
        cache: bool = True,
        threads: int | None = None,
    ) -> CompiledSDFG:
        """Return native code, which takes the arguments by name or in order."""
        from sdfgjit.api.executable import CompiledSDFG

        for name, stream in self.streams.items():
            if not stream.transient:
                raise InvalidSDFG(
                    f"the stream `{name}` is a connector, so `{self.name}` can only be nested in another SDFG"
                )
        if any(map(is_users_callback, walk(self.bodies))):
            raise InvalidSDFG(f"`{self.name}` has callbacks, which need its function; use `jit(transform=...)`")
        backend = backend_for(target, target_options)
        require_thread_count(threads)
        with compiling(), expanding_for(backend.name):
            sdfg = compiler.expanded(self._successor() if optimize else self.finalize())
            return CompiledSDFG(sdfg, compiler.build(Request(sdfg, backend, fastmath, cache)), threads)

    def specialize(self, /, **values: Any) -> SDFG:
        """Return the SDFG with these symbols or scalar arguments as constants."""
        from sdfgjit.passes.primitives.specialization import specialize

        return specialize(self._successor(), values)

    def optimize(
        self, *, fastmath: bool = False, target: str | Backend = CPU, target_options: TargetOptions = None
    ) -> SDFG:
        """Return the SDFG after those passes of the optimizer that it has not had yet."""
        request = Request(self._successor(), backend_for(target, target_options), fastmath)
        return SDFG.of(compiler.optimize(request).sdfg)

    def generate_code(
        self, *, target: str | Backend = CPU, target_options: TargetOptions = None, fastmath: bool = False
    ) -> dict[str, str]:
        """Return the optimized code by file name: LLVM IR and assembly, or a device's source."""
        return compiler.source_files(Request(self._successor(), backend_for(target, target_options), fastmath))

    @with_compilers_stack
    def finalize(self) -> SDFG:
        """Return the SDFG with its library nodes expanded, and closed to the optimizer."""
        from sdfgjit.passes.pipeline import finalize

        with compiling():
            return finalize(compiler.expanded(self._successor(), prepare=False))

    # Transforming

    def matches(self, transformation: Named, /, **options: Any) -> list[Match]:
        """Return the places where a transformation can be applied, in program order."""
        return [match for match in self._candidates(transformation, options) if not match.refusal]

    def refusals(self, transformation: Named, /, **options: Any) -> list[Match]:
        """Return the places where a transformation's pattern stands but it is refused, each with its `refusal`."""
        return [match for match in self._candidates(transformation, options) if match.refusal]

    def apply(self, transformation: Named | Match, /, **options: Any) -> SDFG:
        """Apply a match, or a transformation at its first. Raises `Refused`, with the reasons, if there is none."""
        from sdfgjit.transformations.matching import Match, apply_match

        found = [transformation] if isinstance(transformation, Match) else self._candidates(transformation, options)
        for match in (match for match in found if not match.refusal):
            return replace(apply_match(self, match), _origin=self._origin or self)
        raise Refused("\n".join(map(str, found)) or f"the pattern of {transformation} is nowhere in `{self.name}`")

    def apply_all(self, transformation: Named, /, **options: Any) -> SDFG:
        """Apply a transformation wherever it can be, which may be nowhere."""
        from sdfgjit.transformations.matching import apply_everywhere
        from sdfgjit.transformations.passes import instance

        return apply_everywhere(self._successor(), instance(transformation, options), host_model())

    # Inspecting

    def maps(self) -> list[nodes.Map]:
        """Return the outermost maps, in program order."""
        return list(outermost_maps(self.body))

    def classify(self, node: nodes.Map) -> Kind:
        """Return whether a map is "element-wise", a "stencil", a "reduction" or "irregular"."""
        from sdfgjit.analysis.classification import classify

        return classify(node, self.data)

    def reads(self, node: nodes.Node | None = None) -> dict[str, Movement]:
        """Return what a node, or else the whole SDFG, reads of each array."""
        return self._movements(node, is_write=False)

    def writes(self, node: nodes.Node | None = None) -> dict[str, Movement]:
        """Return what a node, or else the whole SDFG, writes of each array."""
        return self._movements(node, is_write=True)

    def counts(self) -> Counts:
        """Return the floating-point `operations` and the `bytes` that are loaded and stored, in SymPy."""
        from sdfgjit.analysis.volumes import counts_by_line, total

        return total(counts_by_line(self))

    # Drawing

    def to_dot(self) -> str:
        """Return the graph in Graphviz's language."""
        from sdfgjit.report.drawing import to_dot

        return to_dot(self)

    def to_svg(self, path: File | None = None) -> str:
        """Return the drawing, which is also written to `path` if that is given."""
        from sdfgjit.report.rendering import to_svg

        return _written(to_svg(self), path)

    def to_html(self, path: File | None = None) -> str:
        """Return a self-contained page with the source beside the graph, before and after optimization."""
        from sdfgjit.report.page import to_html

        is_finished = self.stage == ir.FINISHED
        before = self._origin or (None if is_finished else self)
        after = self if is_finished or self.scheduled_for else self.optimize()
        return _written(to_html(before, after), path)

    def _repr_svg_(self) -> str | None:
        from sdfgjit.report.rendering import is_available

        return self.to_svg() if is_available() else None

    # Files

    @with_compilers_stack
    def save(self, path: File) -> None:
        """Write the SDFG to a file that `SDFG.load` reads."""
        from sdfgjit.files.container import save

        with room_to_recurse():
            save(self, Path(path))

    @staticmethod
    @with_compilers_stack
    def load(path: File) -> SDFG:
        """Read a saved SDFG, and run nothing in it. Raises `InvalidSDFG` if it is damaged, too large or too new."""
        from sdfgjit.files.container import load

        for module in "nodes", "stencils":  # They register the library nodes that come with sdfgjit.
            importlib.import_module(f"sdfgjit.{module}")
        with room_to_recurse():
            return SDFG.of(load(Path(path)))

    def _successor(self) -> SDFG:
        """Return a copy for passes to work on: it has its own supply of names, and remembers its origin."""
        return replace(self, names=Names(self.names), _origin=self._origin or (None if self.stage else self))

    def _candidates(self, transformation: Named, options: dict[str, Any]) -> list[Match]:
        from sdfgjit.transformations.matching import candidates
        from sdfgjit.transformations.passes import instance

        return candidates(self, instance(transformation, options), host_model())

    def _movements(self, node: nodes.Node | None, is_write: bool) -> dict[str, Movement]:
        from sdfgjit.analysis.propagation import propagate
        from sdfgjit.ir.printer import format_resolution
        from sdfgjit.ir.symbolic import to_sympy

        found = {}
        for name, each in propagate(node or nodes.State(self.body), self.data, is_write).items():
            if name != nodes.PYTHON and not isinstance(self.data[name], Scalar):
                subset = tuple((to_sympy(start), to_sympy(stop)) for start, stop in each.memlet.spans)
                wcr = format_resolution(each.wcr) if each.wcr else None
                found[name] = Movement(subset, to_sympy(each.volume), wcr, each.dynamic)
        return found


def _written(text: str, path: File | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text
