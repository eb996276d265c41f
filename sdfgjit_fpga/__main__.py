"""Lists, exports, imports and removes cached bitstreams. It needs neither Vitis nor XRT."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from sdfgjit_fpga.devices.archives import export_archive, import_archive
from sdfgjit_fpga.devices.bitstreams import Bitstreams
from sdfgjit_fpga.devices.errors import CacheError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m sdfgjit_fpga", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show the bitstreams")
    export = commands.add_parser("export", help="write bitstreams to an archive")
    export.add_argument("archive", type=Path)
    export.add_argument("names", nargs="*", metavar="name", help="the start of a name; by default, all")
    commands.add_parser("import", help="add those of an archive").add_argument("archive", type=Path)
    remove = commands.add_parser("remove", help="delete bitstreams")
    remove.add_argument("names", nargs="+", metavar="name", help="the start of a name")
    try:
        for line in _run(parser.parse_args(arguments), Bitstreams()):
            print(line)
    except (CacheError, OSError) as error:
        sys.exit(f"sdfgjit_fpga: {error}")


def _run(options: argparse.Namespace, cache: Bitstreams) -> Iterator[str]:
    """Carry out a command, and yield the lines to print."""
    names = sorted({cache.resolve(each) for each in getattr(options, "names", ())}) or cache.names()
    match options.command:
        case "list":
            yield f"{cache.folder}: {len(names)} bitstreams"
            yield from (f"{name}  {_description(cache, name)}" for name in names)
        case "export":
            export_archive(cache, names, options.archive)
            yield from (f"exported {name}" for name in names)
        case "import":
            for name, is_new in import_archive(cache, options.archive).items():
                yield f"imported {name}" if is_new else f"already had {name}"
        case "remove":
            for name in names:
                cache.remove(name)
                yield f"removed {name}"


def _description(cache: Bitstreams, name: str) -> str:
    try:
        manifest = cache.manifest(name)
        size = sum((cache.folder / name / each).stat().st_size for each in manifest.files)
    except (CacheError, OSError):
        return "damaged"
    details = manifest.built, manifest.mode, manifest.platform, manifest.tool, manifest.kernels
    return "  ".join([*details, f"{size / 2**20:.1f} MiB"])


if __name__ == "__main__":
    main()
