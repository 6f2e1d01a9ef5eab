"""RDMA memory and connections from the rdmabroker daemon. Start with Session."""

from ._connection import Connection
from ._errors import Closed, CompletionError, ConnectError, Error, Timeout
from ._listener import Listener, Request
from ._memory import Access, Descriptor, Memory, Region, RegisteredMemory, Window
from ._session import Device, Session

__all__ = [
    "Access",
    "Closed",
    "CompletionError",
    "ConnectError",
    "Connection",
    "Descriptor",
    "Device",
    "Error",
    "Listener",
    "Memory",
    "Region",
    "RegisteredMemory",
    "Request",
    "Session",
    "Timeout",
    "Window",
]
