"""The channel of a runner, which also answers the file operations that are offered while its block runs.

A signal says that one has come, so a block needs no second thread, and is not disturbed unless that happens.
See executor/job/waiting_view.h.
"""

from __future__ import annotations

from _signal import SIG_BLOCK, SIG_SETMASK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]
from _thread import allocate_lock
from collections import deque
from functools import partial
from select import POLLIN, poll
from sys import getrecursionlimit, setrecursionlimit
from typing import Callable

from .channel import Answer, Channel, Header

_ALL_SIGNALS = valid_signals()
_STACK_ROOM = 100  # frames, on top of those of the block
_MAX_RECURSION_LIMIT = 2**31 - 1


class BlockChannel(Channel):
    """`answer` must not raise. `after_work` is called whenever `is_working` has ended."""

    def __init__(
        self, fd: int, answer: Callable[[Header, list[memoryview]], Answer], after_work: Callable[[], None]
    ) -> None:
        super().__init__(fd)
        self.takes_offers = False  # otherwise they are dropped, and the executor sends them again
        self.is_working = False  # on a message, which an exception from a signal handler would cut short
        self._answer = answer
        self._after_work = after_work
        self._receiving = allocate_lock()
        self._unread: deque[tuple[Header, list[memoryview]]] = deque()

    def receive(self) -> tuple[Header, list[memoryview]]:
        with self._receiving:
            while not self._unread:
                self._work(partial(self._take, self._read_size()))
            return self._unread.popleft()

    def look_for_offer(self) -> None:
        """From a signal handler. A tool call that is waiting for its answer will find the offer by itself."""
        if not self.takes_offers or self.is_sending or self._receiving.locked():
            return
        with self._receiving:
            readable = poll()
            readable.register(self._fd, POLLIN)
            if readable.poll(0):
                self._work(lambda: self._take(self._read_size()))

    def _work(self, step: Callable[[], None]) -> None:
        if not self.takes_offers:  # then no block runs, and nothing can disturb it
            step()
            return
        self.is_working = True
        mask, depth = pthread_sigmask(SIG_BLOCK, _ALL_SIGNALS), getrecursionlimit()
        try:
            setrecursionlimit(min(depth + _STACK_ROOM, _MAX_RECURSION_LIMIT))
            step()
        finally:
            self.is_working = False
            setrecursionlimit(depth)
            pthread_sigmask(SIG_SETMASK, mask)
        self._after_work()

    def _take(self, size: int) -> None:
        header, parts = self._read_message(size)
        if not header.get("beside"):
            self._unread.append((header, parts))
        elif self.takes_offers:
            fields, contents = self._answer(header, parts)
            self.send({"type": "done", **fields}, contents, introduction={"type": "beside"})
