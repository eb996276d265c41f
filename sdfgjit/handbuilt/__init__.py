"""Builds SDFGs by hand: a graph of states, nodes and edges, which `build` checks and raises to the structured form.

`program.py` and `states.py` only record what the user draws. `assembly.py` then has `topology.py` find each node's map
and order, `dataflow.py` lower each state, and `control.py` raise the state machine to loops and branches. The code of
tasklets and conditions goes through the tracer.
"""
