"""Waiting, in a thread or in asyncio.

An operation is a generator that yields whenever it cannot go on. A Subject drives it in either
way, so it is written once, and closes it on a timeout, a cancellation or Ctrl-C.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import math
import os
import select
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from . import _errors, _native
from ._resource import Resource

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
LONGEST_POLL = 3600
# A signal that comes just before poll(), or goes to another thread, does not end the wait.
LONGEST_MAIN_THREAD_POLL = 0.25


class Until(enum.Enum):
    NOW = enum.auto()  # only look at the time, and let others run
    WOKEN = enum.auto()
    COMPLETION = enum.auto()  # or woken; only asyncio's operations wait so


Steps = Generator[Until, None, T]


class Fd:
    """An fd that lasts as long as any thread refers to it."""

    def __init__(self, number: int) -> None:
        self.number = number

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self.number)


class Waiter:
    """The thread or task that runs an operation. Any thread may wake it."""

    may_block = True

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self._woken = False
        self._pipe: list[Fd] = []

    def wake(self) -> None:
        self._woken = True
        if self._pipe:
            with contextlib.suppress(BlockingIOError):
                os.write(self._pipe[1].number, b"\0")

    def sleep(self, other: Fd, seconds: float) -> None:
        # Most operations never sleep here, and need no pipe.
        self._pipe = self._pipe or [Fd(end) for end in os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)]
        if self.thread == threading.main_thread().ident:
            seconds = min(seconds, LONGEST_MAIN_THREAD_POLL)
        if not self._woken:
            poll = select.poll()
            poll.register(self._pipe[0].number, select.POLLIN)
            poll.register(other.number, select.POLLIN)
            poll.poll(seconds * 1000)
        with contextlib.suppress(BlockingIOError):
            os.read(self._pipe[0].number, select.PIPE_BUF)
        self._woken = False


class TaskWaiter(Waiter):
    may_block = False

    def __init__(self, loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
        super().__init__()
        self._loop, self._event = loop, event

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop is closed
            self._loop.call_soon_threadsafe(self._event.set)


class Events:
    """Takes a session's events, in whichever thread is waiting, and hands each to its subject."""

    def __init__(self, session: _native.Handle) -> None:
        self.session = session
        # Keeps an event from a new subject at its address, and from one that is not yet known.
        self.lock = threading.RLock()
        self.subjects: WeakValueDictionary[int, Subject] = WeakValueDictionary()
        self.waiters: set[Waiter] = set()
        self._lost: _errors.Error | None = None
        self._fd: Fd | None = Fd(_native.wait_fd(session))
        self._tasks: dict[asyncio.AbstractEventLoop, int] = {}

    def fd(self) -> Fd:
        """Gives the fd to wait on, or raises if no more events will come."""
        fd = self._fd
        self.session.check()
        if self._lost:
            raise copy.copy(self._lost)
        assert fd
        return fd

    def dispatch(self) -> None:
        try:
            self.session.check()  # first, since a child of fork() may never get the lock
            with self.lock:
                while event := _native.next_event(self.session):
                    kind, key, error, data, request = event
                    if kind == _native.EVENT_SESSION_LOST and error:
                        raise error
                    if subject := self.subjects.get(key):
                        subject._on_event(kind, error, data, request)
                        subject._wake()
        except _errors.Error as failure:
            self._lost = self._lost or copy.copy(failure)
            self._wake()

    def end(self) -> None:
        self._fd = None
        self._wake()

    def _wake(self) -> None:
        for waiter in list(self.waiters):
            waiter.wake()

    @contextlib.contextmanager
    def watched_by(self, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
        """A loop takes one reader for an fd, so its tasks share one."""
        fd = self.fd()
        if loop not in self._tasks:
            loop.add_reader(fd.number, self.dispatch)
        self._tasks[loop] = self._tasks.get(loop, 0) + 1
        try:
            yield
        finally:
            self._tasks[loop] -= 1
            if not self._tasks[loop]:
                del self._tasks[loop]
                loop.remove_reader(fd.number)


class Subject(Resource):
    """An object that gets events, and on which operations wait."""

    def __init__(self, events: Events, handle: _native.Handle) -> None:
        super().__init__(handle)
        self._events = events
        self._waiters: set[Waiter] = set()
        with events.lock:
            events.subjects[handle.key()] = self

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._wake()

    def _on_event(self, kind: int, error: _errors.Error | None, data: bytes,
                  request: _native._Request | None) -> None:
        raise NotImplementedError

    def _wake(self) -> None:
        for waiter in list(self._waiters):
            waiter.wake()

    # As a context manager, these two would take much of the time of a short read.
    def _add(self, waiter: Waiter) -> None:
        self._waiters.add(waiter)
        self._events.waiters.add(waiter)

    def _remove(self, waiter: Waiter, steps: Steps[object]) -> None:
        self._events.waiters.discard(waiter)
        self._waiters.discard(waiter)
        steps.close()

    def _run(self, name: str, operation: Callable[[Waiter], Steps[T]], timeout: float | None) -> T:
        deadline, waiter = Deadline(name, timeout), Waiter()
        steps = operation(waiter)
        try:
            self._add(waiter)
            while True:
                try:
                    until = next(steps)
                except StopIteration as end:
                    result: T = end.value
                    return result
                seconds = deadline.left()
                if until is not Until.NOW:
                    waiter.sleep(self._events.fd(), seconds)
                    self._events.dispatch()
        finally:
            self._remove(waiter, steps)

    async def _run_async(self, name: str, operation: Callable[[Waiter], Steps[T]],
                         timeout: float | None) -> T:
        import asyncio  # slow to load, and many programs do without

        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        deadline, waiter = Deadline(name, timeout), TaskWaiter(loop, woken)
        # One that never has to wait must still let other tasks run. Later, this could lose a result.
        await asyncio.sleep(0)
        steps = operation(waiter)
        is_watching, completions = False, None
        with contextlib.ExitStack() as stack:
            stack.callback(self._remove, waiter, steps)
            self._add(waiter)
            while True:
                woken.clear()
                try:
                    until = next(steps)
                except StopIteration as end:
                    result: T = end.value
                    return result
                seconds = deadline.left()
                self._events.fd()
                if not is_watching:
                    stack.enter_context(self._events.watched_by(loop))
                    is_watching = True
                if until is Until.COMPLETION and not completions:
                    completions = Fd(_native.wait_fd(self._handle))
                    loop.add_reader(completions.number, woken.set)
                    stack.callback(loop.remove_reader, completions.number)
                timer = loop.call_later(0 if until is Until.NOW else seconds, woken.set)
                try:
                    await woken.wait()
                finally:
                    timer.cancel()
        raise AssertionError("the stack suppresses no exception")


class Deadline:
    def __init__(self, operation: str, timeout: float | None) -> None:
        self._operation, self._timeout = operation, timeout
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    def left(self) -> float:
        """Gives how long to sleep, or raises if the time is up."""
        seconds = self._end - time.monotonic()
        if not seconds > 0:
            raise _errors.named("timeout", self._operation,
                                f"{self._operation}() did not finish in {self._timeout} s", "timeout")
        return min(seconds, LONGEST_POLL)
