"""`export` and `import`, which take several requests each, and `rename`, which may need both."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from errno import EBUSY, EISDIR, ENOTDIR, ENOTEMPTY, EXDEV
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any

from .files import omitted_field, remove_at
from .folders import Cursor, Found, Place, make_folder, sorted_names, status_of
from .tar_writer import TarWriter

if TYPE_CHECKING:
    from .tar_reader import TarReader

# A piece counts against the session's memory. As in executor/sandbox/runner_reply.c.
_MAX_PIECE_BYTES = 16 << 20


def _new_reader(folder: int, name: str) -> TarReader:
    """Only a workspace's supervisor gets here. It runs no job's code, so it can import tarfile late."""
    from .tar_reader import TarReader

    return TarReader(folder, name)


def _check_offset(op: str, under_way: _Export | _Import | None, path: str, offset: int) -> None:
    if not under_way or under_way.path != path:
        raise ValueError(f'"offset" is {offset}, but no {op} of this path is under way: start again from 0')
    if offset != under_way.offset:
        raise ValueError(f'"offset" is {offset}, but the {op} has got to {under_way.offset}')


def _member_name(excluded: str) -> str:
    """One that could match nothing must not pass: the caller counts on its being left out."""
    name = os.path.normpath(excluded)
    if name.startswith("/") or name.partition("/")[0] == "..":
        raise ValueError(f'"exclude" has {excluded}, which is not a path from the folder that is exported')
    return name


class _Export:
    def __init__(self, path: str, exclude: Iterable[str]) -> None:
        self.path = path
        self.offset = 0
        self._writer = TarWriter({_member_name(name) for name in exclude})
        self._chunks = self._read()
        self._ahead = bytearray()

    def _read(self) -> Generator[bytes, None, None]:
        with Place(self.path, follow=True) as (folder, name):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            stored_as = "" if S_ISDIR(status.st_mode) else os.path.basename(self.path)
            yield from self._writer.stream(Found(folder, name, stored_as, status))

    def take(self, size: int) -> tuple[dict[str, Any], bytes]:
        while len(self._ahead) <= size and (chunk := next(self._chunks, None)) is not None:
            self._ahead += chunk
        piece = bytes(memoryview(self._ahead)[:size])
        self._ahead = self._ahead[size:]
        self.offset += len(piece)
        omitted, self._writer.omitted = self._writer.omitted, []
        return {"more": bool(self._ahead), **omitted_field(omitted)}, piece

    def close(self) -> None:
        self._chunks.close()


class _Import:
    def __init__(self, path: str) -> None:
        self.path = path
        self.offset = 0
        with Place(path, follow=True, create=True) as (folder, name):
            self._remove_if_empty = make_folder(folder, name)
            self._reader = _new_reader(folder, name)

    def give(self, piece: memoryview, more: bool, deadline: float) -> None:
        self._reader.feed(piece, deadline)
        self.offset += len(piece)
        if not more:
            self._reader.finish()
            self._remove_if_empty = False

    def close(self) -> None:
        self._reader.close()
        if self._remove_if_empty:
            with suppress(OSError), Place(self.path) as (folder, name):
                os.rmdir(name, dir_fd=folder)


class Transfers:
    """At most one export and one import are under way. Any error but a wrong offset ends one."""

    def __init__(self) -> None:
        self._export: _Export | None = None
        self._import: _Import | None = None

    def export_piece(
        self, path: str, exclude: Iterable[str], offset: int, max_bytes: int
    ) -> tuple[dict[str, Any], bytes]:
        if max_bytes == 0:
            raise ValueError("The profile's files_mib is 0, so no file can leave the sandbox")
        if offset == 0:
            self._end_export()
            self._export = _Export(path, exclude)
        _check_offset("export", self._export, path, offset)
        assert self._export
        try:
            fields, piece = self._export.take(min(max_bytes, _MAX_PIECE_BYTES))
        except BaseException:
            self._end_export()
            raise
        if not fields["more"]:
            self._end_export()
        return fields, piece

    def import_piece(self, path: str, offset: int, piece: memoryview, more: bool, deadline: float) -> None:
        if offset == 0:
            self._end_import()
            self._import = _Import(path)
        _check_offset("import", self._import, path, offset)
        assert self._import
        try:
            self._import.give(piece, more, deadline)
        except BaseException:
            self._end_import()
            raise
        if not more:
            self._end_import()

    def _end_export(self) -> None:
        ended, self._export = self._export, None
        if ended:
            ended.close()

    def _end_import(self) -> None:
        ended, self._import = self._import, None
        if ended:
            ended.close()


def _check_replaceable(source: Found, folder: int, name: str) -> None:
    """As rename(2) would."""
    existing = status_of(folder, name)
    if not existing:
        return
    if source.is_folder != S_ISDIR(existing.st_mode):
        number = ENOTDIR if source.is_folder else EISDIR
        raise OSError(number, os.strerror(number))
    if source.is_folder:
        with Cursor(folder, name) as cursor:
            if sorted_names(cursor.fd):
                raise OSError(ENOTEMPTY, os.strerror(ENOTEMPTY))


def _move_between_mounts(source: Found, folder: int, name: str, deadline: float) -> None:
    """The working folder and /tmp are two mounts, so this copies, as mv does."""
    _check_replaceable(source, folder, name)
    writer = TarWriter()
    with (
        closing(_new_reader(folder, ".")) as reader,
        closing(writer.stream(source._replace(path=name))) as chunks,
    ):
        for chunk in chunks:
            reader.feed(memoryview(chunk), deadline)
        if writer.omitted:
            raise OSError(EXDEV, "Cannot copy {name} to another mount. {reason}".format(**writer.omitted[0]))
        reader.finish()
    remove_at(source.folder, source.name)


def rename(path: str, to: str, deadline: float) -> None:
    """Replaces a file, a link or an empty folder. The folders on the way to `to` are made."""
    try:
        with Place(path) as (source_folder, source_name):
            status = os.stat(source_name, dir_fd=source_folder, follow_symlinks=False)
            with Place(to, create=True) as (folder, name):
                if "." in (source_name, name):
                    raise OSError(EBUSY, "The working folder and /tmp stay")
                try:
                    os.rename(source_name, name, src_dir_fd=source_folder, dst_dir_fd=folder)
                except OSError as error:
                    if error.errno != EXDEV:
                        raise
                    _move_between_mounts(
                        Found(source_folder, source_name, path, status), folder, name, deadline
                    )
    except OSError as error:
        error.filename, error.filename2 = path, to
        raise
