"""The lowerings for NumPy's modules that only the user's program imports, since importing them is slow or warns."""

import sys

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import entry_of, replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.assembling import tile
from sdfgjit.frontend.numpy.conversion import atleast_2d, c_ordered


def register_imported() -> None:
    """Register the lowerings for those of the modules that have been imported."""
    function = getattr(sys.modules.get("numpy.matlib"), "repmat", None)
    if function and not entry_of(function).lowering:
        replaces(function)(repmat)


def repmat(b: Builder, a: Value, m: Value, n: Value) -> ArrayValue:
    source = atleast_2d(b, a)
    if source.ndim > 2:
        raise UnsupportedError("repmat of more than two axes", "use np.tile")
    return tile(b, c_ordered(b, source), (m, n))
