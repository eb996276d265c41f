"""One attempt at a shortcut: the ways out of it, the objects that it makes of its operands, and the C API."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.objects import routines
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Form, ObjectOperation, Shape

PAYLOAD = 16
_LIKELY = ', !prof !{!"branch_weights", i32 2000, i32 1}'


class Attempt:
    """Writes the parts that all shortcuts have. The GIL is held throughout.

    `box` gives a new reference to the object for an argument, as a plain callback would get it.
    """

    def __init__(self, function: Function, node: ObjectOperation, box: Callable[[Expr | Memlet], str]) -> None:
        assert node.shortcut
        self.function, self.node, self.shortcut, self._box = function, node, node.shortcut, box
        self.out, self.values = function.out, function.values
        self._site = routines.variable(function, function.unit.native_symbol(node.function))
        # The slot for the outcome that the callback's function gets.
        self.outcome = self.out.slot("ptr", "null")
        # Where a failed `require` goes; where the callback is made after all; where an exception is set.
        self.otherwise = self.missed = self.out.label("missed")
        self.raised = self.out.label("raised")
        # The slots of the references that are dropped at the end.
        self._temporaries: list[str] = []
        self._kept: dict[int, str] = {}

    # Control

    def require(self, condition: str, otherwise: str = "") -> None:
        """Go on only if the condition holds."""
        fine = self.out.label("fine")
        self.out.do(f"br i1 {condition}, label %{fine}, label %{otherwise or self.otherwise}{_LIKELY}")
        self.out.start(fine)

    def require_that(self, instruction: str) -> None:
        self.require(self.out.value(instruction))

    def present(self, pointer: str) -> str:
        """The pointer, which is required not to be null."""
        self.require_that(f"icmp ne ptr {pointer}, null")
        return pointer

    @contextmanager
    def trying(self, success: str) -> Iterator[None]:
        """A block that ends at the label `success`, unless a requirement fails. What follows it runs only then."""
        outer, self.otherwise = self.otherwise, self.out.label("otherwise")
        with self.values.scope():
            yield
        self.out.do(f"br label %{success}")
        self.out.start(self.otherwise)
        self.otherwise = outer

    # Memory

    def routine(self, result: str, name: str, *operands: str) -> str:
        return routines.call(self.function, result, name, *operands)

    def api(self, result: str, name: str, *operands: str) -> str:
        """Call a function of Python's C API."""
        self.function.unit.python_functions.add(name)
        return self.out.extern(result, name, *operands)

    def variable(self, name: str) -> str:
        return routines.variable(self.function, name)

    def word(self, position: int, type_: str = "ptr") -> str:
        """One of the words of the callback's function. A pointer there never changes."""
        constancy = ", !invariant.load !{}" if type_ == "ptr" else ""
        return self.out.value(f"load {type_}, ptr {self.values.word(self._site, int(position))}{constancy}")

    def field(self, owner: str, offset: int) -> str:
        """The address of a field."""
        return self.out.value(f"getelementptr inbounds i8, ptr {owner}, i64 {offset}")

    def load(self, type_: str, owner: str, offset: int = 0) -> str:
        return self.out.read(f"volatile {type_}", self.field(owner, offset) if offset else owner)

    def store(self, type_: str, value: str, owner: str, offset: int = 0) -> None:
        self.out.do(f"store volatile {type_} {value}, ptr {self.field(owner, offset) if offset else owner}")

    def is_a(self, target: str, kind: str) -> str:
        """Whether the object has exactly this class."""
        return self.routine("i1", "is_a", f"ptr {target}", f"ptr {kind}")

    def retain(self, target: str) -> None:
        self.routine("void", "retain", f"ptr {target}")

    def temporary(self, reference: str) -> str:
        """Take over a new reference until the end of the shortcut. Returns it."""
        self._temporaries.append(slot := self.out.slot("ptr", "null"))
        self.out.do(f"store ptr {reference}, ptr {slot}")
        return reference

    def drop_temporaries(self, is_rare: bool = False) -> None:
        for slot in self._temporaries:
            reference = f"ptr {self.out.read('ptr', slot)}"
            self.api("void", "Py_DecRef", reference) if is_rare else self.routine("void", "release", reference)
            self.out.do(f"store ptr null, ptr {slot}")

    def made(self, reference: str) -> str:
        """A temporary that the C API has returned, which is null after an exception."""
        self.require(self.out.value(f"icmp ne ptr {reference}, null"), self.raised)
        return self.temporary(reference)

    # Operands

    def number(self, form: Form, position: int = 0) -> Expr:
        """The argument at one of a form's places."""
        argument = self.node.arguments[form.places[position]]
        assert isinstance(argument, Expr)
        return argument

    def boxed(self, form: Form) -> str:
        """The object for an operand, which lives until the end of the shortcut."""
        out, values = self.out, self.values
        if id(form) in self._kept:
            return self._kept[id(form)]
        match form.shape:
            case Shape.CONSTANT:
                return self.word(form.words[0])
            case Shape.OBJECT:
                argument = self.node.arguments[form.places[0]]
                assert isinstance(argument, Memlet)
                address, none = values.address(argument), self.variable("_Py_NoneStruct")
                return out.value(f"select i1 {out.value(f'icmp eq ptr {address}, null')}, ptr {none}, ptr {address}")
            case Shape.BOOL:
                true, false = map(self.word, form.words)
                return out.value(f"select i1 {values.real(self.number(form))}, ptr {true}, ptr {false}")
            case Shape.NUMBER if form.words:
                made = self.made(self.api("ptr", "PyType_GenericAlloc", f"ptr {self.word(form.words[0])}", "i64 0"))
                values.store_to(self.field(made, PAYLOAD), values.expr(self.number(form)))
                return made
            case Shape.NUMBER | Shape.INTEGER | Shape.ARRAY:
                return self.made(self._box(self.node.arguments[form.places[0]]))
            case Shape.SLICE:
                return self.made(self.api("ptr", "PySlice_New", *[f"ptr {self.boxed(part)}" for part in form.parts]))
            case Shape.CHOICE:
                with values.scope():
                    return self._chosen(form)
        return self._sequence(form.shape is Shape.LIST, [self.boxed(part) for part in form.parts])

    def keep(self, form: Form) -> Form:
        """Make an operand's object now, for all that follows. Returns the form."""
        self._kept[id(form)] = self.boxed(form)
        return form

    def class_of(self, form: Form) -> str:
        """The class of a `Shape.NUMBER`. It is Python's `float` unless the form names one."""
        return self.word(form.words[0]) if form.words else self.variable("PyFloat_Type")

    def _chosen(self, form: Form) -> str:
        slot, done = self.out.slot("ptr"), self.out.label("chosen")
        for position, part in enumerate(form.parts):
            is_last = position == len(form.places)
            condition = "true" if is_last else self.values.real(self.number(form, position))
            with self.out.when(condition), self.values.scope():
                self.out.do(f"store ptr {self.boxed(part)}, ptr {slot}")
                self.out.jump(done)
        self.out.enter(done)
        return self.out.read("ptr", slot)

    def _sequence(self, is_list: bool, members: Sequence[str]) -> str:
        made = self.made(self.api("ptr", "PyList_New" if is_list else "PyTuple_New", f"i64 {len(members)}"))
        places = self.load("ptr", made, layout.LIST_ITEMS) if is_list else self.field(made, layout.TUPLE_ITEMS)
        for position, member in enumerate(members):
            self.retain(member)
            self.store("ptr", member, places, layout.WORD * position)
        return made
