"""From the client's exceptions to the HTTP statuses by which E2B's SDKs choose their own."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from .._errors import InvalidRequest, LockgateError, NotAdmitted, OperationFailed, SessionEnded

# The first match counts.
_STATUSES: list[tuple[type[Exception], HTTPStatus]] = [
    (InvalidRequest, HTTPStatus.BAD_REQUEST),
    (NotAdmitted, HTTPStatus.TOO_MANY_REQUESTS),
    (OperationFailed, HTTPStatus.BAD_REQUEST),
    (LockgateError, HTTPStatus.SERVICE_UNAVAILABLE),
    (FileNotFoundError, HTTPStatus.NOT_FOUND),
    (ProcessLookupError, HTTPStatus.NOT_FOUND),
    (BlockingIOError, HTTPStatus.TOO_MANY_REQUESTS),
    (OSError, HTTPStatus.BAD_REQUEST),
    (ClientDisconnect, HTTPStatus.BAD_REQUEST),
]
EXPECTED: tuple[type[Exception], ...] = (HTTPException, *(kind for kind, _ in _STATUSES))


def gone(status: HTTPStatus, how: str = "killed") -> HTTPException:
    # The SDK recognises a sandbox that has ended by the words "was not found".
    reason = "is paused" if how == "paused" else "was killed or reached its end of life"
    message = f"The sandbox was not found: the sandbox {reason}"
    return HTTPException(status, message, {"Should-Retry": "false"})


def too_many(message: str) -> HTTPException:
    """For a limit that waiting does not lift."""
    return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message, {"Should-Retry": "false"})


def for_http(error: Exception) -> HTTPException:
    """`error` is one of `EXPECTED`."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, SessionEnded):
        return gone(HTTPStatus.BAD_GATEWAY)
    if isinstance(error, OperationFailed) and error.status in ("cancelled", "lost"):  # not by the caller
        return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    status = next(status for kind, status in _STATUSES if isinstance(error, kind))
    wait = error.retry_after if isinstance(error, NotAdmitted) else None
    return HTTPException(status, str(error), {"Retry-After": str(math.ceil(wait))} if wait else None)


def message_of(error: HTTPException) -> str:
    """It may quote a request, whose JSON can hold half a surrogate pair."""
    return error.detail.encode(errors="replace").decode()


@contextlib.asynccontextmanager
async def outlasting_refusal() -> AsyncIterator[None]:
    """For one round of a loop that a spent quota should delay, and not end."""
    try:
        yield
    except NotAdmitted as refusal:
        await asyncio.sleep(refusal.retry_after or 1)
