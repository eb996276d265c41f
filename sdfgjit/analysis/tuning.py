"""Every tuning constant of the optimizer, with its unit. None of them decides whether a rewrite is legal.

*Work* is the unit of `analysis.cost`: an eighth of a cycle, which is one lane of a vector addition.
"""

# The cost model

COST_OF_ELEMENTARY = 40  # Work of `exp`, `sin` and their like, and of a remainder or an integer division.
COST_OF_DIVISION = 12  # Work of a floating-point division or square root.
COST_OF_COMPLEX_MODULUS = 16  # Work, before `COMPLEX_PENALTY`.
COMPLEX_PENALTY = 3  # Factor on the work of an operation on complex numbers.
SCALAR_PENALTY = 4  # Factor on the work of an innermost loop that will not vectorize.
UNKNOWN_TRIPS = 16  # Trips assumed of a loop whose count depends on data.
TYPICAL_SIZE = 1000  # Elements assumed of each extent where two costs are compared at compile time.
SHORT_EXTENT = 8  # Iterations up to which a scope is expected to be unrolled.
FAR_STRIDE = 8  # Elements between successive accesses from which each takes a cache line of its own.
CACHE_LINE_BYTES = 64

# Budgets of the analyses. Beyond them, the answer is "cannot tell".

ELIMINATION_CASES = 16  # Conjunctions that elimination tries for one query, before it leaves that to isl.
ELIMINATION_INEQUALITIES = 64  # Inequalities that it holds at once, likewise.
ISL_OPERATIONS = 300_000  # isl's own steps, for one query.
ISL_EXTREMES = 8  # Minima and maxima in one query. Each splits a polyhedron in two.
ISL_LEMMAS = 32  # Terms that are not affine for which a bounds query gets linear facts.

# Simplification

IF_CONVERSION_MAX_WORK = 12  # Work of both arms of a branch that becomes selects.

# Products

BLAS_MIN_MULTIPLICATIONS = 512  # Multiplications below which a call costs more than it saves.
BLAS_MAX_SERIAL_MULTIPLICATIONS = 64**3  # Multiplications beyond which a call starts threads of its own.
PRODUCT_BATCH = 128  # Vectors: enough for BLAS to reach its peak, and few enough to waste little in a triangle.
CHAIN_MAX_WORK_RATIO = (4, 5)  # Fraction of the written order's multiplications that another order must stay below.

# Fusion

FUSION_WINDOW = 24  # Nodes that a map looks back for a partner. This keeps the search linear in a body's length.
FUSION_MAX_NODES = 200  # Nodes in a fused map.
FUSION_SHIFTS = 2  # Offsets that are tried for two maps over nearly the same rows.
MAX_REACH = 4  # Rows that a dependence between fused statements may span.
INLINE_MAX_WORK = 600  # Work of an expression that is inlined into its one reader.
INLINE_LONG_WORK = 16  # Work of one from which its reader takes over its symbols, which is quicker than the reverse.
INLINE_MAX_PLACES = 8  # Nodes in the arms of branches that get a copy of one scalar's expression.
INLINE_NEAR_NODES = 8  # Nodes from a producer to its reader up to which all are looked at, without an index.
INLINE_REPEATED_MAX_WORK = 2  # Work of one, without loads, that loops then evaluate again and again.
CHEAP_WORK = 3  # Work of an expression that may as well be computed at each of its uses.
COST_OF_STORING = 64  # Work that storing an element of a large array and loading it again is worth.

ROW_BUFFER_MAX_NODES = 20  # Nodes from the first use of the buffered temporaries to the last.
ROW_BUFFER_BANDS_PER_THREAD = 4  # Bands.
ROW_BUFFER_WIDTHS_PER_BAND = 4  # Widths of the widest window that each thread's share of the rows must hold.
ROW_BUFFER_WIDTHS_PER_EXTRA_BAND = 16  # Such widths, for each band beyond a thread's first.
ROW_BUFFER_WIDTHS_PER_STRIP = 2  # Such widths, at least. Below 1, the rows that are carried over would overlap.
ROW_BUFFER_L2_DIVISOR = 4  # A strip's rows take this part of the second cache.

TIME_TILE_MAX_SWEEPS = 16  # Maps in one step of the loop.
TIME_TILE_MAX_STEPS = 32  # Steps in one tile.
TIME_TILE_STEPS_PER_JOIN = 2  # Steps whose work is counted on to pay for handing a band to a thread.
TIME_TILE_DEPTHS_PER_BAND = 4  # Rows in a band, at least, for each row that one step reaches.
TIME_TILE_DEPTHS_PER_STEP = 6  # Likewise for each step of a tile, so that the triangles stay small.
TIME_TILE_CACHE_DIVISOR = 2  # A wave takes this part of the first cache, and the rows in flight that of the second.

# Loops

DISTRIBUTION_MAX_NODES = 12  # Nodes directly in the body of a loop that is distributed.
RECURRENCE_BLOCK = 32  # Trips in one block of a triangular recurrence.
PACKING_MIN_DEPTH = 3  # Scopes of unknown extent around a read, from which a transposed copy pays.
CACHE_TILE_MIN = 16  # Iterations along each side of a square tile.
CACHE_TILE_L1_DIVISOR = 16  # Rows a power of two apart fall into few sets, so a tile gets this part of the cache lines.

SINKING_UNROLLED_EXTENT = 4  # Iterations of an inner map that is unrolled, so that LLVM vectorizes the outer itself.
SINKING_MIN_GAIN = 4  # Elements of stride saved, summed over the accesses.
SINKING_TILE_MULTIPLE = 32  # Iterations: the shortest tile, and the step between lengths.
SINKING_TILE_MAX = 512  # Iterations, which are enough for the prefetcher.
SINKING_L1_DIVISOR = 2  # One step's rows take this part of the first cache.
SINKING_SCRATCH_DIVISOR = 4  # A tile is this many times shorter if each iteration has arrays of its own.

JAM_FACTOR = 4  # Copies of a body.
JAM_FACTOR_FOR_READS = 8  # Copies of a body that stores to no array, and whose loads all the copies share.
JAM_WORK_PER_REGISTER = 4  # Work of all the copies, for each vector register.
JAM_MAX_ACCUMULATORS = 8  # Accumulators in all the copies. More hide no further latency.
JAM_MAX_RECURRENCES = 3  # Innermost scopes in a map whose recurrences are run side by side.
JAM_RECURRENCE_MAX_WORK = 128  # Work of one trip of such a recurrence.
JAM_MAX_ROWS = 48  # Rows walked at once. With more, a loop loses track of their addresses, and so does the prefetcher.
JAM_STREAMS_PER_SHARED = 2  # Accesses that move with an accumulating loop, at most, for each that the copies share.

WAVEFRONT_ROWS = 4  # Rows in one front.
WAVEFRONT_MIN_CHAIN = 4  # Floating-point operations. A shorter chain is over before the next row could start.
WAVEFRONT_MAX_WORK = 100  # Work of one trip.

# Checks

CHECK_FIRST_MIN_WORK = 4000  # Work of a loop that is worth three copies of its code.
SCAN_NEGLIGIBLE_DIVISOR = 8  # A scan within this part of the loop's work is always made.
SCAN_MAX_WORK_PER_SAVED = 200  # Work for each element that a backup would save, beyond which a trial is cheaper.
TRIAL_MIN_WORK_PER_SAVED = 32  # Work for each saved element, below which the loop in order is cheaper.
TRIAL_MAX_TRIPS = 2**27  # Trips of a `while` loop in an iteration that Python may never reach, before it is given up.

# Threads

WORK_PER_THREAD = 40_000  # Work: a few microseconds, several times what handing over a chunk costs.
MIN_WORK_FOR_THREADS = 2 * WORK_PER_THREAD  # Work.
WORK_FOR_BALANCING = 4_000_000  # Work a thread, from which several chunks each even out busy cores.
CHUNKS_PER_THREAD = 8  # Chunks, where the load is balanced.
MAX_CHUNKS = 512  # Chunks of one map.
COST_OF_A_COPY = 16  # Work for each element of a thread's own copy of a reduction's target.
COST_OF_BALANCED_COPIES = 256  # Likewise, where a thread has several chunks, each with a copy.
BATCH_MEMBER_MIN_WORK = 8 * WORK_PER_THREAD  # Work of a map within one member of a batch, which then gets the threads.
CHUNK_ALIGNMENT = 8  # Iterations. Long chunks start at multiples, so that vectors leave no remainders in between.
CHUNK_MIN_ALIGNED = 32  # Iterations in a chunk that counts as long.
ROW_MAX_LOOP_DEPTH = 1  # Loops around a single row. Inside more, it is short in any program that ends.
COST_OF_SKIPPING_A_ROW = 256  # Work: a wrong guess at the branch, and memory fetched ahead in vain.
SUM_BLOCK_PER_VECTOR_BYTE = 32  # Terms. A block grows with the vectors, so each lane adds as many on any processor.

# Memory

ROTATION_MAX_TURN = 3  # Trips until swapped buffers are back in their places.
ROTATION_MAX_NODES = 16  # Statements in the body of a loop that is unrolled by a turn.
BORDER_MAX_WIDTH = 8  # Elements.
STACK_MAX_BYTES = 4096  # Bytes of one array.
RELEASE_IN_LOOPS_MIN_BYTES = 128 << 10  # Bytes. A smaller buffer is kept for the next trip, a larger one is cached.

# The CPU's code generator

VECTOR_LOOP_MIN_BITS = 256  # Bits of a vector. The prefetching loop has not been measured with narrower ones.
VECTOR_LOOP_MIN_WORK = 14  # Work of a body that fills the processor's window, which then hides too few loads.
VECTOR_LOOP_MAX_SKIPPED = 128  # Iterations up to which a map of constant extent is left to LLVM.
PREFETCH_BYTES = 2048  # Bytes ahead of each access.
LLVM_UNROLL_MAX_TRIPS = 32  # Trips of a constant count that LLVM may unroll.
EXTREME_INTERLEAVING = 4  # Vectors of candidates for a floating-point maximum or minimum.
EXTREME_HIDDEN_WORK = 14  # Work of a body that hides the latency of such a step by itself.
FILL_MAX_UNCONDITIONAL = 512  # Elements of a fill with zeros that is never skipped, since LLVM may unroll it.
OVERLAP_MAX_INLINE = 12  # Arrays whose pairs are compared in line. That beats the runtime's sort, but grows faster.
OWNERS_MAX_IN_REGISTERS = 32  # Buffers of one function. LLVM is slow to merge more over every path to the exit.

POLL_BUDGET = 1 << 24  # Work between polls for signals: a millisecond in vectors, or tens of them in a serial chain.
POLL_COST_OF_A_CALL = 4096  # Work that a callback or library call is charged, besides its own.
POLL_COST_OF_AN_OBJECT = 128  # Work that an operation on a Python object is charged, and a member that it goes over.
GIL_MAX_WORK = 50_000  # Work for which a program that holds the GIL does not give it back.
POLL_MAX_SHORT_WORK = 2000  # Work of a trip with constant inner loops, or of a native call, that needs no test.
POLL_MAX_SHORT_TRIPS = 16  # Trips of a loop over whole passes that need no test of their own.
POLL_MAX_TINY_WORK = 100  # Work of a `while` loop's trip that shares its test with others.
POLL_TINY_TRIPS = 4  # Such trips to a test.
POLL_MIN_EXPENSIVE_WORK = 400  # Work of a trip from which even one pass over an array is cut into strips.
