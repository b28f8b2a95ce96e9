"""Unpacks a tar stream, which may be hostile, as its pieces come.

tarfile reads each member's headers, and nothing more: it would want to pull its input, and it extracts by
path. The steps here are generators that yield when they need more input.
"""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterator
from errno import ENOSPC, ETIMEDOUT
from stat import S_ISGID, S_ISUID
from tarfile import TarFile, TarInfo
from time import monotonic
from typing import Any, Callable

from .files import BLOCK_BYTES, NANOSECONDS
from .folders import write_at
from .staging import ArchiveError, Staging
from .tar_writer import CHUNK_BYTES, KEPT_MODE_BITS

_MAX_HEADER_BYTES = 64 << 10  # for one member, with its long names and extended attributes
_MAX_TRAILING_BYTES = 16 << 20
_MAX_DICTIONARY_BYTES = 128 << 20  # `xz -9` needs 65 MiB
# A stream may be twice the size of the scratch space, and this much more, since headers take up none.
_SPARE_STREAM_BYTES = 64 << 20
_INPUT_SLICE_BYTES = 64 << 10
_MAGIC_BYTES = 10
_MAX_SHOWN_LENGTH = 200
_MAX_SECONDS = 1 << 40
_EXACT_TIME = re.compile(r"(-?)(\d{1,12})(?:\.(\d{1,9})\d*)?")

_Step = Generator[None, None, None]


def _gzip() -> Any:
    import zlib

    return zlib.decompressobj(16 + zlib.MAX_WBITS)


def _bzip2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor(memlimit=_MAX_DICTIONARY_BYTES)


_COMPRESSIONS = {rb"\x1f\x8b": _gzip, rb"BZh[1-9]1AY&SY": _bzip2, rb"\xfd7zXZ\0": _xz}
_OTHER_FORMATS = {rb"PK\x03\x04": "a zip file", rb"\x28\xb5\x2f\xfd": "compressed with zstd"}


class _Decompressor:
    """Passes on as it is a stream that is not compressed. No chunk is larger than CHUNK_BYTES."""

    def __init__(self) -> None:
        self._start: bytes | None = b""  # None once the format is known
        self._make: Callable[[], Any] | None = None
        self._state: Any = None

    @property
    def is_complete(self) -> bool:
        return not self._state or bool(self._state.eof)

    def chunks(self, piece: memoryview) -> Iterator[bytes]:
        for offset in range(0, len(piece), _INPUT_SLICE_BYTES):
            data = bytes(piece[offset : offset + _INPUT_SLICE_BYTES])
            if self._start is not None:
                data = self._start = self._start + data
                if len(data) < _MAGIC_BYTES:
                    return
                self._choose(data)
            yield from self._expand(self._make, data) if self._make else [data]

    def _choose(self, start: bytes) -> None:
        self._start = None
        for magic, what in _OTHER_FORMATS.items():
            if re.match(magic, start):
                raise ArchiveError(f"The archive is {what}. Send a tar file: plain, gzip, bzip2 or xz.")
        self._make = next((make for magic, make in _COMPRESSIONS.items() if re.match(magic, start)), None)

    def _expand(self, make: Callable[[], Any], data: bytes) -> Iterator[bytes]:
        while True:
            if self.is_complete:  # zeros may follow, or another stream
                data = data.lstrip(b"\0")
                if not data:
                    return
                self._state = make()
            try:
                chunk = self._state.decompress(data, CHUNK_BYTES)
            except MemoryError:
                raise
            except Exception as error:  # each library has its own
                raise ArchiveError(f"The archive cannot be decompressed: {error}") from None
            data = (
                self._state.unused_data if self._state.eof else getattr(self._state, "unconsumed_tail", b"")
            )
            if not chunk and not data:
                return
            yield chunk


class _NeedsMoreError(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


class _HeaderFile:
    """Shows tarfile the start of the buffer, and stops it where it would read too far."""

    def __init__(self, buffer: bytearray) -> None:
        self._buffer = buffer
        self._offset = 0

    def tell(self) -> int:
        return self._offset

    def read(self, size: int) -> bytes:
        start, self._offset = self._offset, self._offset + size
        if size < 0 or self._offset > _MAX_HEADER_BYTES:
            raise ValueError(f"a member's headers are over {_MAX_HEADER_BYTES} bytes")
        if self._offset > len(self._buffer):
            raise _NeedsMoreError(self._offset)
        return bytes(self._buffer[start : self._offset])


def _parts(name: str, whose: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise ArchiveError(f'{whose} that is absolute or holds ".."')
    return parts


def _time_ns(member: TarInfo) -> int:
    """tarfile's own is a float, which cannot hold nanoseconds."""
    exact = _EXACT_TIME.fullmatch(member.pax_headers.get("mtime", ""))
    if exact:
        return int(exact[1] + exact[2] + (exact[3] or "").ljust(9, "0"))
    if not abs(member.mtime) < _MAX_SECONDS:
        raise ArchiveError("has an impossible time")
    return int(member.mtime * NANOSECONDS)


def _extents(member: TarInfo, stored_bytes: int) -> list[tuple[int, int]]:
    """Where in the file each run of stored bytes goes, and its size."""
    extents: Any = [(0, member.size)] if member.sparse is None else member.sparse
    inside = all(offset >= 0 and size >= 0 and offset + size <= member.size for offset, size in extents)
    if not inside or sum(size for _, size in extents) > stored_bytes:
        raise ArchiveError("has an impossible size")
    return list(extents)


class TarReader:
    """After any exception, or after `finish`, only `close` may be called."""

    def __init__(self, folder: int, name: str) -> None:
        self._staging = Staging(folder, name)
        self._decompressor = _Decompressor()
        self._buffer = bytearray()
        self._unpacked_bytes = 0
        self._has_ended = False
        self._steps = self._read_archive()
        disk = self._staging.disk()
        self._max_bytes = 2 * disk.f_blocks * disk.f_frsize + _SPARE_STREAM_BYTES if disk.f_blocks else None

    def close(self) -> None:
        self._steps.close()
        self._staging.close()

    def feed(self, piece: memoryview, deadline: float) -> None:
        """Nothing interrupts a file operation, and one that runs far past its time ends the session."""
        for chunk in self._decompressor.chunks(piece):
            if monotonic() > deadline:
                raise OSError(ETIMEDOUT, os.strerror(ETIMEDOUT))
            self._unpacked_bytes += len(chunk)
            if self._max_bytes and self._unpacked_bytes > self._max_bytes:
                raise ArchiveError("The archive unpacks to far more than the scratch space can hold.")
            self._buffer += chunk
            next(self._steps)

    def finish(self) -> None:
        if not self._has_ended or not self._decompressor.is_complete:
            raise ArchiveError(
                f"The archive is cut short after {self._unpacked_bytes} bytes, or is no tar file. "
                'Give each piece but the last "more": true.'
            )
        self._staging.commit()

    def _wait_for(self, size: int) -> _Step:
        while len(self._buffer) < size:
            yield

    def _copy(self, size: int, fd: int | None = None, offset: int = 0) -> _Step:
        """Without `fd`, skips."""
        while size > 0:
            yield from self._wait_for(1)
            count = min(size, len(self._buffer))
            if fd is not None:
                write_at(fd, memoryview(self._buffer[:count]), offset)
            del self._buffer[:count]
            size, offset = size - count, offset + count

    def _read_archive(self) -> _Step:
        while True:
            yield from self._wait_for(BLOCK_BYTES)
            if self._buffer.startswith(bytes(BLOCK_BYTES)):
                break
            member, stored_bytes = yield from self._read_headers()
            shown = ascii(member.name[:_MAX_SHOWN_LENGTH])
            try:
                yield from self._read_member(member, stored_bytes)
            except ArchiveError as error:
                raise ArchiveError(f"The archive's member {shown} {error}.") from None
            except (ValueError, OverflowError) as error:  # a NUL in a name, or a size beyond 64 bits
                raise ArchiveError(f"The archive's member {shown} cannot be made: {error}.") from None
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}, at the archive's member {shown}") from None
        self._has_ended = True
        yield from self._read_end()

    def _read_end(self) -> _Step:
        """A header that damage has zeroed looks like the end, and the members after it would be lost."""
        size = 0
        while (size := size + len(self._buffer)) <= _MAX_TRAILING_BYTES:
            if self._buffer.count(0) < len(self._buffer):
                raise ArchiveError("The archive has data after its end: it is damaged, or two are joined.")
            self._buffer.clear()
            yield
        raise ArchiveError(f"The archive goes on for {_MAX_TRAILING_BYTES} bytes after its end.")

    def _read_headers(self) -> Generator[None, None, tuple[TarInfo, int]]:
        """Also gives the number of bytes from there to the next member."""
        while True:
            source: Any = _HeaderFile(self._buffer)
            try:
                archive: Any = TarFile(fileobj=source, encoding="utf-8", errors="surrogateescape")
                member = archive.firstmember
                del self._buffer[: member.offset_data]
                return member, archive.offset - member.offset_data
            except _NeedsMoreError as short:
                needed = short.size
            except MemoryError:
                raise
            except Exception as error:  # on hostile input tarfile raises more than its own
                where = self._unpacked_bytes - len(self._buffer)
                raise ArchiveError(
                    f"The archive is damaged at byte {where}, or is no tar file: {error}."
                ) from None
            yield from self._wait_for(needed)

    def _read_member(self, member: TarInfo, stored_bytes: int) -> _Step:
        parts = _parts(member.name, "has a name")
        if member.isdir():
            self._staging.add_folder(parts, member.mode & KEPT_MODE_BITS, _time_ns(member))
        elif not parts:
            raise ArchiveError("has no name")
        elif member.issym():
            self._staging.add_symbolic_link(parts, member.linkname, _time_ns(member))
        elif member.islnk():
            self._staging.add_hard_link(parts, _parts(member.linkname, "is a hard link to a name"))
        elif member.isreg():
            yield from self._read_file(member, parts, stored_bytes)
        else:
            raise ArchiveError("is a device, a FIFO or of an unknown kind")

    def _read_file(self, member: TarInfo, parts: list[str], stored_bytes: int) -> _Step:
        if member.mode & (S_ISUID | S_ISGID):
            raise ArchiveError("is set-uid or set-gid")
        extents = _extents(member, stored_bytes)
        content_bytes = sum(size for _, size in extents)
        if self._max_bytes and content_bytes > CHUNK_BYTES:
            disk = self._staging.disk()
            if content_bytes > disk.f_bavail * disk.f_frsize:
                raise OSError(ENOSPC, f"No space for {content_bytes} bytes")
        with self._staging.add_file(parts, member.mode & KEPT_MODE_BITS, _time_ns(member)) as fd:
            for offset, size in extents:
                yield from self._copy(size, fd, offset)
            if member.sparse is not None:
                os.ftruncate(fd, member.size)
        yield from self._copy(stored_bytes - content_bytes)
