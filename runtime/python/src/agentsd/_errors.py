"""The errors that end a call. Each is also the built-in kind that a programmer would catch."""

import errno as errnos
from typing import Any


class Error(Exception):
    """Why a call failed: a `code` for programs, and a `message` with the cause and the cure."""

    code: str = "internal"
    errno: int | None
    strerror: str | None

    def __init__(self, message: str, *, code: str | None = None, errno: int | None = None) -> None:
        Exception.__init__(self, message)
        self.code = code or self.code
        self.message = self.strerror = message
        self.errno = _USUAL_ERRNO.get(self.code) if errno is None else errno

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_wire, (to_wire(self),)


class Denied(Error, PermissionError):
    """A wrong token, or something outside the grant."""

    code = "denied"


class Invalid(Error, ValueError):
    """Bad arguments."""

    code = "invalid"


class UnknownCall(Error, LookupError):
    """No call has this name."""

    code = "unknown_call"


class NotFound(Error, FileNotFoundError):
    """The resource is not there."""

    code = "not_found"


class Exists(Error, FileExistsError):
    """The resource is there already."""

    code = "exists"


class Conflict(Error):
    """The resource is not in the state that the call requires."""

    code = "conflict"


class Io(Error, OSError):
    """The system refused, for the reason in `errno`."""

    code = "io"


class TooLarge(Error):
    """Past a limit of size."""

    code = "too_large"


class Busy(Error):
    """Past a limit of rate or count."""

    code = "busy"


class Timeout(Error, TimeoutError):
    """The deadline passed. The call may have taken effect."""

    code = "timeout"


class Cancelled(Error):
    """The caller gave up. The call may have taken effect."""

    code = "cancelled"


class Unavailable(Error, ConnectionError):
    """The driver, the daemon or its host is away. The call did not run."""

    code = "unavailable"


class Interrupted(Error, ConnectionError):
    """The driver or the connection was lost during the call. It may have taken effect."""

    code = "interrupted"


class Internal(Error):
    """A bug in agentsd, or in a plugin."""

    code = "internal"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
for _kind in (Error, *_BY_CODE.values()):
    # As tracebacks should name them.
    _kind.__module__ = "agentsd"
_MIXED: dict[tuple[type, type], type[Error]] = {}
_USUAL_ERRNO = {"denied": errnos.EACCES, "not_found": errnos.ENOENT, "exists": errnos.EEXIST}


def from_wire(fields: dict[str, Any]) -> Error:
    code, errno = str(fields.get("code")), fields.get("errno")
    kind = _BY_CODE.get(code, Error)
    if errno is not None:
        kind = _also(kind, type(OSError(errno, "")))
    return kind(str(fields.get("message", "")), code=code, errno=errno)


def to_wire(error: Error) -> dict[str, Any]:
    return {"code": error.code, "message": error.message, "errno": error.errno}


def _also(kind: type[Error], built_in: type[OSError]) -> type[Error]:
    """A kind that is both, so that `except IsADirectoryError` works as it does for `open`."""
    if issubclass(kind, built_in):
        return kind
    if (bases := (kind, built_in)) not in _MIXED:
        _MIXED[bases] = type(kind.__name__, bases, {"__module__": kind.__module__})
    return _MIXED[bases]
