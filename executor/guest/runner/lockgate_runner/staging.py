"""Gathers an archive's members in a folder of their own, and moves them into place once all have passed.

So an archive that is hostile, cut short or too large changes nothing, and no file is stored twice. The only
links in that folder are the archive's, and none is followed.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import EISDIR, ENOTDIR
from itertools import takewhile
from operator import eq
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, S_IMODE, S_IRWXU, S_ISDIR

from .files import remove_at, unlock
from .folders import Cursor, Found, Identity, Walk, change_mode, identity, make_folder, status_of
from .tar_writer import STAGING_PREFIX

# `tar -r` adds a newer file under the same name. Nothing else bounds an archive that does so for ever.
_MAX_REPEATS = 10000


class ArchiveError(Exception):
    """Its name is the `name` of the result's error."""


class Staging:
    """A method's `parts` is a path in the archive, which has been checked, and is not empty."""

    def __init__(self, folder: int, name: str) -> None:
        self._destination = Cursor(folder, name)
        self._name = STAGING_PREFIX + os.urandom(8).hex()
        try:
            os.mkdir(self._name, S_IRWXU, dir_fd=self._destination.fd)
            self._cursor = Cursor(self._destination.fd, self._name)
        except OSError:
            self._destination.close()
            raise
        # Mode and time come last, since filling a folder needs the one and changes the other.
        self._folders: dict[Identity, tuple[int, int] | None] = {}
        self._repeat_count = 0

    def close(self) -> None:
        self._cursor.close()
        with self._destination, suppress(OSError):  # the job may have removed it
            remove_at(self._destination.fd, self._name)

    def disk(self) -> os.statvfs_result:
        return os.statvfs(self._destination.fd)

    def _go_to(self, parts: list[str]) -> int:
        cursor = self._cursor
        shared = sum(1 for _ in takewhile(bool, map(eq, cursor.names, parts)))
        while len(cursor.names) > shared:
            cursor.up()
        for part in parts[shared:]:
            make_folder(cursor.fd, part)
            try:
                cursor.down(part)
            except NotADirectoryError:
                raise ArchiveError(f"goes through {part!a}, which is a link or a file") from None
            self._folders.setdefault(identity(os.fstat(cursor.fd)), None)
        return cursor.fd

    def _count_repeat(self) -> None:
        self._repeat_count += 1
        if self._repeat_count > _MAX_REPEATS:
            raise ArchiveError(f"is one of more than {_MAX_REPEATS} that repeat a name")

    def _make_room(self, parts: list[str], kind: int) -> int:
        folder = self._go_to(parts[:-1])
        earlier = status_of(folder, parts[-1])
        if earlier:
            if S_IFMT(earlier.st_mode) != kind:
                raise ArchiveError("has the name of an earlier member of another kind, such as a link")
            if kind != S_IFDIR:
                self._count_repeat()
                os.unlink(parts[-1], dir_fd=folder)
        return folder

    def add_folder(self, parts: list[str], mode: int, time_ns: int) -> None:
        if not parts:  # "./": the destination stays as it is
            self._count_repeat()
            return
        self._make_room(parts, S_IFDIR)
        key = identity(os.fstat(self._go_to(parts)))
        if self._folders.get(key):
            self._count_repeat()
        self._folders[key] = (mode, time_ns)

    @contextmanager
    def add_file(self, parts: list[str], mode: int, time_ns: int) -> Iterator[int]:
        """Gives the descriptor to write to."""
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        fd = os.open(parts[-1], flags, 0o600, dir_fd=self._make_room(parts, S_IFREG))
        try:
            yield fd
            os.fchmod(fd, mode)
            os.utime(fd, ns=(time_ns, time_ns))
        finally:
            os.close(fd)

    def add_symbolic_link(self, parts: list[str], target: str, time_ns: int) -> None:
        folder = self._make_room(parts, S_IFLNK)
        os.symlink(target, parts[-1], dir_fd=folder)
        os.utime(parts[-1], ns=(time_ns, time_ns), dir_fd=folder, follow_symlinks=False)

    def add_hard_link(self, parts: list[str], target: list[str]) -> None:
        source = os.dup(self._go_to(target[:-1]))
        try:
            status = status_of(source, target[-1]) if target else None
            if not status or S_ISDIR(status.st_mode):
                raise ArchiveError("is a hard link to no earlier file of the archive")
            if parts == target:  # as GNU tar stores a file that it was given twice
                self._count_repeat()
                return
            folder = self._make_room(parts, S_IFMT(status.st_mode))
            os.link(target[-1], parts[-1], src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(source)

    def commit(self) -> None:
        """Files and links replace those of the same name, and folders are merged."""
        for found, _, existing in self._pair_with_destination():
            if existing and found.is_folder != S_ISDIR(existing.st_mode):
                number, what = (ENOTDIR, "a link or a file") if found.is_folder else (EISDIR, "a folder")
                raise OSError(number, f"The archive cannot replace {found.path!a}, which is {what}")
        for found, folder, existing in self._pair_with_destination():
            if existing and found.is_folder:
                self._adopt(found, Found(folder, found.name, found.path, existing))
            else:
                os.rename(found.name, found.name, src_dir_fd=found.folder, dst_dir_fd=folder)
        self._finish_folders()

    def _pair_with_destination(self) -> Iterator[tuple[Found, int, os.stat_result | None]]:
        """Each entry, the folder that it goes to, and what has its name there. Enters shared folders."""
        with Walk(self._destination.fd, self._name) as walk, Cursor(self._destination.fd, ".") as cursor:
            for found in walk:
                if found.is_done:
                    cursor.up()
                    continue
                existing = status_of(cursor.fd, found.name)
                yield found, cursor.fd, existing
                if existing and found.is_folder and walk.enter(found):
                    cursor.down(found.name)

    def _adopt(self, staged: Found, existing: Found) -> None:
        status = existing.status
        as_it_was = (S_IMODE(status.st_mode), status.st_mtime_ns) if unlock(existing) else None
        self._folders[identity(status)] = self._folders.pop(identity(staged.status), None) or as_it_was

    def _finish_folders(self) -> None:
        with Walk(self._destination.fd, ".") as walk:
            for found in walk:
                if not found.is_folder or identity(found.status) not in self._folders:
                    continue
                if not found.is_done:
                    walk.enter(found)
                elif wanted := self._folders[identity(found.status)]:
                    mode, time_ns = wanted
                    os.utime(found.name, ns=(time_ns, time_ns), dir_fd=found.folder, follow_symlinks=False)
                    change_mode(found.folder, found.name, mode)
