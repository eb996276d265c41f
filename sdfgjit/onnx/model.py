"""A loaded model, as a callable."""

import os
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from sdfgjit.api.decorator import jit
from sdfgjit.api.function import JitFunction
from sdfgjit.api.sdfg import SDFG
from sdfgjit.onnx.folding import folded
from sdfgjit.onnx.layers import repeated_layers
from sdfgjit.onnx.packing import packed
from sdfgjit.onnx.reading import Graph, read
from sdfgjit.onnx.source import Source, UnevenLayers

_Compiled = JitFunction[..., tuple[NDArray[Any], ...]]


class Model:
    """A model that takes its inputs by position or name, and returns a tuple of the outputs. `load` makes one."""

    def __init__(self, graph: Graph, options: dict[str, Any]) -> None:
        loops = repeated_layers(graph) if options.get("target") in (None, "cpu") else []
        source = Source(graph, loops)
        self.inputs, self.outputs = tuple(graph.inputs), graph.outputs
        self._declared, self._dimensions, self._listed = graph.inputs, source.dimensions, source.listed
        self._function: _Compiled = jit(source.function, **options)
        self._looped = (graph, options) if loops else None
        self._without_loops: _Compiled | None = None

    def _written_out(self) -> _Compiled:
        """The function with a line for every operator, and no loop over equal layers."""
        if self._looped is None:
            return self._function
        if self._without_loops is None:
            graph, options = self._looped
            self._without_loops = jit(Source(graph).function, **options)
        return self._without_loops

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[NDArray[Any], ...]:
        arguments = self._arguments(args, kwargs)
        try:
            return self._function(*arguments)
        except UnevenLayers:
            self._function = self._written_out()
        return self._function(*arguments)  # A model has no effects, so it can start again.

    def to_sdfg(self, /, *args: Any, optimize: bool = True, **kwargs: Any) -> SDFG:
        """The SDFG for these inputs: optimized, or as traced, with its library nodes."""
        return self._written_out().to_sdfg(*self._arguments(args, kwargs), optimize=optimize)

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        """What becomes of each operator."""
        return self._written_out().explain(*self._arguments(args, kwargs))

    def profile(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the model once, and give the time of each operator."""
        return self._written_out().profile(*self._arguments(args, kwargs))

    @property
    def signatures(self) -> list[str]:
        """One entry for each compiled specialization."""
        return self._function.signatures

    def __repr__(self) -> str:
        return f"<sdfgjit model from {self.inputs} to {self.outputs}>"

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments of the generated function, as `Source` describes them."""
        if len(args) > len(self.inputs) or kwargs.keys() != set(self.inputs[len(args) :]):
            raise TypeError(f"the model takes the inputs {self.inputs}, not {len(args)} by position and {(*kwargs,)}")
        given, sizes = dict(zip(self.inputs, args, strict=False)) | kwargs, dict[str, int]()
        arrays = {name: self._checked(name, given[name], sizes) for name in self.inputs}
        listed = tuple(tuple(arrays[name].ravel().tolist()) for name in self._listed)
        return (*map(sizes.get, self._dimensions), tuple(arrays.values()), listed)

    def _checked(self, name: str, value: Any, sizes: dict[str, int]) -> NDArray[Any]:
        """An input as an array of its declared dtype and shape.

        `sizes` collects the named extents, which must agree.
        """
        (dtype, shape), array = self._declared[name], np.asarray(value, order="C")
        # Python's numbers have no width or sign of their own, and an empty list has no kind.
        fits = not array.size or np.can_cast(array.dtype, np.int64 if dtype.kind == "u" else dtype, "same_kind")
        if fits and type(value) in (list, tuple, bool, int, float):
            array = np.asarray(value, dtype)
        if array.dtype != dtype:
            raise TypeError(f"the input {name!r} must be of {dtype}, not {array.dtype}")
        if shape is None:
            return array
        wanted = tuple(
            sizes.setdefault(extent, actual) if isinstance(extent, str) else actual if extent is None else extent
            for extent, actual in zip(shape, array.shape, strict=False)
        )
        if len(shape) != array.ndim or wanted != array.shape:
            where = "".join(f", with {extent} = {sizes[extent]}" for extent in sizes if extent in shape)
            raise ValueError(f"the input {name!r} must have the shape {shape}{where}, not {array.shape}")
        return array


def load(path: str | os.PathLike[str] | onnx.ModelProto, **options: Any) -> Model:
    """Read a model, which is compiled at its first call. The options are those of `jit`."""
    graph = folded(read(path))
    return Model(packed(graph) if options.get("target") in (None, "cpu") else graph, options)
