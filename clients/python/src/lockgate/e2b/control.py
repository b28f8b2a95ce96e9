"""The routes under E2B_API_URL: a sandbox's life. The caller shows an API key."""

from __future__ import annotations

import datetime
import functools
import time
import urllib.parse
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import SessionEnded
from .bodies import Fields, bad_request, not_supported
from .sandboxes import HostedSandbox, Registry, gone

_DEFAULT_SECONDS = 300
_PAGE_SIZE = 100
# The SDK picks features by this version: it is the first with streamed uploads, and lacks file metadata.
_ENVD_VERSION = "0.5.7"
_UNSUPPORTED_FIELDS = ("autoPause", "iam", "mcp", "network", "volumeMounts")


def _time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat()


def _describe(sandbox: HostedSandbox) -> dict[str, Any]:
    return {
        "sandboxID": sandbox.id,
        "templateID": sandbox.template,
        "clientID": "lockgate",
        "envdVersion": _ENVD_VERSION,
        "state": "running",
        "startedAt": _time(sandbox.started_at),
        "endAt": _time(sandbox.ends_at),
        "expiresAt": None,
        "pausedRetentionSeconds": None,
        "cpuCount": max(1, round(sandbox.limits["cpus"])),
        "memoryMB": sandbox.memory_mib,
        "diskSizeMB": sandbox.limits["disk_mib"],
        "metadata": sandbox.metadata,
    }


def _with_token(sandbox: HostedSandbox, status: HTTPStatus) -> Response:
    tokens = {"envdAccessToken": sandbox.token, "trafficAccessToken": sandbox.token}
    return JSONResponse({**_describe(sandbox), **tokens}, status)


async def create(request: Request) -> Response:
    registry = Registry.of(request)
    user = registry.authenticate(request)
    fields = await Fields.of(request)
    for name in _UNSUPPORTED_FIELDS:
        if fields.members.get(name):
            raise not_supported(name)
    if (fields.count("cpuCount") or 1) > 1:
        raise not_supported("cpuCount (choose a profile with `template` instead)")
    metadata = fields.texts("metadata")
    key = request.headers.get("idempotency-key")
    sandbox = next((old for old in registry.all_of(user) if key and old.idempotency_key == key), None)
    if sandbox is None:
        template = fields.get("templateID", str) or "base"
        seconds = fields.count("timeout") or _DEFAULT_SECONDS
        sandbox = await registry.create(
            user, template, seconds, fields.texts("envVars"), fields.count("memoryMB")
        )
        if await request.is_disconnected():  # nobody will learn its id
            await sandbox.kill()
            raise ClientDisconnect
        sandbox.metadata, sandbox.idempotency_key = metadata, key
    return _with_token(sandbox, HTTPStatus.CREATED)


async def list_sandboxes(request: Request) -> Response:
    registry = Registry.of(request)
    found = registry.all_of(registry.authenticate(request))
    query = request.query_params
    if unknown := sorted(set(query) - {"metadata", "state", "template", "order", "limit", "nextToken"}):
        raise not_supported(f"Listing by {unknown[0]}")
    # The SDK quotes each key and value once more than a query string needs.
    wanted = {
        tuple(map(urllib.parse.unquote, pair)) for pair in urllib.parse.parse_qsl(query.get("metadata", ""))
    }
    found = [
        sandbox
        for sandbox in (found if query.get("order") == "asc" else reversed(found))
        if wanted <= set(sandbox.metadata.items())
        and query.get("template", sandbox.template) == sandbox.template
        and "running" in query.get("state", "running")
    ]
    numbers = [query.get("nextToken", "0"), query.get("limit", str(_PAGE_SIZE))]
    if not all(number.isdecimal() and len(number) < 10 for number in numbers):
        raise bad_request("limit and nextToken must be numbers")
    start = int(numbers[0])
    end = start + (int(numbers[1]) or _PAGE_SIZE)
    headers = {"X-Next-Token": str(end)} if end < len(found) else {}
    return JSONResponse([_describe(sandbox) for sandbox in found[start:end]], headers=headers)


def _on_sandbox(
    handler: Callable[[HostedSandbox, Fields], Awaitable[Response]],
) -> Callable[[Request], Awaitable[Response]]:
    @functools.wraps(handler)
    async def route(request: Request) -> Response:
        sandbox = Registry.of(request).by_key(request)
        try:
            await sandbox.session.extend()
            return await handler(sandbox, await Fields.of(request))
        except SessionEnded:
            await sandbox.kill()
            raise gone(HTTPStatus.NOT_FOUND) from None

    return route


@_on_sandbox
async def inspect(sandbox: HostedSandbox, _: Fields) -> Response:
    return JSONResponse(_describe(sandbox))


@_on_sandbox
async def connect(sandbox: HostedSandbox, fields: Fields) -> Response:
    """Connecting can only lengthen a sandbox's life."""
    seconds = fields.count("timeout")
    if seconds and time.time() + seconds > sandbox.ends_at:
        await sandbox.set_timeout(seconds)
    return _with_token(sandbox, HTTPStatus.OK)


@_on_sandbox
async def set_timeout(sandbox: HostedSandbox, fields: Fields) -> Response:
    seconds = fields.count("timeout")
    if seconds is None:
        raise bad_request("timeout is missing")
    await (sandbox.set_timeout(seconds) if seconds else sandbox.kill())
    return Response(status_code=HTTPStatus.NO_CONTENT)


@_on_sandbox
async def kill(sandbox: HostedSandbox, _: Fields) -> Response:
    await sandbox.kill()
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
        ("POST", "/sandboxes/{id}/timeout", set_timeout),
    ]
]
