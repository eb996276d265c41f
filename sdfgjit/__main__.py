"""Shows the environment and the cache of compiled programs, or clears the cache."""

import argparse
import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version

import llvmlite.binding as llvm
import scipy

from sdfgjit.cpu.machine import default_threads, host
from sdfgjit.dispatch.cache.store import NOWHERE, Store
from sdfgjit.errors import DeviceUnavailable
from sdfgjit.targets.registry import backend_for, target_names


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m sdfgjit", description=__doc__)
    parser.add_argument("--clear-cache", action="store_true", help="delete the compiled programs")
    store = Store.default()
    try:
        if parser.parse_args(arguments).clear_cache:
            store.clear()
            rows = _cache(store)
        else:
            rows = _environment() | _cache(store)
    except (OSError, ValueError) as error:
        sys.exit(f"sdfgjit: {error}")
    print("\n".join(f"{name:10}{text}" for name, text in rows.items()))


def _environment() -> dict[str, str]:
    """Return the rows that describe the versions, the threads and each target."""
    blas = scipy.show_config("dicts")["Build Dependencies"]["blas"]
    targets = target_names()
    return {
        "Python": f"{platform.python_version()} on {host().triple}",
        "packages": ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "llvmlite", "islpy")),
        "LLVM": ".".join(map(str, llvm.llvm_version_info)),
        "threads": str(default_threads()),
        "BLAS": f"{blas['name']} {blas['version']}",
        "targets": ", ".join(targets),
        **{name: _availability(name) for name in targets},
    }


def _availability(target: str) -> str:
    try:
        return backend_for(target).availability()
    except DeviceUnavailable as error:
        return " ".join(str(error).replace("\nRemedy:", ". Remedy:").split())


def _cache(store: Store) -> dict[str, str]:
    """Return the row that describes the cache."""
    if store.folder == NOWHERE:
        return {"cache": "none, since there is no home folder; set SDFGJIT_CACHE_DIR"}
    sizes = store.sizes()
    used = f"{sum(sizes.values()) / 2**20:.1f} of {store.most_bytes >> 20} MiB"
    return {"cache": f"{store.folder}: {len(sizes)} entries, {used}"}


if __name__ == "__main__":
    main()
