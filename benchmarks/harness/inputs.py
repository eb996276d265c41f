"""A kernel's inputs and NumPy's results, made once and shared between processes as memory-mapped files."""

import hashlib
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.case import Case
from benchmarks.harness.validation import Outputs, as_list, compare

_INDEX = "index.pickle"


@dataclass(frozen=True)
class Data:
    """What a kernel is called with, and what NumPy makes of it."""

    inputs: dict[str, Any]  # the size parameters and the arguments
    reference: Outputs
    changed: frozenset[str]  # the arguments that NumPy's run modified


def folder_name(case: Case) -> str:
    """The name of a kernel's stored data. It differs whenever the data might, so that a cache never goes stale."""
    digest = hashlib.sha256(repr((case.parameters, case.arguments, np.__version__)).encode())
    digest.update(case.function.path.read_bytes())
    if case.initializer:
        digest.update(case.initializer.function.path.read_bytes())
    return f"{case.name}-{digest.hexdigest()[:12]}"


def exists(folder: Path) -> bool:
    return (folder / _INDEX).exists()


def compute(case: Case) -> Data:
    """Makes the inputs, and runs the kernel on them with NumPy."""
    inputs = case.make_inputs()
    arguments = case.copy_arguments(inputs)
    returned = as_list(case.function.load()(*arguments.values()))
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    changed = frozenset(name for name, array in arrays.items() if not np.array_equal(array, inputs[name]))
    after = {name: array if name in changed else inputs[name] for name, array in arrays.items()}
    return Data(inputs, Outputs(returned, after), changed)


def create(case: Case, folder: Path) -> None:
    """Computes a kernel's data, and stores it in a new folder."""
    data = compute(case)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all, whatever interrupts this and whoever shares the cache.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        with (draft / _INDEX).open("wb") as file:
            _ArrayPickler(file, draft).dump(data)
        if not exists(folder):
            draft.rename(folder)


def chaotic_arguments(case: Case, data: Data) -> set[str]:
    """The arguments, not checked by the suite, on which NumPy disagrees with itself once the inputs move by an ulp."""
    nudged = {
        name: np.nextafter(value, np.inf) if value.dtype.kind == "f" else np.copy(value)
        for name, value in data.inputs.items()
        if name in data.reference.arrays
    }
    case.function.load()(*(nudged.get(name, data.inputs[name]) for name in case.arguments))
    unlisted = data.changed.difference(case.outputs)
    return {name for name in unlisted if compare(data.reference.arrays[name], nudged[name], case.tolerance)}


def load(folder: Path) -> Data:
    """The stored data. Its arrays are read-only."""
    with (folder / _INDEX).open("rb") as file:
        return _ArrayUnpickler(file, folder).load()


class _ArrayPickler(pickle.Pickler):
    """Writes each distinct array to a .npy file of its own."""

    def __init__(self, file: Any, folder: Path) -> None:
        super().__init__(file)
        self._folder = folder
        self._names: dict[int, str] = {}

    def persistent_id(self, obj: Any) -> str | None:
        if not isinstance(obj, np.ndarray):
            return None
        if id(obj) not in self._names:
            self._names[id(obj)] = f"{len(self._names)}.npy"
            np.save(self._folder / self._names[id(obj)], obj)
        return self._names[id(obj)]


class _ArrayUnpickler(pickle.Unpickler):
    """Maps each array from its .npy file."""

    def __init__(self, file: Any, folder: Path) -> None:
        super().__init__(file)
        self._folder = folder

    def find_class(self, module: str, name: str) -> Any:
        # A cache takes long to fill and serves every version of the benchmarks, wherever that keeps these classes.
        if module.startswith("benchmarks."):
            return {"Data": Data, "Outputs": Outputs}[name]
        return super().find_class(module, name)

    def persistent_load(self, pid: str) -> np.ndarray:
        return np.asarray(np.load(self._folder / pid, mmap_mode="r"))
