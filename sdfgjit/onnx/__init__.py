"""ONNX operators as library nodes, and an importer for models.

`formulas` has each operator as NumPy code, and `operators` makes a library node of each. A model is read into a graph
(`reading`), simplified (`folding`, `packing`), and written as a Python function (`source`) that `model` jits.
Equal layers become a loop (`layers`), and all products with packed weights call one function (`tiles`).
"""

from importlib.util import find_spec as _find_spec

# A folder of models named "onnx" is found too, but has no origin.
if not getattr(_find_spec("onnx"), "origin", None):
    raise ModuleNotFoundError("sdfgjit.onnx needs the onnx package: pip install 'sdfgjit[onnx]'", name="onnx")

from sdfgjit.onnx.model import Model, load
from sdfgjit.onnx.operators import operator
from sdfgjit.onnx.reading import ModelError

__all__ = ["Model", "ModelError", "load", "operator"]
