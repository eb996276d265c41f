"""The call of a kernel, and its module.

A kernel's status is 0, or -1 for a signal's exception, or -2 - k for the failure of its node k.
"""

from dataclasses import dataclass

from sdfgjit.analysis.accesses import stores_in
from sdfgjit.cpu import abi, runtime
from sdfgjit.cpu.codegen import contexts, tasks
from sdfgjit.cpu.codegen.buffers import OUT_OF_MEMORY
from sdfgjit.cpu.codegen.direct import DirectTranslator, NeedsOptimizer
from sdfgjit.cpu.codegen.function import INTERRUPTED, INTERRUPTED_STATUS, Function, Unit
from sdfgjit.cpu.codegen.statements import Translator
from sdfgjit.cpu.image import Source
from sdfgjit.cpu.machine import Machine
from sdfgjit.cpu.outlining import counting, recipes
from sdfgjit.cpu.scalar import ScalarLowering
from sdfgjit.ir.data import Storage
from sdfgjit.ir.nodes import Alloc, Check, Failure, Map, Node, Raise
from sdfgjit.ir.sdfg import THREADS

_FIRST_FAILURE = -2
# A byte of a recipe makes at most about one instruction, whose value may be spilled as the widest vector.
_STACK_BYTES_PER_BYTE = 64


def call(caller: Function, nest: Node, use: recipes.Use, first_part: int) -> None:
    """Write the call of a kernel, whose variants are the parts from `first_part` on."""
    out, values, unit = caller.out, caller.values, caller.unit
    part = str(first_part)
    for bit, condition in enumerate(use.choices):
        part = out.value(f"add i64 {part}, {out.value(f'select i1 {values.real(condition)}, i64 {1 << bit}, i64 0')}")
    context = use.context.slot(caller)
    use.context.send(caller, context)
    counters = _counters(caller, nest, context, use.has_effect)
    for slot, word in counters:
        out.do(f"store i64 {out.read('i64', slot)}, ptr {word}")
    status = counting.call_part(out, counting.record_of(out, part), context, caller.outputs)
    for slot, word in counters:
        out.do(f"store i64 {out.read('i64', word)}, ptr {slot}")
    use.context.load(caller, context, use.results)
    failures = ((node.failure if isinstance(node, (Check, Raise)) else OUT_OF_MEMORY, node) for node in use.failing)
    if statuses := [unit.status_of(*pair) for pair in failures]:
        is_numbered = out.value(f"icmp sle i64 {status}, {_FIRST_FAILURE}")
        shift = out.value(f"select i1 {is_numbered}, i64 {statuses[0] - _FIRST_FAILURE}, i64 0")
        status = out.value(f"add i64 {status}, {shift}")
    caller.leave_unless_zero(status)


def stack_bytes(use: recipes.Use) -> int:
    """The stack that a kernel may need, which its caller has to have before the kernel is generated."""
    arrays = (node.data for node in use.failing if isinstance(node, Alloc) and node.data.storage is Storage.STACK)
    return sum(each.size_in_bytes.offset for each in arrays) + _STACK_BYTES_PER_BYTE * len(use.recipe)


def _counters(function: Function, nest: Node, context: str, has_effect: bool) -> list[tuple[str, str]]:
    """The function's slots that travel to a kernel and back, each with the address of its word in the context."""
    if isinstance(nest, Map) and nest.parallel:
        return []
    pairs = [(function.budget, contexts.BUDGET), *[(function.stored_flag, contexts.EFFECT)] * has_effect]
    return [(slot, function.values.word(context, position)) for slot, position in pairs]


@dataclass
class _KernelUnit(Unit):
    """The unit of a kernel. What it has to know of its program comes from its recipe."""

    visible: frozenset[str] = frozenset()
    is_exposed: bool = False

    def status_of(self, failure: Failure, node: Node | None = None) -> int:
        if failure is INTERRUPTED:
            return INTERRUPTED_STATUS
        assert node and node.line, f"a kernel's caller does not expect {failure}"
        return _FIRST_FAILURE - node.line.number

    def has_effect(self, node: Node) -> bool:
        stored = {store.memlet.container for store in stores_in((node,))}
        references = stored - self.sdfg.arguments.keys()
        return not self.visible.isdisjoint(stored | self.aliases.visible(references))

    def are_stores_exposed(self, node: Node) -> bool:
        return self.is_exposed


def lower_kernel(recipe: bytes, variant: int, symbol: str, machine: Machine) -> Source:
    """The module of a kernel. It may run unoptimized if that gives the same bits, and its work can be counted."""
    kernel = recipes.decode(recipe, variant)
    try:
        return _lower(kernel, symbol, machine, DirectTranslator)
    except NeedsOptimizer:
        return _lower(kernel, symbol, machine, Translator)


def _lower(kernel: recipes.Kernel, symbol: str, machine: Machine, translator: type[Translator]) -> Source:
    scalars, (nest,) = ScalarLowering(machine, kernel.fastmath), kernel.sdfg.body
    unit = _KernelUnit(kernel.sdfg, scalars, machine, {}, visible=kernel.visible, is_exposed=kernel.is_exposed)
    unit.module.declare(runtime.DECLARATIONS)
    function = Function(unit, f"define i64 @{symbol}({counting.PARAMETERS})")
    out = function.out
    kernel.context.receive(function, "%context")
    function.stored_flag = out.slot("i64") if kernel.visible else ""
    counters = _counters(function, nest, "%context", bool(kernel.visible))
    for slot, word in counters:
        out.do(f"store i64 {out.read('i64', word)}, ptr {slot}")
    if isinstance(nest, Map) and nest.parallel:
        assert THREADS in kernel.context.symbols
        with tasks.on_threads(function, nest, kernel.context) as task:
            translator(task).body(nest.body)
    else:
        translator(function).body((nest,))
    kernel.context.store(function, "%context", kernel.results)
    function.release_all()
    for slot, word in counters:
        out.do(f"store i64 {out.read('i64', slot)}, ptr {word}")
    out.do(f"ret i64 {out.read('i64', function.status)}")
    out.finish()
    optimized = unit.module.text()
    # Optimized direct code takes only twice as long to compile as unoptimized.
    is_direct = translator is DirectTranslator
    if counts := not is_direct and not scalars.depends_on_optimizer and counting.is_predictable(nest):
        _define_counted(unit, kernel, symbol)
    return counting.source_of(unit, symbol, optimized, counts)._replace(is_direct=is_direct)


def _define_counted(unit: Unit, kernel: recipes.Kernel, symbol: str) -> None:
    """Define the entry point of the unoptimized kernel, which pays and then calls the kernel."""
    function, record = Function(unit, f"define i64 @{symbol}{abi.COUNTED}({counting.PARAMETERS})"), symbol + abi.RECORD
    unit.module.declare(f"@{record} = external global i8")
    contexts.Context(kernel.context.symbols, {}).receive(function, "%context")
    counting.count_ahead(function, kernel.sdfg.body[0], f"@{record}")
    function.out.do(f"ret i64 {function.out.value(f'call i64 @{symbol}({counting.PARAMETERS})')}")
    function.out.finish()
