"""Small hand-written designs, for testing devices without the compiler."""

from pathlib import Path

import numpy as np

import sdfgjit_fpga
from sdfgjit_fpga.design import Buffer, Design, Number, Port, Signature

DATAFLOW = (Path(sdfgjit_fpga.__file__).parent / "include" / "dataflow.h").read_text()
PRELUDE = """#include "dataflow.h"
template <class T, int N> struct Pack { T lanes[N]; };
typedef Pack<double, 2> Word;
typedef hls::stream<Word> Words;
static void reader(const Word* from, long n, Words& to) {
    for (long i = 0; i < n; ++i) to.write(SJ_WORD(from, i, false));
}
static void writer(Words& from, long n, Word* to) {
    for (long i = 0; i < n; ++i) SJ_WORD(to, i, true) = from.read();
}
"""
COPY = """
SJ_STREAM(words, 3, Pack<double, 2>);
SJ_PROCESS(reader, x, n, words);
SJ_PROCESS(writer, words, n, y);
SJ_JOIN();
"""
PORTS = Port("x", "gmem0", 0, 0), Port("y", "gmem1", 1, 0)
_NUMBERS = {"n": ("long", "i8"), "u": ("unsigned long", "u8"), "f": ("float", "f4"), "d": ("double", "f8")}


def design(body=COPY, processes="", numbers="n", ports=PORTS, name="top"):
    parameters = [f"Word* {port.name}" for port in ports] + [f"{_NUMBERS[each][0]} {each}" for each in numbers]
    source = f'{PRELUDE}{processes}\nextern "C" void {name}({", ".join(parameters)}) {{{body}}}\n'
    signature = Signature(name, ports, tuple(Number(each, np.dtype(_NUMBERS[each][1])) for each in numbers))
    return Design({f"{name}.cpp": source, "dataflow.h": DATAFLOW}, (signature,))


def launch(loaded, x, *numbers, kernel=0):
    """What the kernel leaves in `y`."""
    y = np.zeros_like(x)
    given = Buffer(x.nbytes, fill=lambda memory: np.copyto(memory, x.view(np.uint8)))
    loaded.run(kernel, [given, Buffer(y.nbytes, drain=lambda memory: np.copyto(y.view(np.uint8), memory))], numbers)
    return y
