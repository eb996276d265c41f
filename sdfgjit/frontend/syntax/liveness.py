"""Liveness analysis: which variables of a function may still be read at each statement."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import children, walk

Names = frozenset[str]
_CONSUMERS = "all any dict frozenset fromiter fsum join list max min prod set sorted sum tuple".split()


@dataclass
class Liveness:
    """The variables of one function. `before` and `after` have those that are live around each statement."""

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


def analyze(function: Definition) -> Liveness:
    """The liveness of a function's variables, by one backward pass over its syntax tree."""
    local = frozenset(node.arg for node in children(function.args) if isinstance(node, ast.arg))
    if isinstance(function, ast.Lambda):
        return Liveness(local, local)
    later = _run_later(function)
    declarations = (node for node in walk(*later) if isinstance(node, ast.Nonlocal))
    rebound = frozenset(name for node in declarations for name in node.names)
    analysis = _Analysis(_loaded(*later) | rebound, cache(_loaded))
    analysis.block(function.body, frozenset(), frozenset(), frozenset())
    own = own_nodes(*function.body)
    outer = frozenset(name for node in own if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names)
    local |= trees.variables(own, ast.Store, ast.Del)
    local |= {node.name for node in own if isinstance(node, ast.FunctionDef)}
    local |= {node.asname or node.name.partition(".")[0] for node in own if isinstance(node, ast.alias)}
    return replace(analysis.result, local=local - outer, outer=outer, rebound=rebound)


def own_nodes(*roots: ast.AST) -> list[ast.AST]:
    """All nodes of the trees, depth first, except those in nested functions and in comprehensions' clauses."""
    found, pending = [], list(reversed(roots))
    while pending:
        found.append(node := pending.pop())
        if not isinstance(node, (ast.Name, ast.FunctionDef, ast.Lambda, ast.comprehension)):
            pending += reversed(children(node))
    return found


def suspends(function: Definition) -> bool:
    """Whether the function is a generator."""
    body = function.body if isinstance(function.body, list) else [function.body]
    return trees.contains(own_nodes(*body), ast.Yield, ast.YieldFrom)


def _run_later(function: ast.FunctionDef) -> list[ast.AST]:
    """The nested functions, and the generators that are not used up where they stand."""
    parts = walk(*function.body)
    calls = (node for node in parts if isinstance(node, ast.Call) and node.args)
    used_up = {node.args[0] for node in calls if callee_name(node) in _CONSUMERS}
    generators = [node for node in parts if isinstance(node, ast.GeneratorExp) and node not in used_up]
    return [*(node for node in parts if isinstance(node, Definition)), *generators]


def callee_name(call: ast.Call) -> str:
    """The last name in the callee's expression, as `sum` in `np.sum(a)`; or nothing."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


class _Analysis:
    """The backward pass. Each method takes what is live after its statements, and gives what is live before."""

    def __init__(self, captured: Names, loaded: Callable[..., Names], is_probe: bool = False) -> None:
        """A probe only wants what a block reads first, and so visits each loop once. `loaded` remembers its answers."""
        self.captured, self._loaded, self._is_probe = captured, loaded, is_probe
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
                return self._loaded(node.test).union(*arms)
            case ast.For() | ast.While():
                exhausted = self.block(node.orelse, live, on_break, on_continue)
                own = self._loaded(node.target) if isinstance(node, ast.For) else self._loaded(node.test)
                bound = assigned(node.target) if isinstance(node, ast.For) else frozenset()
                probe = _Analysis(self.captured, self._loaded, is_probe=True)
                exposed = probe.block(node.body, exhausted, live, exhausted)
                carried = (exposed - bound) | own | self.captured
                if not self._is_probe:
                    self.block(node.body, carried | exhausted, live, carried | exhausted)
                self.result.on_exhaustion[node] = exhausted
                self.result.carried[node] = carried if isinstance(node, ast.For) else carried | exhausted
                return carried | exhausted | (self._loaded(node.iter) if isinstance(node, ast.For) else frozenset())
            case ast.With():
                inside = self._loaded(*node.items) | self.block(node.body, live, on_break, on_continue)
                # Another context manager may swallow an exception, so that no assignment inside is certain.
                return inside if all("errstate(" in ast.unparse(item) for item in node.items) else inside | live
            case ast.Try():
                return live | self._loaded(node) | _updated(node) | on_break | on_continue
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return self._loaded(node) | self.captured
            case ast.Assign():
                return (live - assigned(*node.targets)) | self._loaded(node)
            case ast.AnnAssign(value=ast.expr() as value):
                return (live - assigned(node.target)) | self._loaded(node.target, value)
            case ast.AugAssign(target=ast.Name(id=name)):
                return live | self._loaded(node) | {name}
        return live | self._loaded(node)


def _loaded(*roots: ast.AST) -> Names:
    """The variables that the trees read or delete, in nested functions too."""
    return trees.variables(walk(*roots), ast.Load, ast.Del)


def _updated(tree: ast.AST) -> Names:
    """The variables that augmented assignments in the tree read."""
    return assigned(*(node.target for node in own_nodes(tree) if isinstance(node, ast.AugAssign)))


def assigned(*roots: ast.AST) -> Names:
    """The variables that the trees assign, outside nested functions."""
    return trees.variables(own_nodes(*roots), ast.Store)
