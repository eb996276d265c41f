"""Process grids, the blocks of arrays on them, and the moves between those."""
