"""Finds the back end for a target's name, and reads what plug-ins declare.

A plug-in is a package `sdfgjit_<name>` with a module `backend`, or the module that an entry point of the group
`sdfgjit.targets` names. Importing that module defines the subclass of `Backend`.

A package of the first kind may also have a module `declaration`. Every program imports that one, so it holds only
constants, which tell when the back end is needed although the user has not named it:

    ARRAY_ATTRIBUTES  An object whose class has one of these attributes may be an array of the target.
    ACTIVATED_BY      Once the program has imported one of these modules, the back end's `activate` is called.

`importlib.metadata` takes tens of milliseconds, so entry points are read only for a name that no package has.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sdfgjit.targets.interface import BACKEND_CLASSES, Backend

_PREFIX = "sdfgjit_"


def backend_for(target: str | Backend, options: Mapping[str, Any] | None = None) -> Backend:
    """Return the back end for a target's name and the user's options. A back end stands for itself."""
    if isinstance(target, Backend):
        return type(target)({**target.options, **options}) if options else target
    if target not in BACKEND_CLASSES and (module := _backend_module(target)):
        import_module(module)
    if target not in BACKEND_CLASSES:
        raise ValueError(f"the target {target!r} is not available; the targets are {target_names()}")
    return BACKEND_CLASSES[target](dict(options or {}))


def target_names() -> list[str]:
    """Return the name of every target, without importing any."""
    return sorted({*BACKEND_CLASSES, *_plug_in_folders(), *_entry_points()})


def activate_plug_ins() -> None:
    """Activate each plug-in that waits for a module which the program has imported by now."""
    for name, modules in declared("ACTIVATED_BY").items():
        if any(module in sys.modules for module in modules):
            backend_for(name).activate()


@cache
def declared(constant: str) -> dict[str, tuple[str, ...]]:
    """Return a constant of the plug-ins' declarations, by target."""
    names = [name for name, folder in _plug_in_folders().items() if (folder / "declaration.py").is_file()]
    modules = {name: import_module(f"{_PREFIX}{name}.declaration") for name in names if find_spec(_PREFIX + name)}
    return {name: getattr(module, constant, ()) for name, module in modules.items()}


def is_own_module(module_name: str) -> bool:
    """Return whether a module is part of sdfgjit or of a plug-in's package, as opposed to the user's code."""
    package = module_name.partition(".")[0]
    return package == "sdfgjit" or (package.startswith(_PREFIX) and package[len(_PREFIX) :] in _plug_in_folders())


def _backend_module(name: object) -> str | None:
    if isinstance(name, str) and name.isidentifier():
        package = _PREFIX + name
        if find_spec(package) and find_spec(f"{package}.backend"):
            return f"{package}.backend"
    return _entry_points().get(str(name))


def _entry_points() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.module for point in entry_points(group="sdfgjit.targets")}


@cache
def _plug_in_folders() -> dict[str, Path]:
    """Return the packages that follow the naming convention, by target."""
    # An editable install need not put the checkout on the path, hence the folder that holds this package.
    parents = [*(entry for entry in sys.path if isinstance(entry, str)), str(Path(__file__).parents[2])]
    folders: dict[str, Path] = {}
    for parent in dict.fromkeys(parents):
        with suppress(OSError):
            for entry in os.listdir(parent or "."):
                if entry.startswith(_PREFIX) and entry.isidentifier() and Path(parent, entry, "backend.py").is_file():
                    folders.setdefault(entry.removeprefix(_PREFIX), Path(parent, entry))
    return folders
