"""Statements that raise and catch, enter context managers, match, and loop over generators."""

from ...statements import block
from ..writing import function

DEFINITIONS = {
    "Recorder": """class Recorder:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        print("enter")
        return 2
    def __exit__(self, kind, error, traceback):
        print("exit", kind)
        return self.swallows""",
    "Passing": """class Passing:
    def __enter__(self):
        return 1
    def __exit__(self, kind, error, traceback):
        print("exit", kind)""",
    "picky": """def picky(k):
    for j in range(k % 4):
        if j == 2:
            raise KeyError("picky")
    return 7 // (k % 5)""",
    "counting": """def counting(stop, skip=1):
    for k in range(stop):
        if k == skip:
            continue
        yield k
        if k == 3:
            return
    yield from (7, 8)""",
}
CLASSES = "KeyError", "ZeroDivisionError", "(KeyError, IndexError)", "ArithmeticError", "Exception", "BaseException"
MIX = "s = (3 * s + tally) % 1009"


def control_flow(writer):
    guarded = block("try", *_steps(writer, 3, False)), block("except (LookupError, ArithmeticError)", "tally += 5")
    return (
        ["tally = 0", *guarded[0], *guarded[1], MIX]
        if writer.chance(0.5)
        else ["tally = 0", *_steps(writer, 3, False), MIX]
    )


def _steps(writer, depth, in_loop):
    return [line for _ in range(writer.pick([1, 2, 2])) for line in _step(writer, depth, in_loop)]


def _step(writer, depth, in_loop):
    if depth and writer.chance(0.7):
        return writer.pick([_try, _try, _with, _loop, _loop, _match, _helper])(writer, depth - 1, in_loop)
    jumps = [f"if tally % 3 == 1: {jump}" for jump in ("break", "continue") if in_loop]
    line = writer.pick(
        [
            *jumps,
            "tally += picky(tally + n)",
            "tally += opaque(picky, tally + n)",
            "tally += 6 // (tally % 3)",
            "tally += int(np.arange(3)[tally % 4])",
            "if tally % 4 == 2: raise KeyError(f'at {tally}')",
            "tally = (tally + 1) * 10**18 * (tally + 9) % 11",
            "tally = opaque(int, tally + 1)",
            "print(tally)",
            MIX,
        ]
    )
    return ["tally += 1", line]


def _try(writer, depth, in_loop):
    lines = block("try", *_steps(writer, depth, in_loop))
    count = writer.pick([0, 1, 1, 1, 2])
    for kind in writer.random.sample(CLASSES, count):
        if writer.chance(0.3):
            report = "print(type(error), type(error.__context__), tally)"
            lines += block(f"except {kind} as error", report, writer.pick(["pass", "if tally % 2: raise"]))
        else:
            lines += block(f"except {kind}", *(_steps(writer, 0, in_loop) if writer.chance(0.4) else ["tally += 2"]))
    if count and writer.chance(0.3):
        lines += block("else", *_steps(writer, 0, in_loop))
    if not count or writer.chance(0.25):
        lines += block("finally", writer.pick(["print(tally)", MIX]))
    return lines


def _with(writer, depth, in_loop):
    manager = writer.pick(["Recorder(True)", "Recorder(False) as tally", "Passing()"])
    return block(f"with {manager}", *_steps(writer, depth, in_loop))


def _loop(writer, depth, in_loop):
    items = writer.pick(["range(n)", "range(4)", "counting(n)", "counting(5, skip=n)"])
    lines = block(f"for step in {items}", "tally += step", *_steps(writer, depth, True))
    return lines + block("else", "tally += 3") if writer.chance(0.2) else lines


def _match(writer, depth, in_loop):
    first = writer.pick(["0, _", "(1 | 2, _)", "tally, 1 if n > 1", "[0, *_]"])
    cases = block(f"case {first}", *_steps(writer, depth, in_loop)) + block("case _", "tally += 4")
    return block("match tally % 3, n % 2", *cases)


def _helper(writer, depth, in_loop):
    body = [*_steps(writer, depth, False), "return s, tally"]
    name = f"catching{len(writer.definitions)}"
    writer.definitions += function(f"def {name}(n, s, tally)", body)
    return [f"s, tally = {name}(n, s, tally)"]


KINDS = {control_flow: 2}
