"""Listeners, and the requests of peers."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import AsyncIterator, Iterator

from . import _errors, _native
from ._connection import Connection
from ._memory import WRITING, Access, Memory, check_range, rest
from ._resource import Resource, count
from ._wait import Events, Steps, Subject, Until, Waiter

DEFAULT_DEPTH = 64


class Request(Resource):
    """A peer that wants to connect. Closing or dropping it unanswered rejects the peer."""

    def __init__(self, events: Events, listener: _native.Handle, fields: _native._Request) -> None:
        # `domain` is the peer's if it is a client of the same daemon, and otherwise "".
        handle, self.device, self.peer, self.domain, self.data = fields
        super().__init__(handle)
        self._events = events
        self._listener = listener  # which must last until this is answered

    def __repr__(self) -> str:
        return f"<Request from {self.peer} on {self.device}>"

    def share(self, memory: Memory, access: Access = Access.REMOTE_READ, *, offset: int = 0,
              length: int | None = None) -> Connection:
        """Accepts the peer, and lets it reach this range, with these rights, and nothing else.

        The peer finds the descriptor in its Connection.remote.
        """
        return self._start_sharing(memory, access, offset, length)._established()

    def accept(self, access: Access = Access.NONE, *, data: bytes = b"",
               depth: int = DEFAULT_DEPTH) -> Connection:
        """Accepts the peer. `access` lets it use the rkeys of all of the session's memory."""
        return self._start_accepting(access, data, depth)._established()

    def reject(self, data: bytes = b"") -> None:
        self._check()
        _native.answer(self._handle, None, bytes(memoryview(data)))

    async def share_async(self, memory: Memory, access: Access = Access.REMOTE_READ, *,
                          offset: int = 0, length: int | None = None) -> Connection:
        import asyncio

        connection = await asyncio.to_thread(self._start_sharing, memory, access, offset, length)
        return await connection._established_async()

    async def accept_async(self, access: Access = Access.NONE, *, data: bytes = b"",
                           depth: int = DEFAULT_DEPTH) -> Connection:
        import asyncio

        connection = await asyncio.to_thread(self._start_accepting, access, data, depth)
        return await connection._established_async()

    def _check(self) -> None:
        self._handle.check()
        if self._listener.is_closed():
            raise _errors.named("bad-handle", "", f"the listener is closed, and has rejected {self.peer}; "
                                "answer a request before you close its listener")

    def _new_connection(self, pd: _native.Handle | None, access: Access, depth: int) -> Connection:
        self._check()
        qp, = _native.qp_create(self._events.session, pd, self.device, access,
                                count(depth, "depth"), False)
        connection = Connection(self._events, qp, self.device, depth, self.peer)
        connection.data = self.data
        return connection

    def _start_accepting(self, access: Access, data: bytes, depth: int) -> Connection:
        with self, self._new_connection(None, access, depth)._closed_on_failure() as new:
            _native.answer(self._handle, new._handle, bytes(memoryview(data)))
            return new

    def _start_sharing(self, memory: Memory, access: Access, offset: int,
                       length: int | None) -> Connection:
        with self:
            if not isinstance(memory, Memory):
                raise TypeError("`memory` must come from create_region(), open_region() or register()")
            length = rest(memory.nbytes, offset, length)
            check_range("share", "the memory", offset, length, memory.nbytes)
            if access & ~int(memory.access) or memory.readonly and access & WRITING:
                raise _errors.named("access-too-wide", "share", "the memory lacks a right that the "
                                    "peer is to have; give it in `access` when you make it", "access")
            # Only a PD keeps a peer from the session's other memory: siw ignores a QP's rights.
            pd = Resource(_native.pd_create(self._events.session, self.device))
            with self._new_connection(pd._handle, access, 1)._closed_on_failure() as new:
                new._parts.append(pd)
                new._shares = True
                descriptor = memory._expose(pd._handle, self.device, access, offset, length, new._parts)
                _native.answer(self._handle, new._handle, descriptor.pack())
                return new


class Listener(Subject):
    """Gives the requests of peers, by next(), `for` or `async for`."""

    def __init__(self, events: Events, handle: _native.Handle, address: str) -> None:
        self.address = address  # with the port that was granted
        self._requests: deque[Request] = deque()
        self._failure: _errors.Error | None = None
        super().__init__(events, handle)

    def __repr__(self) -> str:
        return f"<Listener on {self.address}{', closed' if self.closed else ''}>"

    def close(self) -> None:
        """Stops listening, and rejects the requests that are unanswered. Connections stay."""
        super().close()
        self._requests.clear()

    def next(self, timeout: float | None = None) -> Request:
        return self._run("next", self._taking, timeout)

    async def next_async(self, timeout: float | None = None) -> Request:
        return await self._run_async("next", self._taking, timeout)

    def __iter__(self) -> Iterator[Request]:
        """Ends when the listener is closed."""
        try:
            while True:
                yield self.next()
        except _errors.Closed:
            return

    async def __aiter__(self) -> AsyncIterator[Request]:
        try:
            while True:
                yield await self.next_async()
        except _errors.Closed:
            return

    def _on_event(self, kind: int, error: _errors.Error | None, data: bytes,
                  request: _native._Request | None) -> None:
        if request:
            self._requests.append(Request(self._events, self._handle, request))
        elif kind == _native.EVENT_LISTENER_ERROR:
            self._failure = error

    def _taking(self, waiter: Waiter) -> Steps[Request]:
        self._events.dispatch()
        while True:
            self._handle.check()
            try:
                return self._requests.popleft()
            except IndexError:
                pass
            if self._failure:
                raise copy.copy(self._failure)
            yield Until.WOKEN
