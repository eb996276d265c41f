"""Every threshold of the passes that spread a program over the ranks, with its unit."""

# The cost of one message, in the units of `sdfgjit.analysis.cost`. Less work than this is not split.
MESSAGE_COST = 20_000
# Rows between the ends of two spans, up to which they travel in one message.
MAX_ROW_GAP = 8
# Transfers that are under way at once. Each has two requests for each rank.
MAX_TRANSFERS = 16
# Linear pieces into which an index that wraps around or stops at an edge is cut. With more, it may reach any row.
MAX_INDEX_CASES = 8
# Axes of an array whose every order is tried as its layout. With more, only C's and Fortran's are.
MAX_PERMUTED_AXES = 5
