"""Writes the parts of one program: expressions, and the helpers and classes that they need."""

import re

from ..statements import block
from . import routes
from .subjects import ASSIGNED, PASSABLE, SUBJECTS


def mentioned(lines, names):
    """Those of the names that the lines use as variables."""
    used = set(re.findall(r"(?<![\w.'])\w+", "\n".join(lines)))
    return [name for name in names if name in used]


def function(head, body):
    """A definition, with the declarations that its assignments need."""
    assigned = re.findall(r"(?:^ *|: )(\w+) \+?= ", "\n".join(body), re.MULTILINE)
    declarations = [f"global {name}" for name in ASSIGNED if name in assigned]
    declarations += ["nonlocal c"] if "c" in assigned else []
    *decorators, signature = head.split("\n")
    return [*decorators, *block(signature, *declarations, *body)]


def with_number(line, number, name="k"):
    return re.sub(rf"\b{name}\b", number, line)


class Writer:
    """Keeps to one or two subjects, so that what one statement changes, another reads."""

    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.subjects = random.choices(list(SUBJECTS), list(SUBJECTS.values()), k=self.pick([1, 1, 2]))
        self.definitions = []
        self.hooked = []  # The globals that hold objects with hooks.
        self.numbers = ["n", "n", "2"]  # Small integers that are in scope.
        self._helpers = 0

    def chance(self, probability):
        return self.random.random() < probability

    def subject(self, having="reads"):
        """One of the program's subjects with this field, to which one is added if need be."""
        if not any(getattr(each, having) for each in self.subjects):
            self.subjects.append(self.pick([each for each in SUBJECTS if getattr(each, having)]))
        return self.pick([each for each in self.subjects if getattr(each, having)])

    def number(self):
        return self.pick(self.numbers)

    def read(self):
        return self.pick(self.subject().reads)

    def change(self, number="k"):
        return with_number(self.pick(self.subject().changes), number)

    def effect(self):
        """An expression that changes the state by some route, and gives a number."""
        return self.pick([self._call, self._call, self._library_call, self._generator_call, self._hook, self._hook])()

    def hook_statement(self):
        return self._hook(routes.STATEMENT_HOOKS)

    def helper(self):
        """The name of a function of one number that changes the state."""
        return self._define(self._body(self._result()), may_take_state=False)[0]

    def generator(self):
        """The call of a generator function that changes the state between its yields."""
        return self._generator_call(("{f}({arguments})",))

    def _result(self):
        return with_number(self.read(), "k", "n") if self.chance(0.3) else "k + 1"

    def _body(self, result):
        lines = [self.change() for _ in range(self.pick([1, 1, 2]))]
        if self.chance(0.2):
            lines = block(f"if k % 2 == {self.pick('01')}", *lines)
        if self.chance(0.06):
            lines.append(f"if k == {self.pick('134')}: raise KeyError(k)")
        # Either of these makes the change a callback.
        if self.chance(0.4):
            lines = [*block("try", *lines), "except OSError: pass"]
        elif self.chance(0.15):
            lines = block("with contextlib.suppress(KeyError)", *lines)
        return [*lines, f"return {result}"]

    def _name(self, stem):
        self._helpers += 1
        return f"{stem}{self._helpers}"

    def _define(self, body, may_take_state=True):
        """The name of a new function, and arguments for it."""
        name = self._name("helper")
        state = [each for each in mentioned(body, PASSABLE) if may_take_state and self.chance(0.6)]
        self.definitions += function(f"def {name}({', '.join(['k', *state])})", body)
        return name, ", ".join([self.number(), *state])

    def _call(self):
        name, arguments = self._define(self._body(self._result()))
        return self.pick(routes.CALLS).format(f=name, arguments=arguments)

    def _library_call(self):
        return self.pick(routes.LIBRARY_CALLS).format(f=self.helper(), k=self.number())

    def _generator_call(self, choices=routes.GENERATOR_CALLS):
        name, arguments = self._define([self.change(), "yield k", self.change(), f"yield {self._result()}"])
        return self.pick(choices).format(f=name, arguments=arguments)

    def _hook(self, choices=routes.HOOKS):
        head, result, uses = self.pick(choices)
        name = self._name("hook")
        method = function(head, [f"k = {self.pick('235')}", *self._body(result.format(self._result()))])
        if head.startswith(("@property", "def run", "def __add__")) and self.chance(0.4):
            self.definitions += block(f"class {name.title()}(enum.Enum)", "ONLY = 1", *method)
            self.definitions.append(f"{name} = {name.title()}.ONLY")
        else:
            self.definitions += [*block(f"class {name.title()}", *method), f"{name} = {name.title()}()"]
        self.hooked.append(name)
        return self.pick(uses).format(f=name, k=self.number())
