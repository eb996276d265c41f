"""Which variables of a function may still be read at each branch and loop."""

import ast
from dataclasses import dataclass, field

Names = frozenset[str]


@dataclass
class Liveness:
    local: Names = frozenset()
    captured: Names = frozenset()
    after: dict[ast.stmt, Names] = field(default_factory=dict)
    # For loops: what the next trip may read before setting it, and what the `else` part or the code after may.
    carried: dict[ast.stmt, Names] = field(default_factory=dict)
    on_exhaustion: dict[ast.stmt, Names] = field(default_factory=dict)


def analyze(function: ast.FunctionDef | ast.Lambda) -> Liveness:
    local = frozenset(node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
    if isinstance(function, ast.Lambda):
        return Liveness(local, local)
    # A generator that is kept in a variable reads its names later.
    kept = {n.value for n in ast.walk(function) if isinstance(n, ast.Assign) and isinstance(n.value, ast.GeneratorExp)}
    nested = [
        n for s in function.body for n in ast.walk(s) if isinstance(n, (ast.FunctionDef, ast.Lambda)) or n in kept
    ]
    analysis = _Analysis(_loaded(*nested))
    analysis.block(function.body, frozenset(), frozenset(), frozenset())
    analysis.result.local = local.union(*map(_declared, function.body))
    return analysis.result


class _Analysis:
    def __init__(self, captured: Names) -> None:
        self.captured = captured
        self.result = Liveness(captured=captured)

    def block(self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live | self.captured, on_break, on_continue)
        return live

    def _statement(self, node: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        self.result.after[node] = live
        match node:
            case ast.If():
                arms = (self.block(arm, live, on_break, on_continue) for arm in (node.body, node.orelse))
                return _loaded(node.test).union(*arms)
            case ast.For() | ast.While():
                exhausted = self.block(node.orelse, live, on_break, on_continue)
                own = _loaded(node.target) if isinstance(node, ast.For) else _loaded(node.test)
                if isinstance(node, ast.For):  # A generator reads its names on each trip.
                    own |= _loaded(*(n for n in ast.walk(node.iter) if isinstance(n, ast.GeneratorExp)))
                bound = _bound(node.target) if isinstance(node, ast.For) else frozenset()
                exposed = _Analysis(self.captured).block(node.body, exhausted, live, exhausted)
                carried = (exposed - bound) | own | self.captured
                self.block(node.body, carried | exhausted, live, carried | exhausted)
                self.result.on_exhaustion[node] = exhausted
                self.result.carried[node] = carried if isinstance(node, ast.For) else carried | exhausted
                return carried | exhausted | (_loaded(node.iter) if isinstance(node, ast.For) else frozenset())
            case ast.With():
                return _loaded(*node.items) | self.block(node.body, live, on_break, on_continue)
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return _loaded(node) | self.captured
            case ast.Assign():
                return (live - _bound(*node.targets)) | _loaded(node)
            case ast.AugAssign(target=ast.Name(id=name)):
                return live | _loaded(node) | {name}
        return live | _loaded(node)


def _loaded(*trees: ast.AST) -> Names:
    found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
    return frozenset(node.id for node in found if not isinstance(node.ctx, ast.Store))


def _bound(*targets: ast.AST) -> Names:
    found = (node for tree in targets for node in ast.walk(tree) if isinstance(node, ast.Name))
    return frozenset(node.id for node in found if isinstance(node.ctx, ast.Store))


def _declared(node: ast.AST) -> Names:
    """The names that a statement makes local to its function."""
    if isinstance(node, ast.FunctionDef):
        return frozenset([node.name])
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return frozenset([node.id])
    if isinstance(node, (ast.Lambda, ast.comprehension)):
        return frozenset()
    return frozenset[str]().union(*map(_declared, ast.iter_child_nodes(node)))
