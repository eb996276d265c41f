"""Builds and loads shared libraries with the host's C++ compiler."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sdfgjit.errors import DeviceUnavailable

FIBERS = Path(__file__).with_name("fibers.h")
# For generated code: NumPy's arithmetic, and a quick build.
PROGRAM_OPTIONS = ("-O1", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno")
_OPTIONS = "-shared -fPIC -pipe -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics"
# Reading libstdc++ is most of a small link. An undefined function should fail here, and not when it is loaded.
_LIBRARIES = "-nodefaultlibs -Wl,-z,defs -lm -lc -lgcc" if sys.platform == "linux" else ""


class HostCompiler:
    """`user` is who needs it. `identity` changes with the compiler, and with the files in `ingredients`."""

    def __init__(self, user: str, ingredients: Sequence[Path], error: Callable[[str], Exception]) -> None:
        self._command, self._error = shlex.split(os.environ.get("CXX", "")) or ["c++"], error
        try:
            version = subprocess.run([*self._command, "--version"], capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError) as problem:
            raise DeviceUnavailable(
                f"{user} needs a C++ compiler, and `{shlex.join(self._command)}` does not run: {problem}\n"
                "Remedy: install g++ or clang++, or name one in the environment variable CXX"
            ) from None
        contents = [path.read_bytes() for path in (Path(__file__), FIBERS, *ingredients)]
        digest = hashlib.sha256(repr((self._command, version, contents)).encode())
        self.identity = f"{platform.machine()}-{digest.hexdigest()[:16]}"

    def build(self, what: str, text: str, options: Sequence[str], files: Mapping[str, str] | None = None) -> bytes:
        """`text` may include the `files`."""
        with tempfile.TemporaryDirectory() as folder:
            (included := Path(folder, "files")).mkdir()
            for name, content in (files or {}).items():
                (included / name).write_text(content, encoding="utf-8")
            source, output, log = (Path(folder, name) for name in ("input.cc", "output.so", "log"))
            source.write_text(text, encoding="utf-8")
            command = [*self._command, *_OPTIONS.split(), *options, "-iquote", str(included), str(source)]
            # Not a pipe, which a child that is forked meanwhile would hold open.
            with log.open("wb") as file:
                status = subprocess.call([*command, "-o", str(output), *_LIBRARIES.split()], stdout=file, stderr=file)
            if status:
                raise self._error(f"{self._command[0]} cannot compile {what}:\n{log.read_text(errors='replace')}")
            return output.read_bytes()


def load_library(binary: bytes) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernels.so")).write_bytes(binary)
        return ctypes.CDLL(str(path))
