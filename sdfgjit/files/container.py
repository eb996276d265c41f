"""The file around a saved SDFG: its format, version and checksum."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import Fault, InvalidSDFG
from sdfgjit.files.migration import from_format_1
from sdfgjit.files.reading import decoded
from sdfgjit.files.schema import VERSION
from sdfgjit.files.writing import encoded
from sdfgjit.ir.sdfg import SDFG

_FORMAT = "sdfgjit"
LARGEST_FILE = 64 << 20


def checksum(content: Any) -> str:
    """The digest of the content's values, so that the file may be indented or encoded otherwise."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def save(sdfg: SDFG, path: Path) -> None:
    """Write a file. Raises `ValueError`, and leaves an older file whole, unless `load` would accept the new one."""
    content = encoded(sdfg)
    text = json.dumps({"format": _FORMAT, "version": VERSION, "sha256": checksum(content), "content": content}) + "\n"
    if len(text) > LARGEST_FILE:
        raise ValueError(f"`{sdfg.name}` is too large to be saved in {LARGEST_FILE >> 20} MiB")
    try:
        _validated(json.loads(text)["content"])
    except (ValueError, InvalidSDFG, RecursionError) as error:
        raise ValueError(f"`{sdfg.name}` cannot be saved, since it could not be loaded again: {error}") from None
    # An older file stays whole until the new one is.
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent.resolve(strict=True)) as folder:
        partial = Path(folder, path.name)
        partial.write_text(text, encoding="ascii")
        partial.replace(path)


def load(path: Path) -> SDFG:
    """The validated SDFG in a file of any format so far. Raises `InvalidSDFG` for every other file."""
    with path.open("rb") as file:
        stored = file.read(LARGEST_FILE + 1)
    if len(stored) > LARGEST_FILE:
        raise InvalidSDFG(f"{path} is larger than {LARGEST_FILE >> 20} MiB, the most that a saved SDFG can be")
    try:
        document = json.loads(stored)
    except (ValueError, RecursionError) as error:
        raise InvalidSDFG(f"{path} is damaged, or is no saved SDFG: it is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT or type(document.get("version")) is not int:
        raise InvalidSDFG(f"{path} is not an SDFG that sdfgjit has saved")
    if document["version"] > VERSION:
        raise InvalidSDFG(
            f"{path} has format {document['version']}, newer than this sdfgjit's {VERSION}; upgrade sdfgjit"
        )
    try:
        if document["version"] < 1 or document.get("sha256") != checksum(document.get("content")):
            raise Fault("it is damaged or was edited: its checksum or version is wrong")
        content = document.get("content")
        return _validated(from_format_1(content) if document["version"] == 1 else content)
    except (ValueError, InvalidSDFG, RecursionError) as error:
        raise InvalidSDFG(f"{path} cannot be loaded: {error}") from None


def _validated(content: Any) -> SDFG:
    sdfg = decoded(content)
    for function in (sdfg, *sdfg.functions.values()):
        validate(function, sdfg.functions)
    return sdfg
