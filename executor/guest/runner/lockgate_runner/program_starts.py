"""Reads, for the relay, what a process that waits in execve is about to start.

The process can change its memory after this has looked, so it is a record and not a defence.
"""

from __future__ import annotations

import os
from contextlib import suppress
from ctypes import c_int
from stat import S_ISREG

from .channel import CHANNEL_FD

_MAX_BYTES = 4096  # as in executor/sandbox/programs.h
_POINTER_SIZE = 8
_MAX_DEPTH = 32
_OWN_SCRIPT = b"\0: lockgate;"  # as in executor/sandbox/programs.c
_AT_FDCWD = -100
_ANY_MAY_EXECUTE = 0o111
_UNREADABLE = b"?"  # with no NUL after it, so that it shows as cut


def can_read(pid: int) -> bool:
    """Yama or a security module may forbid it."""
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True


def imitates_own_shell(start: bytes, pid: int, supervisor_pid: int) -> bool:
    """The supervisor's shells are left out of the record. Until it starts, each still holds its channel."""
    if _OWN_SCRIPT not in start:
        return False
    with suppress(OSError):
        own, supervisors = (os.readlink(f"/proc/{each}/fd/{CHANNEL_FD}") for each in (pid, supervisor_pid))
        return own != supervisors
    return True


def read_execve(pid: int, arguments: tuple[int, ...]) -> bytes | None:
    """The path and then each argument, each ended by a NUL unless it was cut. None if nothing can start."""
    return _read(pid, _AT_FDCWD, arguments[0], arguments[1])


def read_execveat(pid: int, arguments: tuple[int, ...]) -> bytes | None:
    return _read(pid, c_int(arguments[0]).value, arguments[1], arguments[2])


def _read(pid: int, folder_fd: int, path_address: int, list_address: int) -> bytes | None:
    folder = f"/proc/{pid}/cwd" if folder_fd == _AT_FDCWD else f"/proc/{pid}/fd/{folder_fd}"
    start = b""
    with suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        path = _read_text(memory.fileno(), path_address)
        if path == b"\0":  # the descriptor is the program
            path = os.readlink(folder.encode()) + b"\0"
        elif _cannot_start(folder.encode(), path.rstrip(b"\0")):
            return None
        start = path
        while list_address and start.endswith(b"\0") and len(start) <= _MAX_BYTES:
            address = int.from_bytes(os.pread(memory.fileno(), _POINTER_SIZE, list_address), "little")
            if not address:
                break
            start += _read_text(memory.fileno(), address)
            list_address += _POINTER_SIZE
        return start[: _MAX_BYTES + 1]
    return start.rstrip(b"\0") or _UNREADABLE


def _read_text(memory_fd: int, address: int) -> bytes:
    text, end, _ = os.pread(memory_fd, _MAX_BYTES, address).partition(b"\0")
    return text + end


def _cannot_start(folder: bytes, path: bytes) -> bool:
    """A search of PATH tries such paths in turn. In any doubt, the answer is no."""
    whole = os.path.join(folder, path)
    try:
        mode = os.stat(whole).st_mode
        if S_ISREG(mode) and mode & _ANY_MAY_EXECUTE:
            return False
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError:
        return False
    # A link such as /proc/self leads elsewhere for that process. One in the root, such as /bin, does not.
    for _ in range(_MAX_DEPTH):
        if not path or os.path.dirname(path) == b"/":
            return True
        if os.path.islink(os.path.join(folder, path)):
            return False
        path = os.path.dirname(path)
    return False
