"""Finds a design's bitstream, or builds it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga.design import Design
from sdfgjit_fpga.devices import project, vitis
from sdfgjit_fpga.devices.bitstreams import Bitstreams, Manifest, checksum, digest, name_of, products
from sdfgjit_fpga.devices.errors import BuildError
from sdfgjit_fpga.devices.modes import HOW_TO_SIMULATE, NO_VITIS
from sdfgjit_fpga.settings import Settings


def bitstream(design: Design, settings: Settings, mode: str) -> Path:
    """Return the folder of a design's bitstream in the cache, after building it if it is missing."""
    cache, platform, tool = Bitstreams(), project.platform_of(settings), vitis.version()
    commands = {step.title: step.command(platform, mode) for step in project.steps(design, settings, mode)}
    # The commands hold the platform, the mode and the flags.
    recipe = digest([project.inputs(design, settings), list(commands.values())])
    if found := cache.find(recipe, tool):
        return found
    if tool is None:
        raise DeviceUnavailable(
            f"{cache.folder} has no bitstream {recipe} (mode {mode}, platform {platform}), and {NO_VITIS}\n"
            f"Remedy: install Vitis, bring the bitstream with `python -m sdfgjit_fpga import`, or {HOW_TO_SIMULATE}"
        )
    name = name_of(recipe, tool)
    with cache.turn(name):
        if found := cache.find(recipe, tool):
            return found
        folder, files = cache.workplace(name), project.project_files(design, settings)
        _build(folder, files, commands, mode)
        checksums = {each: checksum(folder / each) for each in [*files, *sorted(products(mode))]}
        kernels, now = " ".join(each.name for each in design.kernels), datetime.now(UTC).isoformat(timespec="seconds")
        found = cache.publish(Manifest(recipe, tool, platform, mode, kernels, now, checksums), folder)
    vitis.report(f"the bitstream and its logs are in {found}")
    return found


def _build(folder: Path, files: dict[str, str], commands: dict[str, list[str]], mode: str) -> None:
    """Write a project to a folder and run its commands. Raises BuildError unless they make all the products."""
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / project.SCRATCH).mkdir()
    try:
        vitis.run(commands, folder)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"The build has been stopped. The log is {folder / vitis.LOG}")
        raise
    for name in products(mode):
        if not (folder / name).is_file() or not (folder / name).stat().st_size:
            raise BuildError(f"Vitis has ended without writing {name}\nThe log is {folder / vitis.LOG}")
    shutil.rmtree(folder / project.SCRATCH)
