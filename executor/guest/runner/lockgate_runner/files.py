"""Files in and out of the workspace. No link is followed, and nothing but a regular file is opened."""

from __future__ import annotations

import os
from collections.abc import Iterator
from errno import EFBIG, EINVAL, EISDIR, ELOOP
from fnmatch import fnmatchcase
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG
from typing import Any

from . import WORKSPACE

# As in executor/sandbox/job_limits.h and executor/sandbox/runner_reply.c.
MAX_RETURNED_FILES = 1000
MAX_LISTED_ENTRIES = 10000
_MAX_PATH_BYTES = 1024

_MAX_DEPTH = 64
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NANOSECONDS = 10**9

Snapshot = dict[str, tuple[int, int, int]]


class _Parent:
    """The open folder that holds a path, and the path's last part. Errors name the whole path."""

    def __init__(self, path: str, create: bool = False) -> None:
        self._path = path
        self._create = create
        self._fd = -1

    def __enter__(self) -> tuple[int, str]:
        *folders, name = (self._path or ".").split("/")
        self._fd = os.open(WORKSPACE, _FOLDER_FLAGS)
        try:
            for folder in folders:
                if self._create and not os.access(folder, os.F_OK, dir_fd=self._fd, follow_symlinks=False):
                    os.mkdir(folder, dir_fd=self._fd)
                outer, self._fd = self._fd, os.open(folder, _FOLDER_FLAGS, dir_fd=self._fd)
                os.close(outer)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self._fd, name

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        os.close(self._fd)
        if isinstance(error, OSError):
            error.filename = self._path


def _why_unreadable(mode: int) -> OSError | None:
    if S_ISREG(mode):
        return None
    if S_ISDIR(mode):
        return OSError(EISDIR, "Is a directory")
    return OSError(ELOOP, "Is a symbolic link") if S_ISLNK(mode) else OSError(EINVAL, "Is not a regular file")


def read(path: str, max_bytes: int) -> bytes:
    with _Parent(path) as (folder, name):
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        problem = _why_unreadable(status.st_mode)
        if problem:
            raise problem
        if status.st_size > max_bytes:
            raise OSError(EFBIG, f"File too large: {status.st_size} bytes, with room for {max_bytes}")
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            return file.read(status.st_size)


def write(path: str, content: memoryview) -> None:
    """Replaces whatever has the name, a link included, unless that is a folder."""
    with _Parent(path, create=True) as (folder, name):
        if os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False):
            os.unlink(name, dir_fd=folder)
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb", 0) as file:
            try:
                while content:
                    content = content[file.write(content) :]
            except OSError:
                os.unlink(name, dir_fd=folder)
                raise
            # Older than anything the job writes, however coarse the file system's clock.
            earlier = os.fstat(file.fileno()).st_mtime_ns - _NANOSECONDS // 100
            os.utime(file.fileno(), ns=(earlier, earlier))


def _remove_at(folder: int, name: str) -> None:
    if not S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        os.unlink(name, dir_fd=folder)
        return
    inner = os.open(name, _FOLDER_FLAGS, dir_fd=folder)
    try:
        for child in os.listdir(inner):
            _remove_at(inner, child)
    finally:
        os.close(inner)
    if name != ".":
        os.rmdir(name, dir_fd=folder)


def remove(path: str) -> None:
    with _Parent(path) as (folder, name):
        _remove_at(folder, name)


def _walk(path: str, depth: int) -> Iterator[tuple[str, os.stat_result]]:
    """What vanishes meanwhile, or the job has made unreadable, is passed over."""
    try:
        names = sorted(os.listdir(f"{WORKSPACE}/{path}"))
    except OSError:
        return
    for name in names:
        inner = f"{path}/{name}" if path else name
        try:
            status = os.lstat(f"{WORKSPACE}/{inner}")
        except OSError:
            continue
        yield inner, status
        if depth > 1 and S_ISDIR(status.st_mode):
            yield from _walk(inner, depth - 1)


def _is_sendable(path: str) -> bool:
    """Whether the executor will accept the name."""
    parts = path.replace("\\", "/").split("/")
    plain = not any(character < " " or "\ud800" <= character <= "\udfff" for character in path)
    if path.encode(errors="replace")[1:2] == b":":  # a drive, on Windows
        return False
    return plain and len(path.encode()) <= _MAX_PATH_BYTES and not {"", ".", ".."}.intersection(parts)


def _entry(path: str, status: os.stat_result) -> dict[str, Any]:
    mode = status.st_mode
    kind = "file" if S_ISREG(mode) else "dir" if S_ISDIR(mode) else "link" if S_ISLNK(mode) else "other"
    return {
        "name": path,
        "type": kind,
        "size": status.st_size,
        "mode": S_IMODE(mode),
        "modified": status.st_mtime,
    }


def list_entries(path: str, depth: int, max_bytes: int) -> dict[str, Any]:
    """A path that is not a folder lists itself."""
    with _Parent(path) as (folder, name):
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    entries: list[dict[str, Any]] = []
    total = 0
    for found in _walk(path, min(depth, _MAX_DEPTH)) if S_ISDIR(status.st_mode) else [(path, status)]:
        total += 1
        max_bytes -= 6 * len(found[0]) + 128  # the most that its JSON can take
        if len(entries) < MAX_LISTED_ENTRIES and max_bytes > 0 and _is_sendable(found[0]):
            entries.append(_entry(*found))
    return {"entries": entries, "truncated": {"entries": total} if total > len(entries) else {}}


def snapshot() -> Snapshot:
    return {
        path: (status.st_ino, status.st_size, status.st_mtime_ns)
        for path, status in _walk("", _MAX_DEPTH)
        if not S_ISDIR(status.st_mode) and "__pycache__/" not in path
    }


def collect(
    before: Snapshot, patterns: list[str] | None, max_bytes: int
) -> tuple[dict[str, Any], list[bytes]]:
    """The files that are new or changed, or with `patterns` those that match."""
    names: list[str] = []
    contents = []
    omitted = []
    for path, stamp in snapshot().items():
        if before.get(path) == stamp if patterns is None else not any(fnmatchcase(path, p) for p in patterns):
            continue
        try:
            if len(names) == MAX_RETURNED_FILES:
                raise OSError(EINVAL, f"More than {MAX_RETURNED_FILES} files")
            if not _is_sendable(path):
                raise OSError(EINVAL, "The name is not portable")
            contents.append(read(path, max_bytes))
        except OSError as error:
            omitted.append({"name": ascii(path)[1:-1][:256], "reason": error.strerror})
            continue
        names.append(path)
        max_bytes -= len(contents[-1])
    return {"files": names, **({"omitted_files": omitted[:MAX_RETURNED_FILES]} if omitted else {})}, contents
