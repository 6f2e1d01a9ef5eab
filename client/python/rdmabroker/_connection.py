"""Connections, and reads and writes over them."""

from __future__ import annotations

import contextlib
import copy
import operator
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence

from . import _errors, _native
from ._memory import Descriptor, Memory, check_range, rest
from ._resource import Resource
from ._wait import Events, Steps, Subject, Until, Waiter

# Longer pieces are split, so that every device takes them.
REQUEST_MAX = 1 << 20
# Packed for the extension, as three numbers of 64 bits.
PIECE_SIZE = 24

# Each is the offset in the local memory, the offset in the remote one, and the length.
Pieces = Iterable[Sequence[int]]


class Connection(Subject):
    """A reliable connected queue pair.

    Its operations run one after another. One that fails, times out or is cancelled after it has
    begun closes the connection, so that no more bytes move.
    """

    def __init__(self, events: Events, handle: _native.Handle, device: str, depth: int,
                 peer: str) -> None:
        self.device = device
        self.peer = peer
        self.data = b""  # the peer's private data, which the transport may pad with zeros
        self._depth = depth
        self._is_iwarp = _native.device(events.session, device, None)[3] == _native.TRANSPORT_IWARP
        self._is_up = self._has_ended = False
        self._failure: _errors.Error | None = None
        self._turns: list[Waiter] = []
        self._parts: list[Resource] = []  # what Request.share() has made for this peer
        self._shares = False
        super().__init__(events, handle)

    def __repr__(self) -> str:
        return f"<Connection to {self.peer} on {self.device}{', closed' if self.closed else ''}>"

    @property
    def remote(self) -> Descriptor:
        """The descriptor that the peer sent as its private data, as Request.share() does."""
        return Descriptor.unpack(self.data)

    def close(self) -> None:
        """Disconnects. Once it returns, no byte moves through the connection."""
        super().close()
        for part in reversed(self._parts):
            part.close()
        self._parts = []

    def read(self, local: Memory, remote: Descriptor, *, offset: int = 0, remote_offset: int = 0,
             length: int | None = None, timeout: float | None = None) -> None:
        """Reads into `local`: by default, all of `remote` from `remote_offset` on."""
        length = rest(remote.length, remote_offset, length)
        self.read_batch(local, remote, [(offset, remote_offset, length)], timeout=timeout)

    def write(self, local: Memory, remote: Descriptor, *, offset: int = 0, remote_offset: int = 0,
              length: int | None = None, timeout: float | None = None) -> None:
        """Writes from `local`: by default, all of it from `offset` on."""
        length = rest(local.nbytes, offset, length)
        self.write_batch(local, remote, [(offset, remote_offset, length)], timeout=timeout)

    def read_batch(self, local: Memory, remote: Descriptor, pieces: Pieces, *,
                   timeout: float | None = None) -> None:
        """Reads any number of (offset, remote_offset, length), many at a time."""
        self._run("read", self._prepare("read", local, remote, pieces), timeout)

    def write_batch(self, local: Memory, remote: Descriptor, pieces: Pieces, *,
                    timeout: float | None = None) -> None:
        """Writes any number of (offset, remote_offset, length), and waits until the peer has all."""
        self._run("write", self._prepare("write", local, remote, pieces), timeout)

    def wait_closed(self, timeout: float | None = None) -> None:
        """Waits until either side has ended the connection."""
        self._run("wait_closed", self._ending, timeout)

    async def read_async(self, local: Memory, remote: Descriptor, *, offset: int = 0,
                         remote_offset: int = 0, length: int | None = None,
                         timeout: float | None = None) -> None:
        length = rest(remote.length, remote_offset, length)
        await self.read_batch_async(local, remote, [(offset, remote_offset, length)], timeout=timeout)

    async def write_async(self, local: Memory, remote: Descriptor, *, offset: int = 0,
                          remote_offset: int = 0, length: int | None = None,
                          timeout: float | None = None) -> None:
        length = rest(local.nbytes, offset, length)
        await self.write_batch_async(local, remote, [(offset, remote_offset, length)], timeout=timeout)

    async def read_batch_async(self, local: Memory, remote: Descriptor, pieces: Pieces, *,
                               timeout: float | None = None) -> None:
        await self._run_async("read", self._prepare("read", local, remote, pieces), timeout)

    async def write_batch_async(self, local: Memory, remote: Descriptor, pieces: Pieces, *,
                                timeout: float | None = None) -> None:
        await self._run_async("write", self._prepare("write", local, remote, pieces), timeout)

    async def wait_closed_async(self, timeout: float | None = None) -> None:
        await self._run_async("wait_closed", self._ending, timeout)

    def _on_event(self, kind: int, error: _errors.Error | None, data: bytes,
                  request: _native._Request | None) -> None:
        if kind == _native.EVENT_CONNECTED:
            self.data = self.data or data
            self._is_up = True
        elif kind in (_native.EVENT_CONNECT_FAILED, _native.EVENT_DISCONNECTED,
                      _native.EVENT_QP_ERROR):
            if isinstance(error, _errors.ConnectError):
                error.data = data
            self._failure = self._failure or error
            self._has_ended = True

    def _give_up(self) -> None:
        # If this fails, the memory is still safe: it is freed only after its own release.
        with contextlib.suppress(_errors.Error):
            self.close()

    @contextlib.contextmanager
    def _closed_on_failure(self) -> Iterator[Connection]:
        try:
            yield self
        except BaseException:
            self._give_up()
            raise

    def _established(self) -> Connection:
        with self._closed_on_failure():
            return self._run("connect", self._establishing, None)

    async def _established_async(self) -> Connection:
        with self._closed_on_failure():
            return await self._run_async("connect", self._establishing, None)

    def _establishing(self, waiter: Waiter) -> Steps[Connection]:
        # The daemon keeps the time.
        while not self._has_ended and not self._is_up:
            yield Until.WOKEN
        if self._is_up:
            return self
        raise copy.copy(self._failure) or _errors.named(
            "connection-lost", "connect", f"{self.peer} ended the connection before it was up")

    def _ending(self, waiter: Waiter) -> Steps[None]:
        self._events.dispatch()
        while not self._has_ended and not self.closed:
            yield Until.WOKEN

    def _prepare(self, name: str, local: Memory, remote: Descriptor,
                 pieces: Pieces) -> Callable[[Waiter], Steps[None]]:
        """Checks all of a batch before any of it is posted."""
        if not isinstance(local, Memory):
            raise TypeError("`local` must come from create_region(), open_region() or register()")
        if not isinstance(remote, Descriptor):
            raise TypeError("`remote` must be a Descriptor")
        if self._shares:
            raise _errors.named("unsupported", name, "a connection from share() is only for the "
                                "peer to use; take one from accept() to read or write")
        if local._session is not self._events.session or local.device != self.device:
            raise _errors.named("invalid-argument", name, "the memory must belong to the "
                                f"connection's session and be on its device, {self.device}", "local")
        if name == "read" and not local._takes_reads:
            raise _errors.named("read-only", name, "cannot read into read-only memory", "local")
        requests = _requests(name, pieces, local.nbytes, remote.length)
        return lambda waiter: self._transferring(waiter, name, local, remote, requests)

    def _transferring(self, waiter: Waiter, name: str, local: Memory, remote: Descriptor,
                      requests: bytes) -> Steps[None]:
        if self._turns and waiter.may_block and waiter.thread in [w.thread for w in self._turns[:]]:
            raise _errors.named("in-use", name, "this thread has an operation under way on the "
                                f"connection, which waiting would block; use {name}_async()")
        try:
            self._turns.append(waiter)
            while not self.closed and self._turns[0] is not waiter:
                yield Until.WOKEN
            self._handle.check()
            local._handle.check()
            try:
                yield from self._advancing(waiter, local, remote, requests, name == "write")
                if name == "write" and self._is_iwarp and requests:
                    # There a write completes when it is sent, and a read when the peer has it.
                    yield from self._advancing(waiter, local, remote, bytes(PIECE_SIZE), False)
            except BaseException:
                self._give_up()
                raise
        finally:
            self._turns.remove(waiter)
            for following in self._turns[:1]:
                following.wake()

    def _advancing(self, waiter: Waiter, local: Memory, remote: Descriptor, requests: bytes,
                   write: bool) -> Steps[None]:
        posted = done = 0
        while True:
            try:
                posted, done, armed = _native.advance(self._handle, local._handle, remote._fields(),
                                                      requests, posted, done, self._depth, write,
                                                      waiter.may_block)
            except _errors.CompletionError as error:
                if error.name != "wc-flushed":
                    raise
                # The library's advice is about CQs and events, which this package hides.
                raise _errors.named(error.name, error.operation,
                                    f"the connection to {self.peer} has ended: the peer has left or refused "
                                    "an access, or a daemon has restarted; connect again, and repeat the "
                                    f"{error.operation}") from None
            if done * PIECE_SIZE == len(requests):
                return
            yield Until.COMPLETION if armed else Until.NOW


def _requests(name: str, pieces: Pieces, size: int, remote_size: int) -> bytes:
    # The integers of numpy are slow, and can overflow.
    if hasattr(pieces, "tolist"):
        pieces = map(tuple, pieces.tolist())
    if not isinstance(pieces, list):
        pieces = list(pieces)
    if packed := _native.pack_plain(pieces, size, remote_size, REQUEST_MAX):
        return packed
    flat: list[int] = []
    for piece in pieces:
        offset, remote_offset, length = map(operator.index, piece)
        check_range(name, "the local memory", offset, length, size)
        check_range(name, "the remote memory", remote_offset, length, remote_size)
        for start in range(0, length, REQUEST_MAX):
            flat += offset + start, remote_offset + start, min(REQUEST_MAX, length - start)
    return array("Q", flat).tobytes()
