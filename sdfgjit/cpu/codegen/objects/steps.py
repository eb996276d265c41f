"""The code of each kind of shortcut. None changes anything before the last of its checks has passed."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from sdfgjit.analysis import tuning
from sdfgjit.cpu.codegen import gil
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.objects import iterators, references, results
from sdfgjit.cpu.codegen.objects.attempt import PAYLOAD, Attempt
from sdfgjit.cpu.scalar import Value, literal
from sdfgjit.ir.expr import BOOL, INT64, Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.objects import layout
from sdfgjit.ir.objects.shortcuts import Form, ObjectOperation, Shape, Word

_RECORD_DICT = layout.ClassRecord.dict.offset


class ShortcutWriter(Attempt):
    """Writes one shortcut. The method for each `Step` is named after it, and ends with a jump."""

    def __init__(self, function: Function, node: ObjectOperation, box: Callable[[Expr | Memlet], str]) -> None:
        super().__init__(function, node, box)
        self._operands = self.shortcut.operands
        # Where the result is an object, which is in a slot; and where it is in the callback's results.
        self._found, self._received = self.out.label("found"), self.out.label("received")
        self._result = self.out.slot("ptr", "null")
        self._finds_object = False
        # Where the operation is done, but Python has to look at its result.
        self._unfinished = self.out.label("unfinished")

    def write(self, call_back: Callable[[str], None]) -> None:
        """Write the shortcut, and by `call_back` the way through Python, given a new reference to the outcome."""
        out, end = self.out, self.out.label("end")
        gil.take(self.function)
        with self.values.scope():
            self.require_that(f"icmp ne i64 {self.word(Word.READY, 'i64')}, 0")
            if self.shortcut.watched:
                self._require_unwatched(self.boxed(self._operands[0]))
            getattr(self, f"_{self.shortcut.step.name.lower()}")()
        if self._finds_object:
            self._receive_found()
        out.enter(self._received)
        if self.shortcut.is_checked:
            results.give(self, 0, literal(True, BOOL))
        if self.shortcut.status is not None:
            results.give(self, self.shortcut.status, literal(0, INT64))
        self.drop_temporaries()
        out.jump(end)

        rest = out.label("rest")
        out.enter(self.raised)
        out.do(f"store ptr null, ptr {self._result}")
        out.enter(self._unfinished)
        self._go_on(rest, self.routine("ptr", "outcome", f"ptr {out.read('ptr', self._result)}"))
        out.enter(self.missed)
        self._go_on(rest, self.api("ptr", "PyLong_FromLongLong", "i64 0"))
        out.enter(rest)
        self.drop_temporaries(is_rare=True)
        with self.values.scope():
            call_back(out.read("ptr", self.outcome))
        out.enter(end)

    def _go_on(self, label: str, outcome: str) -> None:
        self.out.do(f"store ptr {outcome}, ptr {self.outcome}")
        self.out.jump(label)

    def _receive_found(self) -> None:
        self.out.enter(self._found)
        form, result, self.otherwise = self.shortcut.result, self.out.read("ptr", self._result), self._unfinished
        with self.values.scope():
            if form:
                results.receive(self, form, result)
            elif self.shortcut.witness:  # The checks have to come after its death.
                self.require(self.routine("i1", "dies_quietly", f"ptr {result}"))
            self._keep_whole(result)

    def _keep_whole(self, result: str) -> None:
        """Set the second result, which only the exit for an unexpected shape needs."""
        if self.shortcut.is_checked:
            forms = results.forms_in(self.shortcut.result) if self.shortcut.result else ()
            has_arrays = any(form.shape is Shape.ARRAY for form in forms)
            references.point(self.function, self.node.results[1][0], result if has_arrays else "null")

    # The ends of a step

    def _give_object(self, result: str) -> None:
        self._finds_object = True
        self.out.do(f"store ptr {result}, ptr {self._result}")
        self.out.jump(self._found)

    def _give_nothing(self) -> None:
        if self.shortcut.result:
            return self._give_object(self.variable("_Py_NoneStruct"))
        self._keep_whole("null")
        self.out.jump(self._received)

    def _give_number(self, value: Value) -> None:
        """End with a result whose type is certain."""
        if form := self.shortcut.result:
            results.give(self, form.places[0], value)
        self._keep_whole("null")
        self.out.jump(self._received)

    def _usually(self) -> AbstractContextManager[None]:
        """A block for the usual case, which ends with a jump. What follows it is for the others."""
        return self.trying(self.missed)

    # Checks

    def _require_unwatched(self, target: str) -> None:
        assert self.shortcut.watched
        is_watched = self.routine("i1", "is_among", f"ptr {target}", f"ptr {self.boxed(self.shortcut.watched)}")
        self.require_that(f"xor i1 {is_watched}, true")

    def _require_reader(self, iterator: str) -> None:
        classes = f"ptr {self.word(Word.ITERATORS)}", f"ptr {self.word(Word.ARRAY)}"
        self.require(self.routine("i1", "only_reads", f"ptr {iterator}", *classes))

    def _require_list(self, target: str) -> None:
        self.require(self.is_a(target, self.variable("PyList_Type")))

    def _members(self, sequence: str) -> str:
        """The address of the members of an object that is required to be a list or a tuple."""
        kinds = (self.is_a(sequence, self.variable(name)) for name in ("PyList_Type", "PyTuple_Type"))
        self.require_that(f"or i1 {', '.join(kinds)}")
        return self.routine("ptr", "members", f"ptr {sequence}")

    def _place(self, sequence: str, members: str) -> str:
        """The address of the member that the second operand is required to be a position of."""
        out, size = self.out, self.load("i64", sequence, layout.SIZE)
        index = self.values.real(self.number(self._operands[1]))
        offset = out.value(f"select i1 {out.value(f'icmp slt i64 {index}, 0')}, i64 {size}, i64 0")
        position = out.value(f"add i64 {index}, {offset}")
        self.require_that(f"icmp ult i64 {position}, {size}")
        return self.values.word(members, position)

    def _replace(self, place: str, form: Form) -> None:
        """Store an operand over the object at an address. A number that nothing else has is simply overwritten."""
        old = self.present(self.load("ptr", place))
        if form.shape is Shape.NUMBER:
            with self._usually():
                self.require(self.is_a(old, self.class_of(form)))
                self.require_that(f"icmp eq i64 {self.load('i64', old)}, 1")
                self.values.store_to(self.field(old, PAYLOAD), self.values.expr(self.number(form)))
                self._give_nothing()
        self.require(self.routine("i1", "dies_quietly", f"ptr {old}"))
        new = self.boxed(form)
        self.retain(new)
        self.store("ptr", new, place)
        self.temporary(old)
        self._give_nothing()

    def _prepared(self, form: Form) -> Form:
        """An operand, made now if that could start a collection, whose finalizers might move any member."""
        return form if form.shape in (Shape.NUMBER, Shape.INTEGER) else self.keep(form)

    # The steps

    def _call(self) -> None:
        out, shortcut = self.out, self.shortcut
        operands = [self.boxed(form) for form in self._operands]
        for position in shortcut.measured:
            self._pay_for(operands[position])
        if shortcut.api and not shortcut.witness:
            return self._give_object(self.made(self.api("ptr", shortcut.api, *(f"ptr {each}" for each in operands))))
        row = out.slot(f"[{len(operands)} x ptr]")
        self.values.store_words(row, (f"ptr {each}" for each in operands))
        call = f"ptr {self.word(shortcut.function)}", f"ptr {row}", f"i64 {len(operands)}"
        if not shortcut.witness:
            return self._give_object(self.made(self.api("ptr", "PyObject_Vectorcall", *call, "ptr null")))
        # Another thread's is set only if its function has let go of the GIL.
        self.require_that(f"icmp eq ptr {self.load('ptr', self.variable('sdfgjit_tripwire'))}, null")
        witness, tripped = out.slot(f"[{len(shortcut.witness)} x ptr]"), out.slot("i1")
        self.values.store_words(witness, [f"ptr {self.boxed(form)}" for form in shortcut.witness])
        watching = f"ptr {self.word(Word.BEFORE_HOOK)}", f"ptr {witness}", f"ptr {tripped}"
        result = self.made(self.routine("ptr", "call_watching", *call, *watching))
        out.do(f"store ptr {result}, ptr {self._result}")
        self.require(out.value(f"xor i1 {out.read('i1', tripped)}, true"), self._unfinished)
        self._give_object(result)

    def _pay_for(self, container: str) -> None:
        """Take the work of a pass over a container from the budget for polls."""
        out, budget = self.out, self.function.budget
        work = out.value(f"mul i64 {self.load('i64', container, layout.SIZE)}, {tuning.POLL_COST_OF_AN_OBJECT}")
        left = out.value(f"sub i64 {out.read('i64', budget)}, {work}")
        out.do(f"store i64 {left}, ptr {budget}")

    def _same(self) -> None:
        self._give_object(self.boxed(self._operands[0]))

    def _is(self, relation: str = "eq") -> None:
        left, right = map(self.boxed, self._operands)
        self._give_number(Value(BOOL, (self.out.value(f"icmp {relation} ptr {left}, {right}"),)))

    def _is_not(self) -> None:
        self._is("ne")

    def _length(self) -> str:
        target = self.boxed(self._operands[0])
        classes = (self.is_a(target, self.variable(name)) for name in ("PySet_Type", "PyFrozenSet_Type"))
        is_set = self.out.value(f"or i1 {', '.join(classes)}")
        offset = self.out.value(f"select i1 {is_set}, i64 {layout.SET_SIZE}, i64 {layout.SIZE}")
        return self.routine("i64", "integer", f"ptr {target}", f"i64 {offset}")

    def _size(self) -> None:
        self._give_number(Value(INT64, (self._length(),)))

    def _truth(self) -> None:
        self._give_number(Value(BOOL, (self.out.value(f"icmp ne i64 {self._length()}, 0"),)))

    def _get_item(self) -> None:
        sequence = self.boxed(self._operands[0])
        self._give_object(self.load("ptr", self._place(sequence, self._members(sequence))))

    def _set_item(self) -> None:
        target, value = self.boxed(self._operands[0]), self._prepared(self._operands[2])
        with self._usually():
            self._require_list(target)
            self._replace(self._place(target, self.load("ptr", target, layout.LIST_ITEMS)), value)
        self._call()

    def _append(self) -> None:
        target, member = map(self.boxed, self._operands)
        self._require_list(target)
        with self._usually():
            size = self.load("i64", target, layout.SIZE)
            self.require_that(f"icmp slt i64 {size}, {self.load('i64', target, layout.LIST_ROOM)}")
            self.retain(member)
            self.store("ptr", member, self.values.word(self.load("ptr", target, layout.LIST_ITEMS), size))
            self.store("i64", self.out.value(f"add i64 {size}, 1"), target, layout.SIZE)
            self._give_nothing()
        status = self.api("i32", "PyList_Append", f"ptr {target}", f"ptr {member}")
        self.require(self.out.value(f"icmp eq i32 {status}, 0"), self.raised)
        self._give_nothing()

    def _pop(self) -> None:
        out, target = self.out, self.boxed(self._operands[0])
        with self._usually():
            self._require_list(target)
            last = out.value(f"sub i64 {self.load('i64', target, layout.SIZE)}, 1")
            # Python's own method gives back the memory of a list that has become much smaller.
            least = out.value(f"lshr i64 {self.load('i64', target, layout.LIST_ROOM)}, 4")
            self.require_that(f"icmp sge i64 {last}, {least}")
            member = self.load("ptr", self.values.word(self.load("ptr", target, layout.LIST_ITEMS), last))
            self.store("i64", last, target, layout.SIZE)
            self._give_object(self.temporary(member))
        self._call()

    def _iterate(self) -> None:
        iterator = self.boxed(self._operands[0])
        self._require_reader(iterator)
        self._give_object(iterator)

    def _next(self) -> None:
        iterator = self.boxed(self._operands[0])
        form, nesting = self.shortcut.result, self.shortcut.nesting
        for tag, part in enumerate(form.parts if form and form.shape is Shape.CHOICE else ()):
            # An array would have to be kept whole, in the tuple that is not made.
            has_arrays = any(each.shape is Shape.ARRAY for each in results.forms_in(part))
            if form and not (has_arrays or part.shape is Shape.CONSTANT) and iterators.fits(nesting, part):
                with self._usually():
                    iterators.take(self, iterator, nesting, part)
                    results.choose(self, form, tag)
                    self._keep_whole("null")
                    self.out.jump(self._received)
        if self.shortcut.witness:
            self._require_reader(iterator)
        # What is dropped on the way dies as it does in any loop over a list, so this needs no tripwire.
        item = self.temporary(self.api("ptr", "PyIter_Next", f"ptr {iterator}"))
        with self._usually():
            self._give_object(self.present(item))
        self.require(self.out.value(f"icmp eq ptr {self.api('ptr', 'PyErr_Occurred')}, null"), self.raised)
        self._give_object(self.boxed(self._operands[1]))

    def _unpack(self) -> None:
        sequence, form = self.boxed(self._operands[0]), self.shortcut.result
        assert form
        results.receive_members(self, form, sequence, self._members(sequence))
        self._keep_whole(sequence)
        self.out.jump(self._received)

    def _record(self, owner: str) -> str:
        return self.present(self.routine("ptr", "record", f"ptr {owner}", f"ptr {self.word(Word.CLASSES)}"))

    def _attribute(self, owner: str, record: str) -> str:
        return self.present(self.routine("ptr", "attribute", f"ptr {owner}", f"ptr {record}"))

    def _get_attribute(self) -> None:
        owner, name = map(self.boxed, self._operands)
        record = self._record(owner)
        with self._usually():
            self._give_object(self.present(self.load("ptr", self._attribute(owner, record))))
        self._give_object(self.made(self.api("ptr", "PyObject_GetAttr", f"ptr {owner}", f"ptr {name}")))

    def _set_attribute(self) -> None:
        owner, value = self.boxed(self._operands[0]), self._operands[2]
        record = self._record(owner)
        if self.shortcut.watched:
            offset = self.load("i64", record, _RECORD_DICT)
            self._require_unwatched(self.routine("ptr", "pointer", f"ptr {owner}", f"i64 {offset}"))
        # Python has to hear of a container in a dict, which its collector may have stopped tracking.
        if value.shape in (Shape.NUMBER, Shape.INTEGER, Shape.BOOL):
            with self._usually():
                self._replace(self._attribute(owner, record), value)
        self._call()

    def _look_up(self) -> None:
        self.require(self.routine("i1", "has_plain_factory", f"ptr {self.boxed(self._operands[0])}"))
        self._call()
