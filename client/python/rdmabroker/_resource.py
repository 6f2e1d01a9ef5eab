"""What the objects that can be closed have in common."""

import math
from typing import Self
from weakref import WeakValueDictionary

from . import _errors, _native


class Resource:
    """An object that ends with close(), a `with` block, its session or its last reference."""

    def __init__(self, handle: _native.Handle, parent: "Resource | None" = None) -> None:
        self._handle = handle
        self._parent = parent
        self._children: WeakValueDictionary[int, Resource] = WeakValueDictionary()
        if parent is not None:
            parent._children[id(self)] = self
            # If another thread is closing the parent, either it sees this child or this sees that.
            if parent.closed:
                handle.close()
                parent._handle.check()

    @property
    def closed(self) -> bool:
        return self._handle.is_closed()

    def close(self) -> None:
        """Ends the object. Any thread may call this, also while others use it, and more than once."""
        self._close_children()
        self._handle.close()
        self._close_children()  # those that another thread has made meanwhile

    def _close_children(self) -> None:
        # valuerefs() copies in one step, while other threads may be adding.
        for reference in self._children.valuerefs():
            if (child := reference()) is not None:
                child.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def milliseconds(seconds: float | None, field: str, *, unlimited: int, limit: int = 2**31 - 1) -> int:
    """Converts a time for the library's options, in which 0 would mean the default."""
    if seconds is None:
        return unlimited
    if not seconds > 0:
        raise _errors.named("invalid-argument", "", f"`{field}` must be above 0, or None", field)
    return math.ceil(min(seconds * 1000, limit))


def count(value: int, field: str) -> int:
    """Checks a size of a queue. The daemon knows its real limit."""
    if not 0 < value < 2**31:
        raise _errors.named("invalid-argument", "", f"`{field}` must be from 1 to {2**31 - 1}", field)
    return value
