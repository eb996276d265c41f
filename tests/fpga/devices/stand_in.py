"""Stands in for v++ and emconfigutil: it checks a command line and its inputs, and synthesizes nothing.

STAND_IN_FAULT makes the link "fail", "hang" until the file `go` appears beside the tool, or the package "forget".
"""

import argparse
import json
import os
import re
import sys
import time
from pathlib import Path

from xclbin import xclbin

FAULT = os.environ.get("STAND_IN_FAULT")


def synthesize(options):
    (source,) = options.inputs
    assert re.fullmatch(rf"\d+:{options.k}", getattr(options, "hls.clock"))
    text = re.sub(r"//.*", "", source.read_text())
    parameters = re.search(rf"\bvoid\s+{options.k}\s*\(([^)]*)\)", text)[1]
    while "<" in parameters:
        parameters = re.sub(r"<[^<>]*>", "", parameters)
    arguments = [(name, kind.strip()) for kind, name in re.findall(r"([^,]*[\s*])(\w+)\s*(?:,|$)", parameters)]
    options.o.write_text(json.dumps({options.k: arguments}))


def link(options, folder):
    print("Starting logic placement", flush=True)
    if FAULT == "fail":
        sys.exit("ERROR: [VPL 30-487] the design does not fit")
    if FAULT == "hang":
        (folder / "pid").write_text(str(os.getpid()))
        (folder / "pid").rename(folder / "linking")
        deadline = time.monotonic() + 60
        while not (folder / "go").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
    kernels = {name: each for path in options.inputs for name, each in json.loads(path.read_text()).items()}
    banks = dict(re.findall(r"^sp=([\w.]+):(.+)$", options.config.read_text(), re.MULTILINE))
    ports = {f"{kernel}_1.{name}" for kernel, arguments in kernels.items() for name, kind in arguments if "*" in kind}
    assert banks.keys() == ports, f"the ports are {ports}"
    options.o.write_bytes(xclbin(options.platform, kernels, banks))


def main(tool, *arguments):
    folder = Path(tool).parent
    if arguments == ("--version",):
        version = os.environ.get("STAND_IN_VERSION", "2025.1")
        print(f"****** v++ v{version} (64-bit)\n  **** SW Build 1 on today\n  **** Start of session at: {time.time()}")
        return
    with (folder / "calls").open("a") as calls:
        print(json.dumps([Path(tool).name, *arguments]), file=calls)
    parser = argparse.ArgumentParser(tool, allow_abbrev=False)
    parser.add_argument("--platform", required=True)
    if Path(tool).name == "emconfigutil":
        parser.add_argument("--od", type=Path, required=True)
        options = parser.parse_args(arguments)
        (options.od / "emconfig.json").write_text(json.dumps({"Platform": options.platform}))
        return
    actions = parser.add_mutually_exclusive_group(required=True)
    for action in "clp":
        actions.add_argument(f"-{action}", action="store_true")
    parser.add_argument("-t", choices=["hw", "hw_emu"], required=True)
    for name in "-o", "-I", "--config", "--temp_dir", "--log_dir", "--report_dir", "--package.out_dir":
        parser.add_argument(name, type=Path)
    for name in "-k", "--hls.clock":
        parser.add_argument(name)
    parser.add_argument("inputs", nargs="+", type=Path)
    options = parser.parse_args(arguments)
    if options.c:
        synthesize(options)
    elif options.l:
        link(options, folder)
    elif FAULT != "forget":
        options.o.write_bytes(options.inputs[0].read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
