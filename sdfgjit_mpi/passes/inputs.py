"""Tells the NumPy arguments that a program reads from those that are only room for its results.

The ranks must agree on the elements of the former, whereas the latter may come from `np.empty`. This is a guess that
does no harm if wrong: where an input is taken for room, every rank still computes with the first rank's elements.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sdfgjit.analysis.accesses import Access, accesses
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.extents import Ranges, with_ranges
from sdfgjit.analysis.overwriting import overwriter
from sdfgjit.analysis.propagation import box
from sdfgjit.ir.data import Array
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.nodes import Bind, Loop, Node, Return, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_mpi.declaration import DISTRIBUTED
from sdfgjit_mpi.runtime.agreement import Compared


class _Bounds(NamedTuple):
    """The lowest and the highest index along one axis."""

    low: Index
    high: Index


def compared_arguments(sdfg: SDFG) -> list[Compared]:
    """Return the NumPy arguments whose elements may reach a result."""
    aliases, whole, uses = Aliases(sdfg), State(sdfg.body), _FirstUses(sdfg)
    overlapping, written = frozenset().union(*sdfg.overlapping), aliases.written_arguments(sdfg.body)
    found = []
    for position, (name, data) in enumerate(sdfg.arguments.items()):
        if not isinstance(data, Array) or data.location == DISTRIBUTED:
            continue
        if aliases.is_shared(name) or (name in whole.touches and not overwriter(sdfg.body, name, data)):
            is_room = name in written and name not in uses.read_unset and name not in overlapping
            found.append(Compared(position, name, is_room))
    return found


class _FirstUses:
    """A walk over the program as if each loop had one trip.

    It finds `read_unset`: the arguments that are read beyond the hull of what has been stored to them.
    """

    def __init__(self, sdfg: SDFG) -> None:
        self._data = sdfg.data
        # The argument that each array or reference stands for at present.
        self._arguments = {name: name for name, data in sdfg.arguments.items() if isinstance(data, Array)}
        self._stored: defaultdict[str, list[list[_Bounds]]] = defaultdict(list)
        self.read_unset: set[str] = set()
        for node, ranges in with_ranges(sdfg.body):
            self._visit(node, ranges)

    def _visit(self, node: Node, ranges: Ranges) -> None:
        """Note a node's own accesses, which it makes within the `ranges`."""
        if isinstance(node, Bind):
            self._bind(node)
        elif not isinstance(node, Return):
            updated = node.outputs if isinstance(node, Tasklet) and node.wcr else ()
            for memlet in node.inputs + updated:
                self._note(Access(memlet, False, ranges=ranges))
            for memlet in node.outputs:
                self._note(Access(memlet, True, ranges=ranges))
        if isinstance(node, Loop):  # A recurrence reads what its earlier trips have stored.
            for access in accesses(node):
                is_begun = self._stored[self._arguments.get(access.memlet.container, "")]
                if access.is_write and is_begun and node.symbol in access.memlet.symbols:
                    self._note(access._replace(ranges=ranges + access.ranges))

    def _bind(self, node: Bind) -> None:
        """Follow a reference to the argument that it now points into, if any."""
        argument = self._arguments.get(node.source.container)
        self._arguments.pop(node.container, None)
        if argument:
            self._arguments[node.container] = argument

    def _note(self, access: Access) -> None:
        """Record a store's box, or check a read's against those."""
        name = access.memlet.container
        argument = self._arguments.get(name)
        if argument is None:
            return
        pairs = zip(box(access, frozenset()), self._data[name].shape, strict=False)
        bounds = [_Bounds(low or ZERO, high or n - 1) for (low, high), n in pairs]
        stored = self._stored[argument]
        if access.is_write:
            stored.append(bounds)
        elif not _is_within_hull(bounds, self._data[name].shape, stored):
            self.read_unset.add(argument)


def _is_within_hull(read: list[_Bounds], shape: Iterable[Index], stored: list[list[_Bounds]]) -> bool:
    """Whether, along each axis, some store evidently reaches as low as the read, and some store as high."""
    alike = [each for each in stored if len(each) == len(read)]
    return bool(stored) and all(
        any(each[axis].low is ZERO or _is_at_most(each[axis].low, low) for each in alike)
        and any(_is_at_most(extent - 1, each[axis].high) or _is_at_most(high, each[axis].high) for each in alike)
        for axis, ((low, high), extent) in enumerate(zip(read, shape, strict=False))
    )


def _is_at_most(left: Index, right: Index) -> bool:
    return (right - left).is_constant and (right - left).offset >= 0
