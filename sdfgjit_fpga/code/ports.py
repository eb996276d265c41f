"""Gives a kernel's buffers their ports, bundles and banks.

No two processes of a region may share a bundle, so an array that several of them use has a port for each.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.data import Data
from sdfgjit_fpga.design import Port

# A port is an array's name and a number.
Key = tuple[str, int]


def assign(
    buffers: Sequence[str],
    together: Iterable[Sequence[Key]],
    data: Mapping[str, Data],
    bank_count: int,
    name: Callable[[Key], str],
) -> list[Port]:
    """`together` has the ports of each region."""
    rivals: dict[Key, set[Key]] = {(buffer, 0): set() for buffer in buffers}
    for group in together:
        for key in group:
            rivals.setdefault(key, set()).update(group)
    bundles: dict[Key, tuple[int, int]] = {}
    for key in sorted(rivals, key=lambda key: (buffers.index(key[0]), key[1])):
        bank = _bank(key[0], data, buffers.index(key[0]) % bank_count, bank_count)
        taken = {bundle for other, bundle in bundles.items() if other in rivals[key] or other[0] == key[0]}
        bundles[key] = next((bank, number) for number in count() if (bank, number) not in taken)
    numbers = list(dict.fromkeys(bundles.values()))
    return [Port(name(key), f"gmem{numbers.index(x)}", buffers.index(key[0]), x[0]) for key, x in bundles.items()]


def _bank(name: str, data: Mapping[str, Data], default: int, bank_count: int) -> int:
    bank = dict(data[name].location if name in data else ()).get("bank", default)
    if not isinstance(bank, int) or not 0 <= bank < bank_count:
        raise UnsupportedError(f"an array in bank {bank!r} of {bank_count}", "list more of them in the option `banks`")
    return bank
