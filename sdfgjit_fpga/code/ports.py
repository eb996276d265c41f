"""Gives a kernel's buffers their ports, bundles and banks.

No two processes of a region may share a bundle, so an array that several of them use has a port for each.
"""

from collections.abc import Callable, Mapping
from itertools import count

from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.data import Data
from sdfgjit_fpga.design import Port

# A port is known by its array's name, and by its number among that array's ports.
Key = tuple[str, int]


def assign(
    buffers: list[str], regions: list[list[Key]], data: Mapping[str, Data], bank_count: int, name: Callable[[Key], str]
) -> list[Port]:
    """Return the ports of all the buffers. `regions` has the keys of each region's ports, and `name` names a key.

    The buffers are dealt out to the banks in turn. Each port gets its bank's first bundle that no other port of its
    regions, or of its buffer, has.
    """
    rivals: dict[Key, set[Key]] = {(buffer, 0): set() for buffer in buffers}
    for keys in regions:
        for key in keys:
            rivals.setdefault(key, set()).update(keys)
    bundles: dict[Key, tuple[int, int]] = {}  # Each is a bank, and a number within that.
    numbers: dict[tuple[int, int], int] = {}  # Each bundle's number in the kernel.
    found = []
    for position, buffer in enumerate(buffers):
        bank = _bank(buffer, data, position % bank_count, bank_count)
        for key in sorted(key for key in rivals if key[0] == buffer):
            taken = {bundle for other, bundle in bundles.items() if other in rivals[key] or other[0] == buffer}
            bundles[key] = next((bank, number) for number in count() if (bank, number) not in taken)
            found.append(Port(name(key), f"gmem{numbers.setdefault(bundles[key], len(numbers))}", position, bank))
    return found


def _bank(name: str, data: Mapping[str, Data], default: int, bank_count: int) -> int:
    """Return the position of the bank that the user has chosen for an array, or else the default."""
    bank = dict(data[name].location if name in data else ()).get("bank", default)
    if not isinstance(bank, int) or not 0 <= bank < bank_count:
        raise UnsupportedError(f"an array in bank {bank!r} of {bank_count}", "list more of them in the option `banks`")
    return bank
