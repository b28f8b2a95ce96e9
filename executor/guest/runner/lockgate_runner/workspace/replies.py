"""The answers to requests, of which several may be under way. See executor/workspace/workspace.h."""

from __future__ import annotations

from collections.abc import Sequence

from ..channel import Channel, Header
from .loop import Callback

STREAMS = ("stdout", "stderr")


class Replies:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._view = 0
        self.on_interrupt: dict[int, Callback] = {}

    def send(self, view: int, header: Header, parts: Sequence[bytes] = ()) -> None:
        if view != self._view:
            self._view = view
            self._channel.send({"type": "view", "view": view})
        self._channel.send(header, parts)


class Reply:
    def __init__(self, replies: Replies, view: int) -> None:
        self._replies = replies
        self.view = view

    def on_interrupt(self, callback: Callback) -> None:
        """The executor's word that time is up or the job is cancelled, until this is done."""
        self._replies.on_interrupt[self.view] = callback

    def send(self, header: Header, parts: Sequence[bytes] = ()) -> None:
        self._replies.send(self.view, header, parts)

    def output(self, stream: int, data: bytes) -> None:
        if data:
            self.send({"type": "output", "stream": STREAMS[stream]}, [data])

    def done(self, fields: Header, parts: Sequence[bytes] = ()) -> None:
        self._replies.on_interrupt.pop(self.view, None)
        self.send({"exit_code": 0, **fields, "type": "done"}, parts)
