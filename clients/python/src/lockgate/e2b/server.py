"""The ASGI application, and its errors in the form that the SDK reads. One port serves both of E2B's URLs."""

from __future__ import annotations

import contextlib
import math
import socket
from collections.abc import AsyncIterator
from http import HTTPStatus

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import InvalidRequest, LockgateError, NotAdmitted, OperationFailed, SessionEnded
from .._requests import ServiceOptions
from . import control, execute, files
from .bodies import not_supported
from .keys import ApiKeys
from .sandboxes import Registry, gone

_SHUTDOWN_SECONDS = 3
# Longer than the SDK keeps an idle connection, so that it never sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 330

# The first match counts.
_STATUSES: list[tuple[type[Exception], HTTPStatus]] = [
    (InvalidRequest, HTTPStatus.BAD_REQUEST),
    (NotAdmitted, HTTPStatus.TOO_MANY_REQUESTS),
    (OperationFailed, HTTPStatus.BAD_REQUEST),
    (LockgateError, HTTPStatus.SERVICE_UNAVAILABLE),
    (FileNotFoundError, HTTPStatus.NOT_FOUND),
    (OSError, HTTPStatus.BAD_REQUEST),
    (ClientDisconnect, HTTPStatus.BAD_REQUEST),
]


async def _error_response(_: Request, error: Exception) -> Response:
    if isinstance(error, SessionEnded):
        error = gone(HTTPStatus.BAD_GATEWAY)
    if not isinstance(error, HTTPException):
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        wait = error.retry_after if isinstance(error, NotAdmitted) else None
        error = HTTPException(status, str(error), {"Retry-After": str(math.ceil(wait))} if wait else None)
    message = error.detail.encode(errors="replace").decode()
    return JSONResponse({"code": error.status_code, "message": message}, error.status_code, error.headers)


async def _anything_else(request: Request) -> Response:
    raise not_supported(f"{request.method} /{request.path_params['path']}")


def create_app(endpoint: str, options: ServiceOptions, keys: ApiKeys) -> Starlette:
    registry = Registry(endpoint, options, keys)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await registry.close()

    rest = Route("/{path:path}", _anything_else, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
    app = Starlette(
        routes=[*control.ROUTES, *execute.ROUTES, *files.ROUTES, rest],
        exception_handlers=dict.fromkeys([HTTPException, *(kind for kind, _ in _STATUSES)], _error_response),
        lifespan=lifespan,
    )
    app.state.registry = registry
    return app


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Connections inherit this. Without it each small event can wait 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: Starlette, listener: socket.socket) -> None:
    """Prints `ready URL`, and serves until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    host, port = listener.getsockname()[:2]
    print(f"ready http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
