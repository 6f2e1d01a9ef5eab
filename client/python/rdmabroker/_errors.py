"""The exceptions, which carry the fields of struct rbk_error."""

from . import _native


class Error(OSError):
    """A call failed. `rdmabrokerctl explain NAME` says what its `name` means."""

    code: int = 0
    name: str = ""  # such as "quota"; names and codes never change
    retry: bool = False  # whether the same call may succeed later
    operation: str = ""
    field: str = ""  # the argument or setting at fault
    value: int = 0  # what was asked for, where that is a number
    limit: int = 0  # what is allowed, where there is a limit
    message: str = ""  # the cause and the remedy, for people

    def __str__(self) -> str:
        return f"{self.message} [{self.name}]" if self.name else super().__str__()


class Timeout(Error, TimeoutError):
    """Nothing happened in the time allowed."""


class Closed(Error, ValueError):
    """The object, or its session, has been closed."""


class ConnectError(Error, ConnectionError):
    """A connection could not be made, or has ended."""

    data: bytes = b""  # what the peer sent with its rejection


class CompletionError(Error):
    """The device or the peer failed a read or write."""


_CLASSES: dict[str, type[Error]] = {
    "timeout": Timeout,
    "bad-handle": Closed,
    "completion": CompletionError,
    **dict.fromkeys(["no-route", "no-listener", "rejected", "no-answer", "connection-lost"],
                    ConnectError),
}


def from_library(code: int, errno: int, retry: int, operation: bytes, field: bytes, value: int,
                 limit: int, message: bytes) -> Error:
    info = _native.code_info(code)
    name = info[0] if info else str(code)  # the daemon may be newer than the library
    text = message.decode(errors="replace")
    kind: type[Error] = _CLASSES.get("completion" if name.startswith("wc-") else name, Error)
    error = kind(errno, text)
    error.code, error.name, error.retry, error.message = code, name, bool(retry), text
    error.operation, error.field = operation.decode(), field.decode(errors="replace")
    error.value, error.limit = value, limit
    return error


def named(name: str, operation: str, message: str, field: str = "", value: int = 0,
          limit: int = 0) -> Error:
    """Makes an error of the package's own, with one of the library's codes."""
    code = 0
    while (info := _native.code_info(code)) and info[0] != name:
        code += 1
    assert info, name
    return from_library(code, info[1], info[2], operation.encode(), field.encode(), value, limit,
                        message.encode())
