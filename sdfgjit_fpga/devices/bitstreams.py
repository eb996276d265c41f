"""The cache of bitstreams: a folder for each, which appears whole or not at all, and is never evicted."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from sdfgjit.plugin import Store
from sdfgjit_fpga.devices.errors import CacheError
from sdfgjit_fpga.devices.project import EMULATION_CONFIG, XCLBIN
from sdfgjit_fpga.devices.vitis import report

MANIFEST = "manifest.json"
_FILE_NAME = re.compile(r"\w[\w.+-]*")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def name_of(recipe: str, tool: str) -> str:
    """Return a bitstream's name. The tool's version is a part of its own, since a machine without Vitis lacks it."""
    return f"{recipe}-{digest(tool)[:8]}"


@dataclass(frozen=True)
class Manifest:
    """What is known of a bitstream: how it was built, and the files in its folder."""

    # A digest of the source, platform, mode and flags.
    recipe: str
    tool: str
    platform: str
    mode: str
    kernels: str
    built: str
    # The checksums, by name.
    files: dict[str, str]

    @property
    def name(self) -> str:
        return name_of(self.recipe, self.tool)

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Return the manifest in a file's content. Raises ValueError.

        The content may come from anywhere, and its text ends up in paths and on the terminal.
        """
        try:
            self = cls(**json.loads(content))
            texts = self.recipe, self.tool, self.platform, self.mode, self.kernels, self.built, *self.files.values()
            is_valid = all(text.isprintable() for text in texts) and re.fullmatch("[0-9a-f]{24}", self.recipe)
        except (TypeError, AttributeError, RecursionError):
            is_valid = False
        if not is_valid or not all(map(_FILE_NAME.fullmatch, self.files)) or MANIFEST in self.files:
            raise ValueError("the manifest is malformed")
        if missing := products(self.mode) - self.files.keys():
            raise ValueError(f"the manifest lacks {min(missing)}")
        return self

    def check(self, folder: Path) -> None:
        """Raise ValueError if a file in the folder does not match its checksum."""
        for name, expected in self.files.items():
            if checksum(folder / name) != expected:
                raise ValueError(f"{name} does not match its checksum")


def products(mode: str) -> set[str]:
    """Return the names of the files that a build must make."""
    return {XCLBIN, EMULATION_CONFIG} if mode == "hw_emu" else {XCLBIN}


class Bitstreams:
    """The cache of bitstreams, which lies inside the cache of compiled programs."""

    def __init__(self) -> None:
        self.folder = (Store.default().folder / "bitstreams").absolute()
        self._unfinished = self.folder / "unfinished"

    def names(self, prefix: str = "") -> list[str]:
        found = (path.name for path in self.folder.glob("*-*"))
        return sorted(name for name in found if name.startswith(prefix))

    def resolve(self, prefix: str) -> str:
        """Return the one name that starts with the prefix. Raises CacheError."""
        found = self.names(prefix)
        if len(found) != 1 or not prefix:
            count = len(found) or "no"
            raise CacheError(f"{count} bitstreams in {self.folder} have a name that starts with {prefix!r}")
        return found[0]

    def manifest(self, name: str, verify: bool = False) -> Manifest:
        """Return a bitstream's manifest, after checking its files too if `verify`. Raises CacheError."""
        folder = self.folder / name
        try:
            manifest = Manifest.parse((folder / MANIFEST).read_bytes())
            if manifest.name != name:
                raise ValueError("the manifest is that of another one")
            if verify:
                # It is code, and for hw_emu it runs on the host.
                if not Store.is_trusted(folder.stat()):
                    raise ValueError("another user can write to it")
                manifest.check(folder)
        except (OSError, ValueError) as error:
            raise CacheError(
                f"the bitstream {folder} cannot be used: {error}\n"
                f"Remedy: run `python -m sdfgjit_fpga remove {name}`, then build or import it again"
            ) from None
        return manifest

    def find(self, recipe: str, tool: str | None) -> Path | None:
        """Return the folder of a recipe's bitstream, or None.

        Without a tool, it is the latest that any version built.
        """
        if not (found := self.names(name_of(recipe, tool) if tool else recipe)):
            return None
        name = max(found, key=lambda each: self.manifest(each).built)
        self.manifest(name, verify=True)
        return self.folder / name

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Hold a name against other threads and processes. The system unlocks when the holder dies."""
        for folder in self.folder.parent, self.folder, self._unfinished:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        with (self._unfinished / f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                report(f"waiting for another build of the bitstream {name}, in {self._unfinished}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would not do, if a child has been forked meanwhile.

    def workplace(self, name: str) -> Path:
        """Return an empty folder, in place of those that earlier attempts have left. The caller holds the turn."""
        for earlier in self._unfinished.glob(f"{name}-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._unfinished))

    def publish(self, manifest: Manifest, workplace: Path) -> Path:
        """Make a finished workplace an entry of the cache, and return its folder."""
        (workplace / MANIFEST).write_text(json.dumps(asdict(manifest), indent=2))
        for name in MANIFEST, *manifest.files:  # A power cut must not leave an entry without its contents.
            with (workplace / name).open("rb") as file:
                os.fsync(file.fileno())
        return workplace.rename(self.folder / manifest.name)

    def remove(self, name: str) -> None:
        with self.turn(name):
            workplace = self.workplace(name)
            (self.folder / name).rename(workplace / "removed")  # At once, unlike deleting it.
            shutil.rmtree(workplace)
