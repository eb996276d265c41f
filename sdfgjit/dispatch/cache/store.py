"""A folder of checksummed entries, private to the user and bounded in size. Any fault in it is only a miss."""

from __future__ import annotations

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MOST_BYTES = 512 << 20
LONGEST_WAIT_SECONDS = 120
# Eviction lists the whole folder, so it runs only about this often while the store fills up once.
_EVICTIONS_PER_FILL = 64
# A folder that can be neither read nor made.
NOWHERE = Path(os.devnull, "sdfgjit")
# Files that are still being written have it too, so that those of a killed process are evicted in their turn.
_SUFFIX = ".sdfgjit"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Store:
    """A folder of entries, each of which is some bytes under a key. Several processes may share it."""

    folder: Path
    most_bytes: int = MOST_BYTES

    @staticmethod
    def default() -> Store:
        """Return the store in `SDFGJIT_CACHE_DIR`, or else in the platform's cache folder."""
        try:
            if chosen := os.environ.get("SDFGJIT_CACHE_DIR"):
                return Store(Path(chosen).expanduser())
            import platformdirs

            folder = platformdirs.user_cache_path("sdfgjit")
        except (RuntimeError, KeyError):  # The user has no home folder.
            return Store(NOWHERE)
        return Store(folder if folder.is_absolute() else NOWHERE)

    @staticmethod
    def is_trusted(status: os.stat_result) -> bool:
        """Return whether no other user could have written a file. An entry is code, so otherwise it is never run."""
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022

    def read(self, key: str) -> bytes | None:
        """Return an entry and mark it as used, or return None if it is missing, damaged or not to be trusted."""
        try:
            with self._path(key).open("rb") as file:
                stored = file.read() if self.is_trusted(os.fstat(file.fileno())) else b""
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, content):
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        return content

    def write(self, key: str, content: bytes) -> None:
        """Add an entry atomically, and now and then evict old ones if the store has grown too large."""
        checksum = _checksum(key, content)
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(_SUFFIX, "partial-", self.folder)
            try:
                with open(descriptor, "wb") as file:
                    file.write(checksum + content)
                os.replace(partial, self._path(key))
            finally:
                Path(partial).unlink(missing_ok=True)
            # The entry's checksum serves as the lot, since a count would have to be shared among processes.
            lot = int.from_bytes(checksum) % self.most_bytes
            if lot < _EVICTIONS_PER_FILL * (len(checksum) + len(content)):
                self._evict()

    def get(self, key: str, make: Callable[[], bytes]) -> bytes:
        """Return an entry, which is made if it is missing."""
        if (content := self.read(key)) is None:
            with self._turn(key):
                if (content := self.read(key)) is None:
                    content = make()
                    self.write(key, content)
        return content

    @contextmanager
    def _turn(self, key: str) -> Iterator[None]:
        """Wait while another process makes this entry, so that the ranks of a job compile it once.

        The holder waits for nobody, and the system unlocks when it dies. One that is stopped is given up on.
        """
        with ExitStack() as held:
            with suppress(OSError):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                path = self._path(f"lock-{key}")
                lock = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
                held.callback(os.close, lock)
                deadline = time.monotonic() + LONGEST_WAIT_SECONDS
                while not _try_lock(lock) and time.monotonic() < deadline:
                    time.sleep(0.01)
                held.callback(_remove, path)  # Those who still wait on it will find the entry.
            yield

    def sizes(self) -> dict[str, int]:
        """Return the bytes of each file, from the one last used to the oldest."""
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.folder) as entries:
            for entry in entries:
                if entry.name.endswith(_SUFFIX):
                    try:
                        status = entry.stat()
                    except FileNotFoundError:  # Another process has evicted it.
                        continue
                    found.append((-status.st_mtime_ns, entry.path, status.st_size))
        return {path: size for _, path, size in sorted(found)}

    def clear(self) -> None:
        for path in self.sizes():
            Path(path).unlink(missing_ok=True)

    def _evict(self) -> None:
        total = 0
        for path, size in self.sizes().items():
            total += size
            if total > self.most_bytes:
                Path(path).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
