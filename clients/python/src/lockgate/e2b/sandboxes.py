"""E2B's sandboxes, and who may reach each. One that runs is a lockgate session."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .._async import AsyncClient, AsyncSandbox
from .._errors import LockgateError, SessionEnded
from .._exchange import Service, is_workspace
from .._requests import ServiceOptions, SessionOptions
from . import debug, errors, signatures
from .bodies import bad_request
from .commands import Commands, LongWaits
from .contexts import Contexts
from .errors import gone as gone
from .keys import ApiKeys, same_secret
from .metadata import Metadata
from .storage import Saved, Storage
from .watchers import Change, Watchers

DEFAULT_SECONDS = 300
_DEFAULT_TEMPLATES = ("base", "code-interpreter-v1")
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

    async def _open(self, seconds: float | None = None) -> AsyncSandbox:
        options: Any = {**self._options, **self._lease(seconds or max(self.ends_at - time.time(), 1))}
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
                await self.kill()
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
        self.contexts = Contexts(self._session, self._open)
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
        await self.contexts.extend(self._lease(seconds))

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
        self.stopped.set_result(how)
        self.commands.close()
        try:
            await self._session.close()
        finally:
            await self.contexts.close()

    async def _save(self) -> Saved:
        """Commands stand still meanwhile, so that no file is saved half-written."""
        if self._file_changes:
            await asyncio.wait(self._file_changes)
        session, commands = self.session, self.commands
        await session.extend(**self._lease(self._seconds_for_copying()))
        try:
            await commands.signal_all("SIGSTOP")
            return await self._host.storage.save(self.user, session)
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
            try:
                await self._stop("paused")
            finally:
                self._set_timer()
        return True

    async def resume(self, seconds: int) -> bool:
        """False if it was running already. If its files cannot be restored, it stays paused."""
        async with self._changing_state, contextlib.AsyncExitStack() as on_failure:
            if not (saved := self._saved):
                return False
            self._opened_at = time.monotonic()
            session = await self._open(max(seconds, self._seconds_for_copying()))
            await on_failure.enter_async_context(session)
            try:
                await saved.restore(session)
                await session.extend(**self._lease(min(seconds, self._most_seconds())))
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


def _require_known_account(request: Request) -> None:
    """A call may name the account to act as. A sandbox has one, which stands for both of E2B's."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    name = request.query_params.get("username", "")
    if scheme == "Basic":
        with contextlib.suppress(ValueError):
            name = base64.b64decode(credentials).decode().partition(":")[0]
    if name not in ("", "user", "root", "sandbox"):
        raise HTTPException(HTTPStatus.UNAUTHORIZED, f"unknown user {name!r}: a sandbox has only 'user'")


class Registry:
    """The sandboxes that run or are paused, and who may reach each."""

    def __init__(
        self, endpoint: str, options: ServiceOptions, keys: ApiKeys, paused_mib: int = 0, debugs: bool = False
    ) -> None:
        self._host = Host(endpoint, Storage(paused_mib))
        self._options = options
        self._keys = keys
        self._sandboxes: dict[str, HostedSandbox] = {}
        self._last_started_us = 0
        self._debugs = debugs
        self._for_debugging: HostedSandbox | None = None
        self._making_for_debugging: asyncio.Lock | None = None

    @staticmethod
    def of(request: Request) -> Registry:
        registry: Registry = request.app.state.registry
        return registry

    def authenticate(self, request: Request) -> str:
        user = self._keys.user_of(request.headers.get("x-api-key", ""))
        if user is None:
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong")
        return user

    def _all(self) -> list[HostedSandbox]:
        self._sandboxes = {id: sandbox for id, sandbox in self._sandboxes.items() if not sandbox.is_killed}
        return list(self._sandboxes.values())

    def all_of(self, user: str) -> list[HostedSandbox]:
        """The oldest first."""
        return [sandbox for sandbox in self._all() if sandbox.user == user]

    def _live(self, id: str) -> HostedSandbox | None:
        sandbox = self._sandboxes.get(id)
        return sandbox if sandbox and not sandbox.is_killed else None

    def by_key(self, request: Request) -> HostedSandbox:
        """The sandbox that the path names. Another user's looks like one that does not exist."""
        user = self.authenticate(request)
        sandbox = self._live(request.path_params["id"])
        if sandbox is None or sandbox.user != user:
            raise gone(HTTPStatus.NOT_FOUND)
        return sandbox

    async def _debug_sandbox(self) -> HostedSandbox:
        self._making_for_debugging = self._making_for_debugging or asyncio.Lock()
        async with self._making_for_debugging:
            if not self._for_debugging or not await self._for_debugging.is_running():
                self._for_debugging = await self.create(debug.USER, None)
            return self._for_debugging

    async def _identify(self, request: Request) -> HostedSandbox:
        if request.scope["path"] == "/files" and "signature" in request.query_params:
            return signatures.signer(request, self._all())
        # The SDK uses one token header or the other, by route.
        token = request.headers.get("x-access-token") or request.headers.get("e2b-traffic-access-token")
        sandbox = self._live(request.headers.get("e2b-sandbox-id", ""))
        if not token:
            if sandbox or not self._debugs:
                raise debug.missing_token(request)
            debug.require_local_program(request)
            return await self._debug_sandbox()
        if sandbox is None:
            raise gone(HTTPStatus.BAD_GATEWAY)
        if not same_secret(token, sandbox.token):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "The sandbox's access token is wrong")
        return sandbox

    async def admit(self, request: Request) -> None:
        """Comes before each route into a sandbox, and leaves that sandbox for `by_token`."""
        sandbox = await self._identify(request)
        _require_known_account(request)
        await sandbox.settled()
        if sandbox.order.resumes_on_call and request.scope["path"] != "/health":
            await sandbox.resume(max(sandbox.order.seconds, DEFAULT_SECONDS))
        if sandbox.stopped.done():
            raise gone(HTTPStatus.BAD_GATEWAY, "paused" if sandbox.is_paused else "killed")
        sandbox.watchers.stir()
        request.state.sandbox = sandbox

    def by_token(self, request: Request) -> HostedSandbox:
        """The sandbox that the request's token or signature opens."""
        sandbox: HostedSandbox = request.state.sandbox
        return sandbox

    async def create(self, user: str, order: Order | None) -> HostedSandbox:
        """With no order, it lasts as long as the operator allows."""
        status = await AsyncClient(self._host.endpoint, **self._options).status()
        self._host.long_waits.fit_to(status)
        order = order or Order(seconds=int(status["sessions"]["max_lifetime"]))
        profile = status["default_profile"] if order.template in _DEFAULT_TEMPLATES else order.template
        if profile not in status["profiles"]:
            known = ", ".join([*_DEFAULT_TEMPLATES, *status["profiles"]])
            raise bad_request(f"there is no template {profile}: templates are lockgate's profiles ({known})")
        options = cast(SessionOptions, dict(self._options))
        options.update({"user": user, "profile": profile, "envs": order.envs, "memory_mib": order.memory_mib})
        if order.allows_internet is False:
            options["network"] = False
        sandbox = HostedSandbox(self._host, options, status, order)
        if order.pauses_on_timeout:
            sandbox.require_workspace("Pausing")
        await sandbox.start()
        # No two are alike, so that a page of a listing can end at one.
        sandbox.started_us = self._last_started_us = max(time.time_ns() // 1000, self._last_started_us + 1)
        self._sandboxes = {each.id: each for each in (*self._all(), sandbox)}
        return sandbox

    async def close(self) -> None:
        with contextlib.suppress(LockgateError):  # the sessions went with the service
            for sandbox in self._all():
                await sandbox.kill()
        # uvicorn ends the process with the signal that it got, so nothing runs at exit.
        await asyncio.to_thread(Service(self._host.endpoint, self._options).connection().await_clean_ups)
