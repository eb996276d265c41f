"""What code generation needs to know about the processor, and how many threads and how much memory may be used."""

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import llvmlite.binding as llvm

# By level, for systems that do not say.
_TYPICAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10, 3: 8 << 20}
_LOCAL_RANK_COUNTS = "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"
_CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Machine:
    """A processor as LLVM names it. `vector_bits` is its widest register; cache sizes are of one data cache each."""

    triple: str
    cpu: str
    features: str
    vector_bits: int
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int


@cache
def host() -> Machine:
    """Return the machine that this process runs on."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them everywhere; the CPU's name then implies them.
        features = ""
    enabled = features.split(",")
    vector_bits = 512 if "+avx512f" in enabled else 256 if "+avx" in enabled else 128
    caches = _TYPICAL_CACHE_BYTES | (_darwin_caches() if sys.platform == "darwin" else _linux_caches())
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), features, vector_bits, caches[1], caches[2], caches[3]
    )


def default_threads() -> int:
    """Return SDFGJIT_NUM_THREADS, else OMP_NUM_THREADS, else this process's share of the CPUs that it may use."""
    if setting := os.environ.get("SDFGJIT_NUM_THREADS"):
        if threads := _positive_integer(setting):
            return threads
        raise ValueError(f"SDFGJIT_NUM_THREADS must be a positive integer, not {setting!r}")
    # OpenMP allows one number per level of nesting. A bad value is not ours to complain about.
    if threads := _positive_integer(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]):
        return threads
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup_cpus(*_CGROUPS)
    if (ranks := ranks_on_node()) > 1:
        # The launcher may have bound this rank to its share already, so what is divided is the node's CPUs.
        quota = max(min(_node_cpus(), quota or sys.maxsize) // ranks, 1)
    return min(cpus, quota or cpus)


def memory_bytes() -> int:
    """Return the memory that this process may use: the machine's, or less if a control group says so."""
    files = "memory.max", "memory.high", "memory.limit_in_bytes"
    limits = (_positive_integer(_read(group / name)) for group in _cgroups("memory", *_CGROUPS) for name in files)
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *filter(None, limits)])


def ranks_on_node() -> int:
    """Return how many processes of a parallel job share this node, as its launcher says."""
    for name in _LOCAL_RANK_COUNTS:
        # Slurm lists the nodes' counts, as in "4(x2),3", with the largest first.
        if ranks := _positive_integer(re.split(r"[(,]", os.environ.get(name, ""))[0]):
            return ranks
    return 1


def _node_cpus() -> int:
    """Return the number of the node's CPUs. In a container, the first process has all that there are."""
    with suppress(AttributeError, OSError):
        return max(len(os.sched_getaffinity(process)) for process in (0, 1))
    return os.cpu_count() or 1


def _positive_integer(text: str) -> int | None:
    return int(text) or None if text.strip().isdecimal() else None


def _read(path: Path) -> str:
    """Return the text of a system file, which is empty if there is no such file."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


@cache
def _cgroup_cpus(membership: Path, mount: Path) -> int | None:
    """Return the tightest CPU quota, rounded up, on this process's control groups and their ancestors."""
    quotas = []
    for group in _cgroups("cpu", membership, mount):
        setting = _read(group / "cpu.max") or " ".join(_read(group / f"cpu.cfs_{x}_us") for x in ("quota", "period"))
        quota, _, period = setting.partition(" ")
        if _positive_integer(quota) and _positive_integer(period):
            quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _cgroups(controller: str, membership: Path, mount: Path) -> Iterator[Path]:
    """Yield the folders of this process's control groups, and of their ancestors, that may limit one resource."""
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        if not controllers or controller in controllers.split(","):  # Version 2 has one tree for all of them.
            root = mount / controller if controllers else mount
            yield from (root / level for level in (group, *group.parents))


def _linux_caches() -> dict[int, int]:
    """Return the bytes of the first CPU's data caches, by level."""
    sizes = {}
    for entry in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        if _read(entry / "type") != "Instruction":
            with suppress(ValueError):
                sizes[int(_read(entry / "level"))] = int(_read(entry / "size").removesuffix("K")) << 10
    return {level: size for level, size in sizes.items() if size}


def _darwin_caches() -> dict[int, int]:
    """Return the bytes of the data caches, by level."""
    sysctl = ctypes.CDLL(None).sysctlbyname
    sizes = {}
    for level, name in enumerate((b"hw.l1dcachesize", b"hw.l2cachesize", b"hw.l3cachesize"), start=1):
        size = ctypes.c_int64()
        length = ctypes.c_size_t(ctypes.sizeof(size))
        if sysctl(name, ctypes.byref(size), ctypes.byref(length), None, ctypes.c_size_t(0)) == 0 and size.value:
            sizes[level] = size.value
    return sizes
