"""The ways in which a kernel comes to run other code: helpers, callbacks, threads and hooks.

A route is an expression that gives a number. In it, `{k}` is a number and `{f}` the helper or the object with the hook.
"""

# `{arguments}` is `{k}`, followed by some of the state.
CALLS = (
    *["{f}({arguments})"] * 6,
    "opaque({f}, {arguments})",
    "on_thread({f}, {arguments})",
    "on_thread({f}, {arguments})",
    "functools.partial({f}, {arguments})()",
    "sum({f}({arguments}) for _ in range(2))",
    "int(any({f}({arguments}) > 2 for _ in range(3)))",
    "[{f}({arguments}) for _ in range(2)][0]",
)
# These hand a function of one number to a library.
LIBRARY_CALLS = (
    "sorted([{k}, 1], key={f})[0]",
    "max({k}, 2, key={f})",
    "sum(map({f}, ({k}, 1)))",
    "len(list(filter({f}, [{k}, 1])))",
    "next(itertools.starmap({f}, [({k},)]))",
    "functools.reduce(lambda total, j: total + {f}(j), ({k}, 1), 0)",
    "np.apply_along_axis(lambda row: float({f}(len(row))), 1, np.ones((2, 3)))[0]",
    "np.vectorize({f}, otypes=[float])(np.arange(2))[1]",
    "np.fromiter(map({f}, range(2)), float)[1]",
    "len(re.sub('x', lambda match: str({f}(2)), 'x'))",
    "collections.defaultdict(lambda: {f}(3))[0]",
)
GENERATOR_CALLS = ("sum({f}({arguments}))", "next({f}({arguments}))", "list({f}({arguments}))[-1]")

# The head of a method, what it returns, and the routes to it. `{}` is a number that the method has read.
HOOKS = (
    ("def run(self)", "{}", ("{f}.run()",)),
    ("@property\ndef value(self)", "{}", ("{f}.value",)),
    ("@functools.cached_property\ndef value(self)", "{}", ("{f}.value",)),
    ("def __getattr__(self, name)", "{}", ("{f}.missing", "getattr({f}, 'missing', 0)")),
    ("def __call__(self)", "{}", ("{f}()",)),
    ("def __add__(self, other)", "{}", ("({f} + {k})",)),
    ("def __rmul__(self, other)", "{}", ("(2 * {f})",)),
    ("def __neg__(self)", "{}", ("(-{f})",)),
    ("def __lt__(self, other)", "True", ("int({f} < {k})", "int(min({f}, {f}) is {f})")),
    ("def __eq__(self, other)", "False", ("int({f} == {k})", "int({f} in [1, 2])", "[1, 2].count({f})")),
    ("def __getitem__(self, key)", "{}", ("{f}[{k}]",)),
    ("def __contains__(self, key)", "True", ("int({k} in {f})",)),
    ("def __len__(self)", "2", ("len({f})", "(1 if {f} else 2)")),
    ("def __index__(self)", "1", ("(4, 5)[{f}]", "np.arange(3)[{f}]", "len(range({f}))", "np.zeros({f}).size")),
    ("def __bool__(self)", "k > 2", ("(1 if {f} else 2)", "int(not {f})", "int(all([{f}]))")),
    ("def __float__(self)", "1.5", ("float({f})", "math.sqrt({f})")),
    ("def __iter__(self)", "iter((1, 2))", ("sum({f})", "max({f})", "[*{f}][0]", "len([j for j in {f}])")),
    ("def __str__(self)", "'text'", ("len(str({f}))", "len(f'{{{f}}}')", "(print({f}) or 1)")),
    ("def __array__(self, dtype=None, copy=None)", "np.ones(2)", ("np.asarray({f})[0]", "np.add({f}, 1)[0]")),
)
# The same for hooks that a statement sets off.
STATEMENT_HOOKS = (
    ("def __setattr__(self, name, value)", "None", ("{f}.field = {k}", "setattr({f}, 'field', {k})")),
    ("field = property()\n@field.setter\ndef field(self, value)", "None", ("{f}.field = {k}",)),
    ("def __setitem__(self, key, value)", "None", ("{f}[0] = {k}",)),
    ("def __delitem__(self, key)", "None", ("del {f}[0]",)),
    ("def __iadd__(self, other)", "self", ("held = {f}; held += {k}",)),
    ("def __iter__(self)", "iter((1, 2))", ("first, second = {f}",)),
)
