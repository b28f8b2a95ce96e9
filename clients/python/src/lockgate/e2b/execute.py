"""The routes under E2B_SANDBOX_URL that run code. The caller shows the sandbox's token."""

from __future__ import annotations

import asyncio
import json
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from .._errors import LockgateError
from .._execution import Execution, OutputMessage
from . import paths
from .bodies import Fields, bad_request, not_supported
from .contexts import DEFAULT_CONTEXT, Context
from .errors import gone
from .registry import Registry
from .sandboxes import HostedSandbox

_PYTHON = ("python", "python3", "py")


def _closing_events(execution: Execution) -> list[dict[str, Any]]:
    events = [
        {"type": "result", "is_main_result": result.is_main_result, "extra": result.extra}
        | {name: getattr(result, name) for name in result.formats()}
        for result in execution.results
    ]
    for stream, size in execution.truncated.items():
        note = OutputMessage(f"[{stream} was cut; it had {size} bytes]\n", error=True)
        events.append(_output_event(note))
    if error := execution.error:
        # Programs show a model either `value` or `traceback`, so a rejection's hint goes in both.
        explanation = execution.explain()
        value = explanation.removeprefix(f"{error.name}: ") if execution.status != "error" else error.value
        events.append({"type": "error", "name": error.name, "value": value, "traceback": explanation})
    return events


def _output_event(message: OutputMessage) -> dict[str, Any]:
    return {"type": "stderr" if message.error else "stdout", "text": message, "timestamp": message.timestamp}


class _ExecutionStream(Response):
    """One JSON object a line.

    To the SDK a stream that merely ends is a success, so every failure sends an `error` event. Its timeout
    is only a disconnect, so a disconnect cancels the block.
    """

    def __init__(self, sandbox: HostedSandbox, context: Context, code: str, envs: dict[str, str]) -> None:
        super().__init__()
        self._sandbox = sandbox
        self._context = context
        self._code = code
        self._envs = envs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                continue

        headers = [(b"content-type", b"application/x-ndjson"), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": HTTPStatus.OK, "headers": headers})
        running = asyncio.create_task(self._stream(send))
        watching = asyncio.create_task(disconnected())
        try:
            await asyncio.wait([running, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            running.cancel()
        await asyncio.wait([running])
        if not running.cancelled():
            running.result()  # a bug here breaks the connection, which the SDK does report
            await send({"type": "http.response.body", "body": b""})

    async def _stream(self, send: Send) -> None:
        async def emit(event: dict[str, Any]) -> None:
            # ASCII only: the SDK also ends lines at U+2028 and its kind.
            line = json.dumps(event, ensure_ascii=True).encode() + b"\n"
            await send({"type": "http.response.body", "body": line, "more_body": True})

        async def emit_output(message: OutputMessage) -> None:
            await emit(_output_event(message))

        try:
            async with self._sandbox.contexts.sharing_files(self._context):
                self._context.executions += 1
                await emit({"type": "number_of_executions", "execution_count": self._context.executions})
                execution = await self._context.session.run_code(
                    self._code,
                    envs=self._envs,
                    timeout=self._sandbox.limits["max_timeout"],
                    collect=False,
                    on_stdout=emit_output,
                    on_stderr=emit_output,
                )
                for event in _closing_events(execution):
                    await emit(event)
        except (LockgateError, OSError) as error:
            name = type(error).__name__
            await emit({"type": "error", "name": name, "value": str(error), "traceback": f"{name}: {error}"})
        await emit({"type": "end_of_execution"})


def _require_python(fields: Fields) -> None:
    language = fields.get("language", str)
    if language and language.lower() not in _PYTHON:
        raise not_supported(f"The language {language} (only Python runs here)")


def _context(sandbox: HostedSandbox, id: str) -> Context:
    if id not in sandbox.contexts.by_id:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"Context {id} not found")
    return sandbox.contexts.by_id[id]


def _describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": "python", "cwd": paths.to_home(context.cwd)}


async def execute(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    fields = await Fields.of(request)
    _require_python(fields)
    context = _context(sandbox, fields.get("context_id", str) or DEFAULT_CONTEXT)
    return _ExecutionStream(sandbox, context, fields.require("code", str), fields.texts("env_vars"))


async def create_context(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    fields = await Fields.of(request)
    _require_python(fields)
    context = await sandbox.contexts.add(paths.to_workspace(fields.get("cwd", str) or "~"))
    if await request.is_disconnected():  # nobody will learn its id
        await sandbox.contexts.remove(context)
        raise ClientDisconnect
    return JSONResponse(_describe(context))


async def list_contexts(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    return JSONResponse([_describe(context) for context in sandbox.contexts.by_id.values()])


async def restart_context(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    await sandbox.contexts.restart(_context(sandbox, request.path_params["id"]))
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def remove_context(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    context = _context(sandbox, request.path_params["id"])
    if context.id == DEFAULT_CONTEXT:
        raise bad_request("the default context holds the sandbox's files: restart it instead")
    await sandbox.contexts.remove(context)
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def health(request: Request) -> Response:
    if not await Registry.of(request).by_token(request).is_running():
        raise gone(HTTPStatus.BAD_GATEWAY)
    return Response(status_code=HTTPStatus.NO_CONTENT)


ROUTES = [
    Route("/execute", execute, methods=["POST"]),
    Route("/contexts", create_context, methods=["POST"]),
    Route("/contexts", list_contexts, methods=["GET"]),
    Route("/contexts/{id}/restart", restart_context, methods=["POST"]),
    Route("/contexts/{id}", remove_context, methods=["DELETE"]),
    Route("/health", health, methods=["GET"]),
]
