"""Gives a module the routines that it calls, from the files of LLVM IR beside this one."""

import re
from functools import cache
from pathlib import Path
from string import Template

from sdfgjit.cpu.codegen.function import Function, Unit
from sdfgjit.ir.objects import layout

_ENTRY = re.compile(r"^(?:define [^@]*@([\w.]+).*?^}|(?:declare [^@]*)?@(\w+)[^\n]*)", re.MULTILINE | re.DOTALL)
_PYTHON_PREFIXES = "Py", "_Py"


@cache
def _entries() -> dict[str, str]:
    """The text of each definition and declaration, by its name."""
    paths = (Path(__file__).parent / f"{name}.ll" for name in ("common", f"python{layout.GENERATION}"))
    text = Template("".join(path.read_text(encoding="utf-8") for path in paths if path.exists()))
    return {match[1] or match[2]: match[0] for match in _ENTRY.finditer(text.substitute(vars(layout)))}


@cache
def _needs(name: str) -> tuple[str, ...]:
    """The routine and all that it refers to."""
    found = [name]
    for each in found:
        found += sorted(set(re.findall(r"@([\w.]+)", _entries()[each])).difference(found))
    return tuple(found)


def _provide(unit: Unit, name: str) -> None:
    for each in _needs(name):
        text = _entries()[each]
        if each.startswith(_PYTHON_PREFIXES):
            unit.python_functions.add(each)
        if text.startswith("define"):
            text = text.replace(" {\n", f" {unit.attributes} {{\n", 1)
        unit.module.declare(f"{text} nounwind " if text.startswith("declare") else text)  # As `extern` writes it.


def call(function: Function, result: str, name: str, *operands: str) -> str:
    """Call the routine `py.<name>`. Each operand is a type and a value. Returns "" for `void`."""
    _provide(function.unit, f"py.{name}")
    instruction = f"call {result} @py.{name}({', '.join(operands)})"
    if result != "void":
        return function.out.value(instruction)
    function.out.do(instruction)
    return ""


def variable(function: Function, name: str) -> str:
    """The address of a variable of Python's or of the runtime's."""
    if name.startswith(_PYTHON_PREFIXES):
        function.unit.python_functions.add(name)
    function.unit.module.declare(f"@{name} = external global i8")
    return f"@{name}"
