"""Carries bitstreams between machines, in a ZIP file with a folder for each."""

import os
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from sdfgjit_fpga.devices.bitstreams import MANIFEST, Bitstreams, Manifest
from sdfgjit_fpga.devices.errors import CacheError

_MOST_MANIFEST_BYTES = 1 << 20
_MOST_BYTES = 8 << 30


def export_archive(cache: Bitstreams, names: Sequence[str], path: Path) -> None:
    """Write the named bitstreams to an archive, which appears whole or not at all."""
    manifests = [cache.manifest(name, verify=True) for name in dict.fromkeys(names)]
    if not manifests:
        raise CacheError(f"there are no bitstreams in {cache.folder}")
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with ZipFile(partial, "x", ZIP_DEFLATED, strict_timestamps=False) as archive:
            for manifest in manifests:
                for name in MANIFEST, *manifest.files:
                    archive.write(cache.folder / manifest.name / name, f"{manifest.name}/{name}")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def import_archive(cache: Bitstreams, path: Path) -> dict[str, bool]:
    """Add an archive's bitstreams to the cache, and return whether each was new.

    Paths come from checked manifests, and never from the archive's own names.
    """
    try:
        with ZipFile(path) as archive:
            return {manifest.name: _unpack(cache, archive, manifest) for manifest in _manifests(archive)}
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise CacheError(f"{path} is damaged, or not an archive of bitstreams: {error}") from None


def _manifests(archive: ZipFile) -> list[Manifest]:
    """Return an archive's manifests. Raises ValueError unless they list exactly its files."""
    members = archive.infolist()
    if any(not 0 <= each.header_offset < archive.start_dir for each in members):
        raise ValueError("its directory points outside it")
    if any(each.flag_bits & 1 or each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in members):
        raise ValueError("it is encrypted, or compressed in an unknown way")
    found = []
    for member in members:
        if member.filename.endswith(f"/{MANIFEST}"):
            with archive.open(member) as file:
                found.append(Manifest.parse(file.read(_MOST_MANIFEST_BYTES)))
    if not found:
        raise ValueError("it has no manifest")
    expected = [f"{manifest.name}/{name}" for manifest in found for name in (MANIFEST, *manifest.files)]
    if sorted(expected) != sorted(archive.namelist()):
        raise ValueError("its files are not those that the manifests list")
    return found


def _unpack(cache: Bitstreams, archive: ZipFile, manifest: Manifest) -> bool:
    """Add one bitstream to the cache, and return whether it was new."""
    with cache.turn(manifest.name):
        if cache.find(manifest.recipe, manifest.tool):
            return False
        members = {name: archive.getinfo(f"{manifest.name}/{name}") for name in manifest.files}
        if (size := sum(member.file_size for member in members.values())) > _MOST_BYTES:
            raise ValueError(f"{manifest.name} claims to have {size} bytes")
        folder = cache.workplace(manifest.name)
        try:
            for name, member in members.items():
                with archive.open(member) as source, (folder / name).open("xb") as target:
                    shutil.copyfileobj(source, target)
            manifest.check(folder)
            cache.publish(manifest, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    return True
