"""Sessions, which make all other objects."""

from __future__ import annotations

import contextlib
import fcntl
import operator
import os
import re
from dataclasses import dataclass
from typing import cast

from . import _errors, _native
from ._connection import Connection
from ._listener import DEFAULT_DEPTH, Listener
from ._memory import Access, Region, RegisteredMemory
from ._resource import Resource, count, milliseconds
from ._wait import Events

TRANSPORTS = {
    _native.TRANSPORT_ROCE: "roce",
    _native.TRANSPORT_INFINIBAND: "infiniband",
    _native.TRANSPORT_IWARP: "iwarp",
}


@dataclass(frozen=True)
class Device:
    name: str
    address: str  # an IP address of the port, or ""
    datapath: str  # "direct" or "relay"
    transport: str  # "roce", "infiniband" or "iwarp"


class Session(Resource):
    """A connection to rdmabrokerd, which may take `timeout` seconds to answer a request.

    The other defaults come from $RDMABROKER_DIR, $RDMABROKER_DEVICE and $RDMABROKER_DOMAIN.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None, *, device: str | None = None,
                 domain: str | None = None, timeout: float | None = 30) -> None:
        super().__init__(_native.open_session(None if directory is None else os.fspath(directory),
                                              device, domain,
                                              milliseconds(timeout, "timeout", unlimited=-1)))
        self._events = Events(self._handle)
        self._default_pds: dict[str, _native.Handle] = {}

    def close(self) -> None:
        """Ends all of the session's objects. Kept regions stay in the daemon."""
        try:
            # Its children are the program's own memory, which only a confirmed release sets free.
            with contextlib.suppress(_errors.Error):
                super().close()
        finally:
            self._handle.close()
            self._events.end()

    def device(self, name: str | None = None) -> Device:
        """Describes a device, or the session's default."""
        return self._device(name, None)

    def route(self, address: str) -> Device:
        """Finds the device that leads to a peer. It becomes the default, if there is none yet."""
        return self._device(None, address)

    def create_region(self, length: int, access: Access = Access.NONE, *, name: str | None = None,
                      keep: bool = False, device: str | None = None, page_size: int = 0) -> Region:
        """Makes `length` bytes of zeros. `access` says what peers may do with them."""
        length = operator.index(length)  # the integers of numpy can overflow
        access |= Access.LOCAL_WRITE
        if name is not None or keep or page_size or not 0 < length < 2**62:
            return Region(self._events, _native.region(
                self._handle, False, True, length, access, name, None, device,
                _native.REGION_KEEP if keep else 0, page_size, 0))
        # The daemon empties its own memory when a region ends. Views of ours keep their bytes.
        fd = os.memfd_create("rdmabroker-python", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            # Only such a memfd gets the shortcut of `local`.
            os.ftruncate(fd, length)
            os.fchmod(fd, 0o644)
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            return Region(self._events, _native.region_import(self._handle, fd, length, access, device))
        finally:
            os.close(fd)

    def open_region(self, name: str, *, readonly: bool = False, exclusive: bool = False,
                    owner: str | None = None, device: str | None = None) -> Region:
        """Opens a named region of this domain, or one that the domain `owner` shares with it."""
        flags = ((_native.REGION_READ_ONLY if readonly else 0)
                 | (_native.REGION_EXCLUSIVE if exclusive else 0))
        return Region(self._events, _native.region(self._handle, True, False, 0, 0, name, owner,
                                                   device, flags, 0, 0))

    def open_or_create_region(self, name: str, length: int, access: Access = Access.NONE, *,
                              exclusive: bool = False, linger: float | None = None,
                              device: str | None = None, page_size: int = 0) -> Region:
        """Opens a kept region, or makes it. It ends once unheld for `linger` seconds, or deleted."""
        return Region(self._events, _native.region(
            self._handle, True, True, length, access | Access.LOCAL_WRITE, name, None, device,
            _native.REGION_EXCLUSIVE if exclusive else 0, page_size,
            milliseconds(linger, "linger", unlimited=0, limit=2**48)))

    def delete_region(self, name: str) -> None:
        """Ends a named region that nobody holds."""
        _native.region_delete(self._handle, name)

    def register(self, buffer: object, access: Access = Access.NONE, *,
                 device: str | None = None) -> RegisteredMemory:
        """Registers an array or other contiguous buffer where it is.

        The relay on an adapter cannot, and raises an Error with the name "unsupported".
        """
        view = memoryview(cast(bytes, buffer))
        # A structure's format has the names of its fields between colons.
        has_objects = "O" in re.sub(":[^:]*:", "", view.format)
        if not view.c_contiguous or not view.nbytes or has_objects:
            raise _errors.named("invalid-argument", "register", "the buffer must be contiguous in C "
                                "order, not be empty, and hold no Python objects", "buffer")
        if not view.readonly:
            access |= Access.LOCAL_WRITE
        name = self.device(device).name
        if name not in self._default_pds:
            self._default_pds[name] = _native.default_pd(self._handle, name)
        return RegisteredMemory(self._events, self._default_pds[name], view.cast("B"), access, self)

    def listen(self, address: str, *, backlog: int = 128) -> Listener:
        """Listens on "HOST:PORT". An empty host is every address, and port 0 a free port."""
        self._handle.check()
        with self._events.lock:
            handle, granted = _native.start_listening(self._handle, address, count(backlog, "backlog"))
            return Listener(self._events, handle, granted)

    def connect(self, address: str, access: Access = Access.NONE, *, data: bytes = b"",
                depth: int = DEFAULT_DEPTH, timeout: float | None = 10) -> Connection:
        """Connects to "HOST:PORT". `access` lets the peer use the rkeys of the session's memory."""
        return self._start_connecting(address, access, data, depth, timeout)._established()

    async def connect_async(self, address: str, access: Access = Access.NONE, *, data: bytes = b"",
                            depth: int = DEFAULT_DEPTH, timeout: float | None = 10) -> Connection:
        import asyncio

        # Looking up a host name blocks.
        new = await asyncio.to_thread(self._start_connecting, address, access, data, depth, timeout)
        return await new._established_async()

    def pair(self, access: Access = Access.NONE, *, depth: int = DEFAULT_DEPTH,
             device: str | None = None) -> tuple[Connection, Connection]:
        """Makes two ends that are connected to each other. On iWARP the first must begin."""
        name = self.device(device).name
        a, b = (Connection(self._events, qp, name, depth, "this session")
                for qp in _native.qp_create(self._handle, None, name, access, count(depth, "depth"), True))
        return a, b

    def _device(self, name: str | None, peer: str | None) -> Device:
        name, address, datapath, transport = _native.device(self._handle, name, peer)
        return Device(name, address, "direct" if datapath == _native.DATAPATH_DIRECT else "relay",
                      TRANSPORTS.get(transport, str(transport)))

    def _start_connecting(self, address: str, access: Access, data: bytes, depth: int,
                          timeout: float | None) -> Connection:
        timeout_ms = milliseconds(timeout, "timeout", unlimited=-1)
        device = self.route(address).name
        qp, = _native.qp_create(self._handle, None, device, access, count(depth, "depth"), False)
        with Connection(self._events, qp, device, depth, address)._closed_on_failure() as new:
            _native.start_connect(qp, address, bytes(memoryview(data)), timeout_ms)
            return new
