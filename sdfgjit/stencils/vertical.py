"""The transformation that makes a map around a stencil one of its axes."""

from typing import Any

from sdfgjit.stencils.drafts import Draft, stencil_of
from sdfgjit.stencils.language import Access
from sdfgjit.transformations import Alloc, Extension, Loop, Map, Match, Refused, Tasklet, Transformation


class StencilMapAbsorption(Transformation):
    """Turns a map, or a loop of independent trips, over one stencil into a stencil with one more axis."""

    pattern = ((Map, Loop),)
    repeats = True

    def rewrite(self, match: Match) -> list[Any]:
        (scope,) = match.nodes
        *setup, node = scope.body or [None]
        if not isinstance(node, Extension):
            raise Refused("its body does not end in a Stencil that is passed its outputs")
        program, operands = stencil_of(node)._program, node.named_operands
        own = frozenset(each.container for each in setup if isinstance(each, Alloc))
        for each in setup:  # What remains of fused stencils, and numbers that are put into arrays, can move out.
            is_setup = isinstance(each, (Alloc, Tasklet)) and each.writes <= own - node.writes
            varies = any(read.subset or read.container in scope.writes for read in each.inputs)
            if not is_setup and (not isinstance(each, Tasklet) or each.output.subset):
                raise Refused("its body has more than one stencil's work")
            if not is_setup or varies or scope.symbol in each.symbols:
                raise Refused(f"its body computes a number; pass an element as a view, like `w[{scope.symbol}, ...]`")
        moving = [name for name, memlet in operands.items() if scope.symbol in memlet.symbols]
        if not set(program.outputs) < set(moving):
            raise Refused(f"all outputs and an input must depend on {scope.symbol}")
        if match.dependences.carries([scope], scope.body, own):
            raise Refused("its iterations depend on each other")
        new = _new_axis(node.outputs[0], scope.symbol)
        draft, names, places = Draft(), {}, dict.fromkeys(program.formulas, new)
        for name in program.inputs:
            memlet, axes = operands[name], tuple(axis if axis < new else axis + 1 for axis in program.axes[name])
            if name in moving:
                axes = tuple(sorted((*axes, new)))
                places[name] = axes.index(new)
                memlet = match.stacked(memlet, scope, places[name])
            names[name] = draft.add_input(name, memlet, axes, program.boundary.get(name, "shrink") if axes else None)

        def offsets(access: Access) -> tuple[int, ...] | None:
            old, place = access.offsets or (), places.get(access.name)
            is_unchanged = place is None or not (old or access.name in program.inputs)
            return old if is_unchanged else (*old[:place], 0, *old[place:])

        draft.add_code(node, names, offsets)
        draft.outputs = {name: match.stacked(memlet, scope, new) for name, memlet in draft.outputs.items()}
        return [*setup, draft.node(node)]


def _new_axis(memlet: Any, symbol: str) -> int:
    """The place of the new axis among the stencil's.

    It is the one that it has in the array, so rows stay contiguous.
    """
    first = next((k for k, index in enumerate(memlet.subset) if symbol in index.symbols), 0)
    return min(sum(bool(index.symbols - memlet.symbols) for index in memlet.subset[:first]), len(memlet.shape))
