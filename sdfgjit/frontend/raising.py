"""`raise` and failed assertions: an exception class, and a message that is formatted when it is raised."""

import ast
from collections.abc import Sequence
from typing import NoReturn

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import literal_template
from sdfgjit.frontend.expressions import Evaluator
from sdfgjit.frontend.values import Value
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.nodes import Failure


def raise_statement(evaluator: Evaluator, error: ast.expr, cause: ast.expr | None) -> NoReturn:
    evaluator.b.expect_exception()
    if cause and evaluator.value(cause) is not None:
        raise UnsupportedError("raising an exception with a cause", "leave out the `from` part")
    if isinstance(error, ast.Call) and not error.keywords:
        raise_exception(evaluator, evaluator.value(error.func), error.args)
    raise_exception(evaluator, evaluator.value(error), [])


def raise_exception(evaluator: Evaluator, kind: Value, arguments: Sequence[ast.expr]) -> NoReturn:
    evaluator.b.expect_exception()
    if not (isinstance(kind, type) and issubclass(kind, BaseException)) or len(arguments) > 1:
        raise UnsupportedError("raising anything but an exception class with one message", "simplify the raise")
    values: list[Expr] = []
    template = "".join(_template(evaluator, argument, values) for argument in arguments)
    evaluator.b.stop(Failure(kind, template, tuple(values)))


def _template(evaluator: Evaluator, node: ast.expr, values: list[Expr]) -> str:
    """A `str.format` template for the text. The numbers for its fields are added to `values`."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_template(evaluator, part, values) for part in node.values)
    if not isinstance(node, ast.FormattedValue):
        text = evaluator.value(node)
        if not isinstance(text, str):
            raise _unsupported(text)
        return literal_template(text)
    value = v.plain(evaluator.value(node.value))
    spec = "".join(map(_known_text, getattr(node.format_spec, "values", ())))
    conversion = "" if node.conversion == -1 else f"!{chr(node.conversion)}"
    field = f"{{{conversion}:{spec}}}"
    if isinstance(value, v.Number) and not conversion:
        values.append(value.expr)
        return field
    if v.is_known(value):
        with evaluator.b.running_python():
            return literal_template(field.format(value))
    if type(value) is tuple and not spec and all(v.kind_of(extent) is int for extent in value):
        values += map(v.expr_of, value)
        return f"({', '.join(['{}'] * len(value))}{',' if len(value) == 1 else ''})"
    raise _unsupported(value)


def _known_text(node: ast.expr) -> str:
    if not isinstance(node, ast.Constant):
        raise UnsupportedError("a computed format in an exception's message", "write the format out")
    return str(node.value)


def _unsupported(value: Value) -> UnsupportedError:
    return UnsupportedError(f"{v.describe(value)} in an exception's message", "use an f-string of text and numbers")
