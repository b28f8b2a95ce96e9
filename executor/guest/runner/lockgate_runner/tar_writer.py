"""A tree as a POSIX (pax) tar stream, made as it is read.

It does without tarfile. That would have to be imported by every sandbox before its job starts, or after, when
the job's own modules can hide those that tarfile needs.
"""

from __future__ import annotations

import os
from collections.abc import Container, Generator, Iterator
from contextlib import ExitStack, suppress
from errno import EINVAL, EISDIR, ELOOP, ENAMETOOLONG, ENXIO
from stat import S_IMODE, S_IRUSR, S_ISLNK, S_ISREG, S_ISVTX, S_IXUSR
from struct import Struct
from typing import Any

from .files import BLOCK_BYTES, NANOSECONDS, PERMISSIONS, omission, open_regular, unlock
from .folders import Found, Identity, Walk, change_mode, identity

# Where an import gathers its files until it has them all. No export holds such a folder.
STAGING_PREFIX = ".lockgate-import-"
KEPT_MODE_BITS = PERMISSIONS | S_ISVTX
CHUNK_BYTES = 1 << 20

# Name, mode, owner, group, size, time, checksum, type, link's target, magic and version.
_HEADER = Struct("100s8s8s8s12s12s8sc100s8s247x")
_NAME_BYTES = 100
_LONG_NUMBER_BYTES = 12
_OCTAL_LIMIT = 8 ** (_LONG_NUMBER_BYTES - 1)
_FILE, _HARD_LINK, _SYMBOLIC_LINK, _FOLDER, _EXTENDED = b"0", b"1", b"2", b"5", b"x"
_RECORD_BYTES = 20 * BLOCK_BYTES

# These two keep a member's headers within what tar_reader.py takes.
_MAX_NAME_BYTES = 16 << 10
_MAX_EXTENTS = 500

_Extents = list[tuple[int, int]]  # offset and size


def _padding(size: int, unit: int = BLOCK_BYTES) -> bytes:
    return bytes(-size % unit)


def _block(name: bytes, kind: bytes, mode: int = 0, size: int = 0, time: int = 0, link: bytes = b"") -> bytes:
    """Names are cut to fit. A size beyond octal is binary, with the top bit set."""
    size_field = b"%011o" % size if size < _OCTAL_LIMIT else b"\x80" + size.to_bytes(11, "big")
    before = (name, b"%07o" % mode, b"0000000", b"0000000", size_field, b"%011o" % time)
    after = (kind, link, b"ustar\x0000")
    return _HEADER.pack(*before, b"%06o\0 " % sum(_HEADER.pack(*before, b" " * 8, *after)), *after)


def _record(key: bytes, value: bytes) -> bytes:
    """Its length counts its own digits."""
    rest = b" %s=%s\n" % (key, value)
    return b"%d%s" % (len(rest) + len(str(len(rest) + len(str(len(rest))))), rest)


def _headers(
    found: Found, kind: bytes, size: int = 0, link: str = "", extended: dict[bytes, bytes] | None = None
) -> bytes:
    name, target = os.fsencode(found.path) + (b"/" if kind == _FOLDER else b""), os.fsencode(link)
    if len(name) > _MAX_NAME_BYTES:
        raise OSError(ENAMETOOLONG, f"Holds a path of more than {_MAX_NAME_BYTES} bytes")
    fields = {
        key: value for key, value in ((b"path", name), (b"linkpath", target)) if len(value) > _NAME_BYTES
    }
    time_ns = found.status.st_mtime_ns
    seconds = min(max(time_ns // NANOSECONDS, 0), _OCTAL_LIMIT - 1)
    if time_ns != seconds * NANOSECONDS:
        fields[b"mtime"] = b"%s%d.%09d" % (b"-" if time_ns < 0 else b"", *divmod(abs(time_ns), NANOSECONDS))
    records = b"".join(_record(*field) for field in {**fields, **(extended or {})}.items())
    own = _block(name, kind, found.status.st_mode & KEPT_MODE_BITS, size, seconds, target)
    if not records:
        return own
    return _block(b"PaxHeader", _EXTENDED, size=len(records)) + records + _padding(len(records)) + own


def _extents_between_holes(fd: int, size: int) -> _Extents:
    """The last one ends at `size`, and may be empty."""
    extents: _Extents = []
    offset = 0
    while len(extents) < _MAX_EXTENTS and offset < size:
        try:
            start = min(os.lseek(fd, offset, os.SEEK_DATA), size)
            offset = min(os.lseek(fd, start, os.SEEK_HOLE), size)
        except OSError as error:
            return [*extents, (size, 0)] if error.errno == ENXIO else [(0, size)]
        extents.append((start, offset - start))
    return [*extents, (offset, size - offset)]


class TarWriter:
    """What is not in the stream as it was on disk is added to `omitted`."""

    def __init__(self, excluded: Container[str] = ()) -> None:
        self._excluded = excluded
        self.omitted: list[dict[str, Any]] = []
        self._first_names: dict[Identity, str] = {}  # of files that have several

    def stream(self, top: Found) -> Generator[bytes, None, None]:
        """`top` is stored as its `path`. If that is empty, only its contents are."""
        size = 0
        for chunk in self._tree(top):
            size += len(chunk)
            yield chunk
        yield bytes(2 * BLOCK_BYTES) + _padding(size + 2 * BLOCK_BYTES, _RECORD_BYTES)

    def _tree(self, top: Found) -> Iterator[bytes]:
        if "." in self._excluded or top.path in self._excluded:
            return
        if top.path:
            yield from self._member(top)
        if not top.is_folder:
            return
        with ExitStack() as stack:
            _unlock_until_closed(top, stack)
            walk = stack.enter_context(Walk(top.folder, top.name, f"{top.path}/" if top.path else ""))
            entered: list[ExitStack] = []
            stack.callback(_close_all, entered)
            for found in walk:
                if found.is_done:
                    entered.pop().close()
                elif found.name.startswith(STAGING_PREFIX):
                    self.omitted.append(omission(found.path, "Has the name of an unfinished import"))
                elif found.path not in self._excluded:
                    yield from self._member(found)
                    if found.is_folder:
                        _enter(walk, found, entered)

    def _member(self, found: Found) -> Iterator[bytes]:
        mode = found.status.st_mode
        try:
            if found.is_folder:
                yield _headers(found, _FOLDER)
            elif S_ISLNK(mode):
                yield _headers(found, _SYMBOLIC_LINK, link=os.readlink(found.name, dir_fd=found.folder))
            elif not S_ISREG(mode):
                self.omitted.append(omission(found.path, "Is not a regular file"))
            elif found.status.st_nlink > 1 and identity(found.status) in self._first_names:
                yield _headers(found, _HARD_LINK, link=self._first_names[identity(found.status)])
            else:
                yield from self._file(found)
        except FileNotFoundError:  # a running program has just removed it
            return
        except OSError as error:
            if error.errno not in (EINVAL, EISDIR, ELOOP):  # these come before its header
                raise
            self.omitted.append(omission(found.path, "Was replaced by another kind of file meanwhile"))

    def _file(self, found: Found) -> Iterator[bytes]:
        with ExitStack() as stack:
            _unlock_until_closed(found, stack)
            fd, status = open_regular(found.folder, found.name)
        try:
            if status.st_nlink > 1:
                self._first_names[identity(status)] = found.path
            size = status.st_size
            extents, table, extended = [(0, size)], b"", {}
            if size - status.st_blocks * BLOCK_BYTES > CHUNK_BYTES:  # GNU tar's sparse format 1.0
                extents = _extents_between_holes(fd, size)
                table = b"%d\n" % len(extents) + b"".join(b"%d\n%d\n" % extent for extent in extents)
                table += _padding(len(table))
                extended = {b"GNU.sparse.major": b"1", b"GNU.sparse.minor": b"0"}
                extended[b"GNU.sparse.realsize"] = b"%d" % size
            stored = len(table) + sum(length for _, length in extents)
            yield _headers(found, _FILE, stored, extended=extended) + table
            yield from self._content(fd, extents, found.path)
            yield _padding(stored)
        finally:
            os.close(fd)

    def _content(self, fd: int, extents: _Extents, path: str) -> Iterator[bytes]:
        shrank = False
        for start, length in extents:
            for offset in range(start, start + length, CHUNK_BYTES):
                wanted = min(CHUNK_BYTES, start + length - offset)
                chunk = os.pread(fd, wanted, offset)
                shrank |= len(chunk) < wanted
                yield chunk.ljust(wanted, b"\0")
        if shrank:
            self.omitted.append(omission(path, "Shrank while it was read, so its end is zeros"))


def _unlock_until_closed(found: Found, stack: ExitStack) -> None:
    """What its owner may not read must be saved too."""
    if unlock(found, S_IRUSR | S_IXUSR if found.is_folder else S_IRUSR):
        fd = os.open(found.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=found.folder)
        stack.callback(os.close, fd)
        stack.callback(change_mode, fd, ".", S_IMODE(found.status.st_mode))


def _enter(walk: Walk, found: Found, entered: list[ExitStack]) -> None:
    with suppress(FileNotFoundError), ExitStack() as level:
        _unlock_until_closed(found, level)
        if walk.enter(found):
            entered.append(level.pop_all())


def _close_all(entered: list[ExitStack]) -> None:
    while entered:
        entered.pop().close()
