"""A sandbox's code contexts, which share files but not variables.

The default one runs in the sandbox's session. Each other is a session of its own that mirrors the files:
changes are copied in before a block and back after it.
"""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass, field
from typing import Callable

from .._async import AsyncSandbox
from .._errors import OperationFailed, SessionEnded
from .._exchange import WORKSPACE
from .._execution import Entry
from . import paths
from .bodies import bad_request

DEFAULT_CONTEXT = "default"
_MIRROR_DEPTH = 32

Snapshot = dict[str, Entry]


@dataclass
class Context:
    id: str
    cwd: str
    session: AsyncSandbox
    executions: int = 0
    mirrored: Snapshot = field(default_factory=dict)
    """The default context's files, as they were when last copied here."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


async def _snapshot(session: AsyncSandbox) -> Snapshot:
    entries = await session.files.list(depth=_MIRROR_DEPTH)
    return {entry.path: entry for entry in entries if entry.type in ("file", "dir")}


async def _mirror(source: AsyncSandbox, target: AsyncSandbox, before: Snapshot) -> Snapshot:
    """Repeats in `target` what has changed in `source` since `before`."""
    now = await _snapshot(source)
    for path, old in before.items():
        if path not in now or now[path].type != old.type:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                await target.files.remove(path)
    for path, entry in now.items():
        if entry.type == "dir":
            if path not in before or before[path].type != "dir":
                await target.files.mkdir(path)
        elif entry != before.get(path):
            try:
                await target.files.write(path, await source.files.read(path, "bytes"))
            except OperationFailed as error:
                # A `.py` file that the gate refuses stays where it was made; the refusal is audited.
                if error.status != "rejected":
                    raise
    return now


class Contexts:
    """They last until the sandbox is paused or killed."""

    def __init__(self, session: AsyncSandbox, open_session: Callable[[], Awaitable[AsyncSandbox]]) -> None:
        self.by_id = {DEFAULT_CONTEXT: Context(DEFAULT_CONTEXT, WORKSPACE, session)}
        self._session = session
        self._open_session = open_session

    async def _enter(self, session: AsyncSandbox, cwd: str) -> None:
        if cwd != WORKSPACE:
            await session.files.mkdir(cwd)
            moved = await session.run_code(f"from os import chdir\nchdir({cwd!r})\ndel chdir", collect=False)
            if not moved.ok:
                raise bad_request(f"cannot work in {paths.to_home(cwd)}: {moved.explain()}")

    async def add(self, cwd: str) -> Context:
        await self._session.extend()
        async with contextlib.AsyncExitStack() as on_failure:
            session = await on_failure.enter_async_context(await self._open_session())
            await self._enter(session, cwd)
            if DEFAULT_CONTEXT not in self.by_id:
                raise SessionEnded("the sandbox was killed")
            on_failure.pop_all()
        context = Context(secrets.token_hex(16), cwd, session)
        self.by_id[context.id] = context
        return context

    async def remove(self, context: Context) -> None:
        self.by_id.pop(context.id, None)
        await context.session.close()

    async def restart(self, context: Context) -> None:
        """Forgets the variables and keeps the files."""
        await context.session.cancel()
        async with context.lock:
            await context.session.restart()
            await self._enter(context.session, context.cwd)
            context.executions = 0

    @contextlib.asynccontextmanager
    async def sharing_files(self, context: Context) -> AsyncIterator[None]:
        """Wraps one block."""
        async with context.lock:
            if context.id == DEFAULT_CONTEXT:
                yield
                return
            context.mirrored = await _mirror(self._session, context.session, context.mirrored)
            before = await _snapshot(context.session)
            try:
                yield
            finally:
                with contextlib.suppress(SessionEnded):  # the block's own result says so
                    await _mirror(context.session, self._session, before)

    async def extend(self, lease: dict[str, float]) -> None:
        for context in list(self.by_id.values())[1:]:
            with contextlib.suppress(SessionEnded):
                await context.session.extend(**lease)

    async def close(self) -> None:
        self.by_id.pop(DEFAULT_CONTEXT, None)
        async with contextlib.AsyncExitStack() as closing:  # one that fails or is cancelled skips no other
            while self.by_id:
                closing.push_async_callback(self.by_id.popitem()[1].session.close)
