"""Write-conflict resolutions (WCRs): one of `operations.REDUCTIONS` by name, or an expression of the user's."""

from dataclasses import dataclass

from sdfgjit.ir import operations
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Constant, Expr, Operation, Read, constant
from sdfgjit.ir.interning import Interned

# The scalars that a combiner reads. No user's name can equal them.
OLD, NEW = "#old", "#new"


@dataclass(frozen=True, eq=False)
class Combiner(metaclass=Interned):
    """An associative and commutative function of `OLD` and `NEW`."""

    value: Expr
    identity: Constant


Resolution = str | Combiner


def combined(wcr: Resolution, old: Expr, new: Expr) -> Expr:
    """The value that a WCR leaves in an element."""
    if isinstance(wcr, str):
        return Operation(old.dtype, wcr, (old, new))
    sides = {OLD: old, NEW: new}
    return wcr.value.with_leaves(lambda leaf: sides[leaf.memlet.container] if isinstance(leaf, Read) else leaf)


def neutral(wcr: Resolution, dtype: DType) -> Constant:
    """The value that a WCR combines with any other to give that other."""
    return constant(operations.identity(wcr, dtype), dtype) if isinstance(wcr, str) else wcr.identity
