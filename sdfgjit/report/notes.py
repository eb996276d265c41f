"""What the targets' reports have in common: notes about source lines, and values that the call's sizes decide."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from sdfgjit.errors import SourceLine
from sdfgjit.ir.bodies import find
from sdfgjit.ir.expr import Expr, evaluate
from sdfgjit.ir.nodes import Assign, Counted, Node
from sdfgjit.passes.manager import PassRun

Note = tuple[SourceLine | None, str]
Notes = Iterator[Note]


def by_line(notes: Iterable[Note]) -> Iterator[str]:
    """Yield each source line in order, with its distinct notes indented below it. A note with no line is left out."""
    grouped: defaultdict[SourceLine, dict[str, None]] = defaultdict(dict)
    for line, note in notes:
        if line:
            grouped[line][note] = None
    for line in sorted(grouped):
        yield f"{line}: {line.text}"
        yield from (f"    {note}" for note in grouped[line])


def known_value(expr: Expr, symbols: Mapping[str, int]) -> int | None:
    """Return the value of an integer or a condition, or None if it depends on data or on other symbols than these."""
    if expr.reads or not expr.symbols <= symbols.keys():
        return None
    return int(evaluate(expr, symbols, lambda memlet: None))


def known_symbols(body: Iterable[Node], parameters: Mapping[str, int]) -> dict[str, int]:
    """Return the parameters' values, and those of the symbols that the body computes from them alone."""
    values = dict(parameters)
    for node in find(Assign, body):
        if (value := known_value(node.value, values)) is not None:
            values[node.symbol] = value
    return values


def refusals(runs: Iterable[PassRun], wording: Mapping[str, str]) -> Callable[[Node], list[str]]:
    """Return a function that gives what some passes have refused to do with a node, from the record of their `runs`.

    `wording` has the name of each such pass, with a template for its reasons. Later passes may have rebuilt the node,
    so it is known by its source line and, if it is a loop or a map, by its symbol.
    """

    def key(node: Node) -> tuple[SourceLine | None, str]:
        return node.line, node.symbol if isinstance(node, Counted) else ""

    found = defaultdict(list)
    for run in runs:
        for node, text, is_refusal in run.remarks:
            if is_refusal and run.name in wording:
                found[key(node)].append(wording[run.name].format(text))
    return lambda node: found[key(node)]
