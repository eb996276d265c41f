"""Writes a design to a folder, for an FPGA engineer to take over."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_project(files: Mapping[str, str], folder: str | os.PathLike[str]) -> Path:
    """Write the `files` that `generate_code` has given to a folder, and return it.

    If the folder has a different file under one of the names, nothing is written.
    """
    target, contents = Path(folder), {name: text.encode() for name, text in files.items()}
    if "link.cfg" not in files:
        raise ValueError('these files are not an FPGA project; generate them with target="fpga"')
    for name, content in contents.items():
        if (target / name).exists() and (target / name).read_bytes() != content:
            remedy = "remove it, or choose another folder"
            raise FileExistsError(f"{target / name} exists and may have been edited; {remedy}")
    target.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (target / name).write_bytes(content)
    return target
