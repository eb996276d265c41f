"""The walk over a program's glue, which calls a part wherever `placement` puts one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.codegen import gil, module, nested, stack
from sdfgjit.cpu.codegen.contexts import constant_of
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.cpu.codegen.statements import Translator
from sdfgjit.cpu.codegen.zeros import skip_needless_fills
from sdfgjit.cpu.image import Arm, Part
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.outlining import counting, kernels, recipes, regions
from sdfgjit.cpu.outlining.placement import Place, Placement, fixed_work
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.ir import nodes
from sdfgjit.ir.sdfg import SDFG


def outline(sdfg: SDFG, machine: Machine, fastmath: bool) -> tuple[Unit, list[Part]]:
    """The unit of an optimized SDFG's root, and its parts. The first of them is the root."""
    sdfg = skip_needless_fills(sdfg)
    program = _Program(Placement(sdfg), fastmath)
    is_optimized = program.placement.has_small_glue()
    unit = Unit(sdfg, ScalarLowering(machine, fastmath, is_exact=not is_optimized), machine, sdfg.functions)
    unit.keeps_gil = gil.is_kept_by(sdfg)
    glue = _Glue(program, unit, is_optimized)
    module.define_program(unit, lambda function: _GlueTranslator(function, glue))
    glue.finish(module.PROGRAM, glue.cost)
    return unit, program.parts


@dataclass
class _Program:
    """The parts so far, and where in the program the translation is."""

    placement: Placement
    fastmath: bool
    parts: list[Part] = field(default_factory=list)
    # The first part of each recipe, and the part and the border of each region's node.
    known_kernels: dict[bytes, int] = field(default_factory=dict)
    known_regions: dict[nodes.Node, tuple[int, regions.Border]] = field(default_factory=dict)
    arm: Arm = ()
    is_in_loop: bool = False
    _arm_numbers: Iterator[int] = field(default_factory=count)

    @contextmanager
    def in_arm(self) -> Iterator[None]:
        """A block that translates code which may never run."""
        self.arm = (*self.arm, next(self._arm_numbers))
        yield
        self.arm = self.arm[:-1]

    def kernel(self, use: recipes.Use, nest: nodes.Node) -> int:
        """Note a call of a kernel. Returns the part of its first variant."""
        variants = range(1 << len(use.choices))
        if use.recipe not in self.known_kernels:
            self.known_kernels[use.recipe], digest = len(self.parts), hashlib.sha256(use.recipe).hexdigest()
            self.parts += [Part(f"{digest}.{variant}", None, use.recipe, variant) for variant in variants]
        first = self.known_kernels[use.recipe]
        for part in self.parts[first : first + len(variants)]:
            part.arms.add(self.arm)
            part.routines = sorted(use.routines)
            part.is_chosen, part.uses_threads = len(variants) > 1, nest.uses_threads
            part.is_hot |= self.is_in_loop and nest.uses_threads
        return first


class _Glue:
    """The module of the root or of a region. Unless it `is_optimized` from the start, its arithmetic is exact."""

    def __init__(self, program: _Program, unit: Unit, is_optimized: bool) -> None:
        self.program, self.unit, self.is_optimized = program, unit, is_optimized
        self.part = len(program.parts)
        program.parts.append(Part("", None, arms={program.arm}))
        # The nanoseconds that one pass over the statements so far loses unoptimized.
        self.cost = 0
        self.may_run_unoptimized = not is_optimized
        self.kernel_stack_bytes = 0
        unit.module.declare(runtime.DECLARATIONS)

    def finish(self, function: str, cost: int) -> None:
        """Define the functions that are called, and the entry point, which calls `function`. Fill in the part."""
        unit, program = self.unit, self.program
        for name in unit.called:  # The list grows meanwhile.
            with nested.defining(unit, name) as callee, program.in_arm():
                is_glue = program.placement.is_glue(name, self.is_optimized)
                self.may_run_unoptimized &= is_glue
                (_GlueTranslator(callee, self) if is_glue else Translator(callee)).body(callee.unit.sdfg.body)
        unit.module.stack_array_bytes += self.kernel_stack_bytes
        stack.define_entry(unit, function)
        optimized = unit.module.text()
        if counts := self.may_run_unoptimized and not unit.scalars.depends_on_optimizer:
            regions.define_counted(unit, self.part, cost)
        part = program.parts[self.part]
        part.source = counting.source_of(unit, abi.ENTRY, optimized, counts)
        part.digest, part.routines = part.source.digest(), sorted(unit.routines)


class _GlueTranslator(Translator):
    """Writes glue into one function."""

    def __init__(self, function: Function, glue: _Glue) -> None:
        super().__init__(function)
        self._glue, self._program = glue, glue.program
        self._liveness = glue.program.placement.liveness(self.unit.sdfg)
        # In a region that may start unoptimized: its own loop and its border.
        self.resumable: tuple[nodes.Node, regions.Border] | None = None

    def node(self, node: nodes.Node) -> None:
        glue = self._glue
        glue.cost += counting.NANOSECONDS_FOR_A_STATEMENT
        is_strip = not self.origins.keys().isdisjoint((node, *node.children[:1]))  # Or the loop over strips.
        match Place.GLUE if is_strip else self._program.placement.of(node, self.unit.sdfg, glue.is_optimized):
            case Place.GLUE:
                super().node(node)
            case Place.INLINE:
                glue.cost += counting.NANOSECONDS_FOR_WORK * (fixed_work(node) or 0)
                self._inline(node)
            case Place.KERNEL:
                self.account_for(node)
                gil.give_back_for(self.function, node)
                use = recipes.encode(self.function, node, self._liveness, self._program.fastmath)
                glue.kernel_stack_bytes = max(glue.kernel_stack_bytes, kernels.stack_bytes(use))
                kernels.call(self.function, node, use, self._program.kernel(use, node))
            case place:
                self._region(node, is_hot=place is Place.HOT_REGION)

    def arm(self, body: nodes.Body) -> None:
        with self._program.in_arm():
            super().arm(body)

    def trip(self, node: nodes.Counted | nodes.While) -> None:
        program, glue, out = self._program, self._glue, self.out
        is_own = self.resumable is not None and node is self.resumable[0]
        if self.resumable and is_own:
            with out.when(out.read("i1", counting.COUNTS)):
                is_spent = counting.spend(out, counting.record_of(out, glue.part), 0)
                regions.pause_if(self.function, is_spent, *self.resumable)
        before, was_in_loop, program.is_in_loop = glue.cost, program.is_in_loop, True
        super().trip(node)
        program.is_in_loop = was_in_loop
        if not glue.is_optimized:
            with out.when(out.read("i1", counting.COUNTS)):
                counting.spend(out, counting.record_of(out, glue.part), glue.cost - before)
        glue.cost = before

    def _inline(self, node: nodes.Node) -> None:
        plain = Translator(self.function)
        plain.labels = self.labels
        plain.node(node)

    def _region(self, node: nodes.Node, is_hot: bool) -> None:
        """Write the call of a region, and at its first call the region itself."""
        program = self._program
        # Several modules may define one function. Elsewhere a node that recurs has other surroundings.
        known = program.known_regions.get(node) if self.function.is_nested else None
        if known is None and (border := regions.border_of(self.function, node, self._liveness)):
            known = program.known_regions[node] = self._define_region(node, border, is_hot), border
        if known:
            regions.call(self.function, node, known[1], known[0], self.labels)
        else:
            self._glue.may_run_unoptimized = False
            self._inline(node)

    def _define_region(self, node: nodes.Node, border: regions.Border, is_hot: bool) -> int:
        """Write the module of a region. Returns its part."""
        unit = self.unit.sibling(ScalarLowering(self.unit.machine, self._program.fastmath, is_exact=not is_hot))
        glue, labels = _Glue(self._program, unit, is_optimized=is_hot), dict[str, str]()
        with regions.defining(unit, border, self.function.is_nested, labels) as function:
            function.repeats = self.function.repeats
            for name in node.symbols - node.defines:
                if (known := constant_of(self.values, name)) is not None:
                    function.values.symbols[name] = str(known)
            translator = _GlueTranslator(function, glue)
            translator.labels = labels
            if is_hot:
                translator._inline(node)
            else:
                translator.resumable = (loop := regions.resumable(node)), border
                Translator.node(translator, loop)
        glue.finish(regions.FUNCTION, counting.NANOSECONDS_FOR_A_STATEMENT * len(border.context.containers))
        return glue.part
