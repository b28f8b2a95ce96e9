"""An answer that is sent as it is produced: what `/execute` and Connect's streams have in common."""

from __future__ import annotations

import abc
import asyncio
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .registry import Registry

Message = dict[str, Any]
Emit = Callable[[Message], Awaitable[None]]
Produce = Callable[[Emit], Awaitable[None]]


class Stream(Response, abc.ABC):
    """Sends what `produce` emits, until it ends, the time is up, the sandbox stops or the caller hangs up."""

    content_type: str
    keepalive: Message
    keepalive_seconds: float
    timeout: float | None = None

    def __init__(self, request: Request, produce: Produce) -> None:
        super().__init__()
        self.stopped = Registry.of(request).by_token(request).stopped
        self._request = request
        self._produce = produce

    @abc.abstractmethod
    def encode(self, message: Message) -> bytes: ...

    @abc.abstractmethod
    def ending(self, producing: asyncio.Future[None], was_cut_short: bool) -> bytes | None:
        """The last bytes, once `producing` is done. None breaks the connection off."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def emit(message: Message) -> None:
            await send({"type": "http.response.body", "body": self.encode(message), "more_body": True})

        async def disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                continue

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(self.keepalive_seconds)
                await emit(self.keepalive)

        headers = [(b"content-type", self.content_type.encode()), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": HTTPStatus.OK, "headers": headers})
        producing = asyncio.ensure_future(self._produce(emit))
        tasks = [producing, asyncio.ensure_future(disconnected()), asyncio.ensure_future(keep_alive())]
        ends: list[asyncio.Future[Any]] = [*tasks, self.stopped]
        try:
            await asyncio.wait(ends, timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED)
            was_cut_short = not producing.done()
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)
        if not producing.cancelled() and (failure := producing.exception()):
            await Registry.of(self._request).learn_from(self._request, failure)
        if (last := self.ending(producing, was_cut_short)) is not None:
            await send({"type": "http.response.body", "body": last})
