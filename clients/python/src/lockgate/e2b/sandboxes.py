"""E2B's sandboxes and code contexts, made of lockgate sessions.

Contexts share files but not variables. Each is a session of its own, so the default one holds the files and
the others mirror them: changes are copied in before a block and back after it.
"""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .._async import AsyncClient, AsyncSandbox
from .._errors import LockgateError, OperationFailed, SessionEnded
from .._exchange import WORKSPACE, Service
from .._execution import Entry
from .._requests import ServiceOptions, SessionOptions
from . import paths
from .bodies import bad_request
from .keys import ApiKeys, same_secret

DEFAULT_CONTEXT = "default"
_DEFAULT_TEMPLATES = ("base", "code-interpreter-v1")
_MIRROR_DEPTH = 32

Snapshot = dict[str, Entry]


def gone(status: HTTPStatus) -> HTTPException:
    # The SDK recognises a sandbox that has ended by the words "was not found".
    return HTTPException(status, "The sandbox was not found", {"Should-Retry": "false"})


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


async def make_folder(session: AsyncSandbox, path: str) -> None:
    """The service makes folders only on the way to a file."""
    placeholder = f"{path}/.{secrets.token_hex(8)}"
    await session.files.write(placeholder, b"")
    await session.files.remove(placeholder)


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
                await make_folder(target, path)
        elif entry != before.get(path):
            try:
                await target.files.write(path, await source.files.read(path, "bytes"))
            except OperationFailed as error:
                # A `.py` file that the gate refuses stays where it was made; the refusal is audited.
                if error.status != "rejected":
                    raise
    return now


class HostedSandbox:
    """One E2B sandbox. Its id and token are unguessable, and neither is a session's id."""

    def __init__(self, endpoint: str, options: SessionOptions, status: dict[str, Any], template: str) -> None:
        self.id = secrets.token_hex(16)
        self.token = secrets.token_urlsafe(32)
        self.user = options["user"]
        self.template = template
        self.metadata: dict[str, str] = {}
        self.idempotency_key: str | None = None
        self.started_at = self.ends_at = time.time()
        self.contexts: dict[str, Context] = {}
        self.limits: dict[str, Any] = status["profiles"][options["profile"]]["limits"]
        self.memory_mib: int = options.get("memory_mib") or self.limits["memory_mib"]
        self._max_idle_timeout: float = status["sessions"]["max_idle_timeout"]
        self._endpoint = endpoint
        self._options = options

    @property
    def session(self) -> AsyncSandbox:
        """The one that holds the files."""
        if DEFAULT_CONTEXT not in self.contexts:
            raise SessionEnded("the sandbox was killed")
        return self.contexts[DEFAULT_CONTEXT].session

    def _lease(self, seconds: float) -> dict[str, Any]:
        """E2B's sandboxes have no idle timeout, so ask for as much as the operator allows."""
        return {"lifetime": seconds, "idle_timeout": min(seconds, self._max_idle_timeout)}

    async def _open(self, cwd: str, seconds: float) -> AsyncSandbox:
        options: Any = {**self._options, **self._lease(seconds)}
        async with contextlib.AsyncExitStack() as on_failure:
            session = await on_failure.enter_async_context(AsyncSandbox(self._endpoint, **options))
            if cwd != WORKSPACE:
                await make_folder(session, cwd)
                moved = await session.run_code(
                    f"from os import chdir\nchdir({cwd!r})\ndel chdir", collect=False
                )
                if not moved.ok:
                    raise bad_request(f"cannot work in {paths.to_home(cwd)}: {moved.explain()}")
            on_failure.pop_all()
        return session

    async def start(self, seconds: int) -> None:
        session = await self._open(WORKSPACE, seconds)
        self.contexts[DEFAULT_CONTEXT] = Context(DEFAULT_CONTEXT, WORKSPACE, session)
        self.ends_at = time.time() + seconds

    def _seconds_left(self) -> float:
        return max(self.ends_at - time.time(), 1)

    async def add_context(self, cwd: str) -> Context:
        await self.session.extend()
        context = Context(secrets.token_hex(16), cwd, await self._open(cwd, self._seconds_left()))
        self.contexts[context.id] = context
        if DEFAULT_CONTEXT not in self.contexts:  # it was killed meanwhile
            await self.kill()
            raise SessionEnded("the sandbox was killed")
        return context

    async def remove_context(self, context: Context) -> None:
        self.contexts.pop(context.id, None)
        await context.session.close()

    async def restart(self, context: Context) -> None:
        """Forgets the variables and keeps the files."""
        new = await self._open(context.cwd, self._seconds_left())
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.push_async_callback(new.close)
            await context.session.cancel()
            async with context.lock:
                old = context.session  # only now, since another restart may have come first
                if context.id == DEFAULT_CONTEXT:
                    await _mirror(old, new, {})
                if context.id not in self.contexts:
                    raise SessionEnded("the context was removed, or its sandbox killed")
                context.session, context.executions, context.mirrored = new, 0, {}
            on_failure.pop_all()
        await old.close()

    @contextlib.asynccontextmanager
    async def sharing_files(self, context: Context) -> AsyncIterator[None]:
        """Wraps one block."""
        async with context.lock:
            if context.id == DEFAULT_CONTEXT:
                yield
                return
            context.mirrored = await _mirror(self.session, context.session, context.mirrored)
            before = await _snapshot(context.session)
            try:
                yield
            finally:
                with contextlib.suppress(SessionEnded):  # the block's own result says so
                    await _mirror(context.session, self.session, before)

    async def set_timeout(self, seconds: int) -> None:
        await self.session.extend(**self._lease(seconds))
        self.ends_at = time.time() + seconds
        for context in list(self.contexts.values())[1:]:
            with contextlib.suppress(SessionEnded):
                await context.session.extend(**self._lease(seconds))

    async def is_running(self) -> bool:
        """Asks the service, where a session can end before `ends_at`. One that has ended is forgotten."""
        session = self.session
        if await session.is_running():
            return True
        if session is not self.session:  # a restart replaced it meanwhile
            return await self.is_running()
        await self.kill()
        return False

    async def kill(self) -> None:
        self.ends_at = 0
        async with contextlib.AsyncExitStack() as closing:  # one that fails or is cancelled skips no other
            while self.contexts:
                closing.push_async_callback(self.contexts.popitem()[1].session.close)


class Registry:
    """The live sandboxes, and who may reach each."""

    def __init__(self, endpoint: str, options: ServiceOptions, keys: ApiKeys) -> None:
        self._endpoint = endpoint
        self._options = options
        self._keys = keys
        self._sandboxes: dict[str, HostedSandbox] = {}

    @staticmethod
    def of(request: Request) -> Registry:
        registry: Registry = request.app.state.registry
        return registry

    def authenticate(self, request: Request) -> str:
        user = self._keys.user_of(request.headers.get("x-api-key", ""))
        if user is None:
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong")
        return user

    def all_of(self, user: str) -> list[HostedSandbox]:
        now = time.time()
        self._sandboxes = {id: sandbox for id, sandbox in self._sandboxes.items() if sandbox.ends_at > now}
        return [sandbox for sandbox in self._sandboxes.values() if sandbox.user == user]

    def _live(self, id: str) -> HostedSandbox | None:
        sandbox = self._sandboxes.get(id)
        return sandbox if sandbox and sandbox.ends_at > time.time() else None

    def by_key(self, request: Request) -> HostedSandbox:
        """The sandbox that the path names. Another user's looks like one that does not exist."""
        user = self.authenticate(request)
        sandbox = self._live(request.path_params["id"])
        if sandbox is None or sandbox.user != user:
            raise gone(HTTPStatus.NOT_FOUND)
        return sandbox

    def by_token(self, request: Request) -> HostedSandbox:
        """The sandbox that the headers name. The SDK uses one token header or the other, by route."""
        token = request.headers.get("x-access-token") or request.headers.get("e2b-traffic-access-token")
        if not token:
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "The sandbox's access token is missing")
        sandbox = self._live(request.headers.get("e2b-sandbox-id", ""))
        if sandbox is None:
            raise gone(HTTPStatus.BAD_GATEWAY)
        if not same_secret(token, sandbox.token):
            raise HTTPException(HTTPStatus.UNAUTHORIZED, "The sandbox's access token is wrong")
        return sandbox

    async def create(
        self, user: str, template: str, seconds: int, envs: dict[str, str], memory_mib: int | None
    ) -> HostedSandbox:
        status = await AsyncClient(self._endpoint, **self._options).status()
        profile = status["default_profile"] if template in _DEFAULT_TEMPLATES else template
        if profile not in status["profiles"]:
            known = ", ".join([*_DEFAULT_TEMPLATES, *status["profiles"]])
            raise bad_request(f"there is no template {template}: templates are lockgate's profiles ({known})")
        options = cast(SessionOptions, dict(self._options))
        options.update({"user": user, "profile": profile, "envs": envs, "memory_mib": memory_mib})
        sandbox = HostedSandbox(self._endpoint, options, status, template)
        await sandbox.start(seconds)
        self._sandboxes[sandbox.id] = sandbox
        return sandbox

    async def close(self) -> None:
        with contextlib.suppress(LockgateError):  # the sessions went with the service
            for sandbox in list(self._sandboxes.values()):
                await sandbox.kill()
        # uvicorn ends the process with the signal that it got, so nothing runs at exit.
        await asyncio.to_thread(Service(self._endpoint, self._options).connection().await_clean_ups)
