"""Liveness analysis: which variables of a function may still be read at each statement."""

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import children, walk

Names = frozenset[str]
T = TypeVar("T")
_CLOSED = ast.Name, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension
_NAMED = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar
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
    # For `try` statements: what may be read after an exception in the body.
    on_error: dict[ast.stmt, Names] = field(default_factory=dict)
    # For statements that others may stand for: what is live at a `break`, at a `continue`, and everywhere.
    surroundings: dict[ast.stmt, tuple[Names, Names, Names]] = field(default_factory=dict)
    _derived: dict[Hashable, Any] = field(default_factory=dict)

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, which all traces of the function share."""
        if key not in self._derived:
            self._derived[key] = make()
        found: T = self._derived[key]
        return found

    def admit(self, steps: list[ast.stmt], original: ast.stmt) -> list[ast.stmt]:
        """Analyze statements that are traced in place of one of the function's, and return them."""
        on_break, on_continue, always = self.surroundings[original]
        analysis = _Analysis(always, _loaded)
        analysis.result = self
        analysis.block(steps, self.after[original], on_break, on_continue)
        self.local |= bound(*steps) - self.outer
        return steps

    def new_name(self, stem: str) -> str:
        """The name of a new local variable, which no source can spell."""
        while (name := f"{stem}.{len(self.local)}") in self.local:
            stem += "_"
        self.local |= {name}
        return name


def analyze(function: Definition) -> Liveness:
    """The liveness of a function's variables, by one backward pass over its syntax tree."""
    local = frozenset(node.arg for node in children(function.args) if isinstance(node, ast.arg))
    if isinstance(function, ast.Lambda):
        return Liveness(local, local)
    later = run_later(*function.body)
    declarations = (node for node in walk(*later) if isinstance(node, ast.Nonlocal))
    rebound = frozenset(name for node in declarations for name in node.names)
    analysis = _Analysis(_loaded(*later) | rebound, cache(_loaded))
    analysis.block(function.body, frozenset(), frozenset(), frozenset())
    own = own_nodes(*function.body)
    outer = frozenset(name for node in own if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names)
    local |= _bound_among(own)
    return replace(analysis.result, local=local - outer, outer=outer, rebound=rebound)


def own_nodes(*roots: ast.AST) -> list[ast.AST]:
    """All nodes of the trees, depth first, except those in nested scopes and in comprehensions' clauses."""
    found, pending = [], list(reversed(roots))
    while pending:
        found.append(node := pending.pop())
        if not isinstance(node, _CLOSED):
            pending += reversed(children(node))
    return found


def suspends(function: Definition) -> bool:
    """Whether the function is a generator."""
    body = function.body if isinstance(function.body, list) else [function.body]
    return trees.contains(own_nodes(*body), ast.Yield, ast.YieldFrom)


def run_later(*body: ast.AST) -> list[ast.AST]:
    """The nested functions, and the generators that are not used up where they stand."""
    parts = walk(*body)
    calls = (node for node in parts if isinstance(node, ast.Call) and node.args)
    used_up = {node.args[0] for node in calls if callee_name(node) in _CONSUMERS}
    generators = [node for node in parts if isinstance(node, ast.GeneratorExp) and node not in used_up]
    return [*(node for node in parts if isinstance(node, Definition | ast.AsyncFunctionDef)), *generators]


def callee_name(call: ast.Call) -> str:
    """The last name in the callee's expression, as `sum` in `np.sum(a)`; or nothing."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


class _Analysis:
    """The backward pass. Each method takes what is live after its statements, and gives what is live before."""

    def __init__(self, captured: Names, loaded: Callable[..., Names], is_probe: bool = False) -> None:
        """A probe only wants what a block reads first, and so visits each loop once. `loaded` remembers its answers."""
        self._always, self._loaded, self._is_probe = captured, loaded, is_probe
        self.result = Liveness(captured=captured)

    @contextmanager
    def _keeping(self, names: Names) -> Iterator[None]:
        """A context in which these variables are live everywhere, since an exception may lead to a read."""
        outer, self._always = self._always, self._always | names
        yield
        self._always = outer

    def block(self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names) -> Names:
        for statement in reversed(body):
            live = self._statement(statement, live | self._always, on_break, on_continue) | self._always
            self.result.before[statement] = live
        return live

    def _statement(self, node: ast.stmt, live: Names, on_break: Names, on_continue: Names) -> Names:
        self.result.after[node] = live
        if isinstance(node, (ast.For, ast.Try, ast.Match)):
            self.result.surroundings[node] = on_break, on_continue, self._always
        match node:
            case ast.If():
                arms = (self.block(arm, live, on_break, on_continue) for arm in (node.body, node.orelse))
                return self._loaded(node.test).union(*arms)
            case ast.For() | ast.While():
                exhausted = self.block(node.orelse, live, on_break, on_continue)
                own = self._loaded(node.target) if isinstance(node, ast.For) else self._loaded(node.test)
                bound = assigned(node.target) if isinstance(node, ast.For) else frozenset()
                probe = _Analysis(self._always, self._loaded, is_probe=True)
                exposed = probe.block(node.body, exhausted, live, exhausted)
                carried = (exposed - bound) | own | self._always
                if not self._is_probe:
                    self.block(node.body, carried | exhausted, live, carried | exhausted)
                self.result.on_exhaustion[node] = exhausted
                self.result.carried[node] = carried if isinstance(node, ast.For) else carried | exhausted
                return carried | exhausted | (self._loaded(node.iter) if isinstance(node, ast.For) else frozenset())
            case ast.With():
                # Any other context manager may swallow an exception.
                is_plain = all("errstate(" in ast.unparse(item) for item in node.items)
                with self._keeping(frozenset() if is_plain else live):
                    return self._loaded(*node.items) | self.block(node.body, live, on_break, on_continue)
            case ast.Try() | ast.TryStar():
                return self._try(node, live, on_break, on_continue)
            case ast.Match():
                arms = (self.block(case.body, live, on_break, on_continue) for case in node.cases)
                return (live | self._loaded(node)).union(*arms)
            case ast.Break():
                return on_break
            case ast.Continue():
                return on_continue
            case ast.Return() | ast.Raise():
                return self._loaded(node) | self._always
            case ast.Assign():
                return (live - assigned(*node.targets)) | self._loaded(node)
            case ast.AnnAssign(value=ast.expr() as value):
                return (live - assigned(node.target)) | self._loaded(node.target, value)
            case ast.AugAssign(target=ast.Name(id=name)):
                return live | self._loaded(node) | {name}
        return live | self._loaded(node)

    def _try(self, node: ast.Try | ast.TryStar, live: Names, on_break: Names, on_continue: Names) -> Names:
        jumps = on_break, on_continue
        final = _Analysis(frozenset(), self._loaded, is_probe=True).block(node.finalbody, frozenset(), *jumps)
        self.block(node.finalbody, live.union(*jumps), *jumps)
        with self._keeping(final):
            # Several handlers of an exception group may run, one after the other.
            after = live | self._loaded(node) | _updated(node) if isinstance(node, ast.TryStar) else live
            handled = frozenset[str]()
            for handler in node.handlers:
                handled |= self.block(handler.body, after, *jumps) - {handler.name}
                handled |= self._loaded(*filter(None, [handler.type]))
            self.result.on_error[node] = handled | final
            live = self.block(node.orelse, live, *jumps)
            with self._keeping(handled):
                return self.block(node.body, live, *jumps)


def _loaded(*roots: ast.AST) -> Names:
    """The variables that the trees read or delete, in nested functions too."""
    return trees.variables(walk(*roots), ast.Load, ast.Del)


def _updated(tree: ast.AST) -> Names:
    """The variables that augmented assignments in the tree read."""
    return assigned(*(node.target for node in own_nodes(tree) if isinstance(node, ast.AugAssign)))


def assigned(*roots: ast.AST) -> Names:
    """The variables that the trees assign, outside nested functions."""
    return trees.variables(own_nodes(*roots), ast.Store)


def bound(*roots: ast.AST) -> Names:
    """The variables that the trees bind or unbind in any way, outside nested functions."""
    return _bound_among(own_nodes(*roots))


def _bound_among(parts: list[ast.AST]) -> Names:
    names = set(trees.variables(parts, ast.Store, ast.Del))
    for node in parts:
        if isinstance(node, _NAMED):
            names.add(node.name or "")
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names.add(node.rest or "")
        elif isinstance(node, ast.comprehension):
            names.update(part.target.id for part in walk(node) if isinstance(part, ast.NamedExpr))
    return frozenset(names - {""})
