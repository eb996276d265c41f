"""Traces `import` inside a function. Loading a module runs code, so Python does that, at its place in the program."""

import ast
import importlib.util
import sys
from functools import partial
from types import ModuleType

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.effects import Effects
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.registry import Use
from sdfgjit.frontend.core.retracing import Feedback, Site
from sdfgjit.frontend.interpreter.evaluator import Evaluator


def import_statement(evaluator: Evaluator, node: ast.Import | ast.ImportFrom) -> None:
    """Bind the imported names. If a module is not loaded yet, Python loads it, and a continuation goes on."""
    frame, inputs, emitter = evaluator.frame, evaluator.inputs, evaluator.emitter
    scope = frame.globals
    if isinstance(node, ast.Import):
        wanted = [(alias.name, "") for alias in node.names]
    else:
        with evaluator.b.running_python():
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), scope.get("__package__"))
        wanted = [(module, alias.name) for alias in node.names]
    if emitter.is_preview:
        for module, member in wanted:
            __import__(module, fromlist=[member] if member else [])
    if not all(_is_loaded(sys.modules.get(module), member) for module, member in wanted):
        site = frame.site(node)
        if site in emitter.feedback.imports:
            raise UnsupportedError("an import that a module computes", "import it at the top of the file")
        evaluator.python.run(node, effects=Effects(Use.KEPT, is_visible=True))
        frame.todo = [node, node]
        emitter.resume(frame, node, v.Construction(partial(_note_import, emitter.feedback, site), ()))
        raise Unreachable
    for alias, (module, member) in zip(node.names, wanted, strict=True):
        name = alias.asname or alias.name.partition(".")[0]
        value = inputs.module(module if member or alias.asname else name)
        if member:
            value = evaluator.attribute(node, member, value)
        evaluator.variables.bind(name, value, node)


def _note_import(feedback: Feedback, site: Site) -> None:
    """At run time: record that Python has made the import, so that the next trace finds the module."""
    feedback.revision += site not in feedback.imports
    feedback.imports.add(site)


def _is_loaded(module: ModuleType | None, member: str) -> bool:
    return module is not None and (not member or member in vars(module))
