"""Which variables of a function may still be read at each branch and loop."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

Names = frozenset[str]
_CONSUMERS = "all any dict frozenset fromiter fsum join list max min prod set sorted sum tuple".split()


@dataclass
class Liveness:
    local: Names = frozenset()
    # What nested functions and generators read, which they may do at any time.
    captured: Names = frozenset()
    # Declared `global` or `nonlocal`.
    outer: Names = frozenset()
    # What nested functions declare `nonlocal`.
    rebound: Names = frozenset()
    before: dict[ast.stmt, Names] = field(default_factory=dict)
    after: dict[ast.stmt, Names] = field(default_factory=dict)
    # For loops: what the next trip may read before setting it, and what the `else` part or the code after may.
    carried: dict[ast.stmt, Names] = field(default_factory=dict)
    on_exhaustion: dict[ast.stmt, Names] = field(default_factory=dict)


def analyze(function: ast.FunctionDef | ast.Lambda) -> Liveness:
    local = frozenset(node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
    if isinstance(function, ast.Lambda):
        return Liveness(local, local)
    later = _run_later(function)
    declarations = (node for tree in later for node in ast.walk(tree) if isinstance(node, ast.Nonlocal))
    rebound = frozenset(name for node in declarations for name in node.names)
    analysis = _Analysis(_loaded(*later) | rebound)
    analysis.block(function.body, frozenset(), frozenset(), frozenset())
    own = [node for statement in function.body for node in own_nodes(statement)]
    outer = frozenset(name for node in own if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names)
    local |= {node.id for node in own if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    local |= {node.name for node in own if isinstance(node, ast.FunctionDef)}
    local |= {node.asname or node.name.partition(".")[0] for node in own if isinstance(node, ast.alias)}
    return replace(analysis.result, local=local - outer, outer=outer, rebound=rebound)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but it does not enter nested functions, or the clauses of comprehensions."""
    yield node
    if not isinstance(node, (ast.FunctionDef, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from own_nodes(child)


def suspends(function: ast.FunctionDef | ast.Lambda) -> bool:
    body = function.body if isinstance(function.body, list) else [function.body]
    return any(isinstance(part, (ast.Yield, ast.YieldFrom)) for statement in body for part in own_nodes(statement))


def _run_later(function: ast.FunctionDef) -> list[ast.AST]:
    """The nested functions, and the generators that are not used up where they stand."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    used_up = {
        node.args[0]
        for node in nodes
        if isinstance(node, ast.Call)
        and node.args
        and getattr(node.func, "id", getattr(node.func, "attr", "")) in _CONSUMERS
    }
    return [
        node
        for node in nodes
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        or (isinstance(node, ast.GeneratorExp) and node not in used_up)
    ]


class _Analysis:
    def __init__(self, captured: Names, is_probe: bool = False) -> None:
        """A probe only wants what a block reads first, and so visits each loop once."""
        self.captured, self._is_probe = captured, is_probe
        self.result = Liveness(captured=captured)

    def block(self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live | self.captured, on_break, on_continue)
            self.result.before[statement] = live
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
                bound = _bound(node.target) if isinstance(node, ast.For) else frozenset()
                exposed = _Analysis(self.captured, is_probe=True).block(node.body, exhausted, live, exhausted)
                carried = (exposed - bound) | own | self.captured
                if not self._is_probe:
                    self.block(node.body, carried | exhausted, live, carried | exhausted)
                self.result.on_exhaustion[node] = exhausted
                self.result.carried[node] = carried if isinstance(node, ast.For) else carried | exhausted
                return carried | exhausted | (_loaded(node.iter) if isinstance(node, ast.For) else frozenset())
            case ast.With():
                inside = _loaded(*node.items) | self.block(node.body, live, on_break, on_continue)
                # Another context manager may swallow an exception, so that no assignment inside is certain.
                return inside if all("errstate(" in ast.unparse(item) for item in node.items) else inside | live
            case ast.Try():
                return live | _loaded(node) | _updated(node) | on_break | on_continue
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return _loaded(node) | self.captured
            case ast.Assign():
                return (live - _bound(*node.targets)) | _loaded(node)
            case ast.AnnAssign(value=ast.expr() as value):
                return (live - _bound(node.target)) | _loaded(node.target, value)
            case ast.AugAssign(target=ast.Name(id=name)):
                return live | _loaded(node) | {name}
        return live | _loaded(node)


def _loaded(*trees: ast.AST) -> Names:
    found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
    return frozenset(node.id for node in found if not isinstance(node.ctx, ast.Store))


def _updated(tree: ast.AST) -> Names:
    return _bound(*(node.target for node in own_nodes(tree) if isinstance(node, ast.AugAssign)))


def _bound(*targets: ast.AST) -> Names:
    found = (node for tree in targets for node in own_nodes(tree) if isinstance(node, ast.Name))
    return frozenset(node.id for node in found if isinstance(node.ctx, ast.Store))
