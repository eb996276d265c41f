"""Walks over syntax trees, several times faster than those of `ast`. They leave out contexts such as `ast.Load`."""

import ast
from functools import cache
from typing import Any

# The fields that never hold a node worth visiting.
_LEAF_FIELDS = {"ctx", "id", "attr", "arg", "kind", "type_comment"}


def children(node: ast.AST) -> list[ast.AST]:
    """The nodes directly in a node, in the order of its fields."""
    found: list[ast.AST] = []
    kind: Any = type(node)
    for name in _inner_fields(kind):
        field = getattr(node, name, None)
        if isinstance(field, ast.AST):
            found.append(field)
        elif field and isinstance(field, list):
            found += [member for member in field if isinstance(member, ast.AST)]
    return found


def walk(*roots: ast.AST) -> list[ast.AST]:
    """All nodes of the trees, level by level."""
    found = list(roots)
    for node in found:
        if type(node) is not ast.Name:
            found += children(node)
    return found


@cache
def _inner_fields(kind: type[ast.AST]) -> list[str]:
    return [] if kind is ast.Constant else [name for name in kind._fields if name not in _LEAF_FIELDS]
