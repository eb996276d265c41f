"""Finds the syntax tree of a function, and only trusts one that compiles to the code that is loaded."""

import __future__

import ast
import inspect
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
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise suspending_function(function.__name__, place)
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
            "import the module again; a function that was rewritten on import cannot be compiled",
            place,
        )
    return found


def suspending_function(name: str, place: SourceLine | None = None) -> UnsupportedError:
    return UnsupportedError(f"{name} is a generator or a coroutine", "compile the work between its yields", place)


@lru_cache(maxsize=512)
def _find(text: str, code: CodeType) -> Definition | None:
    try:
        tree, codes = _parse(text, code.co_flags & __future__.annotations.compiler_flag)
    except SyntaxError:
        return None
    if _essence(code) not in (_essence(other) for other in codes if other.co_firstlineno == code.co_firstlineno):
        return None
    candidates = [
        node
        for node in ast.walk(tree)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]) == code.co_firstlineno
    ]
    if len(candidates) > 1:
        # Lambdas on one line: the right one's body lies around all that its code computes, and is the least such.
        candidates = [node for node in candidates if _encloses(node.body, code)][-1:]
    return candidates[0] if candidates else None


def _encloses(body: ast.expr | list[ast.stmt], code: CodeType) -> bool:
    if not isinstance(body, ast.expr):
        return False
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line or 0, column or 0), (end_line or 0, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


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
