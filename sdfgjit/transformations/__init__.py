"""The public face of the optimizer's passes and primitives, and what it takes to write a transformation."""

from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import substitute, walk
from sdfgjit.ir.nodes import Alloc, Assign, Branch, Loop, Map, Tasklet, While
from sdfgjit.ops.definition import Extension
from sdfgjit.transformations.arrays import CopyToDevice, LocalStorage, RedundantArray
from sdfgjit.transformations.fusion import MapFusion, SubgraphFusion
from sdfgjit.transformations.library_nodes import LibraryExpansion, ReduceExpansion
from sdfgjit.transformations.loops import LoopToMap, MapInterchange, MapTiling
from sdfgjit.transformations.matching import Match, Transformation
from sdfgjit.transformations.passes import PruneUnusedOutputs, StateFusion, names
from sdfgjit.transformations.vectorization import Vectorization

__all__ = [
    "Alloc",
    "Assign",
    "Branch",
    "CopyToDevice",
    "Extension",
    "LibraryExpansion",
    "LocalStorage",
    "Loop",
    "LoopToMap",
    "Map",
    "MapFusion",
    "MapInterchange",
    "MapTiling",
    "Match",
    "PruneUnusedOutputs",
    "ReduceExpansion",
    "RedundantArray",
    "Refused",
    "StateFusion",
    "SubgraphFusion",
    "Tasklet",
    "Transformation",
    "Vectorization",
    "While",
    "names",
    "substitute",
    "walk",
]
