"""Lists that are made at once and only read, which compiled code holds as arrays."""
