"""A stencil in a graph, taken apart so that transformations can put it together anew."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from sdfgjit.stencils.language import Access, Offsets
from sdfgjit.stencils.node import Stencil
from sdfgjit.transformations import Extension, Refused


def stencil_of(node: Any) -> Stencil:
    """The stencil that a node calls. Raises `Refused` for any other node."""
    if not isinstance(node, Extension) or type(node.definition) is not Stencil:
        raise Refused("it is not a Stencil")
    return node.definition


class Draft:
    """The parts of a new stencil. `inputs` and `outputs` have a memlet for each name."""

    def __init__(self) -> None:
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}
        self.formulas: dict[str, str] = {}
        self.boundary: dict[str, Any] = {}
        self.axes: dict[str, Offsets] = {}
        self.fill: dict[str, Any] = {}
        self._taken: set[str] = set()

    def add_input(self, name: str, memlet: Any, axes: Offsets, boundary: Any) -> str:
        """Add an input, and return its name, which is that of an equal input if there is one."""
        for other, known in self.inputs.items():
            # By their text, since the boundaries 0.0 and -0.0 differ.
            has_same_boundary = repr(self.boundary.get(other)) == repr(boundary)
            if known is memlet and self.axes.get(other, ()) == axes and has_same_boundary:
                return other
        name = self.new_name(name)
        self.inputs[name] = memlet
        if axes:
            self.axes[name], self.boundary[name] = axes, boundary
        return name

    def add_code(
        self, node: Extension, names: dict[str, str], offsets: Callable[[Access], Iterable[int] | None]
    ) -> dict[str, str]:
        """Take in a node's formulas and outputs.

        `names` has the new names of its inputs; returns those of all its fields.
        """
        program = stencil_of(node)._program
        names = names | {name: self.new_name(name) for name in program.formulas}

        def text(access: Access) -> str:
            moved = list(offsets(access) or ())
            return f"{names[access.name]}{moved or ''}"

        for name, formula in program.formulas.items():
            self.formulas[names[name]] = formula.text(text).replace("[()]", "")
            for own, given in (self.boundary, program.boundary), (self.fill, program.fill):
                if name in given:
                    own[names[name]] = given[name]
        self.outputs |= {names[name]: memlet for name, memlet in zip(program.outputs, node.outputs, strict=True)}
        return names

    def new_name(self, hint: str) -> str:
        candidates = (f"{hint}_{k}" if k else hint for k in count())
        name = next(each for each in candidates if each not in self._taken)
        self._taken.add(name)
        return name

    def node(self, like: Extension) -> Extension:
        """The call of the finished stencil, with the line and the implementation of another."""
        code = "\n".join(f"{name} = {text}" for name, text in self.formulas.items())
        settings: dict[str, Any] = {"boundary": self.boundary, "axes": self.axes, "fill": self.fill}
        stencil = replace(like.definition, inputs=[*self.inputs], outputs=[*self.outputs], code=code, **settings)
        return replace(like, definition=stencil, operands=(*self.inputs.values(), *self.outputs.values()))
