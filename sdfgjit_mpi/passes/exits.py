"""Decides which results of a function with distributed arguments come back as a DistributedArray."""

from collections.abc import Callable
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Object
from sdfgjit.ir.expr import BOOL, Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Callback, Return
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_mpi.distributed import adopt, recognize, recognize_unless_view
from sdfgjit_mpi.passes.layouts import Layouts

Wrapper = Callable[[Any], tuple[Any]]


class Exits:
    """The returns of one SDFG, each with the functions of `sdfgjit_mpi.distributed` that its results go through."""

    def __init__(self, sdfg: SDFG, layouts: Layouts, partitioned: frozenset[str]) -> None:
        self._layouts, self._partitioned, self._outermost = layouts, partitioned, sdfg.body
        # A checked callback gives a verdict, and then the object itself, which only a continuation gets.
        self._unforeseen: set[str] = set()
        for node in walk(sdfg.body):
            match node:
                case Callback(results=((_, verdict), (name, Object()), *_)) if verdict.dtype == BOOL:
                    self._unforeseen.add(name)

    def wrappers(self, node: Return) -> dict[Expr | Memlet, Wrapper]:
        """Return the wrapper for each result that needs one.

        `adopt` makes a DistributedArray of a partitioned array, and only such a result need not be gathered first. The
        other wrappers see at run time whether a result is a distributed argument.
        """
        if node.is_for_python:
            return {}
        layouts = self._layouts
        arrays = [each for each in node.values if isinstance(each, Memlet) and layouts.is_array(each.container)]
        # A continuation sees for itself which of its arguments overlap.
        goes_on = not self._unforeseen.isdisjoint(node.reads)
        # From inside a branch, a continuation may be given the live variables. Any of them may be a view.
        allows_views = goes_on or node not in self._outermost
        found: dict[Expr | Memlet, Wrapper] = {}
        for value in arrays:
            group = layouts.group(value.container)
            is_given = not group.isdisjoint(layouts.distributed)
            # A NumPy view of a new DistributedArray would miss the other ranks' later stores.
            is_viewed = not all(self._can_adopt(other) for other in arrays if other.container in group)
            if self._can_adopt(value) and (is_given or goes_on or not is_viewed):
                found[value] = adopt
            elif value.container in layouts.distributed and not allows_views:
                raise UnsupportedError("returning a view of a DistributedArray", "return a copy", node.line)
            elif is_given:
                found[value] = recognize if allows_views else recognize_unless_view
        # The adopted ones come first, so that a view of them is recognized as one.
        return dict(sorted(found.items(), key=lambda item: item[1] is not adopt))

    def _can_adopt(self, value: Memlet) -> bool:
        """Whether a result is a distributed argument, or the whole of a new array that is partitioned in C order."""
        layouts, name = self._layouts, value.container
        if not layouts.distributed or value is not layouts.whole(name):
            return False
        if name in layouts.distributed or name not in self._partitioned:
            return name in layouts.distributed
        return layouts.is_c_array(name) and layouts.group(name).isdisjoint(layouts.plain)
