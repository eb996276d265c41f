"""Writes a design to a folder, for an FPGA engineer to take over."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_project(files: Mapping[str, str], folder: str | os.PathLike[str]) -> Path:
    """`files` are what `generate_code` gives. A file that differs from the one in the folder replaces nothing."""
    target, contents = Path(folder), {name: text.encode() for name, text in files.items()}
    if "link.cfg" not in files:
        raise ValueError('these files are not an FPGA project; generate them with target="fpga"')
    for name, content in contents.items():
        if (target / name).exists() and (target / name).read_bytes() != content:
            raise FileExistsError(
                f"{target / name} exists and may have been edited; remove it, or choose another folder"
            )
    target.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (target / name).write_bytes(content)
    return target
