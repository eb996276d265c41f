"""Notebooks, run by a real IPython kernel."""

import json
import os
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient

import sdfgjit

ROOT = Path(sdfgjit.__file__).parent.parent
TOUR = ROOT / "examples" / "tour.ipynb"
STRICT = "@sdfgjit.jit(strict=True)\n"
MODEL = "%%writefile model.py\nimport sdfgjit\n"
# The cells of each case, the last of which prints what is expected.
CASES = {
    "helper in another cell": (
        ["def half(x):\n    return x / 2", f"{STRICT}def f(x):\n    return half(x)", "print(f(3))"],
        "1.5",
    ),
    "redefined helper": (["def half(x):\n    return x // 2", "print(f(3))"], "1"),
    "redefined function": ([f"{STRICT}def f(x):\n    return -x", "print(f(3))"], "-3"),
    "import in the cell": (
        [f"if True:\n    import math\n{STRICT}def f(x):\n    return math.sqrt(x)\nprint(f(4))"],
        "2.0",
    ),
    "magic and shell lines": (
        [f"%precision 3\nwhere = !echo here\n{STRICT}def f(x):\n    return x % 3\n!true\nprint(f(5))"],
        "2",
    ),
    "pasted with prompts": ([f">>> {STRICT}... def f(x):\n...     return x + 9\n>>> print(f(1))"], "10"),
    "top-level await": (
        [f"import asyncio\nawait asyncio.sleep(0)\n{STRICT}def f(x):\n    return x + 1\nprint(f(1))"],
        "2",
    ),
    "%%time": ([f"%%time\n%precision 3\n{STRICT}def f(x):\n    return x + 2\nf(1)", "print(f(1.0))"], "3.0"),
    "%time": (["%time f = sdfgjit.jit(lambda x: x + 3, strict=True)", "print(f(1))"], "4"),
    "%%timeit": ([f"%%timeit -q -n1 -r1\n{STRICT}def f(x):\n    return x + 4\nprint(f(1))"], "5"),
    "%%capture": ([f"%%capture\n{STRICT}def f(x):\n    return x + 5", "print(f(1))"], "6"),
    "%%prun": ([f"%%prun -q\n{STRICT}def f(x):\n    return x + 6", "print(f(1))"], "7"),
    "drawing": (
        [
            "shown = get_ipython().display_formatter.format(sdfgjit.jit(lambda x: x + 1).to_sdfg(1.0))",
            "print(*sorted(shown[0]))",
        ],
        "image/svg+xml text/plain",
    ),
    "autoreload": (
        [
            "%load_ext autoreload\n%autoreload 2",
            f"{MODEL}def rate():\n    return 2\n{STRICT}def grow(x):\n    return x * rate()",
            "import os\nos.utime('model.py', (1, 1))\nfrom model import grow\nfirst = grow(5)",
            f"{MODEL}\ndef rate():\n    return 3\n{STRICT}def grow(x):\n    return x * rate()",
            "second = grow(5)\nos.utime('model.py', (2, 2))",
            f"{MODEL}\ndef rate():\n    return 3\n{STRICT}def grow(x):\n    return x - rate()",
            "third = grow(5)\nos.utime('model.py', (3, 3))",
            f"{MODEL}K = 4\n{STRICT}def grow(x, y=1):\n    return x * K + y",
            "print(first, second, third, grow(5))",
        ],
        "10 15 2 21",
    ),
    "cloudpickle to another process": (
        [
            "def base(n):\n    return n + 100",
            f"{STRICT}def f(n, depth=2):\n    return base(n) if depth == 0 else f(n, depth - 1) * 2",
            "import cloudpickle, subprocess, sys\n"
            "worker = 'import pickle, sys; print(pickle.load(sys.stdin.buffer)(1))'\n"
            "print(subprocess.check_output([sys.executable, '-c', worker], input=cloudpickle.dumps(f)).decode())",
        ],
        "404",
    ),
}


def execute(notebook):
    # A short path, since that of a socket is limited.
    with tempfile.TemporaryDirectory() as folder:
        spec = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], "language": "python"}
        (kernel := Path(folder, "kernels", "tested")).mkdir(parents=True)
        (kernel / "kernel.json").write_text(json.dumps(spec), encoding="utf-8")
        manager = KernelManager(kernel_name="tested", transport="ipc", ip=f"{folder}/socket")
        manager.kernel_spec_manager.kernel_dirs = [str(kernel.parent)]
        client = NotebookClient(notebook, manager, timeout=120, allow_errors=True)
        environment = os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": folder}
        return client.execute(cwd=folder, env=environment, cleanup_kc=True).cells


def printed(cell):
    return "".join(output.get("text") or output.get("evalue", "") for output in cell.outputs).strip()


@pytest.fixture(scope="module")
def last_cells():
    notebook, ends = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("import sdfgjit")]), {}
    for name, (cells, _) in CASES.items():
        notebook.cells += map(nbformat.v4.new_code_cell, cells)
        ends[name] = len(notebook.cells) - 1
    cells = execute(notebook)
    return {name: cells[end] for name, end in ends.items()}


def test_cells_compile(last_cells):
    assert {name: printed(cell) for name, cell in last_cells.items()} == {name: case[1] for name, case in CASES.items()}


def test_the_tour_is_stored_bare_and_compiles_its_functions():
    notebook = nbformat.read(TOUR, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    notebook.cells.append(
        nbformat.v4.new_code_cell("print([bool(f.signatures) for f in (diffuse, escape_times, spread)])")
    )
    cells = [cell for cell in execute(notebook) if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    assert "".join(map(printed, cells)).count("same as NumPy: True") == 3
    assert printed(cells[-1]) == "[True, True, True]"
