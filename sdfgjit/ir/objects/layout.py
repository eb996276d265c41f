"""Where this interpreter keeps the fields of its objects. Each offset is checked on samples before its use."""

import ctypes
import sys
from collections import defaultdict, deque
from functools import cache
from typing import Any, NamedTuple

WORD = 8
# In bytes from the start of an object. The size is also that of a dict, a deque and a string.
SIZE, SET_SIZE, LIST_ITEMS, LIST_ROOM = 16, 24, 24, 32
TUPLE_ITEMS, FACTORY = tuple.__basicsize__, dict.__basicsize__
POSITION, ITERATED = 16, 24
_VERSION_TAG, _MANAGED_DICT = 384, -24
_DICT_KEYS, _DICT_VALUES = 32, 40
_KEYS_INDEX_BYTES, _KEYS_COUNT, _KEYS_INDICES = 9, 24, 32
_MANAGES_DICT, _INLINES_VALUES = 1 << 4, 1 << 2
_NEEDED = "_PyInterpreterState_GetEvalFrameFunc", "_PyInterpreterState_SetEvalFrameFunc"
_VERSION = sys.version_info[:2]
# The first version with the present layout of integers and of attributes.
GENERATION = "3.13" if _VERSION >= (3, 13) else f"3.{_VERSION[1]}"


class ClassRecord(ctypes.Structure):
    """Where the instances of a class keep one attribute. It holds for as long as the class has this version tag."""

    _fields_ = (
        ("version", ctypes.c_int64),
        ("keys", ctypes.c_int64),  # The names that the instances share, or 0 if the place is in the object itself.
        ("place", ctypes.c_int64),  # In bytes, or -1 if it has to be looked up. For a result, the number of names.
        ("dict", ctypes.c_int64),  # The offset of the instance's dict, or 0.
    )


CLASS_RECORDS = 32


class SharedKeys(NamedTuple):
    """The names of the attributes that the instances of a class have had. Their values are in the same order."""

    address: int
    names: list[str]


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def _field(owner: object, offset: int) -> int:
    return word_at(id(owner) + offset)


def version_of(kind: type) -> int:
    """A number that no other class has, and that changes with any attribute of the class. It may be 0, for none."""
    return ctypes.c_uint32.from_address(id(kind) + _VERSION_TAG).value


def dict_offset(kind: type) -> int | None:
    """Where an instance points to its dict: 0 if it has none, and None if that is not known."""
    if kind.__flags__ & _MANAGES_DICT:
        return _MANAGED_DICT
    return kind.__dictoffset__ if kind.__dictoffset__ >= 0 else None


def slot_offset(descriptor: Any) -> int:
    """The offset of the attribute that one of a class's `__slots__` stands for."""
    definition = _field(descriptor, 5 * WORD)
    return word_at(definition + 2 * WORD)


def shared_keys(kind: type) -> SharedKeys | None:
    """The shared names of a class whose instances keep their attributes as a plain row of values."""
    needed = _MANAGES_DICT | (_INLINES_VALUES if _VERSION >= (3, 13) else 0)
    is_plain = kind.__flags__ & needed == needed and (_VERSION < (3, 13) or kind.__basicsize__ == 2 * WORD)
    if not is_plain or not (keys := _field(kind, _keys_offset())):
        return None
    entries = keys + _KEYS_INDICES + (1 << ctypes.c_uint8.from_address(keys + _KEYS_INDEX_BYTES).value)
    addresses = range(entries, entries + 2 * WORD * word_at(keys + _KEYS_COUNT), 2 * WORD)
    return SharedKeys(keys, [ctypes.cast(word_at(each), ctypes.py_object).value for each in addresses])


def _sample() -> Any:
    """An instance of a new class, with the attributes `first` and `second`."""
    sample: Any = type("Sample", (), {})()
    sample.first, sample.second = [], []
    return sample


@cache
def _keys_offset() -> int:
    """Where a class points to the names that its instances share, or 0."""
    sample = _sample()
    keys = _field(vars(sample), _DICT_KEYS)
    return next((k for k in range(0, type.__basicsize__, WORD) if _field(type(sample), k) == keys), 0)


@cache
def is_known() -> bool:
    """Whether the interpreter's objects are laid out as this module and the code generator say."""
    is_standard = object.__basicsize__ == 2 * WORD and "t" not in getattr(sys, "abiflags", "")
    if not (is_standard and _VERSION <= (3, 14) and all(hasattr(ctypes.pythonapi, name) for name in _NEEDED)):
        return False
    return _has_known_containers() and _has_known_iterators() and _has_known_integers() and _has_known_instances()


def _has_known_containers() -> bool:
    items = [1.5, 2.5, 3.5]
    room = (items.__sizeof__() - list.__basicsize__) // WORD
    sized = items, tuple(items), dict.fromkeys(items), deque(items), "abc", b"abc"
    row, members, groups = sized[1], set(items), defaultdict[int, list[int]](list)
    return (
        all(_field(each, SIZE) == 3 for each in sized)
        and _field(members, SET_SIZE) == 3
        and _field(items, LIST_ROOM) == room
        and word_at(_field(items, LIST_ITEMS) + WORD) == _field(row, TUPLE_ITEMS + WORD) == id(items[1])
        and _field(groups, FACTORY) == id(list)
    )


def _has_known_iterators() -> bool:
    items = [1, 2]
    inner = iter(items)
    next(inner)
    counting, zipping = enumerate(inner, 7), zip(inner, strict=False)
    if (_field(inner, POSITION), _field(inner, ITERATED), _field(counting, ITERATED)) != (1, id(items), id(inner)):
        return False
    return _field(counting, POSITION) == 7 and word_at(_field(zipping, ITERATED) + TUPLE_ITEMS) == id(inner)


def _has_known_integers() -> bool:
    number = -123456
    header = -1 if _VERSION < (3, 12) else 1 << 3 | 2
    digit = ctypes.c_uint32.from_address(id(number) + 3 * WORD).value
    return sys.int_info.bits_per_digit == 30 and (_field(number, SIZE), digit) == (header, -number)


def _has_known_instances() -> bool:
    sample = _sample()
    kind, second = type(sample), sample.second
    if _VERSION >= (3, 13):
        values = id(sample) + 3 * WORD
    else:
        values = _field(sample, -4 * WORD) if _VERSION == (3, 11) else _field(sample, _MANAGED_DICT) + 1
    if not values or values % WORD or word_at(values + WORD) != id(second) or not (version := version_of(kind)):
        return False
    if _VERSION >= (3, 13) and ctypes.c_uint8.from_address(values - 5).value != 1:
        return False
    namespace = vars(sample)
    if _field(sample, _MANAGED_DICT) != id(namespace) or not _keys_offset():
        return False
    if _VERSION < (3, 13) and _field(namespace, _DICT_VALUES) != values:
        return False
    kind.third = None
    slotted: Any = type("Slotted", (), {"__slots__": ("first", "second")})
    keys = shared_keys(kind)
    has_names = keys is not None and keys.names == ["first", "second"]
    return has_names and version_of(kind) != version and slot_offset(slotted.second) == 3 * WORD
