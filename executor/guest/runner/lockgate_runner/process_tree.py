"""Finds the processes that stem from one, also those that have left its session and lost their parent.

This is for honest code. What keeps hostile code from outliving its sandbox is the pid namespace.
"""

from __future__ import annotations

import os
from _signal import SIGKILL  # type: ignore[import-not-found]
from contextlib import suppress
from time import CLOCK_BOOTTIME, clock_gettime, sleep

# In the environment of all that a workspace's supervisor starts, as KIND.NUMBER for each tree.
MARK = "LOCKGATE_COMMAND"

_PROCESS_FOLDERS = ("/proc/.processes", "/proc")  # see executor/guest/jail/spec.h
_INIT = 1
_STATE, _PARENT, _GROUP, _SESSION, _START = 0, 1, 2, 3, 19  # in /proc/PID/stat, after the name
_KILL_ROUNDS = 100
_ROUND_SECONDS = 0.002


def now_in_ticks() -> int:
    return int(clock_gettime(CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", 0) as file:
            return file.read()
    except OSError:  # it has just ended
        return b""


def _mark_of(folder: str) -> str | None:
    _, found, rest = (b"\0" + _read(f"{folder}/environ")).partition(f"\0{MARK}=".encode())
    return rest.partition(b"\0")[0].decode(errors="replace") if found else None


class ProcessTree:
    """`session` is its first process's, or 0 once that number may have gone to another.

    A `mark` that is only a kind stands for every tree of that kind.
    With `since`, it also has the orphans without a mark that are younger than that.
    """

    def __init__(self, session: int, mark: str = "", since: int | None = None) -> None:
        self._session = session
        self._mark = mark
        self._since = since

    def _is_root(self, folder: str, status: list[bytes]) -> bool:
        if self._session and int(status[_SESSION]) == self._session:
            return True
        if not self._mark:
            return False
        mark = _mark_of(folder)
        if mark is not None:
            return self._mark in (mark, mark.partition(".")[0])
        is_orphan = int(status[_PARENT]) in (_INIT, os.getppid() or _INIT)  # a relay may adopt them
        return self._since is not None and is_orphan and int(status[_START]) >= self._since

    def members(self) -> dict[int, int]:
        """Each one's process group, by its pid."""
        top = next(filter(os.path.isdir, _PROCESS_FOLDERS))
        children: dict[int, list[int]] = {}
        groups = {}
        pending = []
        for pid in map(int, filter(str.isdigit, os.listdir(top))):
            status = _read(f"{top}/{pid}/stat").rpartition(b")")[2].split()
            if not status or status[_STATE] == b"Z":
                continue
            groups[pid] = int(status[_GROUP])
            children.setdefault(int(status[_PARENT]), []).append(pid)
            if self._is_root(f"{top}/{pid}", status):
                pending.append(pid)
        found = set()
        while pending:
            pid = pending.pop()
            found.add(pid)
            pending += children.pop(pid, ())
        return {pid: groups[pid] for pid in found - {_INIT, os.getpid()}}

    def signal(self, number: int) -> None:
        for pid in sorted(self.members()):
            with suppress(OSError):
                os.kill(pid, number)

    def kill(self) -> None:
        """Goes on until none is left, since they may be forking meanwhile."""
        if self._session not in (0, os.getpid()):
            with suppress(OSError):  # at one stroke, so that busy ones do not slow the search down
                os.killpg(self._session, SIGKILL)
        spared_groups = {0, _INIT, os.getpgrp()}
        for _ in range(_KILL_ROUNDS):
            members = self.members()
            if not members:
                return
            # No fork can outrun a signal to its group.
            for target in (*(-group for group in {*members.values()} - spared_groups), *members):
                with suppress(OSError):
                    os.kill(target, SIGKILL)
            sleep(_ROUND_SECONDS)
