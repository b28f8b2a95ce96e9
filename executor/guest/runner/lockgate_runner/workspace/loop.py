"""Descriptors and timers. asyncio would slow each job, and the interpreter's fork would inherit its state."""

from __future__ import annotations

import os
from collections import deque
from select import POLLIN, POLLOUT, poll
from time import monotonic
from typing import Callable

Callback = Callable[[], None]

_CHUNK_SIZE = 1 << 16
_CHUNKS_PER_DRAIN = 16  # more than a pipe holds, and an end to a writer that never stops
_MS_PER_SECOND = 1000


class Loop:
    """A callback may find its descriptor not ready after all."""

    def __init__(self) -> None:
        self._poll = poll()
        self._callbacks: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}

    def watch(self, fd: int, callback: Callback, events: int = POLLIN) -> None:
        self._callbacks[fd] = callback
        self._poll.register(fd, events)

    def unwatch(self, fd: int) -> None:
        if self._callbacks.pop(fd, None):
            self._poll.unregister(fd)

    def call_later(self, seconds: float, callback: Callback) -> None:
        self._timers[callback] = monotonic() + seconds

    def cancel(self, callback: Callback) -> None:
        self._timers.pop(callback, None)

    def turn(self) -> None:
        seconds = max(min(self._timers.values()) - monotonic(), 0) if self._timers else None
        for fd, _ in self._poll.poll(None if seconds is None else seconds * _MS_PER_SECOND):
            if fd in self._callbacks:
                self._callbacks[fd]()
        now = monotonic()
        for callback in [callback for callback, due in self._timers.items() if due <= now]:
            if self._timers.pop(callback, None):
                callback()


class Reader:
    """Owns a descriptor, and passes on what comes from it: at its end, an empty chunk."""

    def __init__(self, loop: Loop, fd: int, on_chunk: Callable[[bytes], None]) -> None:
        self._loop = loop
        self._fd = fd
        self._on_chunk = on_chunk
        os.set_blocking(fd, False)
        loop.watch(fd, self._on_readable)

    @property
    def is_open(self) -> bool:
        return self._fd >= 0

    def _on_readable(self) -> None:
        self._read()

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, _CHUNK_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        if not chunk:
            self.close()
        self._on_chunk(chunk)
        return bool(chunk)

    def drain(self) -> None:
        for _ in range(_CHUNKS_PER_DRAIN):
            if not self.is_open or not self._read():
                return

    def close(self) -> None:
        if self.is_open:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
            self._fd = -1


class Writer:
    """Owns a descriptor, and holds what its reader has not taken yet."""

    def __init__(self, loop: Loop, fd: int) -> None:
        self._loop = loop
        self._fd = fd
        self._unsent: deque[memoryview] = deque()
        self.unsent_bytes = 0
        self.is_open = True
        os.set_blocking(fd, False)

    def write(self, data: bytes | memoryview) -> None:
        if self.is_open and data:
            self._unsent.append(memoryview(data))
            self.unsent_bytes += len(data)
            self._flush()

    def finish(self) -> None:
        """Closes it once all is sent."""
        if self.is_open:
            self.is_open = False
            self._flush()

    def close(self) -> None:
        if self._fd >= 0:
            self._loop.unwatch(self._fd)
            os.close(self._fd)
        self._fd, self.is_open, self.unsent_bytes = -1, False, 0
        self._unsent.clear()

    def _flush(self) -> None:
        try:
            while self._unsent:
                count = os.write(self._fd, self._unsent[0])
                self.unsent_bytes -= count
                rest = self._unsent.popleft()[count:]
                if rest:
                    self._unsent.appendleft(rest)
        except BlockingIOError:
            self._loop.watch(self._fd, self._flush, POLLOUT)
            return
        except OSError:  # nobody reads it any more
            self.is_open = False
        self._loop.unwatch(self._fd)
        if not self.is_open:
            self.close()
