"""A command's output on its way to the callers that are attached to it."""

from __future__ import annotations

import asyncio
import collections
from typing import Callable

# Of one sandbox. Past it, the caller that is furthest behind loses what it has not read.
_MAX_UNREAD_CHARACTERS = 32 << 20
_BEHIND_CHARACTERS = 1 << 20
_PIECE_CHARACTERS = 64 << 10


class Reader:
    """What one caller has yet to read."""

    def __init__(self, on_caught_up: Callable[[], None]) -> None:
        self.unread = 0
        self._pieces: collections.deque[tuple[str, str]] = collections.deque()
        self._dropped = 0
        self._has_ended = False
        self._changed = asyncio.Event()
        self._on_caught_up = on_caught_up

    @property
    def is_behind(self) -> bool:
        return self.unread > _BEHIND_CHARACTERS

    def add(self, stream: str, text: str) -> None:
        last = self._pieces[-1] if self._pieces else None
        self.unread += len(text)
        if last and last[0] == stream and len(last[1]) + len(text) <= _PIECE_CHARACTERS:
            text = self._pieces.pop()[1] + text
        for start in range(0, len(text), _PIECE_CHARACTERS):
            self._pieces.append((stream, text[start : start + _PIECE_CHARACTERS]))
        self._changed.set()

    def drop(self) -> None:
        self._dropped += self.unread
        self.unread = 0
        self._pieces.clear()

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def read(self) -> tuple[str, str] | None:
        """A stream's name and its next text, or None at the end."""
        while not (self._pieces or self._dropped or self._has_ended):
            self._changed.clear()
            await self._changed.wait()
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            return "stderr", f"[{dropped} characters of output were dropped: they were read too slowly]\n"
        if not self._pieces:
            return None
        was_behind = self.is_behind
        piece = self._pieces.popleft()
        self.unread -= len(piece[1])
        if was_behind and not self.is_behind:
            self._on_caught_up()
        return piece


def keep_within_bounds(readers: set[Reader]) -> None:
    while sum(reader.unread for reader in readers) > _MAX_UNREAD_CHARACTERS:
        max(readers, key=lambda reader: reader.unread).drop()
