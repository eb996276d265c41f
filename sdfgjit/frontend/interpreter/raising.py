"""Traces `raise` and failed assertions, as an exception class and a message that is formatted when it is raised."""

import ast
from typing import NoReturn

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.effects import Effects, is_plain_constant
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Treatment, fallbacks
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.interpreter.evaluator import Evaluator
from sdfgjit.frontend.syntax import trees
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.nodes import Failure, literal_template


def raise_statement(evaluator: Evaluator, node: ast.Raise) -> NoReturn:
    """Trace a `raise`, which ends the path. Python runs one that a `Failure` cannot express."""
    b, retrace_hint = evaluator.b, (Treatment.CALLBACK, evaluator.frame.site(node))
    b.expect_exception()
    if node.exc is None or retrace_hint in b.retrace_hints:
        evaluator.python.run(node, "raise", Effects(Use.CONSUMED))
        b.stop(Failure(AssertionError, "a `raise` statement has not raised"))
    try:
        b.stop(_failure(evaluator, node))
    except UnsupportedError as error:
        fallbacks(error).insert(0, retrace_hint)
        raise


def failed_assertion(evaluator: Evaluator, node: ast.Assert) -> NoReturn:
    """Trace the `raise` that a failed `assert` stands for."""
    error = trees.call(trees.given(AssertionError), *filter(None, [node.msg]))
    step = trees.located(ast.Raise(error), node)
    evaluator.frame.todo = [step]
    raise_statement(evaluator, step)


def _failure(evaluator: Evaluator, node: ast.Raise) -> Failure:
    """The exception in a form that needs no callback, which would keep the loops around it from being optimized."""
    assert node.exc is not None
    match node.exc:
        case ast.Call(func=callee, args=arguments, keywords=[]):
            pass
        case callee:
            arguments = []
    kind = evaluator.value(callee)
    has_cause = node.cause is not None and evaluator.value(node.cause) is not None
    if not (isinstance(kind, type) and issubclass(kind, BaseException)) or len(arguments) > 1 or has_cause:
        raise UnsupportedError("raising anything but an exception class with one message", "simplify the raise")
    values: list[Expr] = []
    template = "".join(_template(evaluator, argument, values) for argument in arguments)
    return Failure(kind, template, tuple(values))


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
    if is_plain_constant(value):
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
