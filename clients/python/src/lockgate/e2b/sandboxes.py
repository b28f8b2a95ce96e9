"""E2B's sandboxes, each made of a lockgate session."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import time
from http import HTTPStatus
from typing import Any, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .._async import AsyncClient, AsyncSandbox
from .._errors import LockgateError, SessionEnded
from .._exchange import Service, is_workspace
from .._requests import ServiceOptions, SessionOptions
from .bodies import bad_request
from .contexts import Contexts
from .keys import ApiKeys, same_secret

_DEFAULT_TEMPLATES = ("base", "code-interpreter-v1")


def gone(status: HTTPStatus) -> HTTPException:
    # The SDK recognises a sandbox that has ended by the words "was not found".
    return HTTPException(status, "The sandbox was not found", {"Should-Retry": "false"})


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
        self.stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Gets "killed" or "paused" before the session is closed. Resuming makes a new one."""
        self.is_workspace = is_workspace(status, options["profile"])
        self.limits: dict[str, Any] = status["profiles"][options["profile"]]["limits"]
        self.memory_mib: int = options.get("memory_mib") or self.limits["memory_mib"]
        self._max_idle_timeout: float = status["sessions"]["max_idle_timeout"]
        self._endpoint = endpoint
        self._options = options

    @property
    def session(self) -> AsyncSandbox:
        if self.stopped.done():
            raise SessionEnded(f"the sandbox was {self.stopped.result()}")
        return self._session

    def _lease(self, seconds: float) -> dict[str, Any]:
        """E2B's sandboxes have no idle timeout, so ask for as much as the operator allows."""
        return {"lifetime": seconds, "idle_timeout": min(seconds, self._max_idle_timeout)}

    async def _open(self) -> AsyncSandbox:
        options: Any = {**self._options, **self._lease(max(self.ends_at - time.time(), 1))}
        return await AsyncSandbox.create(self._endpoint, **options)

    async def start(self, seconds: int) -> None:
        options: Any = {**self._options, **self._lease(seconds)}
        self._session = await AsyncSandbox.create(self._endpoint, **options)
        self.contexts = Contexts(self._session, self._open)
        self.ends_at = time.time() + seconds

    async def set_timeout(self, seconds: int) -> None:
        await self.session.extend(**self._lease(seconds))
        self.ends_at = time.time() + seconds
        await self.contexts.extend(self._lease(seconds))

    async def is_running(self) -> bool:
        """Asks the service, where a session can end before `ends_at`. One that has ended is forgotten."""
        if await self.session.is_running():
            return True
        await self.kill()
        return False

    async def kill(self) -> None:
        self.ends_at = 0
        if not self.stopped.done():
            self.stopped.set_result("killed")
        try:
            await self._session.close()
        finally:
            await self.contexts.close()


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
