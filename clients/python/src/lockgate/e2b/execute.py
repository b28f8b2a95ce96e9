"""The routes under E2B_SANDBOX_URL that run code. The caller shows the sandbox's token."""

from __future__ import annotations

import asyncio
import json
from http import HTTPStatus

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import LockgateError, SessionEnded
from . import events
from .bodies import Fields, bad_request, not_supported
from .cell_text import Language
from .cells import Cell
from .contexts import Context
from .errors import gone
from .registry import Registry
from .sandboxes import HostedSandbox
from .streams import Message, Stream

_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(("", "python", "python3", "py"), "python"),
    **dict.fromkeys(("bash", "sh", "shell"), "bash"),
}
# Proxies, and Node's own client, give up on a response that is silent for minutes.
_KEEP_ALIVE_SECONDS = 30


class _ExecutionStream(Stream):
    """One JSON object a line.

    To the SDK a stream that merely ends is a success, so every failure sends an `error` event. Only if the
    sandbox is stopped is the connection broken off, which the SDK reports as a kill. Its timeout is only a
    disconnect, so a disconnect cancels the cell.
    """

    content_type = "application/x-ndjson"
    keepalive_seconds = _KEEP_ALIVE_SECONDS

    def __init__(self, request: Request, cell: Cell) -> None:
        super().__init__(request, cell.run)
        self.keepalive = {"type": "keepalive"}

    def encode(self, message: Message) -> bytes:
        # ASCII only: the SDK also ends lines at U+2028 and its kind.
        return json.dumps(message, ensure_ascii=True).encode() + b"\n"

    def ending(self, producing: asyncio.Future[None], was_cut_short: bool) -> bytes | None:
        error = None if producing.cancelled() else producing.exception()
        if was_cut_short or isinstance(error, SessionEnded):
            return None
        last = []
        if producing.cancelled():
            last.append(events.error("ContextRestarting", "The context was restarted or removed."))
        elif isinstance(error, (LockgateError, OSError)):
            last.append(events.error(type(error).__name__, str(error)))
        elif error:
            raise error  # a bug breaks the connection, which the SDK does report
        return b"".join(map(self.encode, [*last, {"type": "end_of_execution"}]))


def _language(sandbox: HostedSandbox, fields: Fields) -> Language:
    name = fields.get("language", str) or ""
    language = _LANGUAGES.get(name.strip().lower())
    if language is None:
        raise not_supported(f"The language {name} (only Python and Bash run here)")
    if language == "bash" and not sandbox.is_workspace:
        raise not_supported("Bash outside a workspace (start lockgate with --workspace)")
    return language


def _describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language, "cwd": context.cwd}


async def execute(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    fields = await Fields.of(request)
    code, envs, id = fields.require("code", str), fields.texts("env_vars"), fields.get("context_id", str)
    if id and fields.get("language", str):
        raise bad_request("give context_id or language, and not both")
    context = sandbox.contexts.find(id) if id else sandbox.contexts.default(_language(sandbox, fields))
    return _ExecutionStream(request, Cell(sandbox, context, code, envs))


async def create_context(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    fields = await Fields.of(request)
    contexts = sandbox.contexts
    context = await contexts.add(_language(sandbox, fields), fields.get("cwd", str) or "~")
    if await request.is_disconnected():  # nobody will learn its id
        await contexts.remove(context)
        raise ClientDisconnect
    return JSONResponse(_describe(context))


async def list_contexts(request: Request) -> Response:
    sandbox = Registry.of(request).by_token(request)
    return JSONResponse([_describe(context) for context in sandbox.contexts.by_id.values()])


async def restart_context(request: Request) -> Response:
    contexts = Registry.of(request).by_token(request).contexts
    await contexts.find(request.path_params["id"]).reset()
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def remove_context(request: Request) -> Response:
    contexts = Registry.of(request).by_token(request).contexts
    await contexts.remove(contexts.find(request.path_params["id"]))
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
