"""The counts of references to objects, in a function that keeps the GIL between its operations on them."""

from sdfgjit.cpu import abi
from sdfgjit.cpu.codegen import gil
from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.objects import routines
from sdfgjit.ir.data import Object


def point(function: Function, name: str, target: str) -> None:
    """Have a container hold an object, or null for none. The GIL must be held."""
    out, storage = function.out, function.declare(name, Object(), owns=True)
    owner = "null"
    if target != "null":
        routines.call(function, "void", "retain", f"ptr {target}")
        owner = out.value(f"getelementptr i8, ptr {target}, i64 {abi.OBJECT_TAG}")
    _replace(function, storage.owner, owner)
    out.do(f"store ptr {target}, ptr {storage.slots[0]}")


def share(function: Function, name: str, address: str, owner: str) -> None:
    """Have a container hold the object that another has, with this address and owner."""
    out, storage = function.out, function.declare(name, Object(), owns=True)
    gil.take(function)
    with out.when(out.value(f"icmp ne ptr {owner}, null")):
        routines.call(function, "void", "retain", f"ptr {address}")
    _replace(function, storage.owner, owner)
    out.do(f"store ptr {address}, ptr {storage.slots[0]}")


def free(function: Function, name: str) -> None:
    """Let go of a container's object."""
    gil.take(function)
    _replace(function, function.values.storage[name].owner, "null")


def _replace(function: Function, slot: str, owner: str) -> None:
    """Store an owner in a slot, and drop the reference that was there."""
    out = function.out
    old = out.read("ptr", slot)
    out.do(f"store ptr {owner}, ptr {slot}")
    untagged = out.extern("ptr", "llvm.ptrmask.p0.i64", f"ptr {old}", f"i64 {~abi.OBJECT_TAG}")
    routines.call(function, "void", "release", f"ptr {untagged}")
