"""The layout of a drawing, by Graphviz."""

import importlib.util
from collections.abc import Mapping

from sdfgjit.errors import SourceLine
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.report.drawing import to_dot


def is_available() -> bool:
    """Whether PyGraphviz is installed."""
    return importlib.util.find_spec("pygraphviz") is not None


def to_svg(sdfg: SDFG, classes: Mapping[SourceLine, str] | None = None) -> str:
    """The drawing as an SVG element. `classes` is as for `to_dot`."""
    if not is_available():
        raise ImportError(
            "drawing needs PyGraphviz, which sdfgjit's `draw` extra installs; `to_dot()` works without it"
        )
    import pygraphviz

    svg: str = pygraphviz.AGraph(string=to_dot(sdfg, classes)).draw(format="svg", prog="dot").decode()
    return svg[svg.index("<svg") :]
