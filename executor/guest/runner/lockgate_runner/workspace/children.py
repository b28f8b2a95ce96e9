"""The supervisor's children: their marks, their ends, and their place in the kernel's choice to kill."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import ctypes
import os
from contextlib import suppress
from typing import Callable

from .loop import Loop, Reader

_OOM_SCORE_FD = 254  # as in executor/guest/jail/spec.h; not every back end has it
_CHILD_SCORE, _OWN_SCORE = b"1000", b"500"
_SIGNAL_EXIT_BASE = 128
_PR_SET_NAME = 15

_prctl = ctypes.CDLL(None).prctl


class Children:
    def __init__(self, loop: Loop) -> None:
        self._on_exit: dict[int, Callable[[int], None]] = {}
        self._last_mark = 0
        self._has_score = os.path.exists(f"/proc/self/fd/{_OOM_SCORE_FD}")
        if self._has_score:
            os.set_inheritable(_OOM_SCORE_FD, False)
        self._set_score(_OWN_SCORE)
        _prctl(_PR_SET_NAME, b"lockgate", 0, 0, 0)  # out of the way of `killall python3`
        woken, wake_up = os.pipe()
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        Reader(loop, woken, lambda _: self.reap())

    def _set_score(self, score: bytes) -> None:
        if self._has_score:
            with suppress(OSError):
                os.pwrite(_OOM_SCORE_FD, score, 0)

    def new_mark(self, kind: str) -> str:
        self._last_mark += 1
        return f"{kind}.{self._last_mark}"

    def start(self, start_child: Callable[[], int], on_exit: Callable[[int], None]) -> int:
        """A child inherits the higher score, so that a memory kill spares this process."""
        self._set_score(_CHILD_SCORE)
        try:
            pid = start_child()
        finally:
            self._set_score(_OWN_SCORE)
        self._on_exit[pid] = on_exit
        return pid

    def reap(self) -> None:
        """Each `on_exit` gets the exit code as a shell would report it."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                if ended[0] in self._on_exit:
                    self._on_exit.pop(ended[0])(code if code >= 0 else _SIGNAL_EXIT_BASE - code)


def stop_supervising_in_fork() -> None:
    _prctl(_PR_SET_NAME, b"python3", 0, 0, 0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
