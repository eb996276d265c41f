"""Every threshold of the GPU's passes, with its unit. They are estimates, and none has been measured on a GPU.

No result depends on them but for the grouping of sums that may be regrouped. A *cost* is in the units of
`sdfgjit.analysis.cost`, where one addition is 1. Passes read these through the module, so that a test can lower them
and give small arrays the schedules of large ones.
"""

# The device

# Threads that the largest GPUs hold at once.
RESIDENT_THREADS = 1 << 18
# Groups in one launch. Each takes several iterations beyond that.
MAX_GROUPS = 1 << 24
# Threads in a kernel's only block. It is larger than others, and so has half as many registers for each thread.
LONE_BLOCK_THREADS = 512
# The cost of a body that can do with so few registers.
MAX_LONE_BLOCK_COST = 100
# Iterations that a thread takes at once, since it needs several loads in flight to keep the memory busy.
ITEMS_PER_THREAD = 4
# The cost of a body that is unrolled to take several iterations at once.
MAX_UNROLLED_COST = 64

# Host or device

# Iterations of a map that one block runs amid scalar code, rather than as a kernel of its own.
MAX_INLINE_ITERATIONS = 512
# Iterations that one block gets through in about the time of a launch. A loop of such maps stays in one kernel.
MAX_ONE_BLOCK_ITERATIONS = 8192
# Iterations that one block gets through while Python makes one launch.
ITERATIONS_PER_LAUNCH = 1 << 15
# Iterations of a map around long loops that would leave multiprocessors idle, with a block for each.
MAX_HOSTED_TRIPS = 128
# Multiplications of a product that fills the device, so that a call for each beats one kernel for all.
MIN_WORK_PER_CALL = 1 << 27
# Trips of a loop that one CUDA graph records.
TRIPS_PER_GRAPH = 8
# Replays that a graph needs in order to pay, since recording a launch costs about what making it does.
MIN_REPLAYS = 4

# Nests

# The cost of the values before an inner map that each of its iterations may compute again, to make a perfect nest.
MAX_SUNK_COST = 24
# The cost of one value that each piece of a cut body computes again, rather than reading it from an array.
MAX_RECOMPUTED_COST = 8
# Bytes of the arrays that carry values between the pieces of a cut body.
MAX_FISSION_BYTES = 1 << 30
# Blocks that keep the memory busy. With fewer, a body is cut into several kernels if its rows are long.
MIN_BLOCKS = 512
# Elements in a row that is long enough for such a cut.
LONG_ROW = 1 << 15
# Elements of an array that a thread keeps for itself.
MAX_LOCAL_ELEMENTS = 64
# Bytes of the buffer whose slices are the larger arrays of a kernel's threads.
MAX_SCRATCH_BYTES = 1 << 29

# Reductions, scans and scatters

# Terms of a reduction that a thread takes before a further chunk pays.
MIN_TERMS_PER_THREAD = 16
# Trips of a running total that one thread does as fast as a scan.
MAX_SEQUENTIAL_SCAN = 64
# Elements in a chunk of a scan.
MIN_SCAN_CHUNK = 2048
# Chunks of a scan. Each adds up the totals of all those before it.
MAX_SCAN_CHUNKS = 1024
# Stores or terms of a scatter that are worth several kernels.
MIN_SCATTERED_STORES = 256
# Elements of a scatter's target for each store. The kernels need tables of its shape, which few stores do not justify.
MAX_ELEMENTS_PER_STORE = 4096
# Terms that are listed for a nest with more terms than its arrays have elements. The list then takes a few GiB.
MAX_LISTED_TERMS = 1 << 27

# Tiles in shared memory

# Bytes of one element of each tile together. Tiles of a thousand elements then stay under a block's 48 KiB.
MAX_TILE_ITEM_BYTES = 32
# Results along each side of the square that a thread of a contraction keeps in registers.
RESULTS_PER_THREAD = 4
# Terms of a contraction that are staged at a time.
TERMS_PER_SLICE = 16
# The cost of a contraction's update, which is unrolled for each of a thread's results.
MAX_CONTRACTION_COST = 64
