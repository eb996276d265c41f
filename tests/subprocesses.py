"""Runs a script in a process of its own, for what may crash or has to be a process's first."""

import subprocess
import sys
import textwrap


def run_script(folder, text, *arguments, env=None):
    """What it prints. It must exit with 0, and print no errors."""
    (path := folder / "script.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-W", "ignore::DeprecationWarning", path, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()
