"""One HTML page, with the source beside the graph."""

import html
from collections.abc import Iterator, Mapping
from itertools import groupby, zip_longest
from pathlib import Path, PurePath
from string import Template

from sdfgjit.errors import SavedLine, SourceLine
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.report.rendering import to_svg

# The lines that are shown around each one that has nodes, and the longest gap that is filled.
_BEFORE, _AFTER, _LONGEST_GAP = 2, 1, 16


def to_html(before: SDFG | None, after: SDFG) -> str:
    """The page for an optimized SDFG, and for what it was before, if that is known."""
    graphs = {title: sdfg for title, sdfg in (("Before optimization", before), ("After optimization", after)) if sdfg}
    lines = sorted({node.line for sdfg in graphs.values() for node in walk(sdfg.bodies) if node.line})
    classes = {line: f"line{position}" for position, line in enumerate(lines)}
    panes = (
        f"<section><header><h2>{title}</h2><button data-zoom='0.8'>&minus;</button><button data-zoom='1.25'>+</button>"
        f"<button data-zoom='0'>Fit</button></header><div class='drawing'>{to_svg(sdfg, classes)}</div></section>"
        for title, sdfg in graphs.items()
    )
    page = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return page.substitute(title=html.escape(after.name), source="".join(_listing(classes)), graphs="".join(panes))


def _listing(classes: Mapping[SourceLine, str]) -> Iterator[str]:
    """The HTML of the source lines that have nodes, with a few around each."""
    for file, group in groupby(classes, lambda line: line.file):
        shown = {line.number: line for line in group}
        numbers = [number for number, line in shown.items() if not isinstance(line, SavedLine)]
        for number, following in zip_longest(numbers, numbers[1:]):
            stop = following if following and following - number <= _LONGEST_GAP else number + _AFTER + 1
            for near in range(max(number - _BEFORE, 1), stop):
                shown.setdefault(near, SourceLine(file, near))
        yield f"<h3>{html.escape(PurePath(file).name)}</h3>"
        for number, line in sorted(shown.items()):
            own = f" data-line='{classes[line]}'" if line in classes else ""
            gap = " class='after-gap'" if number - 1 not in shown else ""
            yield f"<pre{own}{gap}><span>{number}</span>{html.escape(line.raw_text.rstrip())}</pre>"
