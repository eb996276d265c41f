"""How unoptimized code counts what it loses, in nanoseconds, against the credit in its part's record.

Once the credit is spent it calls `sdfgjit_enter`, which goes on with whatever code the record has afterwards.
"""

from collections.abc import Iterator

from sdfgjit.analysis.cost import body_cost
from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.cpu.image import Source
from sdfgjit.cpu.writer import FunctionWriter
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find, holds
from sdfgjit.ir.index import maximum, minimum
from sdfgjit.ir.nodes import Body, Node

PARAMETERS = "ptr %context, ptr %outputs"
# A constant of the module: whether this is the unoptimized one.
COUNTS = "@counts"
NANOSECONDS_FOR_WORK = 2
NANOSECONDS_FOR_A_STATEMENT = 5
# More trips than any credit pays for, and few enough not to overflow.
_MANY_TRIPS = 1 << 30


def record_of(out: FunctionWriter, part: int | str) -> str:
    """The address of a record in the program's table."""
    out.module.declare(f"@{abi.TABLE} = external global i8")
    return out.value(f"getelementptr [{abi.RECORD_WORDS} x i64], ptr @{abi.TABLE}, i64 {part}")


def call_part(out: FunctionWriter, record: str, context: str, outputs: str) -> str:
    """Call the code that a record has at present. Returns its status."""
    code = out.value(f"load atomic ptr, ptr {record} acquire, align 8")
    return out.value(f"call i64 {code}(ptr {context}, ptr {outputs}, ptr {record}) nounwind")


def spend(out: FunctionWriter, record: str, amount: int | str) -> str:
    """Take an amount from a record's credit. Returns whether that is now spent. Racing threads may lose a count."""
    credit = out.value(f"getelementptr i64, ptr {record}, i64 {abi.RECORD_CREDIT}")
    left = out.value(f"sub i64 {out.value(f'load atomic i64, ptr {credit} monotonic, align 8')}, {amount}")
    out.do(f"store atomic i64 {left}, ptr {credit} monotonic, align 8")
    return out.value(f"icmp slt i64 {left}, 0")


def enter_anew(out: FunctionWriter, record: str) -> None:
    """Leave the rest of the call to `sdfgjit_enter`."""
    out.do(f"ret i64 {out.extern('i64', abi.ENTER, 'ptr %context', 'ptr %outputs', f'ptr {record}')}")
    out.start(out.label("unreachable"))


def source_of(unit: Unit, symbol: str, optimized: str, counts: bool) -> Source:
    """A finished module. `optimized` is its text from before it got the function that `counts`, if it has one."""
    flag = f"{COUNTS} = private constant i1"
    texts = f"{optimized}{flag} false\n", f"{unit.module.text()}{flag} true\n" if counts else None
    imports = list(unit.scalars.imports()), sorted(unit.python_functions)
    return Source.of(symbol, *texts, imports)


def is_predictable(nest: Node) -> bool:
    """Whether the nest's trips can be counted before it runs."""
    return not nest.contains(nodes.While) and not any(each.value.reads for each in _bounds_in(nest))


def count_ahead(function: Function, nest: Node, record: str) -> None:
    """Pay for a whole nest before it runs, by going through its outer loops until the credit is spent.

    A kernel cannot change its code halfway, so this is what keeps a long run from starting unoptimized.
    """
    out, values, bounds = function.out, function.values, set(_bounds_in(nest))

    def pay(amount: int | str) -> None:
        with out.when(spend(out, record, amount)):
            enter_anew(out, record)

    def count(body: Body) -> None:
        for node in _flattened(body):
            if isinstance(node, nodes.Assign) and node in bounds:
                values.symbols[node.symbol] = values.real(node.value)
            elif isinstance(node, nodes.Counted):
                statements = (each for each in _flattened(node.body) if not isinstance(each, nodes.Counted))
                trip = NANOSECONDS_FOR_WORK * (1 + body_cost(statements))
                pay(values.index(minimum(maximum(node.extent, 0), _MANY_TRIPS) * trip))
                if holds(node.body, nodes.Counted):
                    with function.trips(node.symbol, node.start, node.stop, ()):
                        count(node.body)

    count((nest,))


def _flattened(body: Body) -> Iterator[Node]:
    """The statements and loops of a body, with those of both arms of each branch."""
    for node in body:
        yield from _flattened(sum(node.bodies, ())) if node.bodies and not isinstance(node, nodes.Counted) else [node]


def _bounds_in(nest: Node) -> list[nodes.Assign]:
    """The assignments that the ranges of the nest's loops depend on."""
    needed = {name for loop in find(nodes.Counted, [nest]) for name in loop.range_symbols}
    found = []
    for assign in reversed(list(find(nodes.Assign, [nest]))):
        if assign.symbol in needed:
            found.append(assign)
            needed |= assign.value.symbols
    return found
