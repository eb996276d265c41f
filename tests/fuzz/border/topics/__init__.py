"""Kinds of statements by topic. Each module has `KINDS`, their weights, and `DEFINITIONS`, the globals they use."""

import importlib
import pkgutil

TOPICS = {each.name: importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)}
