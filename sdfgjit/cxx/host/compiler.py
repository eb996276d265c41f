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
# The options for generated code. They keep NumPy's arithmetic, and the build quick.
PROGRAM_OPTIONS = ("-O1", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno")
_OPTIONS = "-shared -fPIC -pipe -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics"
# Reading libstdc++ is most of a small link. An undefined function should fail here, and not when it is loaded.
_LIBRARIES = "-nodefaultlibs -Wl,-z,defs -lm -lc -lgcc" if sys.platform == "linux" else ""


class HostCompiler:
    """The C++ compiler in `$CXX`, or `c++`.

    `user` names what needs it, for the message if it is missing. `error` makes the exception for a failed build.
    `identity` is a cache key, which changes with the compiler and with the files in `ingredients`.
    """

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
        """Return a shared library built from `text`, which may include the `files`. `what` names it in errors."""
        with tempfile.TemporaryDirectory() as folder:
            included = Path(folder, "files")
            included.mkdir()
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
    """Load a shared library from its bytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        path.write_bytes(binary)
        return ctypes.CDLL(str(path))
