"""ScatterOwnership: a scatter of rows runs on threads that each own a range of the target's rows, and skip all others.

    loop i in 0:n:                       ->    map owner in 0:owners on threads:
      key := labels[i]                           loop i in 0:n:
      check 0 <= key < rows                        key := labels[i]
      map j in 0:m:                                check 0 <= key < rows
        sums[key, j] = ...                         if key is among the owner's rows:
                                                     map j in 0:m:
                                                       sums[key, j] = ...

Every row gets its updates in their original order, so the bits stay the same and no thread needs a copy of the target.
Every thread makes all the checks, so all stop at the trip that fails, with the stores of the earlier ones done.
"""

from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses_in, accesses_to
from sdfgjit.analysis.cost import work
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.expr import TRUE, Expr, all_of, at_most
from sdfgjit.ir.index import ONE, Index, maximum, minimum, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Assign, Bind, Body, Branch, Loop, Map, State
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside, inside_maps
from sdfgjit.passes.threads.parallelization import on_threads


def share_scatters(context: PassContext) -> SDFG:
    """The pass ScatterOwnership."""
    nested = inside_maps(context.sdfg)

    def rewrite(original: Loop, outside: Outside) -> Body:
        loop, has_work = _with_key_outside(original, context)
        for key in row_keys(loop):
            with context.attempt(original):
                require(original not in nested, "it is inside a map, which gets the threads")
                shared = _shared(loop, key, _owned_rows(loop, key, loop.writes & outside, context), context)
                return shared if has_work is TRUE else (Branch(has_work, shared, line=loop.line),)
        return (original,)

    return context.rewrite_scopes(Loop, rewrite)


def row_keys(loop: Loop) -> list[Assign]:
    """The symbols that may be a trip's row: finding it is cheap, and what follows holds a map that is worth sharing."""
    found = []
    for key in (node for node in loop.body if isinstance(node, Assign)):
        common, own = _cut(loop, key)
        if not any(node.bodies for node in common) and State(own).contains(Map) and not State(own).uses_threads:
            found.append(key)
    return found


def _cut(loop: Loop, key: Assign) -> tuple[Body, Body]:
    """The nodes of a trip that every thread runs, which go up to the key and the last check, and the owner's."""
    cut = max(k for k, node in enumerate(loop.body) if node is key or node.raises) + 1
    return loop.body[:cut], loop.body[cut:]


def _owned_rows(loop: Loop, key: Assign, changed: frozenset[str], context: PassContext) -> Index:
    """The extent of the axis on which the key is the index of every access to what the loop has `changed`."""
    require_plain(loop, Bind, LibraryCall, may_raise=True)
    require(changed, "it changes nothing that outlives a trip")
    common = {access.memlet.container for access in accesses_in(_cut(loop, key)[0])}
    require(common.isdisjoint(context.aliases.sharing(changed)), "its key or its checks use what it changes")
    extents = []
    for name in sorted(changed):
        require(context.aliases.sharing([name]) & loop.touches == {name}, f"`{name}` may overlap another of its arrays")
        subsets = [access.memlet.subset for access in accesses_to(name, [loop])]
        keyed = [k for k, indices in enumerate(zip(*subsets, strict=True)) if set(indices) == {symbol(key.symbol)}]
        require(keyed, f"a trip touches more of `{name}` than its own row")
        target = context.data[name]
        is_interleaved = len(target.shape) > 1 and target.strides[keyed[0]] is ONE
        require(not is_interleaved, f"the threads would write to the same cache lines of `{name}`")
        extents.append(target.shape[keyed[0]])
    return extents[0]


def _with_key_outside(loop: Loop, context: PassContext) -> tuple[Loop, Expr]:
    """The loop with a row that is found anew for each element found once, and the condition that makes that safe."""
    maps, body = perfect_nest(loop.body[0], Map) if len(loop.body) == 1 else ([], ())
    if maps and body and isinstance(key := body[0], Assign):
        is_box = all(scope.range_symbols.isdisjoint(loop.defines) for scope in maps)
        if is_box and key.symbols.isdisjoint(maps[0].defines) and context.dependences.keeps_inputs(key, [loop]):
            has_elements = all_of(*(at_most(1, scope.extent) for scope in maps))
            return replace(loop, body=(key, *nested_in(maps, body[1:]))), has_elements
    return loop, TRUE


def _shared(loop: Loop, key: Assign, rows: Index, context: PassContext) -> Body:
    """The nodes that divide `rows` among some owners, and run the whole loop for each."""
    outer, inside = context.rewriter(loop.line), context.rewriter(loop.line)
    owner = outer.symbol("owner")
    cost, rows = outer.define("work", work(loop)), maximum(rows, 1)
    cost_of_skipping = maximum(loop.extent, 1) * tuning.COST_OF_SKIPPING_A_ROW
    useful = minimum(cost // tuning.WORK_PER_THREAD, cost // cost_of_skipping)
    owners = outer.define("owners", maximum(minimum(minimum(symbol(THREADS), rows), useful), 1))
    first, end = (inside.define("row", rows * k // owners) for k in (owner, owner + 1))
    # A row beyond those of the first target needs an owner too, since another target may be longer.
    row, (common, own) = maximum(minimum(symbol(key.symbol), rows - 1), 0), _cut(loop, key)
    if_owned = inside.branch(all_of(at_most(first, row), at_most(row + 1, end)), *own)
    skipping = replace(loop, body=(*common, if_owned))
    return (*outer.preamble, *on_threads((*inside.preamble, skipping), owner, owners, {}, context))
