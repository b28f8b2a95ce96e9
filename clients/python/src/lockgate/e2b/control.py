"""The routes under E2B_API_URL: a sandbox's life. The caller shows an API key."""

from __future__ import annotations

import contextlib
import datetime
import functools
import re
import time
import urllib.parse
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any, Callable

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import SessionEnded
from .bodies import Fields, bad_request, not_supported
from .errors import gone
from .registry import Registry
from .sandboxes import DEFAULT_SECONDS, HostedSandbox, Order

_PAGE_SIZE = 100
# The SDK picks features by this version: it is the first with all of watching, and file metadata.
_ENVD_VERSION = "0.6.4"
_UNSUPPORTED_FIELDS = ("iam", "mcp", "volumeMounts")
_LIST_FILTERS = {"metadata", "state", "template", "startedAfter", "order", "limit", "nextToken"}
_STATES = ("running", "paused")
_ALL_TRAFFIC = "0.0.0.0/0"
_MAX_METADATA_CHARACTERS = 64 << 10
_EPOCH = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)


def _time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat()


def _started(sandbox: HostedSandbox) -> datetime.datetime:
    return _EPOCH + datetime.timedelta(microseconds=sandbox.started_us)


def _state(sandbox: HostedSandbox) -> str:
    return "paused" if sandbox.is_paused else "running"


def _describe(sandbox: HostedSandbox) -> dict[str, Any]:
    order = sandbox.order
    return {
        "sandboxID": sandbox.id,
        "templateID": order.template,
        "clientID": "lockgate",
        "envdVersion": _ENVD_VERSION,
        "state": _state(sandbox),
        "startedAt": _started(sandbox).isoformat(),
        "endAt": _time(sandbox.ends_at),
        "expiresAt": _time(sandbox.expires_at) if sandbox.expires_at else None,
        "pausedRetentionSeconds": order.retention_seconds,
        "cpuCount": max(1, round(sandbox.limits["cpus"])),
        "memoryMB": sandbox.memory_mib,
        "diskSizeMB": sandbox.limits["disk_mib"],
        "metadata": order.metadata,
        "allowInternetAccess": order.allows_internet,
        "lifecycle": {
            "onTimeout": "pause" if order.pauses_on_timeout else "kill",
            "autoResume": order.resumes_on_call,
        },
    }


def _with_token(sandbox: HostedSandbox, status: HTTPStatus) -> Response:
    tokens = {"envdAccessToken": sandbox.token, "trafficAccessToken": sandbox.token}
    return JSONResponse({**_describe(sandbox), **tokens}, status)


def _allows_internet(fields: Fields) -> bool | None:
    """No port of a sandbox is public, so `allowPublicTraffic` has nothing to close."""
    network = fields.nested("network")
    rules = {name: value for name, value in network.members.items() if value and name != "allowPublicTraffic"}
    if rules == {"denyOut": [_ALL_TRAFFIC]}:
        return False
    if rules:
        raise not_supported(f"network.{min(rules)} (name a profile with such rules as the template)")
    return fields.get("allow_internet_access", bool)


def _metadata(fields: Fields) -> dict[str, str]:
    metadata = fields.texts("metadata")
    text = " ".join([*metadata, *metadata.values()])
    if len(text) > _MAX_METADATA_CHARACTERS:
        raise bad_request(f"metadata is limited to {_MAX_METADATA_CHARACTERS} characters")
    if re.search("[\ud800-\udfff]", text):  # no listing that holds it could be sent
        raise bad_request("metadata must be Unicode text")
    return metadata


def _order(request: Request, fields: Fields) -> Order:
    for name in _UNSUPPORTED_FIELDS:
        if fields.members.get(name):
            raise not_supported(name)
    if (fields.count("cpuCount") or 1) > 1:
        raise not_supported("cpuCount (choose a profile with `template` instead)")
    return Order(
        template=fields.get("templateID", str) or "base",
        seconds=fields.count("timeout") or DEFAULT_SECONDS,
        envs=fields.texts("envVars"),
        metadata=_metadata(fields),
        memory_mib=fields.count("memoryMB"),
        allows_internet=_allows_internet(fields),
        pauses_on_timeout=bool(fields.get("autoPause", bool)),
        resumes_on_call=bool(fields.nested("autoResume").get("enabled", bool)),
        retention_seconds=fields.count("pausedRetentionSeconds"),
        idempotency_key=request.headers.get("idempotency-key"),
    )


async def create(request: Request) -> Response:
    registry = Registry.of(request)
    user = registry.authenticate(request)
    order = _order(request, await Fields.of(request))
    key = order.idempotency_key
    sandbox = next((old for old in registry.all_of(user) if key and old.order.idempotency_key == key), None)
    if sandbox is None:
        sandbox = await registry.create(user, order)
        if await request.is_disconnected():  # nobody will learn its id
            await sandbox.kill()
            raise ClientDisconnect
    return _with_token(sandbox, HTTPStatus.CREATED)


def _started_after(query: QueryParams) -> datetime.datetime:
    try:
        given = datetime.datetime.fromisoformat(query.get("startedAfter", _time(0)).replace("Z", "+00:00"))
    except ValueError:
        raise bad_request("startedAfter must be a time such as 2030-01-31T12:00:00Z") from None
    return given if given.tzinfo else given.replace(tzinfo=datetime.timezone.utc)


def _matching(sandboxes: list[HostedSandbox], query: QueryParams, states: set[str]) -> list[HostedSandbox]:
    if unknown := sorted(set(query) - _LIST_FILTERS):
        raise not_supported(f"Listing by {unknown[0]}")
    states = {state for each in query.getlist("state") for state in each.split(",") if state} or states
    if not states <= set(_STATES):
        raise bad_request(f"state must be {' or '.join(_STATES)}")
    # The SDK quotes each key and value once more than a query string needs.
    pairs = urllib.parse.parse_qsl(query.get("metadata", ""), keep_blank_values=True)
    wanted = {tuple(map(urllib.parse.unquote, pair)) for pair in pairs}
    earliest = _started_after(query)
    return [
        sandbox
        for sandbox in sandboxes
        if wanted <= set(sandbox.order.metadata.items())
        and query.get("template", sandbox.order.template) == sandbox.order.template
        and _state(sandbox) in states
        and _started(sandbox) >= earliest
    ]


async def list_sandboxes(request: Request) -> Response:
    """A page's token is its last sandbox's start, so those that come and go meanwhile move no other."""
    registry, query = Registry.of(request), request.query_params
    states = set(_STATES) if request.scope["path"].startswith("/v2/") else {"running"}
    found = _matching(registry.all_of(registry.authenticate(request)), query, states)
    numbers = [query.get("nextToken", "0"), query.get("limit", "0")]
    if not all(re.fullmatch("[0-9]{1,18}", number) for number in numbers):
        raise bad_request("limit and nextToken must be numbers")
    last, limit = int(numbers[0]), int(numbers[1]) or _PAGE_SIZE
    if query.get("order") == "asc":
        found = [sandbox for sandbox in found if sandbox.started_us > last]
    else:
        found = [sandbox for sandbox in reversed(found) if not last or sandbox.started_us < last]
    headers = {"X-Next-Token": str(found[limit - 1].started_us)} if len(found) > limit else {}
    return JSONResponse([_describe(sandbox) for sandbox in found[:limit]], headers=headers)


def _on_sandbox(
    handler: Callable[[HostedSandbox, Fields], Awaitable[Response]],
) -> Callable[[Request], Awaitable[Response]]:
    @functools.wraps(handler)
    async def route(request: Request) -> Response:
        sandbox = Registry.of(request).by_key(request)
        fields = await Fields.of(request)
        await sandbox.settled()
        with contextlib.suppress(SessionEnded):
            if await sandbox.is_running() or sandbox.is_paused:
                return await handler(sandbox, fields)
        raise gone(HTTPStatus.NOT_FOUND, "paused" if sandbox.is_paused else "killed")

    return route


@_on_sandbox
async def inspect(sandbox: HostedSandbox, _: Fields) -> Response:
    return JSONResponse(_describe(sandbox))


@_on_sandbox
async def connect(sandbox: HostedSandbox, fields: Fields) -> Response:
    """Connecting resumes a paused sandbox, and can only lengthen the life of one that runs."""
    if fields.count("memoryMB") not in (None, sandbox.memory_mib) or (fields.count("cpuCount") or 1) > 1:
        raise not_supported("Resizing a sandbox")
    seconds = fields.count("timeout")
    if await sandbox.resume(seconds):
        return _with_token(sandbox, HTTPStatus.CREATED)
    if seconds and time.time() + seconds > sandbox.ends_at:
        await sandbox.set_timeout(seconds)
    return _with_token(sandbox, HTTPStatus.OK)


@_on_sandbox
async def resume(sandbox: HostedSandbox, fields: Fields) -> Response:
    if not await sandbox.resume(fields.count("timeout")):
        raise HTTPException(HTTPStatus.CONFLICT, "The sandbox is running already")
    return _with_token(sandbox, HTTPStatus.CREATED)


@_on_sandbox
async def pause(sandbox: HostedSandbox, _: Fields) -> Response:
    if not await sandbox.pause():
        raise HTTPException(HTTPStatus.CONFLICT, "The sandbox is paused already")
    return Response(status_code=HTTPStatus.NO_CONTENT)


@_on_sandbox
async def set_retention(sandbox: HostedSandbox, fields: Fields) -> Response:
    sandbox.set_retention(fields.count("pausedRetentionSeconds"))
    return Response(status_code=HTTPStatus.NO_CONTENT)


@_on_sandbox
async def set_timeout(sandbox: HostedSandbox, fields: Fields) -> Response:
    seconds = fields.count("timeout")
    if seconds is None:
        raise bad_request("timeout is missing")
    await (sandbox.set_timeout(seconds) if seconds else sandbox.time_out())
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def kill(request: Request) -> Response:
    """It asks the service for nothing but `close`, which no quota holds back."""
    await Registry.of(request).by_key(request).kill()
    return Response(status_code=HTTPStatus.NO_CONTENT)


ROUTES = [
    Route(version + path, handler, methods=[method])
    for version in ("", "/v2")
    for method, path, handler in [
        ("POST", "/sandboxes", create),
        ("GET", "/sandboxes", list_sandboxes),
        ("GET", "/sandboxes/{id}", inspect),
        ("DELETE", "/sandboxes/{id}", kill),
        ("POST", "/sandboxes/{id}/connect", connect),
        ("POST", "/sandboxes/{id}/pause", pause),
        ("POST", "/sandboxes/{id}/resume", resume),
        ("PUT", "/sandboxes/{id}/paused-retention", set_retention),
        ("POST", "/sandboxes/{id}/timeout", set_timeout),
    ]
]
