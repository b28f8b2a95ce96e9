"""The Connect protocol in its JSON form, by which the SDKs reach a sandbox's processes and folders.

A plain call is a POST of one JSON object. In a stream, each object follows a byte of flags and its length,
and the last one says how the stream ended.
"""

from __future__ import annotations

import asyncio
import json
import re
import struct
from collections.abc import AsyncGenerator
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from . import errors, streams
from .bodies import MAX_JSON_BYTES, Fields, bad_request, not_supported
from .streams import Message, Produce
from .transfers import hold

_SERVICES = ("/process.Process/", "/filesystem.Filesystem/")
_STREAM_TYPE = "application/connect+json"
_PREFIX = struct.Struct(">BI")
_END_OF_STREAM = 2
_KEEPALIVE_SECONDS = 50
_MS_PER_SECOND = 1000
_CODES = {
    HTTPStatus.BAD_REQUEST: "invalid_argument",
    HTTPStatus.UNAUTHORIZED: "unauthenticated",
    HTTPStatus.FORBIDDEN: "permission_denied",
    HTTPStatus.NOT_FOUND: "not_found",
    HTTPStatus.CONFLICT: "already_exists",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "resource_exhausted",
    HTTPStatus.TOO_MANY_REQUESTS: "resource_exhausted",
    HTTPStatus.INSUFFICIENT_STORAGE: "resource_exhausted",
    HTTPStatus.NOT_IMPLEMENTED: "unimplemented",
    HTTPStatus.BAD_GATEWAY: "unavailable",
    HTTPStatus.SERVICE_UNAVAILABLE: "unavailable",
    HTTPStatus.GATEWAY_TIMEOUT: "deadline_exceeded",
}


def is_call(request: Request) -> bool:
    path: str = request.scope["path"]
    return path.startswith(_SERVICES)


def _frame(message: Message, flags: int = 0) -> bytes:
    data = json.dumps(message).encode()
    return _PREFIX.pack(flags, len(data)) + data


def _describe(error: HTTPException) -> Message:
    return {"code": _CODES.get(HTTPStatus(error.status_code), "unknown"), "message": errors.message_of(error)}


def error_response(request: Request, error: HTTPException) -> Response:
    if request.headers.get("content-type", "").startswith(_STREAM_TYPE):
        return Response(_frame({"error": _describe(error)}, _END_OF_STREAM), media_type=_STREAM_TYPE)
    return JSONResponse(_describe(error), error.status_code, error.headers)


def _require_json(request: Request) -> None:
    if "proto" in request.headers.get("content-type", ""):
        raise not_supported("Connect's binary form (use its JSON form)")


def _with_json_names(fields: Fields) -> Fields:
    """Protobuf's JSON may spell `watcherId` as `watcher_id`."""
    return Fields({re.sub("_(.)", lambda m: m[1].upper(), name): v for name, v in fields.members.items()})


async def message(request: Request) -> Fields:
    """That of a plain call."""
    _require_json(request)
    return _with_json_names(await Fields.of(request))


async def messages(request: Request) -> AsyncGenerator[Fields, None]:
    """Those of a streaming call, as they arrive."""
    _require_json(request)
    pending, held = bytearray(), 0
    async for chunk in request.stream():
        pending += chunk
        if len(pending) > held:
            hold(request, len(pending) - held)
            held = len(pending)
        while len(pending) >= _PREFIX.size:
            flags, size = _PREFIX.unpack_from(pending)
            if flags:
                raise bad_request("a message must have no flags: streams cannot be compressed")
            if size > MAX_JSON_BYTES:
                raise HTTPException(413, f"a message is larger than {MAX_JSON_BYTES} bytes")
            end = _PREFIX.size + size
            if len(pending) < end:
                break
            fields = Fields.parse(bytes(pending[_PREFIX.size : end]))
            del pending[:end]
            yield _with_json_names(fields)
    if pending:
        raise bad_request("the stream ends within a message")


async def only_message(request: Request) -> Fields:
    """That of a call whose answer is a stream."""
    found = None
    async for fields in messages(request):
        if found:
            raise bad_request("the call takes one message")
        found = fields
    if found is None:
        raise bad_request("the call needs a message")
    return found


def end_of_input() -> Response:
    """The empty answer to a stream of requests."""
    return Response(_frame({}) + _frame({}, _END_OF_STREAM), media_type=_STREAM_TYPE)


def _number(request: Request, header: str) -> int:
    text = request.headers.get(header, "0")
    if not re.fullmatch("[0-9]{1,10}", text):
        raise bad_request(f"{header} must be a number of at most ten digits")
    return int(text)


def timeout_of(request: Request) -> float | None:
    """In seconds."""
    return _number(request, "Connect-Timeout-Ms") / _MS_PER_SECOND or None


class Stream(streams.Stream):
    """Its last message holds the error, if there was one."""

    content_type = _STREAM_TYPE

    def __init__(self, request: Request, produce: Produce, keepalive: Message) -> None:
        super().__init__(request, produce)
        self.keepalive = keepalive
        self.keepalive_seconds = _number(request, "Keepalive-Ping-Interval") or _KEEPALIVE_SECONDS
        self.timeout = timeout_of(request)

    def encode(self, message: Message) -> bytes:
        return _frame(message)

    def ending(self, producing: asyncio.Future[None], was_cut_short: bool) -> bytes:
        error = self._error_of(producing)
        return _frame({"error": _describe(error)} if error else {}, _END_OF_STREAM)

    def _error_of(self, producing: asyncio.Future[None]) -> HTTPException | None:
        try:
            producing.result()
            return None
        except asyncio.CancelledError:
            error = HTTPException(HTTPStatus.GATEWAY_TIMEOUT, "the call's time is up")
        except errors.EXPECTED as failure:
            error = errors.for_http(failure)
        return errors.gone(HTTPStatus.BAD_GATEWAY, self.stopped.result()) if self.stopped.done() else error
