"""Keeps host memory and its copies on the device in step, for the length of one call.

The device's copy is always current. The host's is brought up to date before Python may look at it.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.plugin import view
from sdfgjit_cuda.devices.interface import Device, Window
from sdfgjit_cuda.devices.windows import extent
from sdfgjit_cuda.runtime.headers import Anchor, Block, anchored, downloaded, header, window_of

_BYTE = np.dtype(np.uint8)


class Mirror:
    """A range of host memory and its copy in a block of the device's, which lies `shift` bytes further on.

    `holder` gives an array that keeps the host's side alive, until Python has let go of that. The mirror `is_loaded`
    once the device works on it, and `is_stale` if the host's side may lack what the device has `written`.
    """

    def __init__(self, block: Block, start: int, holder: Callable[[], NDArray[Any] | None]) -> None:
        self.block, self.start, self.holder = weakref.ref(block), start, holder
        self.size, self.shift, self._memory = block.size, block.address - start, block.owner
        self.written: set[Window] = set()  # In the host's addresses.
        self.is_loaded = self.is_stale = False

    def bytes(self, start: int, size: int) -> NDArray[np.uint8]:
        """Return a view of some bytes of the host's side."""
        holder = self.holder()
        assert holder is not None
        return view(holder, start, _BYTE, (size,), (1,), True)


class Mirrors:
    """All the mirrors of one call. A twin is one whose host side was made for an array that began on the device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._mirrors: list[Mirror] = []
        self._twins: weakref.WeakSet[Mirror] = weakref.WeakSet()
        self.has_written_back = False

    def of_arguments(self, arrays: Sequence[NDArray[Any]], with_bases: bool) -> list[NDArray[Any]]:
        """Return headers that overlap as the arrays do. Nothing is copied yet."""
        spans = [_span(array, with_bases) for array in arrays]
        groups: list[tuple[int, int, list[int]]] = []
        for position in sorted(range(len(arrays)), key=spans.__getitem__):
            start, stop = spans[position]
            if groups and start < groups[-1][1]:
                groups[-1] = groups[-1][0], max(groups[-1][1], stop), [*groups[-1][2], position]
            else:
                groups.append((start, stop, [position]))
        headers: dict[int, NDArray[Any]] = {}
        for start, stop, members in groups:
            block, mirror = self._add(start, stop, _strong(arrays[members[0]]))
            headers |= {k: _mirrored(arrays[k], block, mirror, _strong(arrays[k])) for k in members}
        return [headers[position] for position in range(len(arrays))]

    def of_result(self, array: NDArray[Any], is_written: bool) -> NDArray[Any]:
        """Return the header for an array that a callback has given, and load it."""
        start, stop = _span(array, with_base=False)
        self.sweep()
        overlapping = (each for each in self._mirrors if max(start, each.start) < min(stop, each.start + each.size))
        mirror = next(overlapping, None)
        if mirror is None:
            base = _base(array)
            holder = weakref.ref(base) if base.flags.owndata else _strong(base)
            block, mirror = self._add(*_span(array, with_base=True), holder)
        elif start < mirror.start or stop > mirror.start + mirror.size or not (block := mirror.block()):  # type: ignore[assignment]
            raise RuntimeError("a callback's result partly overlaps another array, with which it shares no base")
        result = _mirrored(array, block, mirror, weakref.ref(array))
        self.load(result, is_written and array.flags.writeable)
        return result

    def load(self, array: NDArray[Any], is_written: bool, is_overwritten: bool = False) -> None:
        """Have the device work on this header's elements from now on. They are uploaded unless all are overwritten."""
        if mirror := self.mirror_of(array):
            if not (mirror.is_loaded or is_overwritten):
                self._upload(mirror)
            mirror.is_loaded, mirror.is_stale = True, mirror.is_stale or is_overwritten
            if is_written:
                window = window_of(array)
                mirror.written.add(window._replace(address=window.address - mirror.shift))

    def mirror_of(self, array: NDArray[Any]) -> Mirror | None:
        block = anchored(array)[1].block
        return next((each for each in self._mirrors if each.block() is block and each.holder() is not None), None)

    def covers(self, address: int) -> bool:
        """Return whether a device address has a copy on the host."""
        return any(0 <= address - each.shift - each.start < each.size for each in self._mirrors)

    def on_host(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return the NumPy array for a header, with its present elements."""
        whole, anchor = anchored(array)
        if (mirror := self.mirror_of(array)) and (base := mirror.holder()) is not None:
            self.write_back([mirror])
            base = base if (original := anchor.original()) is None else original
        else:
            base, mirror = self._twin(whole, anchor.block)
        window, own = window_of(array), window_of(base)
        address = window.address - mirror.shift
        is_alike = type(base) is np.ndarray and own[1:] == (address, *window[2:])
        is_original = array is whole and anchor.original() is base
        return base if is_alike or is_original else header(base, address, array, array.flags.writeable)

    def mark_stale(self) -> None:
        for mirror in self._mirrors:
            mirror.is_stale = True

    def write_back(self, mirrors: Iterable[Mirror] | None = None) -> None:
        """Bring the host's side of these mirrors, or of all, up to date."""
        for mirror in self._mirrors if mirrors is None else mirrors:
            if mirror.is_stale and (holder := mirror.holder()) is not None:
                for window in mirror.written:
                    self._download(mirror, header(holder, window.address, window))
                    self.has_written_back |= mirror not in self._twins
            mirror.is_stale = False

    def reload(self, mirrors: Iterable[Mirror] | None = None) -> None:
        """Upload these mirrors, or all, again, after Python may have stored to them."""
        for mirror in self._mirrors if mirrors is None else mirrors:
            if mirror.is_loaded and mirror.block() and mirror.holder() is not None:
                self._upload(mirror)

    def sweep(self) -> None:
        """Let go of the mirrors that one side is done with."""
        self.write_back(each for each in self._mirrors if each.block() is None)
        self._mirrors = [each for each in self._mirrors if each.block() and each.holder() is not None]

    def forget_foreign(self) -> None:
        """Drop the mirrors of foreign blocks, which Python may change without our knowledge."""
        self._mirrors = [each for each in self._mirrors if not ((block := each.block()) and block.is_foreign)]

    def _add(self, start: int, stop: int, holder: Callable[[], NDArray[Any] | None]) -> tuple[Block, Mirror]:
        block = Block.allocate(self._device, stop - start, start % 8)
        self._mirrors.append(Mirror(block, start, holder))
        return block, self._mirrors[-1]

    def _twin(self, whole: NDArray[Any], block: Block) -> tuple[NDArray[Any], Mirror]:
        """Return new host memory with a block's content, and its mirror."""
        twin: NDArray[Any]
        if extent(window_of(whole)) == (block.address, block.size) and _is_dense(whole):
            twin = np.ndarray(whole.shape, whole.dtype, strides=whole.strides if whole.size else None)
        else:
            twin = np.empty(block.size, _BYTE)
        mirror = Mirror(block, window_of(twin).address, weakref.ref(twin))
        mirror.is_loaded = mirror.is_stale = True
        mirror.written.add(window_of(twin))
        self._mirrors.append(mirror)
        self._twins.add(mirror)
        self.write_back([mirror])
        return twin, mirror

    def _upload(self, mirror: Mirror) -> None:
        if mirror.size:
            self._device.upload(mirror.start + mirror.shift, mirror.bytes(mirror.start, mirror.size))

    def _download(self, mirror: Mirror, target: NDArray[Any]) -> None:
        """Copy the elements of `target` from the device, but not the gaps, which may be another thread's."""
        window = window_of(target)
        start, size = extent(window)
        if size and _is_dense(target):
            self._device.download(mirror.bytes(start, size), start + mirror.shift)
        elif size:
            staged = downloaded(self._device, start + mirror.shift, size)
            target[...] = np.ndarray(target.shape, target.dtype, staged, window.address - start, target.strides)


def _mirrored(array: NDArray[Any], block: Block, mirror: Mirror, original: Callable[[], Any]) -> NDArray[Any]:
    return header(Anchor(block, original), window_of(array).address + mirror.shift, array, array.flags.writeable)


def _strong(array: NDArray[Any]) -> Callable[[], NDArray[Any]]:
    return lambda: array


def _base(array: NDArray[Any]) -> NDArray[Any]:
    """Return the last array in the chain of bases."""
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) else array
    return array


def _span(array: NDArray[Any], with_base: bool) -> tuple[int, int]:
    """Return the start and the stop of the addresses of an array, or of it and its base."""
    arrays = (array, _base(array)) if with_base and array.size else (array,)
    extents = [extent(window_of(each)) for each in arrays]
    return min(start for start, _ in extents), max(start + size for start, size in extents)


def _is_dense(array: NDArray[Any]) -> bool:
    return bool(array.transpose(sorted(range(array.ndim), key=lambda axis: -array.strides[axis])).flags.c_contiguous)
