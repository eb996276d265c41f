"""A random program at the border: a module with state, a kernel, and code that changes the state behind its back."""

from dataclasses import dataclass
from random import Random

from ..statements import block
from .statements import KINDS
from .subjects import DEFINITIONS, PASSABLE
from .topics import TOPICS
from .writing import Writer, function, mentioned

CALLS = 6
ALL_KINDS = KINDS | {kind: weight for topic in TOPICS.values() for kind, weight in topic.KINDS.items()}
ALL_DEFINITIONS = DEFINITIONS | {name: text for topic in TOPICS.values() for name, text in topic.DEFINITIONS.items()}


@dataclass(frozen=True)
class BorderProgram:
    """A module whose call number `k` is `prepare(k)`, which changes the state, and then `kernel(*arguments(k))`."""

    lines: tuple[str, ...]

    @property
    def source(self):
        needed = []
        for name, definition in reversed(ALL_DEFINITIONS.items()):
            if mentioned([*self.lines, *needed], [name]):
                needed.insert(0, definition)
        return "\n".join([*needed, "", *self.lines, ""])


def generate(seed, topic=None):
    writer = Writer(Random(seed))
    kernel, parameters = _kernel(writer, TOPICS[topic].KINDS if topic else ALL_KINDS)
    lines = [*writer.definitions, *kernel, *_between_calls(writer, kernel), *_arguments(writer, parameters)]
    if mentioned(lines, ["c"]):
        names = "kernel, prepare, arguments"
        lines = [*block("def define()", "c = 1", *lines, f"return {names}"), f"{names} = define()"]
    aliases = [writer.pick(each.aliases) for each in writer.subjects if each.aliases and writer.chance(0.6)]
    return BorderProgram((*aliases, *lines))


def _kernel(writer, weights):
    """The first and the last statement read the same state, so a stale value shows."""
    kinds = writer.random.choices(list(weights), list(weights.values()), k=writer.pick([1, 2, 2, 3, 3, 4]))
    read = writer.read()
    body = [f"s = {read}", *(line for kind in kinds for line in kind(writer))]
    results = ["s", read, writer.read()]
    results += [writer.pick(each.objects) for each in writer.subjects if each.objects and writer.chance(0.3)]
    body.append(f"return {', '.join(results)}")
    parameters = [name for name in mentioned(body, [*PASSABLE, *writer.hooked]) if writer.chance(0.65)]
    return function(f"def kernel({', '.join(['n', *parameters])})", body), parameters


def _between_calls(writer, kernel):
    """Most changes come late, when there is a dispatch stub that could miss them."""
    body = block("if k >= 4", writer.change())
    body += block(f"if k == {writer.pick('1235')}", writer.change()) if writer.chance(0.4) else []
    body += ["for cursor in cursors: print(next(cursor, None))"] if mentioned(kernel, ["cursors"]) else []
    return function("def prepare(k)", body)


def _arguments(writer, parameters):
    numbers = tuple(writer.random.choices(range(6), k=CALLS))
    return function("def arguments(k)", [f"return [{', '.join([f'{numbers}[k]', *parameters])}]"])
