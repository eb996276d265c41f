"""The transformations that make one stencil of two."""

from itertools import combinations
from typing import Any

from sdfgjit.stencils.drafts import Draft, stencil_of
from sdfgjit.stencils.points import PointCode
from sdfgjit.transformations import Alloc, Assign, Extension, Map, Match, Refused, Tasklet, Transformation

# Storing a point and loading it again is worth about this many operations.
_COST_OF_STORING = 48
# On a border few values can be shared, so its code grows exponentially along a chain.
_MOST_READS_ON_BORDER = 80


class _Joining(Transformation):
    """The pattern of both: two library calls in one body."""

    pattern = (Extension, Extension)
    skipped = (Alloc, Assign, Map, Tasklet)
    repeats = True


class StencilFusion(_Joining):
    """Computes a stencil's values where the next one reads them. They are stored only if others read them too."""

    def __init__(self, only_if_faster: bool = False) -> None:
        self.only_if_faster = only_if_faster

    def rewrite(self, match: Match) -> list[Extension]:
        if not _passed(match):
            raise Refused("the second does not read an output of the first")
        fused = _joined(match)
        if self.only_if_faster:
            apart = sum(_code(node, match, True).operations for node in match.nodes)
            if _code(fused, match, True).operations > apart + _COST_OF_STORING:
                raise Refused("too much would be computed again")
            if len(_code(fused, match, False).reads) > _MOST_READS_ON_BORDER:
                raise Refused("the code for the border would be too long")
        return [fused]


class StencilMerging(_Joining):
    """Makes one stencil of two independent ones over one domain."""

    def rewrite(self, match: Match) -> list[Extension]:
        if _passed(match):
            raise Refused("the second reads an output of the first, which is for StencilFusion")
        return [_joined(match)]


def _inputs(node: Extension) -> tuple[Any, ...]:
    return node.operands[: len(stencil_of(node).inputs)]


def _passed(match: Match) -> dict[Any, str]:
    """The memlets that the first writes and the second reads, with the first's names for them."""
    first, second = match.nodes
    outputs, inputs = zip(stencil_of(first).outputs, first.outputs, strict=True), _inputs(second)
    return {memlet: name for name, memlet in outputs if memlet in inputs}


def _check(match: Match) -> None:
    """Refuse two stencils that differ in domain or implementation, or whose arrays may overlap."""
    first, second = match.nodes
    if first.outputs[0].shape != second.outputs[0].shape:
        raise Refused(f"their domains differ: {first.outputs[0].shape} and {second.outputs[0].shape}")
    if first.definition.implementation != second.definition.implementation:
        raise Refused("their implementations differ")
    reads = [(written, read) for written in first.outputs for read in _inputs(second) if read is not written]
    for one, other in (*combinations(first.outputs + second.outputs, 2), *reads):
        if match.may_overlap(one, other):
            raise Refused(f"{one} is written, and may overlap {other}")


def _joined(match: Match) -> Extension:
    """The one stencil that does the work of both. An array that only passes between them is dropped."""
    _check(match)
    (first, second), passed, draft = match.nodes, _passed(match), Draft()
    producer, names = stencil_of(first)._program, dict[str, str]()
    for node in first, second:
        program, inputs = stencil_of(node)._program, {}
        for name, memlet in zip(program.inputs, _inputs(node), strict=True):
            if node is first or memlet not in passed:
                inputs[name] = draft.add_input(name, memlet, program.axes[name], program.boundary.get(name))
                continue
            source = passed[memlet]
            if producer.has_old_border(source):
                # A transient that nothing else writes has no values to keep, unless the view moves in a loop.
                if memlet.container not in match.private or any(memlet.symbols & x.defines for x in match.parents):
                    raise Refused(f"the border of {memlet} keeps older values; give the first stencil a `fill`")
            # A field of its own stands for the array: rounded as it is, and with this reader's boundary.
            inputs[name] = field = draft.new_name(name)
            draft.formulas[field] = f"np.{match.sdfg.data[memlet.container].dtype.name}({names[source]})"
            draft.boundary[field], draft.fill[field] = program.boundary[name], producer.fill.get(source, 0)
        own = draft.add_code(node, inputs, lambda access: access.offsets)
        names = names or own
    for memlet, name in passed.items():
        if memlet.container in match.private and not any(match.may_overlap(memlet, x) for x in draft.inputs.values()):
            del draft.outputs[names[name]]
    return draft.node(second)


def _code(node: Extension, match: Match, is_interior: bool) -> PointCode:
    """The code for a point in the interior or on the border, whose size says whether fusing pays."""
    program = stencil_of(node)._program
    dtypes = {name: match.sdfg.data[memlet.container].dtype for name, memlet in node.named_operands.items()}
    names, interior = ["i"] * program.ndim, range(program.ndim if is_interior else 0)
    code = PointCode(program, program.dtypes([dtypes[x] for x in program.inputs]), names, names, "", interior)
    for name in program.outputs:
        code.store(name, name, dtypes[name])
    return code
