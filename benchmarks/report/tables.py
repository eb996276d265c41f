"""Numbers, tables and sections in Markdown."""

from collections.abc import Iterable


def number(value: float | None, scale: float = 1.0) -> str:
    """`value * scale` with at least three significant digits, or a dash for None."""
    if value is None:
        return "-"
    value *= scale
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def bullets(lines: Iterable[str]) -> str:
    return "".join(f"- {line}\n" for line in lines)


def section(title: str, body: str) -> str:
    """A heading and its body, or nothing if the body is empty."""
    return f"## {title}\n\n{body}" if body else ""


def document(*sections: str) -> str:
    return "\n".join(filter(None, sections))


def table(header: list[str], rows: list[list[str]]) -> str:
    """A table that is padded, so that it also reads well in a terminal. Without rows, nothing."""
    if not rows:
        return ""
    first, *widths = (max(3, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in (header, rule, *rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def print_header(*titles: str) -> None:
    """Begins a table whose rows are printed as they are measured."""
    print_row(*titles)
    print_row("---", *["--:"] * (len(titles) - 1))


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
