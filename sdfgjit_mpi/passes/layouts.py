"""Which arrays can be partitioned.

A *row* is one index of an array's slowest axis, and rank q of P owns the q-th of P blocks of rows.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, rewrite_kind, walk
from sdfgjit.ir.data import Data, Object, dense_strides
from sdfgjit.ir.index import ZERO, Index, product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import inside_maps
from sdfgjit_mpi.declaration import DISTRIBUTED
from sdfgjit_mpi.passes import tuning


class Layouts:
    """The layouts of one SDFG's arrays.

    The containers that may share a buffer are a *group*, which one of them, its *leader*, stands for. A group can be
    partitioned only if each member is the whole of that buffer, with the same rows. Of the array arguments, the
    `distributed` ones are DistributedArrays and the `plain` ones are NumPy's.
    """

    def __init__(self, sdfg: SDFG) -> None:
        aliases = Aliases(_with_confined_results(sdfg))
        self.data, self._classes = sdfg.data, aliases.classes()
        self.distributed = frozenset(name for name, data in sdfg.arguments.items() if data.location == DISTRIBUTED)
        self.plain = [name for name in sdfg.arguments if self.is_array(name) and name not in self.distributed]
        self._unwritten = frozenset(self.plain) - aliases.written_arguments(sdfg.body)
        self._groups: defaultdict[str, set[str]] = defaultdict(set)
        for name in filter(self.is_array, self.data):
            self._groups[self.leader(name)].add(name)
        self._obstacles: dict[str, str] = {}
        # The arguments that Python may hold as NumPy arrays during the call.
        self.kept = list(self.plain)
        self._find_obstacles(sdfg)

    def is_array(self, name: str) -> bool:
        return self.data[name].is_array

    def leader(self, name: str) -> str:
        return self._classes.get(name, name)

    def leaders(self, names: Iterable[str]) -> set[str]:
        return set(map(self.leader, names))

    def group(self, name: str) -> set[str]:
        return self._groups.get(self.leader(name), {name})

    def reached(self, names: Iterable[str]) -> frozenset[str]:
        """Return the containers that a store to these may change."""
        return frozenset().union(*map(self.group, names)) - self._unwritten

    def obstacle(self, name: str) -> str | None:
        """Return why every rank has to keep all of a container up to date, or None if it can be partitioned."""
        return self._obstacles.get(self.leader(name)) or (None if self.data[name].shape else "is a single number")

    def axis(self, name: str) -> int:
        """Return the axis along which an array is partitioned."""
        axis = _slowest_axis(self.data[name])
        assert axis is not None
        return axis

    def is_c_array(self, name: str) -> bool:
        data = self.data[name]
        return data.strides == dense_strides(data.shape, range(len(data.shape)))

    def row(self, memlet: Memlet) -> Index:
        """Return an access's index along that axis."""
        return memlet.subset[self.axis(memlet.container)]

    def rows(self, name: str) -> Index:
        """Return an array's extent along that axis."""
        return self.data[name].shape[self.axis(name)]

    def row_bytes(self, name: str) -> Index:
        data, axis = self.data[name], self.axis(name)
        return product(data.shape[:axis] + data.shape[axis + 1 :]) * data.dtype.itemsize

    def whole(self, name: str) -> Memlet:
        return Memlet.whole(name, self.data[name].shape)

    def _find_obstacles(self, sdfg: SDFG) -> None:
        """Find the groups that cannot be partitioned, and the arguments that Python may keep."""

        def note(name: str, reason: str) -> None:
            self._obstacles.setdefault(self.leader(name), reason)

        accessed, in_maps = {access.memlet.container for access in accesses_in(sdfg.body)}, inside_maps(sdfg)
        for name in frozenset().union(*sdfg.overlapping):
            note(name, "overlaps another argument")
        for node in walk(sdfg.body):
            if isinstance(node, nodes.Bind) and (node in in_maps or any(i is not ZERO for i in node.source.subset)):
                note(node.container, "is used through a view that is kept")
            elif isinstance(node, nodes.Invocation):
                may_keep = not is_confined(node) or any(isinstance(data, Object) for _, data in node.results)
                if may_keep:
                    self.kept += sorted(self.distributed & self.reached(node.lent))
                for name in (*node.shared, *node.lent):
                    # An argument that Python keeps is no obstacle: it is brought up to date whenever Python runs.
                    if node.shared or (may_keep and not self.group(name) <= sdfg.arguments.keys()):
                        note(name, "is shared with Python")
        results = {name for node in find(nodes.Invocation, sdfg.body) for name, _ in node.results}
        for leader, group in self._groups.items():
            # A reference without axes, which nothing accesses, only carries a buffer from one name to another.
            used = [self.data[name] for name in group if self.data[name].shape or name in accessed - results]
            if any(data.shape and _slowest_axis(data) is None for data in used):
                note(leader, "is not contiguous")
            elif len({(data.dtype, product(data.shape), data.shape and _rows(data)) for data in used}) > 1:
                note(leader, "is used in shapes with different rows")


def is_confined(node: nodes.Node) -> bool:
    """Whether the node is a callback that can reach only the arrays that it is given."""
    return isinstance(node, nodes.Callback) and node.is_confined


def _with_confined_results(sdfg: SDFG) -> SDFG:
    """Return the SDFG for alias analysis, in which a confined callback's result is no view of every argument."""

    def rewrite(node: nodes.Callback) -> nodes.Body:
        return (replace(node, shared=frozenset()) if node.is_confined else node,)

    return sdfg.with_body(rewrite_kind(sdfg.body, nodes.Callback, rewrite))


def _rows(data: Data) -> Index:
    return data.shape[_slowest_axis(data) or 0]


def _slowest_axis(data: Data) -> int | None:
    """Return the slowest axis of a dense array, or None if it is not dense."""
    axes = tuple(range(len(data.shape)))
    orders = permutations(axes) if len(axes) <= tuning.MAX_PERMUTED_AXES else (axes, axes[::-1])
    return next((order[0] for order in orders if dense_strides(data.shape, order) == data.strides), None)
