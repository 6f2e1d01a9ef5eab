"""Regions, registered memory, windows and their descriptors."""

from __future__ import annotations

import atexit
import contextlib
import enum
import functools
import operator
import os
from dataclasses import dataclass, field
from typing import cast
from weakref import WeakValueDictionary

from . import _errors, _native
from ._resource import Resource, milliseconds
from ._wait import Events

DLPACK_CPU = (1, 0)


class Access(enum.IntFlag):
    """The access flags of verbs."""

    NONE = 0
    LOCAL_WRITE = 1
    REMOTE_WRITE = 2
    REMOTE_READ = 4
    REMOTE_ATOMIC = 8


WRITING = Access.LOCAL_WRITE | Access.REMOTE_WRITE | Access.REMOTE_ATOMIC


@dataclass(frozen=True)
class Descriptor:
    """What a peer needs to reach a region or window."""

    address: int
    length: int
    generation: int
    access: Access
    rkey: int = field(repr=False)  # keep it out of logs

    def pack(self) -> bytes:
        """Gives 40 bytes that any machine, and the C library, can read."""
        return _native.descriptor_pack(*self._fields())

    @staticmethod
    def unpack(packed: bytes) -> Descriptor:
        """Reads that form, and ignores what follows it."""
        return _descriptor(_native.descriptor_unpack(bytes(packed)))

    def _fields(self) -> _native._Descriptor:
        return self.address, self.length, self.generation, self.access, self.rkey


def _descriptor(fields: _native._Descriptor) -> Descriptor:
    address, length, generation, access, rkey = fields
    return Descriptor(address, length, generation, Access(access), rkey)


def rest(size: int, offset: int, length: int | None) -> int:
    """Gives `length`, or by default all that follows `offset`."""
    return size - operator.index(offset) if length is None else length


def check_range(operation: str, what: str, offset: int, length: int, size: int) -> None:
    # The integers of numpy can overflow, or become floats.
    offset, length = operator.index(offset), operator.index(length)
    if not (offset >= 0 and 0 <= length <= size - offset):
        raise _errors.named("bad-range", operation,
                            f"{length} bytes at offset {offset} do not fit in the {size} of {what}",
                            "offset", offset, size)


class Reachable(Resource):
    def __init__(self, events: Events, handle: _native.Handle, parent: Resource | None) -> None:
        Resource.__init__(self, handle, parent)
        self._events = events

    @property
    def descriptor(self) -> Descriptor:
        """The present descriptor. A restart of the daemon can change it."""
        self._events.dispatch()  # the library learns new keys only by reading its events
        return _descriptor(_native.describe(self._handle))


class Window(Reachable):
    """A part of a region with its own rkey. Once close() returns, no byte changes through it."""


class Memory(Reachable):
    """Memory that reads and writes can use: a Region or a RegisteredMemory."""

    def __init__(self, events: Events, handle: _native.Handle, parent: Resource | None = None) -> None:
        Reachable.__init__(self, events, handle, parent)
        self._session = events.session
        self._name, self.device, self.nbytes, access, self._flags, self._page_size, self._address = (
            _native.region_query(handle))
        self.access = Access(access)

    @property
    def readonly(self) -> bool:
        return bool(self._flags & _native.REGION_READ_ONLY)

    @functools.cached_property
    def _takes_reads(self) -> bool:
        return not self.readonly and Access.LOCAL_WRITE in self.access

    def __len__(self) -> int:
        return self.nbytes

    def __repr__(self) -> str:
        name = f" {self._name!r}" if self._name else ""
        state = ", closed" if self.closed else ""
        return f"<{type(self).__name__}{name} of {self.nbytes} bytes on {self.device}{state}>"

    def _expose(self, pd: _native.Handle, device: str, access: Access, offset: int, length: int,
                parts: list[Resource]) -> Descriptor:
        """Makes a range reachable in `pd` while this lasts. It appends what it makes to `parts`."""
        raise NotImplementedError


class Region(Memory, _native.Mapping):
    """Registered memory from the daemon, with the buffer protocol and DLPack.

    A view keeps the object and its mapping alive, so it is safe to use even after close().
    """

    def __init__(self, events: Events, handle: _native.Handle) -> None:
        Memory.__init__(self, events, handle)
        try:
            self._map(self, not self.readonly, private=False)
        except PermissionError:
            # Before 6.7, Linux refuses to share a write-sealed memfd even for reading.
            if not self.readonly:
                raise
            self._map(self, False, private=True)
        if self._name:
            _named_regions[id(self)] = self

    @property
    def name(self) -> str | None:
        return self._name or None

    @property
    def created(self) -> bool:
        """Whether the call that gave this object made the region, all zeros."""
        return bool(self._flags & _native.REGION_CREATED)

    @property
    def unclean(self) -> bool:
        """Whether the region's last holder crashed."""
        return bool(self._flags & _native.REGION_UNCLEAN)

    def window(self, offset: int = 0, length: int | None = None, access: Access = Access.REMOTE_READ,
               *, lifetime: float | None = None) -> Window:
        """Gives a range its own rkey, until it is closed or `lifetime` seconds have passed."""
        length = rest(self.nbytes, offset, length)
        check_range("window", "the region", offset, length, self.nbytes)
        lifetime_ms = milliseconds(lifetime, "lifetime", unlimited=0, limit=2**48)
        handle = _native.window_create(self._handle, None, offset, length, access, lifetime_ms)
        return Window(self._events, handle, self)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def __dlpack__(self, *, stream: None = None, max_version: tuple[int, int] | None = None,
                   dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> object:
        """Gives the region as a vector of uint8."""
        if stream is not None or dl_device not in (None, DLPACK_CPU):
            raise BufferError("a region is in the memory of the CPU, and has no stream")
        versioned = max_version is not None and max_version[0] >= 1
        source: object = self
        if copy:
            source = bytearray(cast(bytes, self))
        elif self.readonly and not versioned:
            # This consumer cannot be told not to write. What it writes stays its own.
            source = private = _native.Mapping.__new__(_native.Mapping)
            self._map(private, True, private=True)
        return _native.dlpack(source, versioned, bool(copy))

    def _map(self, mapping: _native.Mapping, writable: bool, private: bool) -> None:
        skip = self._address % self._page_size
        size = -(-(skip + self.nbytes) // self._page_size) * self._page_size
        fd = _native.region_fd(self._handle)
        try:
            offset = 0 if os.fstat(fd).st_size <= size else _file_offset(self._address - skip)
            self._handle.check()  # or that address may have been another mapping's
            _native.Mapping.__init__(mapping, fd, offset, size, skip, self.nbytes, writable, private)
        finally:
            os.close(fd)

    def _expose(self, pd: _native.Handle, device: str, access: Access, offset: int, length: int,
                parts: list[Resource]) -> Descriptor:
        whole: Resource = self
        if device != self.device:
            parts.append(hidden := Resource(_native.pd_create(self._session, device)))
            parts.append(whole := Resource(_native.pd_register(hidden._handle, self._handle), self))
        handle = _native.window_create(whole._handle, pd, offset, length, access, 0)
        parts.append(window := Window(self._events, handle, whole))
        return window.descriptor


_named_regions: WeakValueDictionary[int, Region] = WeakValueDictionary()


@atexit.register
def _release_named_regions() -> None:
    """Python may exit without finalizing a region, which the daemon would take for a crash."""
    for reference in _named_regions.valuerefs():
        if (region := reference()) is not None:
            with contextlib.suppress(_errors.Error):
                region.close()


def _file_offset(address: int) -> int:
    """Finds where a region that is only a part of its memfd begins, from the library's mapping."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, _, offset = line.split()[:3]
            start, end = (int(number, 16) for number in span.split(b"-"))
            if start <= address < end:
                return int(offset, 16) + address - start
    raise _errors.named("bad-handle", "", "the region is closed")


class RegisteredMemory(Memory):
    """An array or other buffer of the program's own. It cannot be freed or resized until close()."""

    def __init__(self, events: Events, pd: _native.Handle, view: memoryview, access: Access,
                 parent: Resource) -> None:
        # The kernel would let a device write even into a bytes object.
        if view.readonly and access & WRITING:
            raise _errors.named("read-only", "register",
                                "the buffer is read-only, and `access` would let it be written", "access")
        super().__init__(events, _native.memory_register(pd, view, access), parent)
        self._view = view
        self._flags |= _native.REGION_READ_ONLY if view.readonly else 0

    def close(self) -> None:
        super().close()
        self._view = memoryview(b"")

    def _expose(self, pd: _native.Handle, device: str, access: Access, offset: int, length: int,
                parts: list[Resource]) -> Descriptor:
        view = self._view[offset:][:length]
        self._handle.check()
        access |= Access.LOCAL_WRITE if access & WRITING else Access.NONE
        parts.append(part := RegisteredMemory(self._events, pd, view, access, self))
        return part.descriptor
