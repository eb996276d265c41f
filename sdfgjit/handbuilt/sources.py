"""The Python source in a graph, as functions for the tracer. None of them is ever run."""

import ast
import builtins
import math
import sys
from collections.abc import Iterable, Sequence
from types import FunctionType

import numpy as np

from sdfgjit.errors import Fault, SourceLine
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code

# What a tasklet may use without the prefix `np.`.
BARE_FUNCTIONS = {
    name: getattr(np, name)
    for name in "sqrt exp log log2 log10 sin cos tan sinh cosh tanh floor ceil hypot pi inf nan".split()
} | {"infj": complex(0, math.inf), "nanj": complex(0, math.nan)}
_GLOBALS = {"__name__": "sdfgjit.tasklet", "np": np, "numpy": np, "math": math, **BARE_FUNCTIONS}
_PLACE = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)


def as_definition(parameters: Iterable[str], body: Sequence[ast.stmt]) -> ast.FunctionDef:
    """A `def` around the statements of a tasklet."""
    return trees.function_definition("tasklet", parameters, body, _PLACE)


def as_function(parameters: Iterable[str], body: Sequence[ast.stmt]) -> FunctionType:
    """A function with these statements, which the tracer can follow."""
    try:
        code = traceable_code(as_definition(parameters, body), "<tasklet>", ())
    except SyntaxError as error:
        raise Fault(f"its code is not valid: {error.msg}") from None
    return trees.instantiated(code, _GLOBALS, {})


def is_predefined(name: str) -> bool:
    """Whether every tasklet can use the name."""
    return name in _GLOBALS or hasattr(builtins, name)


def callers_line() -> SourceLine:
    """The line of the user's code that is adding a part of the graph."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sdfgjit."):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)
