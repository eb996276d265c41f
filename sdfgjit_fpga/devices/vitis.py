"""Runs the Vitis tools."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_fpga.devices.errors import BuildError

LOG = "build.log"
SECONDS_BETWEEN_REPORTS = 60.0


def is_installed() -> bool:
    return shutil.which("v++") is not None


def version() -> str | None:
    """Return the version and build of `v++`, or None if it is not on the PATH."""
    path = shutil.which("v++")
    return path and _version(path, Path(path).stat().st_mtime_ns)


@cache
def _version(path: str, _modified: int) -> str:
    try:
        text = subprocess.run([path, "--version"], capture_output=True, check=True, text=True, errors="replace").stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise DeviceUnavailable(f"`{path} --version` fails: {error}") from None
    # Not the whole banner, which may have the time of day.
    if not (parts := re.findall(r"(?<=v\+\+ )v\d\S*|(?<=SW )Build \d+", text)):
        raise DeviceUnavailable(f"`{path} --version` gives no version:\n{text}")
    return " ".join(parts)


def report(text: str) -> None:
    print(f"sdfgjit: {text}", file=sys.stderr, flush=True)


def run(commands: Mapping[str, list[str]], folder: Path) -> None:
    """Run the commands in order, and show progress under their titles. Raises BuildError."""
    log, start = folder / LOG, time.monotonic()
    report(f"building a bitstream, which can take hours; the log is {log}")
    with log.open("ab", buffering=0) as file, _process_group() as group:
        for number, (title, command) in enumerate(commands.items(), 1):
            heading = f"[{number}/{len(commands)}] {title}"
            report(heading)
            file.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
            try:
                tool = subprocess.Popen(
                    command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, process_group=group
                )
            except OSError as error:
                raise BuildError(f"{command[0]} does not start: {error}\nThe log is {log}") from None
            while not _has_ended(tool):
                report(f"{heading}, after {timedelta(seconds=int(time.monotonic() - start))}: {_lines(log)[-1]}")
            if tool.returncode:
                lines = [line for line in _lines(log) if line.startswith("ERROR")][:10] or _lines(log)[-10:]
                summary = f"{command[0]} failed with status {tool.returncode} while {title}:"
                raise BuildError("\n  ".join([summary, *lines]) + f"\nThe log is {log}")


@contextmanager
def _process_group() -> Iterator[int]:
    """Give a process group whose members end with the block, or with this process, even if that is killed.

    Otherwise Vivado would go on for hours.
    """
    leader = subprocess.Popen(["/bin/sh", "-c", "read _; kill 0"], stdin=subprocess.PIPE, process_group=0)
    try:
        yield leader.pid
    finally:
        leader.communicate(b"\n")


def _has_ended(tool: subprocess.Popen[bytes]) -> bool:
    try:
        tool.wait(SECONDS_BETWEEN_REPORTS)
    except subprocess.TimeoutExpired:
        return False
    return True


def _lines(log: Path) -> list[str]:
    return log.read_text(errors="replace").strip().splitlines()
