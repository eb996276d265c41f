"""Takes the kernels through the check, each in a process of its own, and writes check.json and check.md."""

import sys
import tempfile
import time
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks import machine
from benchmarks.case import Case
from benchmarks.gpu.check import ARCHITECTURE, Checked, check_emulated
from benchmarks.gpu.pool import Pool
from benchmarks.isolation import JobError, Process
from benchmarks.markdown import section, table
from benchmarks.results import write_json
from sdfgjit_cuda.devices import nvrtc

_NOTE = (
    f"Compiled by NVRTC for {ARCHITECTURE}, and run on the emulator, not on a GPU. The counts are those of one call "
    "with NumPy's arrays. A launch that a graph records counts once. Registers are the most that any kernel uses."
)


def run_checks(cases: list[Case], suite: str, out: Path, jobs: int, timeout: float) -> bool:
    """Whether all have passed. Raises DeviceUnavailable without NVRTC."""
    versions = machine.versions(["numpy", "sdfgjit"]) | {"nvrtc": ".".join(map(str, nvrtc.version()))}
    header = {"suite": suite, "architecture": ARCHITECTURE, "versions": versions}
    found: dict[str, Checked] = {}
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="sdfgjit-check-") as scratch, closing(Pool[str](jobs)) as pool:
        for case in cases:
            log = out / "logs" / f"{case.name}.check.log"
            pool.add(case.name, partial(Process, partial(check_emulated, case), Path(scratch), timeout, log))
        for name, outcome in pool.drain():
            found[name] = Checked("failed", str(outcome)) if isinstance(outcome, JobError) else outcome
            progress = f"[{len(found)}/{len(cases)}, {time.monotonic() - started:.0f} s]"
            print(progress, ": ".join(filter(None, [name, found[name].status, found[name].reason])), file=sys.stderr)
            found = dict(sorted(found.items()))
            write_json(out / "check.json", header | {"kernels": {name: asdict(each) for name, each in found.items()}})
            (out / "check.md").write_text(_report(suite, found, len(cases)))
    print(f"\n{_report(suite, found, len(cases))}")
    return all(each.status == "ok" for each in found.values())


def _report(suite: str, found: dict[str, Checked], wanted: int) -> str:
    passed = sum(each.status == "ok" for each in found.values())
    header = ["kernel", "status", "kernels", "registers", "spilled bytes", "launches", "graph replays"]
    header += ["library calls", "uploads (bytes)", "downloads (bytes)", "callbacks"]
    rows = [[name, each.status, *_figures(each)] for name, each in found.items()]
    sizes = {name: ", ".join(f"{key}={n}" for key, n in each.parameters.items()) for name, each in found.items()}
    sections = [
        f"# {suite} kernels for CUDA, at small sizes\n\n**{passed} of {wanted} pass.** {_NOTE}\n",
        table(header, [row + ["-"] * (len(header) - len(row)) for row in rows]),
        section("Failures", "".join(f"- {name}: {each.reason}\n" for name, each in found.items() if each.reason)),
        section("Sizes", "".join(f"- {name}: {text}\n" for name, text in sizes.items() if text)),
    ]
    return "\n".join(filter(None, sections))


def _figures(checked: Checked) -> list[str]:
    if (traffic := checked.traffic) is None:
        return []
    code = checked.kernels, checked.registers, checked.spilled_bytes
    return [
        *(f"{count:,}" for count in (*code, traffic.launches, traffic.replays, traffic.library_calls)),
        f"{traffic.uploads:,} ({traffic.uploaded_bytes:,})",
        f"{traffic.downloads:,} ({traffic.downloaded_bytes:,})",
        ", ".join(dict.fromkeys(checked.callbacks)) or "-",
    ]
