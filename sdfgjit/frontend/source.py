"""Finds the syntax tree of a function, and only trusts one that compiles to the code that is loaded."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from sdfgjit.errors import SourceLine, UnsupportedError

Definition = ast.FunctionDef | ast.Lambda


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    place = SourceLine(code.co_filename, code.co_firstlineno)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise UnsupportedError(f"the source of {function.__name__} is not available", "define it in a file", place)
    found = _find(text, code)
    if found is None:
        linecache.checkcache(code.co_filename)
        found = _find("".join(linecache.getlines(code.co_filename, function.__globals__)), code)
    if found is None:
        raise UnsupportedError(
            f"the source of {function.__name__} does not match the code that was loaded",
            "import the module again; a function that is a generator, or was rewritten on import, cannot be compiled",
            place,
        )
    return found


@lru_cache(maxsize=512)
def _find(text: str, code: CodeType) -> Definition | None:
    try:
        tree, codes = _parse(text, code.co_flags & __future__.annotations.compiler_flag)
    except SyntaxError:
        return None
    if _essence(code) not in (_essence(other) for other in codes if other.co_firstlineno == code.co_firstlineno):
        return None
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]
    candidates = [
        node
        for node in ast.walk(tree)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
    ]
    if len(candidates) > 1:
        # Lambdas on one line: the right one's body is the last thing that its code computes.
        places = {
            n: (n.body.lineno, n.body.end_lineno, n.body.col_offset, n.body.end_col_offset)
            for n in candidates
            if isinstance(n, ast.Lambda)
        }
        candidates = [node for node, place in places.items() if place in spans][:1]
    return candidates[0] if candidates else None


@lru_cache(maxsize=32)
def _parse(text: str, flags: int) -> tuple[ast.Module, list[CodeType]]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        codes = list(_nested(compile(text, "", "exec", flags, dont_inherit=True)))
        # A notebook compiles each statement alone, and imports in the same unit change the bytecode of calls.
        if any(isinstance(statement, (ast.Import, ast.ImportFrom)) for statement in tree.body):
            rest = [statement for statement in tree.body if not isinstance(statement, (ast.Import, ast.ImportFrom))]
            codes += _nested(compile(ast.Module(rest, []), "", "exec", flags, dont_inherit=True))
    return tree, codes


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _essence(code: CodeType) -> object:
    constants = [
        _essence(c) if isinstance(c, CodeType) else c if isinstance(c, frozenset) else repr(c) for c in code.co_consts
    ]
    return code.co_name, code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars
