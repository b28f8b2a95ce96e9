"""The files of paused sandboxes, as tar archives that this server keeps and never unpacks.

Each is a temporary file without a name, so no other user can open it, and none outlives the server.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import tempfile
from http import HTTPStatus
from typing import IO

from starlette.exceptions import HTTPException

from .._async import AsyncSandbox
from .._errors import OperationFailed
from . import paths

_MAX_PAUSED = 100  # for each user
_MIB = 1 << 20


def _no_room(message: str) -> HTTPException:
    return HTTPException(HTTPStatus.INSUFFICIENT_STORAGE, f"the sandbox was not paused: {message}")


class Saved:
    """One sandbox's files."""

    def __init__(self, user: str) -> None:
        self.user = user
        self.archives: dict[str, IO[bytes]] = {}
        self.size = 0

    async def restore(self, session: AsyncSandbox, timeout: float) -> None:
        for folder, archive in self.archives.items():
            archive.seek(0)
            await session.files.import_tar(archive, folder, timeout=timeout)


class Storage:
    def __init__(self, mib_per_user: int) -> None:
        self._mib_per_user = mib_per_user
        self._saved: dict[str, set[Saved]] = collections.defaultdict(set)
        # One at a time for each user, so that each knows how much room is left.
        self._turns: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)

    async def _export(self, saved: Saved, session: AsyncSandbox, folder: str, timeout: float) -> None:
        room = self._mib_per_user * _MIB - sum(each.size for each in self._saved[saved.user])
        archive = saved.archives[folder] = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            await session.files.export_tar(archive, folder, timeout=timeout, max_bytes=room, concurrent=True)
            archive.flush()
        except OperationFailed as error:
            if error.status != "limit":
                raise
            advice = "kill another paused sandbox, or remove files"
            raise _no_room(f"a user's paused sandboxes may hold {self._mib_per_user} MiB; {advice}") from None
        saved.size += archive.tell()

    async def save(self, user: str, session: AsyncSandbox, timeout: float) -> Saved:
        """The caller must discard it. `timeout` is for each piece of an archive."""
        async with self._turns[user]:
            if len(self._saved[user]) >= _MAX_PAUSED:
                raise _no_room(f"a user may have {_MAX_PAUSED} paused sandboxes; kill one first")
            saved = Saved(user)
            self._saved[user].add(saved)
            try:
                for folder in (paths.HOME, paths.TMP):
                    await self._export(saved, session, folder, timeout)
            except BaseException:
                self.discard(saved)
                raise
            return saved

    def discard(self, saved: Saved) -> None:
        self._saved[saved.user].discard(saved)
        for archive in saved.archives.values():
            with contextlib.suppress(OSError):  # a full disk fails its last write once more
                archive.close()
