"""What a trace took for granted about its call, in a form that later calls can be tested against."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sdfgjit.frontend.boundary.fingerprint import fingerprint
from sdfgjit.frontend.core.values import Source, dtype_of
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import evaluate
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.sdfg import Parameter
from sdfgjit.targets.arrays import with_header


class Guard(NamedTuple):
    """A test of something outside the arguments that the trace has read, such as a global or an attribute."""

    path: str
    source: Source
    exact_numbers: bool
    fingerprint: object
    # The value, if it is a module, class or library function: most are, and identity is quick to test.
    constant: object

    def holds(self, arguments: tuple[Any, ...]) -> bool:
        """Whether a call with these arguments would read a value with the same fingerprint."""
        value = self.source(arguments)
        return value is self.constant or fingerprint(value, self.exact_numbers) == self.fingerprint


class Assumptions(NamedTuple):
    """All the guards of a trace that gave no program. A call that passes them would end the same way."""

    guards: Sequence[Guard]
    sources: Mapping[str, Source]
    parameters: Mapping[str, Parameter]
    prologue: Sequence[nodes.Node]

    def hold(self, arguments: tuple[Any, ...]) -> bool:
        """Whether a call passes the guards. There is no native code, so the prologue is evaluated here."""
        if not all(guard.holds(arguments) for guard in self.guards):
            return False
        given = {name: with_header(source(arguments)) for name, source in self.sources.items()}
        symbols = {name: parameter.value(given) for name, parameter in self.parameters.items()}

        def load(memlet: Memlet) -> Any:
            return dtype_of(given[memlet.container]).type(given[memlet.container])

        try:
            for node in self.prologue:
                match node:
                    case nodes.Assign():
                        symbols[node.symbol] = int(evaluate(node.value, symbols, load))
                    case nodes.Tasklet():
                        given[node.output.container] = evaluate(node.value, symbols, load)
                    case nodes.Check() if not evaluate(node.condition, symbols, load):
                        return False
        except OverflowError:
            return False
        return True
