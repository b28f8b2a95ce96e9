"""The ASGI application, and its errors in the form that the SDK reads. One port serves both of E2B's URLs."""

from __future__ import annotations

import contextlib
import logging
import resource
import socket
from collections.abc import AsyncIterator

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from . import bodies, connect, control, errors, execute, files, filesystem, processes, transfers
from .registry import Registry

# What uvicorn logs when a cell's stream is broken off on purpose, for a sandbox that has stopped.
_BROKEN_OFF = "ASGI callable returned without completing response."
_SHUTDOWN_SECONDS = 3
# Longer than the SDK keeps an idle connection, so that it never sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 330


async def _error_response(request: Request, cause: Exception) -> Response:
    error = errors.for_http(cause)
    await Registry.of(request).learn_from(request, cause)
    await bodies.skip(request)
    if connect.is_call(request):
        return connect.error_response(request, error)
    body = {"code": error.status_code, "message": errors.message_of(error)}
    return JSONResponse(body, error.status_code, error.headers)


def _admitting(route: Route) -> Route:
    """The route, for only those callers who may enter the sandbox."""

    async def endpoint(request: Request) -> Response:
        await Registry.of(request).admit(request)
        response: Response = await route.endpoint(request)
        return response

    return Route(route.path, endpoint, methods=route.methods)


async def _anything_else(request: Request) -> Response:
    raise bodies.not_supported(f"{request.method} /{request.path_params['path']}")


def create_app(registry: Registry) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await registry.close()

    rest = Route("/{path:path}", _anything_else, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
    inside = [*execute.ROUTES, *files.ROUTES, *filesystem.ROUTES, *processes.ROUTES]
    app = Starlette(
        routes=[*control.ROUTES, *map(_admitting, inside), rest],
        middleware=[Middleware(transfers.releasing)],
        exception_handlers=dict.fromkeys(errors.EXPECTED, _error_response),
        lifespan=lifespan,
    )
    app.state.registry = registry
    return app


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Connections inherit this. Without it each small event can wait 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: Starlette, listeners: list[socket.socket]) -> None:
    """Prints `ready URL` for the first listener, and serves until SIGINT or SIGTERM."""
    # Each command and watch holds a connection, and each paused sandbox two files.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    logging.getLogger("uvicorn.error").addFilter(lambda record: record.msg != _BROKEN_OFF)
    config = uvicorn.Config(
        app,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    host, port = listeners[0].getsockname()[:2]
    print(f"ready http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run(listeners)
