"""The optimizer. `pipeline` lists the passes, `manager` runs them, and `primitives` has the rewrites that they share.

A pass is a policy: it asks whether a rewrite pays, has a primitive or a test of its own say whether it is legal, and
records why not. Its module starts with a few lines of IR before and after. `analysis.tuning` has its thresholds.
"""
