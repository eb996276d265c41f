"""Builds SDFGs by hand: a graph of states, nodes and edges, which `build` checks and raises to the structured form."""
