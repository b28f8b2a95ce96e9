"""A sandbox's life. While it runs it is a lockgate session, and while it is paused only its files."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException

from .._async import AsyncSandbox
from .._errors import LockgateError, SessionEnded
from .._exchange import is_workspace
from .._requests import SessionOptions
from . import errors
from .commands import Commands, LongWaits
from .contexts import Contexts
from .metadata import Metadata
from .storage import Saved, Storage
from .watchers import Change, Watchers

DEFAULT_SECONDS = 300
# A session outlasts its sandbox by this much, so that the sandbox's calls learn why they end.
_GRACE_SECONDS = 10
_PAUSING_SECONDS = 900
_UPLOADS_AT_ONCE = 4

_log = logging.getLogger(__name__)


@dataclass
class Order:
    """What a caller has asked for in a new sandbox."""

    template: str = "base"
    seconds: int = DEFAULT_SECONDS
    envs: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    memory_mib: int | None = None
    allows_internet: bool | None = None
    pauses_on_timeout: bool = False
    resumes_on_call: bool = False
    retention_seconds: int | None = None
    """For how long it is kept while paused. None is until the server stops."""
    idempotency_key: str | None = None


@dataclass
class Host:
    """What all sandboxes share."""

    endpoint: str
    storage: Storage
    long_waits: LongWaits = field(default_factory=LongWaits)


class HostedSandbox:
    """One E2B sandbox. Its id and token are unguessable, and neither is a session's id."""

    def __init__(self, host: Host, options: SessionOptions, status: dict[str, Any], order: Order) -> None:
        self.id = secrets.token_hex(16)
        self.token = secrets.token_urlsafe(32)
        self.user = options["user"] or ""
        self.order = order
        self.started_us = 0
        self.ends_at = time.time()
        """When it stops running, or when it did."""
        self.is_killed = False
        self.stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Gets "killed" or "paused" before the session is closed. Resuming makes a new one."""
        self.is_workspace = is_workspace(status, options["profile"])
        self.limits: dict[str, Any] = status["profiles"][options["profile"]]["limits"]
        self.memory_mib: int = order.memory_mib or self.limits["memory_mib"]
        self.contexts = Contexts(list(order.envs))
        self.file_metadata = Metadata()
        self.uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._ceilings: dict[str, float] = status["sessions"]
        self._opened_at = time.monotonic()
        self._host = host
        self._options = options
        self._saved: Saved | None = None
        self._changing_state = asyncio.Lock()
        self._file_changes: set[asyncio.Future[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._expiring: asyncio.Future[None] | None = None

    @property
    def session(self) -> AsyncSandbox:
        if self.stopped.done():
            raise SessionEnded(f"the sandbox was {self.stopped.result()}")
        return self._session

    @property
    def is_paused(self) -> bool:
        return self._saved is not None

    @property
    def expires_at(self) -> float | None:
        """When a paused one is dropped."""
        retention = self.order.retention_seconds
        return self.ends_at + retention if self.is_paused and retention else None

    def require_workspace(self, what: str) -> None:
        if not self.is_workspace:
            raise HTTPException(
                HTTPStatus.NOT_IMPLEMENTED,
                f"{what} is not supported outside a workspace: start `lockgate-e2b --workspace` or "
                "`lockgate serve --workspace`, or name a workspace profile as the sandbox's template",
            )

    async def settled(self) -> None:
        """Waits out a pause or a resume that is under way."""
        async with self._changing_state:
            return

    @contextlib.asynccontextmanager
    async def changing_files(self, *paths: str) -> AsyncIterator[Change]:
        """Wraps a file call that changes these paths, and that a pause must not lose."""
        await self.settled()
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._file_changes.add(done)
        try:
            async with self.watchers.changing(*paths) as change:
                yield change
        finally:
            self._file_changes.discard(done)
            done.set_result(None)

    def _most_seconds(self) -> float:
        """That the service would still grant the session, whose whole life it limits."""
        return self._ceilings["max_lifetime"] - (time.monotonic() - self._opened_at) - 1

    def _lease(self, seconds: float) -> dict[str, Any]:
        """E2B's sandboxes have no idle timeout, so ask for as much as the operator allows."""
        lifetime = max(seconds, min(seconds + _GRACE_SECONDS, self._most_seconds()))
        return {"lifetime": lifetime, "idle_timeout": min(lifetime, self._ceilings["max_idle_timeout"])}

    async def _open(self, seconds: float) -> AsyncSandbox:
        options: Any = {**self._options, **self._lease(seconds)}
        return await AsyncSandbox.create(self._host.endpoint, **options)

    def _set_timer(self) -> None:
        def expire() -> None:
            self._expiring = asyncio.ensure_future(self._expire())

        if self._timer:
            self._timer.cancel()
        due = self.expires_at if self.is_paused else self.ends_at
        if due is None or self.is_killed:
            return
        seconds = due - time.time()
        if self.order.pauses_on_timeout and not self.is_paused:
            seconds = min(seconds, self._ceilings["max_idle_timeout"] / 2)
        self._timer = asyncio.get_running_loop().call_later(seconds, expire)

    async def _expire(self) -> None:
        with contextlib.suppress(*errors.EXPECTED):
            if self.is_paused:
                if self.expires_at and time.time() >= self.expires_at:
                    await self.kill()
                else:  # the timer was set while it ran
                    self._set_timer()
            elif time.time() >= self.ends_at:
                await self.time_out()
            else:  # its files would go with a session that the service ends as idle
                self._set_timer()
                await self.is_running()

    async def time_out(self) -> None:
        """One that is to pause and cannot is killed."""
        if self.order.pauses_on_timeout:
            try:
                await self.pause()
                return
            except errors.EXPECTED as error:
                _log.warning("A sandbox of %r was killed, since it could not pause: %s", self.user, error)
        await self.kill()

    def _run_in(self, session: AsyncSandbox, seconds: float) -> None:
        self._session = session
        self.contexts.move_to(session)
        self.watchers = Watchers(session)
        self.commands = Commands(
            session, self._host.long_waits, self.limits["max_timeout"], self.watchers.stir
        )
        self.ends_at = time.time() + seconds
        self._set_timer()

    async def start(self) -> None:
        self._run_in(await self._open(self.order.seconds), self.order.seconds)

    async def set_timeout(self, seconds: int) -> None:
        await self.session.extend(**self._lease(seconds))
        self.ends_at = time.time() + seconds
        self._set_timer()

    def set_retention(self, seconds: int | None) -> None:
        self.order.retention_seconds = seconds
        if self.is_paused:
            self._set_timer()

    async def is_running(self) -> bool:
        """Asks the service, where a session can end before `ends_at`. One that has ended is forgotten."""
        stopped = self.stopped
        if not stopped.done() and not await self._session.is_running() and not stopped.done():
            await self.kill()
        return not self.stopped.done()

    async def _stop(self, how: str) -> None:
        if self.stopped.done():
            return
        self.ends_at = time.time()
        self._set_timer()
        self.stopped.set_result(how)
        self.commands.close()
        await self._session.close()

    async def _save(self) -> Saved:
        """Commands stand still meanwhile, so that no file is saved half-written."""
        if self._file_changes:
            await asyncio.wait(self._file_changes)
        session, commands = self.session, self.commands
        await session.extend(**self._lease(self._seconds_for_copying()))
        try:
            await commands.signal_all("SIGSTOP")
            return await self._host.storage.save(self.user, session, self.limits["max_timeout"])
        except BaseException:
            with contextlib.suppress(LockgateError):
                await commands.signal_all("SIGCONT")
            raise

    def _seconds_for_copying(self) -> float:
        return min(max(self.ends_at - time.time(), _PAUSING_SECONDS), max(self._most_seconds(), 1))

    async def pause(self) -> bool:
        """False if it was paused already. If its files cannot be saved, it runs on."""
        self.require_workspace("Pausing")
        async with self._changing_state:
            if self.is_paused:
                return False
            saved = await self._save()
            if self.is_killed:
                self._host.storage.discard(saved)
                raise SessionEnded("the sandbox was killed")
            self._saved = saved
            await self._stop("paused")
        return True

    async def resume(self, seconds: float | None) -> bool:
        """False if it was running already. If its files cannot be restored, it stays paused."""
        async with self._changing_state, contextlib.AsyncExitStack() as on_failure:
            if not (saved := self._saved):
                return False
            self._opened_at = time.monotonic()
            seconds = seconds or min(max(self.order.seconds, DEFAULT_SECONDS), self._most_seconds())
            session = await self._open(max(seconds, self._seconds_for_copying()))
            await on_failure.enter_async_context(session)
            try:
                await saved.restore(session, self.limits["max_timeout"])
                seconds = min(seconds, self._most_seconds())
                await session.extend(**self._lease(seconds))
            finally:
                if self.is_killed:  # which has closed the archives
                    raise SessionEnded("the sandbox was killed")
            on_failure.pop_all()
            self._discard_saved()
            self.stopped = asyncio.get_running_loop().create_future()
            self._run_in(session, seconds)
        return True

    def _discard_saved(self) -> None:
        if self._saved:
            self._host.storage.discard(self._saved)
            self._saved = None

    async def kill(self) -> None:
        self.is_killed = True
        self._set_timer()
        self._discard_saved()
        await self._stop("killed")
