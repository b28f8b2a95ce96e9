"""All sandboxes, and who may reach each."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import time
from http import HTTPStatus
from typing import cast

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .._async import AsyncClient
from .._errors import LockgateError, NotAdmitted, SessionEnded
from .._exchange import Service
from .._requests import ServiceOptions, SessionOptions
from . import debug, signatures
from .bodies import bad_request
from .errors import gone
from .keys import ApiKeys, same_secret
from .sandboxes import Host, HostedSandbox, Order
from .storage import Storage
from .transfers import Transfers

_DEFAULT_TEMPLATES = ("base", "code-interpreter-v1")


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
        self._transfers = Transfers()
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
        self._transfers.charge_to(user, request)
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
        self._transfers.charge_to(sandbox.user, request)
        await sandbox.settled()
        if sandbox.order.resumes_on_call and request.scope["path"] != "/health":
            await sandbox.resume(None)
        if sandbox.stopped.done():
            raise gone(HTTPStatus.BAD_GATEWAY, "paused" if sandbox.is_paused else "killed")
        sandbox.watchers.stir()
        request.state.sandbox = sandbox

    def by_token(self, request: Request) -> HostedSandbox:
        """The sandbox that the request's token or signature opens."""
        sandbox: HostedSandbox = request.state.sandbox
        return sandbox

    async def learn_from(self, request: Request, failure: BaseException) -> None:
        """A call that has failed may show that its sandbox is gone, or that waits fill a quota."""
        if isinstance(failure, NotAdmitted) and '"concurrency"' in str(failure):
            self._host.long_waits.give_way()
        elif isinstance(failure, SessionEnded) and hasattr(request.state, "sandbox"):
            with contextlib.suppress(LockgateError):
                await self.by_token(request).is_running()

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
