"""Spells out a `match` statement as `if` statements."""

import ast
from typing import NamedTuple

from sdfgjit.frontend.syntax import trees

# What is known of a subject: for a tuple, that of each member, and otherwise nothing.
Outline = tuple["Outline", ...] | None


class _NeedsPython(Exception):
    """Raised for a pattern that has no simple test."""


class _Match(NamedTuple):
    """The tests of a pattern, and the assignments that follow if they all hold."""

    tests: list[ast.expr]
    captures: list[ast.stmt]


def as_tests(node: ast.Match, outline: Outline, flag: str, has_isinstance: bool) -> list[ast.stmt] | None:
    """Statements that mean the same, or None. The subject is a variable, and `flag` is a spare one."""
    steps: list[ast.stmt] = []
    for case in reversed(trees.rewritten(node).cases):
        try:
            tests, captures = _matched(case.pattern, node.subject, outline, has_isinstance)
        except _NeedsPython:
            return None
        if not (captures and case.guard):
            steps = [ast.If(_all([*tests, *filter(None, [case.guard])]), [*captures, *case.body], steps)]
        elif not tests:
            steps = [*captures, ast.If(case.guard, case.body, steps)]
        else:
            guarded = ast.If(case.guard, [trees.store(flag, ast.Constant(False))], [])
            first = ast.If(_all(tests), [*captures, guarded], [])
            steps = [
                trees.store(flag, ast.Constant(True)),
                first,
                ast.If(trees.load(flag), steps or [ast.Pass()], case.body),
            ]
        steps = [trees.located(step, case.pattern) for step in steps]
    return steps


def _all(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), tests) if tests[1:] else tests[0] if tests else ast.Constant(True)


def _matched(pattern: ast.pattern, subject: ast.expr, outline: Outline, has_isinstance: bool) -> _Match:
    """What matching a part of the subject takes."""
    subject = trees.rewritten(subject)
    test: ast.expr
    match pattern:
        case ast.MatchValue():
            test = ast.Compare(subject, [ast.Eq()], [pattern.value])
        case ast.MatchSingleton():
            test = ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
        case ast.MatchClass(patterns=[], kwd_patterns=[]) if has_isinstance:
            test = trees.call(trees.load("isinstance"), subject, pattern.cls)
        case ast.MatchAs():
            inner = _matched(pattern.pattern, subject, outline, has_isinstance) if pattern.pattern else _Match([], [])
            capture = [trees.store(pattern.name, trees.rewritten(subject))] if pattern.name else []
            return _Match(inner.tests, [*inner.captures, *capture])
        case ast.MatchOr():
            options = [_matched(each, subject, outline, has_isinstance) for each in pattern.patterns]
            if any(option.captures for option in options):
                raise _NeedsPython
            test = ast.BoolOp(ast.Or(), [_all(option.tests) for option in options])
        case ast.MatchSequence() if outline is not None and not trees.contains(pattern.patterns, ast.MatchStar):
            if len(outline) != len(pattern.patterns):
                return _Match([ast.Constant(False)], [])
            members = enumerate(zip(pattern.patterns, outline, strict=True))
            parts = [_matched(each, trees.item(subject, k), known, has_isinstance) for k, (each, known) in members]
            return _Match([x for part in parts for x in part.tests], [x for part in parts for x in part.captures])
        case _:
            raise _NeedsPython
    return _Match([trees.located(test, pattern)], [])
