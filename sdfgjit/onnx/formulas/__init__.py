"""Each operator as a NumPy function, which takes its inputs in the schema's order and its attributes by name."""

from importlib import import_module
from pkgutil import iter_modules

# Each file adds its formulas to the table.
for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)
