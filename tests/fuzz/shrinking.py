"""Makes a failing program smaller."""

from dataclasses import replace

from .programs import ALIASES, ARRAYS, Program, indentation


def shrink(program, still_fails):
    """Drop statements, loop headers, aliases and odd layouts for as long as the failure stays."""
    original, position = program, 0
    while position < len(candidates := list(_smaller(program))):
        if _is_python(candidates[position]) and still_fails(candidates[position]):
            program = candidates[position]
        else:
            position += 1
    return program if program == original else shrink(program, still_fails)


def _smaller(program):
    lines = program.lines
    spans = []
    for start, line in enumerate(lines):
        ends = (k for k in range(start + 1, len(lines)) if indentation(lines[k]) <= indentation(line))
        spans.append((start, next(ends, len(lines))))
    for start, stop in sorted(spans, key=lambda span: span[0] - span[1]):
        yield replace(program, lines=lines[:start] + lines[stop:])
    for start, stop in spans:
        if stop > start + 1:
            body = tuple(line[4:] for line in lines[start + 1 : stop])
            yield replace(program, lines=lines[:start] + body + lines[stop:])
    if not isinstance(program, Program):
        return
    plain = tuple(f"{name} = fill({', '.join(axis.size for axis in axes)})" for name, axes in ARRAYS.items())
    aliases = tuple(line for line in program.setup if line in ALIASES)
    for setup in (program.setup[: len(plain)], plain + aliases):
        if setup != program.setup:
            yield replace(program, setup=setup)


def _is_python(program):
    try:
        compile(program.source, "<candidate>", "exec")
    except SyntaxError:
        return False
    return bool(program.lines)
