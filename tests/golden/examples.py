"""For each pass, a small program that it changes. `EXAMPLES` has the program, its arguments and `fastmath`."""

import numpy as np

VECTOR, MATRIX, INDICES = np.ones(40), np.eye(40) + 1, np.zeros(40, np.int64)
EXAMPLES = {}


def example(name, *arguments, fastmath=False):
    def register(function):
        EXAMPLES[name] = function, arguments, fastmath
        return function

    return register


@example("KnownExtents", np.ones(2))
def weigh_pair(pair):
    weights = np.ones(2)
    for i in range(2):
        weights[i] = pair[i]
    for i in range(len(pair)):
        pair[i] *= weights[i]


@example("ControlFlow", VECTOR)
def halve_positives(a):
    for i in range(len(a)):
        if a[i] < 0:
            continue
        a[i] *= 0.5


@example("DeadCode", VECTOR)
def with_unused_result(a):
    _unused = a * a
    a += 1.0


@example("BufferRotation", VECTOR, VECTOR, 4)
def ping_pong(a, b, steps):
    for _ in range(steps):
        b[1:] = a[:-1]
        a, b = b, a


@example("Contractions", MATRIX, MATRIX, fastmath=True)
def broadcast_product(a, b):
    return (a[:, :, None] * b).sum(axis=1)


@example("ProductChains", MATRIX, MATRIX, VECTOR)
def chain_of_products(a, b, x):
    return a @ b @ x


@example("OutputForwarding", MATRIX, MATRIX, MATRIX)
def add_product(a, b, c):
    c += a @ b


@example("Batching", MATRIX, MATRIX, MATRIX)
def product_for_each_row(a, b, out):
    for i in range(len(b)):
        out[i] = a @ b[i]


@example("LibraryCalls", MATRIX, VECTOR)
def matrix_times_vector(a, x):
    return a @ x


@example("Predication", VECTOR + 0j, VECTOR > 0)
def square_where(z, mask):
    z[mask] = z[mask] * z[mask]


@example("IfConversion", VECTOR)
def count_positives(a):
    count = 0
    for i in range(len(a)):
        if a[i] > 0:
            count += 1
    return count


@example("ViewResolution", VECTOR)
def differences_in_pairs(a):
    pairs = (a * 2.0).reshape(-1, 2)
    return pairs[:, 0] - pairs[:, 1]


@example("RangeSplitting", VECTOR)
@example("PieceMerging", VECTOR)
def periodic_difference(a):
    return np.roll(a, 1) - a


@example("Shrinking", VECTOR, VECTOR, VECTOR)
@example("MapFusion", VECTOR, VECTOR, VECTOR)
def two_uses(a, b, c):
    wave = np.sin(a)
    b[:] = wave + 1.0
    c[:] = wave * wave


@example("ProducerInlining", VECTOR)
def one_use(a):
    doubled = 2.0 * a
    return doubled + 1.0


@example("StoreSeparation", VECTOR)
def add_neighbours(a):
    a += np.roll(a, 1) + np.roll(a, -1)


@example("ViewHoisting", np.ones((9, 9, 9)), VECTOR)
def second_of_each(a, out):
    for i in range(len(a)):
        out[i] = a[i].ravel()[1]


@example("CarriedArrays", VECTOR, 4)
def decay(x, steps):
    for _ in range(steps):
        x = x * 0.5
    return x


@example("Parallelization", VECTOR, VECTOR)
@example("LoopToMap", VECTOR, VECTOR)
def scalar_loop(a, b):
    for i in range(len(a)):
        b[i] = a[i] + 1.0


@example("LoopProducts", MATRIX, MATRIX, MATRIX, fastmath=True)
def product_in_loops(a, b, c):
    for i in range(len(a)):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(len(b)):
                total += a[i, k] * b[k, j]
            c[i, j] = total


@example("LoopOrder", MATRIX)
def column_by_column(a):
    for j in range(a.shape[1]):
        for i in range(len(a)):
            a[i, j] *= 2.0


@example("LoopDistribution", VECTOR, VECTOR, VECTOR)
def beside_a_recurrence(a, b, c):
    for i in range(1, len(a)):
        b[i] = c[i] * c[i]
        a[i] += a[i - 1]


@example("RecurrenceBlocking", MATRIX, VECTOR)
def substitute_forwards(a, x):
    for i in range(len(x)):
        x[i] -= a[i, :i] @ x[:i]


@example("CheckFirst", VECTOR, INDICES, VECTOR)
def gather(a, index, out):
    for i in range(len(index)):
        out[i] = a[index[i]]


@example("Recomputation", VECTOR)
def second_difference(a):
    slope = a[1:] - a[:-1]
    return slope[1:] - slope[:-1]


@example("BufferReuse", VECTOR)
def relative_to_largest(a):
    powers = np.exp(a)
    return powers / powers.max()


@example("ConstantSums", VECTOR)
def sum_of_three(a):
    return a[:3].sum()


@example("Packing", MATRIX, MATRIX)
def rank_update(a, c):
    for i in range(len(c)):
        for k in range(a.shape[1]):
            c[i, : i + 1] += a[i, k] * a[: i + 1, k]


@example("TimeTiling", VECTOR, VECTOR, 4)
def two_sweeps(a, b, steps):
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a[1:-1] = b[2:] + b[:-2]


@example("RowBuffers", VECTOR)
def sweep_in_place(a):
    a[1:-1] = a[2:] + a[:-2]


@example("BorderFilling", VECTOR)
def keep_the_ends(a):
    new = a.copy()
    new[1:-1] = a[2:] + a[:-2]
    return new


@example("RaggedFusion", MATRIX, MATRIX, MATRIX)
def exchange_fluxes(d, f, g):
    d[1:] += f[1:]
    d[:-1] -= g[1:]


@example("ScatterOwnership", MATRIX, INDICES, MATRIX)
def add_rows(sums, labels, rows):
    for i in range(len(labels)):
        sums[labels[i]] += rows[i]


@example("InvariantChecks", VECTOR, INDICES, VECTOR, 4)
def scatter_until_large(a, index, b, steps):
    for _ in range(steps):
        a[index] = b
        if a[0] > 1.0:
            break


@example("LocalAccumulators", VECTOR)
@example("OuterSums", VECTOR)
def whole_sum(a):
    return a.sum()


@example("ShortSums", MATRIX)
def row_sums(a):
    return a.sum(axis=1)


@example("MapSinking", MATRIX)
def down_the_columns(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


@example("UnrollAndJam", MATRIX, VECTOR)
def rows_times_vector(a, x):
    return a @ x


@example("CacheTiling", MATRIX, MATRIX)
def transpose(a, b):
    b[:] = a.T


@example("Wavefronts", MATRIX)
def smooth_in_order(a):
    for i in range(1, len(a) - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = 0.25 * (a[i - 1, j] + a[i, j - 1] + a[i + 1, j] + a[i, j + 1])


@example("StackStorage", VECTOR)
def reverse_four(a):
    a[:4] = a[:4][::-1]


@example("AllocationHoisting", np.ones(2000), 4)
def reverse_repeatedly(a, steps):
    for _ in range(steps):
        a[:1000] = a[:1000][::-1]


@example("EarlyRelease", VECTOR)
def reverse_then_scale(a):
    a[:] = a[::-1]
    return a * a[0]


@example("StateFusion", VECTOR)
def two_stores(a):
    a[0] = 1.0
    a[1] = 2.0
