"""Bounds the bytes of requests and answers that the server holds for a user's unfinished calls."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

_MAX_MIB_PER_USER = 1024


class Transfers:
    def __init__(self) -> None:
        self._held: collections.Counter[str] = collections.Counter()

    @contextlib.contextmanager
    def holding(self, user: str) -> Iterator[Callable[[int], None]]:
        """For one call, which counts its bytes with the function. One alone is never refused."""
        own = 0

        def count(size: int) -> None:
            nonlocal own
            if size and self._held[user] > own and self._held[user] + size > _MAX_MIB_PER_USER << 20:
                message = f"a user's unfinished calls may hold {_MAX_MIB_PER_USER} MiB"
                raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message)
            own += size
            self._held[user] += size

        try:
            yield count
        finally:
            self._held[user] -= own

    def charge_to(self, user: str, request: Request) -> None:
        """Comes before the first `hold` for that request."""
        request.state.hold = request.state.until_answered.enter_context(self.holding(user))


def hold(request: Request, size: int) -> None:
    """Counts bytes against the caller until its answer has been sent."""
    request.state.hold(size)


def releasing(app: ASGIApp) -> ASGIApp:
    """The middleware that ends each call's `hold`."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        with contextlib.ExitStack() as until_answered:
            await app({**scope, "state": {"until_answered": until_answered}}, receive, send)

    return call
