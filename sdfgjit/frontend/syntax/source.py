"""Finds the syntax tree of a function, and only trusts one that compiles to the code that is loaded."""

import __future__

import ast
import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

from sdfgjit.errors import SourceLine, UnsupportedError
from sdfgjit.frontend.syntax.source_texts import other_texts, own_texts
from sdfgjit.frontend.syntax.walking import children

Definition = ast.FunctionDef | ast.Lambda

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PYTEST_REWRITER = "_pytest.assertion.rewrite"


def definition_of(function: FunctionType) -> Definition:
    """The syntax tree of a function, as it is written."""
    code = function.__code__
    if code.co_flags & _SUSPENDS:
        raise suspending_function(function.__name__, SourceLine(code.co_filename, code.co_firstlineno))
    return locate(function)[0]


def source_text(function: FunctionType) -> str:
    """The text of the file or cell that defines the function."""
    return locate(function)[1]


def names_declared_outer(function: FunctionType) -> frozenset[str]:
    """The names that some function in this one's file or cell declares `global` or `nonlocal`."""
    return _declared_outer(next(filter(None, own_texts(function)), ""))


@lru_cache(maxsize=32)
def _declared_outer(text: str) -> frozenset[str]:
    lists = re.findall(r"\b(?:global|nonlocal) +([\w, ]+)", text)
    return frozenset(name for names in lists for name in re.findall(r"\w+", names))


def suspending_function(name: str, place: SourceLine | None = None) -> UnsupportedError:
    """The error for a generator or a coroutine."""
    return UnsupportedError(f"{name} is a generator or a coroutine", "compile the work between its yields", place)


def locate(function: FunctionType) -> tuple[Definition, str]:
    """The function's syntax tree, and the text that has it."""
    code = function.__code__
    place = SourceLine(code.co_filename, code.co_firstlineno)
    loader = function.__globals__.get("__loader__")
    pytest_loader = loader if type(loader).__module__ == _PYTEST_REWRITER else None
    for text in filter(None, chain(own_texts(function), other_texts(function))):
        if found := _find(text, code, pytest_loader):
            return found, text
    # Python 3.13 files the text of `python -c` under "<string>", which is also the name that `eval` gives.
    if code.co_filename == "<string>" or not any(own_texts(function)):
        raise UnsupportedError(f"the source of {function.__name__} is not available", "define it in a file", place)
    remedy = "import the module again; a function that was rewritten on import cannot be compiled"
    raise UnsupportedError(f"the source of {function.__name__} does not match the code that was loaded", remedy, place)


@lru_cache(maxsize=512)
def _find(text: str, code: CodeType, pytest_loader: Any) -> Definition | None:
    """The definition in the text that compiles to this code, or None."""
    flags, essence = code.co_flags & __future__.annotations.compiler_flag, _essence(code)
    # Compiled as a file is; then as a notebook does, by statement, since imports change the bytecode of calls.
    ways = [(False, None), (True, None), *([(False, pytest_loader)] if pytest_loader else [])]
    with suppress(SyntaxError, ValueError):
        for by_statement, rewriter in ways:
            codes = _compile(text, flags, by_statement, rewriter)
            if same := [other for other in codes if other.co_name == code.co_name and _essence(other) == essence]:
                # Lines move when a file is edited, but the same code means the same wherever it is.
                return _node(_parse(text), min(same, key=lambda other: abs(other.co_firstlineno - code.co_firstlineno)))
    return None


def _node(tree: ast.Module, code: CodeType) -> Definition | None:
    """The definition that the code was compiled from, by its name and first line."""
    line = code.co_firstlineno
    around: list[ast.AST] = [tree]
    for node in around:
        around += [each for each in children(node) if not isinstance(each, ast.stmt) or _has_line(each, line)]
    definitions = (node for node in around if isinstance(node, Definition))
    candidates = [x for x in definitions if getattr(x, "name", "<lambda>") == code.co_name and _first_line(x) == line]
    if len(candidates) > 1:
        # Lambdas on one line: the right one's body lies around all that its code computes, and is the least such.
        candidates = [node for node in candidates if _encloses(node.body, code)][-1:]
    return candidates[0] if candidates else None


def _has_line(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or line)


def _first_line(node: ast.stmt | ast.expr) -> int:
    """The line on which a node starts, with its decorators."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _encloses(body: ast.expr | list[ast.stmt], code: CodeType) -> bool:
    """Whether a lambda's body lies around all the source positions of the code."""
    if not isinstance(body, ast.expr):
        return False
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = []
    for line, end_line, column, end_column in code.co_positions():
        if end_column:
            spans.append(((line or 0, column or 0), (end_line or 0, end_column)))
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


@lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


@lru_cache(maxsize=32)
def _compile(text: str, flags: int, by_statement: bool, pytest_loader: Any) -> list[CodeType]:
    """The code of every function in the text."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text) if pytest_loader else _parse(text)
        if pytest_loader:  # It rewrites each `assert`, which changes the message and nothing else.
            sys.modules[_PYTEST_REWRITER].rewrite_asserts(tree, text.encode(), None, pytest_loader.config)
        units = [ast.Module([statement], []) for statement in tree.body] if by_statement else [tree]
        return [code for unit in units for code in nested_code(compile(unit, "", "exec", flags, dont_inherit=True))]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code of every function that is defined in this code, at any depth."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _essence(code: CodeType) -> object:
    """All that decides what the code does, without its file and line numbers."""
    constants = [_essence(each) if isinstance(each, CodeType) else _exact(each) for each in code.co_consts]
    variadic = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    parameters = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, variadic
    names = code.co_name, code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, constants, parameters, names


def _exact(constant: object) -> object:
    """A constant in a form that tells 1 from 1.0. The text of a frozenset has no fixed order."""
    return constant if isinstance(constant, frozenset) else repr(constant)
