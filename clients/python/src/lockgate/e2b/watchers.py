"""Watching folders. A sandbox has no inotify, so a watcher compares listings, each a recorded job.

Changes made through this server need no listing: they are noted as they happen, so none is missed.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import posixpath
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from starlette.exceptions import HTTPException

from .._async import AsyncSandbox
from .._execution import Entry
from . import entries, paths
from .errors import too_many
from .paths import is_within

_MAX_WATCHERS = 64
_MAX_ENTRIES = 50_000  # of all a sandbox's watchers together
# Past these, noting stops. The next listing then shows the net change.
_MAX_NOTED_EVENTS = 10_000
# The time between listings: at least the first, and with the folder's size up to 25 s.
_SHORTEST_PAUSE_SECONDS = 0.05
_PAUSE_SECONDS_PER_ENTRY = 0.0005
# It grows with the time for which the sandbox has been quiet.
_PAUSE_PER_QUIET_SECOND = 0.25
_LONGEST_PAUSE_SECONDS = 5


class Event(NamedTuple):
    type: str
    path: str


class _State(NamedTuple):
    """What tells one version of a file from the next. None is what only the next listing will show."""

    type: str | None = None
    mode: int | None = None
    size: int | None = None
    modified: float | None = None

    @classmethod
    def of(cls, entry: Entry) -> _State:
        if entry.type == "dir":  # its size and time only follow what it holds
            return cls(entry.type, entry.mode)
        return cls(entry.type, entry.mode, entry.size, entry.modified)


def _differs(old: object, new: object) -> bool:
    return old is not None and old != new


def _changes(before: dict[str, _State], now: dict[str, _State]) -> Iterator[Event]:
    lost = {
        path: old for path, old in before.items() if path not in now or _differs(old.type, now[path].type)
    }
    made = {path: new for path, new in now.items() if path not in before or path in lost}
    # A file that has kept its size and time under another name was renamed.
    arrivals = collections.Counter(new for new in made.values() if new.type == "file")
    renamed: collections.Counter[_State] = collections.Counter()
    for path in sorted(lost, reverse=True):
        is_renamed = renamed[lost[path]] < arrivals[lost[path]]
        renamed[lost[path]] += is_renamed
        yield Event("RENAME" if is_renamed else "REMOVE", path)
    for path, new in now.items():
        if path in made:
            yield Event("CREATE", path)
            if new.type == "file" and new.size and not renamed[new]:
                yield Event("WRITE", path)
            continue
        old = before[path]
        if _differs(old.size, new.size) or _differs(old.modified, new.modified):
            yield Event("WRITE", path)
        if _differs(old.mode, new.mode):
            yield Event("CHMOD", path)


class Watcher:
    def __init__(self, folder: str, *, is_recursive: bool, includes_entries: bool) -> None:
        self.id = secrets.token_hex(16)
        self.folder = folder
        self.is_recursive = is_recursive
        self.includes_entries = includes_entries
        self.states: dict[str, _State] = {}
        self.noted: list[Event] = []
        self.rests_until = 0.0

    def is_affected_by(self, path: str) -> bool:
        return is_within(path, self.folder) or is_within(self.folder, path)

    def _sees(self, path: str) -> bool:
        if len(self.noted) >= _MAX_NOTED_EVENTS or not path.startswith(self.folder + "/"):
            return False
        return self.is_recursive or posixpath.dirname(path) == self.folder

    def note_made(self, path: str, state: _State) -> None:
        """With the folders on the way to it."""
        made = self.folder
        for part in path[len(made) :].split("/")[1:] if is_within(path, made) else ():
            made += f"/{part}"
            if self._sees(made) and made not in self.states:
                self.states[made] = state if made == path else _State("dir")
                self.noted.append(Event("CREATE", made))

    def note_written(self, path: str, size: int) -> None:
        self.note_made(path, _State())
        if self._sees(path):
            self.states[path] = _State(size=size)
            # E2B sets the owner of each upload, and its callers see that as a change of mode.
            self.noted += [Event("CHMOD", path), Event("WRITE", path)]

    def note_removed(self, path: str) -> None:
        for lost in sorted((each for each in self.states if is_within(each, path)), reverse=True):
            if self._sees(lost):
                del self.states[lost]
                self.noted.append(Event("REMOVE", lost))

    def note_moved(self, source: str, destination: str) -> None:
        moved = {}
        if self._sees(source):
            moved = {old: self.states.pop(old) for old in list(self.states) if is_within(old, source)}
            self.noted.append(Event("RENAME", source))
        if self._sees(destination):
            self.states.pop(destination, None)
        self.note_made(destination, _State())
        if self._sees(destination):
            self.states.update(paths.renamed(moved, source, destination))


class Change:
    """Tells the watchers that it affects what a file call has done."""

    def __init__(self, watchers: list[Watcher]) -> None:
        self._watchers = watchers

    def wrote(self, path: str, size: int) -> None:
        for watcher in self._watchers:
            watcher.note_written(path, size)

    def made_folder(self, path: str) -> None:
        for watcher in self._watchers:
            watcher.note_made(path, _State("dir"))

    def removed(self, path: str) -> None:
        for watcher in self._watchers:
            watcher.note_removed(path)

    def moved(self, source: str, destination: str) -> None:
        for watcher in self._watchers:
            watcher.note_moved(source, destination)


class Watchers:
    """They last until the sandbox is paused or killed."""

    def __init__(self, session: AsyncSandbox) -> None:
        self._session = session
        self._by_id: dict[str, Watcher] = {}
        # A listing that overlapped a noted change would report it twice, or undo it.
        self._turn = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._stirred_at = time.monotonic()

    def stir(self) -> None:
        """Something has happened in the sandbox, so files may be about to change."""
        self._stirred_at = time.monotonic()
        self._stirred.set()
        self._stirred = asyncio.Event()

    @contextlib.asynccontextmanager
    async def changing(self, *changed: str) -> AsyncIterator[Change]:
        affected = [each for each in self._by_id.values() if any(map(each.is_affected_by, changed))]
        async with self._turn if affected else contextlib.AsyncExitStack():
            yield Change(affected)
        self.stir()

    async def _list(self, watcher: Watcher) -> dict[str, Entry]:
        room = _MAX_ENTRIES - sum(len(each.states) for each in self._by_id.values() if each is not watcher)
        depth = None if watcher.is_recursive else 1
        try:
            found = await entries.within(self._session, watcher.folder, depth, max(room, 0))
        except HTTPException:
            watcher.rests_until = time.monotonic() + _LONGEST_PAUSE_SECONDS
            raise
        watcher.rests_until = (
            time.monotonic() + _SHORTEST_PAUSE_SECONDS + _PAUSE_SECONDS_PER_ENTRY * len(found)
        )
        return found

    async def add(self, watcher: Watcher) -> None:
        async with self._turn:
            if len(self._by_id) >= _MAX_WATCHERS:
                raise too_many(f"a sandbox has at most {_MAX_WATCHERS} watchers: stop one first")
            watcher.states = {path: _State.of(entry) for path, entry in (await self._list(watcher)).items()}
            watcher.rests_until = 0
            self._by_id[watcher.id] = watcher

    def find(self, id: str) -> Watcher:
        if id not in self._by_id:
            raise FileNotFoundError("there is no watcher with that id")
        return self._by_id[id]

    def remove(self, watcher: Watcher) -> None:
        self._by_id.pop(watcher.id, None)

    async def take_events(self, watcher: Watcher) -> tuple[list[Event], dict[str, Entry]]:
        """Those since the last call, and the folder's entries now."""
        while (rest := watcher.rests_until - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        async with self._turn:
            try:
                found = await self._list(watcher)
            except FileNotFoundError:  # the folder itself has gone
                found = {}
                watcher.rests_until = time.monotonic() + _SHORTEST_PAUSE_SECONDS
            now = {path: _State.of(entry) for path, entry in found.items()}
            events = [*watcher.noted, *_changes(watcher.states, now)]
            watcher.states, watcher.noted = now, []
        return events, found

    async def pause(self, watcher: Watcher) -> None:
        """Until it is worth looking again."""
        seconds = min((time.monotonic() - self._stirred_at) * _PAUSE_PER_QUIET_SECOND, _LONGEST_PAUSE_SECONDS)
        if not watcher.noted:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), seconds)
