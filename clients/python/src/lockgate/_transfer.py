"""Moving more than one request can hold: many files, listings and tar streams. No waiting for the service."""

from __future__ import annotations

import contextlib
import io
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, Union

from ._errors import OperationFailed
from ._requests import FileData, FilePath, file_bytes, mapping_of

Archive = Union[FilePath, IO[bytes]]

# Every profile that takes files at all takes this much in one request.
MIB = 1 << 20
# The service's limits on one request's `files`.
_MAX_FILES = 10_000
_MAX_LIST_BYTES = 2 * MIB
_ENTRY_BYTES = len('{"name":,"size":2147483647},')

# The sandbox says whether more follows, and a hostile one would say so for ever.
MAX_PAGES = 100
_SPARE_ARCHIVE_BYTES = 64 * MIB


def too_many_pages(after: str | None) -> OperationFailed:
    advice = f"iterate(..., after={after!r}) goes on from there"
    return OperationFailed(f"The listing has more than {MAX_PAGES} pages; {advice}.", "limit")


def largest_archive(status: Mapping[str, Any]) -> int:
    """The most that any of the tenant's profiles could import."""
    disk_mib: int = max(profile["limits"]["disk_mib"] for profile in status["profiles"].values())
    return 2 * disk_mib * MIB + _SPARE_ARCHIVE_BYTES


def check_archive_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise OperationFailed(f"The archive is over {max_bytes} bytes; max_bytes can allow more.", "limit")


class Upload:
    """Files to write, in as few requests as the service's limits allow."""

    def __init__(self, files: Mapping[str, FileData]) -> None:
        self._files = {os.fspath(name): file_bytes(data) for name, data in mapping_of("files", files).items()}

    @property
    def is_large(self) -> bool:
        return len(self._files) > 1 and sum(map(len, self._files.values())) > MIB

    def batches(self, status: Mapping[str, Any] | None) -> Iterator[dict[str, bytes]]:
        """A large upload needs the service's status. A joined session's profile is unknown, so all count."""
        profiles = status["profiles"].values() if status else ()
        room = MIB * min(filter(None, (profile["limits"]["files_mib"] for profile in profiles)), default=1)
        batch: dict[str, bytes] = {}
        size = listed = 0
        for name, data in self._files.items():
            entry = _ENTRY_BYTES + len(json.dumps(name))
            is_full = len(batch) == _MAX_FILES or size + len(data) > room or listed + entry >= _MAX_LIST_BYTES
            if batch and is_full:
                yield batch
                batch, size, listed = {}, 0, 0
            batch[name] = data
            size += len(data)
            listed += entry
        yield batch


def _check_open_file(archive: object, method: str) -> None:
    if isinstance(archive, io.TextIOBase) or not hasattr(archive, method):
        raise TypeError(f"an archive is a path or a file opened in binary mode, not {type(archive).__name__}")


@contextlib.contextmanager
def writing(archive: Archive) -> Iterator[IO[bytes]]:
    """A file at that path is replaced only once the new one is whole."""
    if not isinstance(archive, (str, os.PathLike)):
        _check_open_file(archive, "write")
        yield archive
    elif os.path.exists(archive) and not os.path.isfile(archive):  # such as a FIFO
        with open(archive, "wb") as stream:
            yield stream
    else:
        path = os.path.realpath(archive)
        try:
            descriptor, partial = tempfile.mkstemp(prefix=".lockgate-", dir=os.path.dirname(path))
        except OSError as error:
            error.filename = os.fspath(archive)
            raise
        try:
            with open(descriptor, "wb") as stream:
                yield stream
            os.replace(partial, path)
        except BaseException:
            os.unlink(partial)
            raise


def write_all(stream: IO[bytes], piece: bytes) -> None:
    """An unbuffered file may take only a part at a time."""
    while piece:
        count: int | None = stream.write(piece)
        if count is None and isinstance(stream, io.RawIOBase):
            raise BlockingIOError("the archive's file must be a blocking one")
        piece = b"" if count is None else piece[count:]


@contextlib.contextmanager
def reading(archive: Archive) -> Iterator[IO[bytes]]:
    if isinstance(archive, (str, os.PathLike)):
        with open(archive, "rb") as stream:
            yield stream
    else:
        _check_open_file(archive, "read")
        yield archive


def _read_piece(stream: IO[bytes]) -> bytes:
    piece = bytearray()
    while len(piece) < MIB and (part := stream.read(MIB - len(piece))):
        piece += part
    return bytes(piece)


def import_requests(stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """The fields of each `import`. It reads one piece ahead, to know the last."""
    offset, piece = 0, _read_piece(stream)
    while True:
        following = _read_piece(stream) if len(piece) == MIB else b""
        yield {"offset": offset, "more": bool(following), "files": {"archive.tar": piece}}
        if not following:
            return
        offset, piece = offset + len(piece), following
