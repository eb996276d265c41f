"""Loops that read and change Python's real containers and instances, with aliases, odd members and hooks."""

from ...statements import block

DEFINITIONS = {
    "hooked": "hooked = [0]",
    "Hook": """class Hook(float):
    def __lt__(self, other):
        hooked[0] += 1
        return float(self) < other
    def __del__(self):
        hooked[0] += 10""",
    "Cell": "class Cell:\n    def __init__(self, x):\n        self.x, self.y = x, 1",
    "Slot": "class Slot:\n    __slots__ = 'x', 'y'\n    def __init__(self, x):\n        self.x, self.y = x, 1",
    "heapq": "import heapq",
    "collections": "import collections",
}
ODD = "0.5", "0.5", "0.5", "3", "True", "2**70", "np.float64(2)", "Hook(0.25)", "None"
NUMBERS = (
    "i",
    "n",
    "0.5 * i",
    "s",
    "items[i]",
    "items[-1]",
    "other[0]",
    "len(items)",
    "table.get(i, 2)",
    "cells[i % 3].x",
)


def operations_in_place(writer):
    set_up = [
        f"items = opaque(list, [0.5 + k for k in range(5)] + [{writer.pick(ODD)}, 1.5])",
        f"other = {writer.pick(['items', 'opaque(list, [1, 2, 3])'])}",
        f"table = opaque({writer.pick(['dict', 'collections.Counter', 'collections.OrderedDict'])}, {{1: 2, 3: 4}})",
        f"cells = opaque(list, map({writer.pick(['Cell', 'Slot'])}, [1.0, 2.0, {writer.pick(ODD)}]))",
        "seen, queue = opaque(set), opaque(collections.deque)",
    ]
    head = writer.pick(
        [
            "for i in range(6)",
            "for i, item in enumerate(items)",
            "for i, (item, cell) in enumerate(zip(other, cells))",
            "for i, item in enumerate(reversed(items))",
            "for i, item in zip(range(9), table.values())",
        ]
    )
    body = [line for _ in range(writer.pick([2, 3, 4])) for line in _step(writer)]
    shown = "print(items, other, table, [(c.x, c.y) for c in cells], sorted(seen), list(queue), hooked)"
    return [
        *set_up,
        *block(head, "if i > 11: break", *body),
        shown,
        "items = other = table = cells = seen = queue = item = cell = None",
    ]


def _step(writer):
    number, target = writer.pick(NUMBERS), writer.pick(["items", "other"])
    return writer.pick(
        [
            [f"{target}[i % 3] = {number}"],
            [f"{target}[-2], items[0] = items[0], {target}[-2]"],
            [f"{target}[i] += {number}"],
            [f"{target}.append({number})"],
            [f"if len({target}) > 3: {target}.pop()"],
            [f"s = (s + int({number}) + hooked[0]) % 1009"],
            [f"table[i % 4] = {number}"],
            ["if i in table: s += int(table[i]) % 7"],
            [f"cells[i % 3].{writer.pick('xy')} = {number}"],
            ["cells[i % 3].x += cells[0].y"],
            ["cells[i % 3] = cells[0]"],
            [f"heapq.heappush({target}, {number})", "s += hooked[0]"],
            [f"heapq.heapreplace({target}, {number})", "s += hooked[0]"],
            ["if s % 5 not in seen: seen.add(s % 5)"],
            ["queue.append((i, s))", "if i % 2: s += queue.popleft()[0]"],
            [f"other = {target}[1:] + items[:1]"],
            [f"s += {target} is items"],
            [f"if i == n: opaque({target}.reverse)"],
        ]
    )


KINDS = {operations_in_place: 2}
