"""Finding files and folders, and describing them as E2B does. Paths are absolute, in E2B's spelling."""

from __future__ import annotations

import datetime
import posixpath
import stat
from typing import Any

from .._async import AsyncSandbox
from .._errors import InvalidRequest, ServiceUnavailable
from .._execution import Entry
from . import paths
from .bodies import bad_request
from .errors import too_many
from .metadata import Metadata

_TYPES = {
    "file": ("FILE_TYPE_FILE", stat.S_IFREG),
    "dir": ("FILE_TYPE_DIRECTORY", stat.S_IFDIR),
    "link": ("FILE_TYPE_SYMLINK", stat.S_IFLNK),
    "other": ("FILE_TYPE_UNSPECIFIED", 0),
}
_MAX_DEPTH = 64
_MAX_LINKS_IN_A_ROW = 8
# Each is a recorded job. Past these, a call's links are described as links, and not as what they lead to.
_MAX_LINK_LOOKUPS = 64


async def find(session: AsyncSandbox, path: str) -> Entry | None:
    try:
        return await session.files.stat(path, concurrent=True)
    except (FileNotFoundError, NotADirectoryError):
        return None


async def within(session: AsyncSandbox, folder: str, depth: int | None, limit: int) -> dict[str, Entry]:
    """What a folder holds, depth first. With no `depth`, as deep as the service goes."""
    found = {}
    count = 0  # a hostile sandbox may repeat a name
    try:
        async for entry in session.files.iterate(
            folder, min(depth or _MAX_DEPTH, _MAX_DEPTH), concurrent=True
        ):
            found[paths.to_home(entry.path)] = entry
            if (count := count + 1) > limit:
                raise too_many(f"{folder} holds more than {limit} entries: ask for a part of it")
    except NotADirectoryError:
        raise FileNotFoundError(f"{folder} does not exist") from None
    if folder in found:
        raise bad_request(f"{folder} is not a directory")
    return found


def _time(seconds: float) -> str | None:
    try:
        return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat()
    except (OverflowError, ValueError, OSError):  # a block can set any time
        return None


class Describer:
    """For the entries of one answer. `known` saves asking for those to which links lead."""

    def __init__(self, session: AsyncSandbox, metadata: Metadata, known: dict[str, Entry]) -> None:
        self._session = session
        self._metadata = metadata
        self._known = known
        self._looked_up: dict[str, Entry | None] = {}

    async def _look_up(self, path: str) -> Entry | None:
        is_new = path not in self._known and path not in self._looked_up
        if is_new and paths.is_reachable(path) and len(self._looked_up) < _MAX_LINK_LOOKUPS:
            try:
                self._looked_up[path] = await find(self._session, path)
            except ServiceUnavailable:
                raise
            except (InvalidRequest, OSError):  # the link's text is no path that the service will follow
                self._looked_up[path] = None
        return self._known.get(path) or self._looked_up.get(path)

    async def follow(self, path: str, entry: Entry) -> tuple[str, Entry | None]:
        """Where a link leads in the end, and what is there."""
        found: Entry | None = entry
        for _ in range(_MAX_LINKS_IN_A_ROW):
            if found is None or found.type != "link":
                break
            path = paths.absolute(posixpath.join(posixpath.dirname(path), found.target or ""))
            found = await self._look_up(path)
        return path, found

    async def describe(self, path: str, entry: Entry) -> dict[str, Any]:
        """A link has the type, mode and metadata of what it leads to."""
        target_path, target = await self.follow(path, entry)
        shown = target or entry
        return {
            "name": posixpath.basename(path),
            "type": _TYPES[shown.type][0],
            "path": path,
            "size": str(entry.size),
            "mode": stat.S_IMODE(shown.mode),
            "permissions": stat.filemode(_TYPES[entry.type][1] | stat.S_IMODE(entry.mode)),
            "owner": "user",
            "group": "user",
            "modifiedTime": _time(entry.modified),
            "symlinkTarget": target_path if entry.type == "link" else None,
            "metadata": self._metadata.get(target_path) if shown.type == "file" else {},
        }
