"""Writing LLVM IR as text, which is several times faster than building it as objects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'
_UNREACHABLE = "unreachable"


class ModuleWriter:
    """Collects the functions, declarations and metadata of one module."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.stack_array_bytes = 0  # Of all its functions.
        self._declarations: dict[str, None] = {}
        self._metadata: list[str] = []

    def declare(self, line: str) -> None:
        """Add a top-level line or definition, once however often it is asked for."""
        self._declarations[line] = None

    def metadata(self, text: str) -> str:
        """Add a metadata node and return its name; `!self` in the text stands for the node."""
        name = f"!{len(self._metadata)}"
        self._metadata.append(f"{name} = {text.replace('!self', name)}")
        return name

    def table(self, words: Sequence[int]) -> str:
        """Add a constant array of 64-bit integers, and return its name."""
        name = f"@table{len(self._declarations)}"
        self.declare(f"{name} = private constant [{len(words)} x i64] [{', '.join(f'i64 {x}' for x in words)}]")
        return name

    def text(self) -> str:
        return "\n".join([*self.definitions, *self._declarations, *self._metadata, ""])


class FunctionWriter:
    """Appends instructions to the current block of one function."""

    def __init__(self, module: ModuleWriter, header: str) -> None:
        self.module = module
        self._header = header
        self._entry: list[str] = []
        self._lines: list[str] = []
        # The text is in sections, so that an earlier one can still be added to.
        self._sections = [self._entry, self._lines]
        self._numbers = count()

    def value(self, instruction: str) -> str:
        """Append an instruction and return the name of its result."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def read(self, type_: str, pointer: str) -> str:
        """Load a value."""
        return self.value(f"load {type_}, ptr {pointer}")

    def extern(self, result: str, name: str, *operands: str, attributes: str = "") -> str:
        """Declare and call an external function. Each operand is a type and a value. Returns "" for `void`."""
        types = (operand.rpartition(" ")[0] for operand in operands)
        self.module.declare(f"declare {result} @{name}({', '.join(types)}) nounwind {attributes}")
        call = f"call {result} @{name}({', '.join(operands)})"
        if result != "void":
            return self.value(call)
        self.do(call)
        return ""

    def slot(self, type_: str, initial: str | None = None, align: int = 8) -> str:
        """A stack slot, made on entry to the function."""
        name = f"%s{next(self._numbers)}"
        self._entry.append(f"  {name} = alloca {type_}, align {align}")
        if initial is not None:
            self._entry.append(f"  store {type_} {initial}, ptr {name}")
        return name

    def label(self, hint: str) -> str:
        """A new name for a block."""
        return f"{hint}{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Begin a block. The one before it must have ended in a branch."""
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        """Leave the block. What is written next is unreachable until a label starts."""
        self.do(f"br label %{label}")
        self.start(self.label(_UNREACHABLE))

    def enter(self, label: str) -> None:
        """Fall through into a new block."""
        if self._lines and self._lines[-1].startswith(_UNREACHABLE):  # An empty block that `jump` has started.
            self._lines.pop()
        else:
            self.do(f"br label %{label}")
        self.start(label)

    @contextmanager
    def when(self, condition: str, is_rare: bool = False) -> Iterator[None]:
        """Run the code that is written in the block only if the condition holds."""
        if condition == "true":
            yield
            return
        then, after = self.label("then"), self.label("after")
        self.do(f"br i1 {condition}, label %{then}, label %{after}{_RARELY if is_rare else ''}")
        self.start(then)
        yield
        self.enter(after)

    def reserve(self) -> list[str]:
        """The present place, at which `at` can insert instructions later."""
        place, self._lines = self._lines, []
        self._sections.append(self._lines)
        return place

    @contextmanager
    def at(self, place: list[str]) -> Iterator[None]:
        """Insert the instructions that are written in the block at a reserved place."""
        present, self._lines = self._lines, place
        yield
        self._lines = present

    def finish(self) -> None:
        """Add the function to its module."""
        self.module.definitions.append("\n".join([f"{self._header} {{", "entry:", *chain(*self._sections), "}"]))
