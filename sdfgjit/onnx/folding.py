"""Work on constants that is done once, when a model is loaded."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from sdfgjit.onnx.reading import Graph, ModelError, Step


def folded(graph: Graph) -> Graph:
    """The graph without dead steps, and with what depends only on constants computed."""
    return _without_dead_steps(_fold_normalization(_fold_constants(_without_dead_steps(graph))))


def _without_dead_steps(graph: Graph) -> Graph:
    needed, steps = set(graph.outputs), []
    for step in reversed(graph.steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, step.inputs))
            steps.append(step)
    return replace(graph, steps=steps[::-1], constants={k: v for k, v in graph.constants.items() if k in needed})


def _fold_constants(graph: Graph) -> Graph:
    """The graph with each step on constants replaced by its results. Dropout in training is random, and stays."""
    constants, steps = dict(graph.constants), []
    for step in graph.steps:
        name = step.node.schema.name
        if name == "Dropout" and step.inputs[2:] and step.inputs[2] in constants and not constants[step.inputs[2]]:
            step = step._replace(inputs=step.inputs[:1])
        is_random = name == "Dropout" and any(step.inputs[2:])
        if is_random or not constants.keys() >= set(filter(None, step.inputs)):
            steps.append(step)
            continue
        try:
            with np.errstate(all="ignore"):
                made = step.node(*map(constants.get, step.inputs))
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            raise ModelError(f"the model is damaged: {name} for {step.outputs[0]!r} fails: {error}") from None
        values = made if isinstance(made, tuple) else (made,)
        constants |= {output: np.asarray(value) for output, value in zip(step.outputs, values, strict=True) if output}
    return replace(graph, steps=steps, constants=constants)


def _fold_normalization(graph: Graph) -> Graph:
    """The graph with each batch normalization merged into the weights of the convolution before it."""
    uses = Counter([*graph.outputs, *(name for step in graph.steps for name in step.inputs)])
    convolutions = {step.outputs[0]: step for step in graph.steps if step.node.schema.name == "Conv"}
    graph, steps = replace(graph, constants=dict(graph.constants)), []
    for step in graph.steps:
        node = step.node
        is_inference = node.schema.name == "BatchNormalization" and not getattr(node, "training_mode", 0)
        if is_inference and (before := convolutions.get(step.inputs[0])) and uses[step.inputs[0]] == 1:
            operands = [graph.constants.get(name) for name in (*before.inputs[1:], *step.inputs[1:]) if name]
            if len(step.outputs) == 1 and (merged := _merged(operands, node.epsilon)):
                step = Step(before.node, (before.inputs[0], *map(graph.add_constant, merged)), step.outputs)
        steps.append(step)
    return replace(graph, steps=steps)


def _merged(operands: list[Any], epsilon: float) -> tuple[Any, ...]:
    """The merged weights and bias, or nothing. Operands that do not fit are left for the operators to refuse."""
    w, *vectors = operands
    if any(each is None for each in operands) or any(x.shape != w.shape[:1] or x.dtype != w.dtype for x in vectors):
        return ()
    bias, scale, shift, mean, variance = [0.0, *(each.astype(np.float64) for each in vectors)][-5:]
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + epsilon)
        # The products are rounded piece by piece, without a whole array of float64.
        scaled = np.multiply(w.T, factor, out=np.empty_like(w).T, casting="unsafe").T
        merged = scaled, np.asarray((bias - mean) * factor + shift, w.dtype)
    return merged if all(np.isfinite(each).all() for each in merged) else ()
