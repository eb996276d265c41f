"""The structured SDFG: index algebra, data, memlets, expressions and nodes."""
