"""Reading request bodies, within limits. Callers authenticate first."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import zlib
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from .transfers import hold

MAX_JSON_BYTES = 8 << 20
# Once parsed, an empty list or object takes some twenty times the room of its text.
_MAX_JSON_VALUES = 10_000
_SKIP_SECONDS = 2
_GZIP_WBITS = zlib.MAX_WBITS | 16

_Value = TypeVar("_Value")


def bad_request(message: str) -> HTTPException:
    return HTTPException(HTTPStatus.BAD_REQUEST, message)


def not_supported(what: str) -> HTTPException:
    return HTTPException(HTTPStatus.NOT_IMPLEMENTED, f"{what} is not supported by lockgate")


async def chunks(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    """The body, unpacked if it is gzip. Neither form may pass `limit` bytes."""
    encoding = request.headers.get("content-encoding", "").lower() or "identity"
    if encoding not in ("identity", "gzip"):
        raise not_supported(f"Content-Encoding {encoding}")
    unpacker = zlib.decompressobj(_GZIP_WBITS) if encoding == "gzip" else None
    received = produced = 0
    async for chunk in request.stream():
        received += len(chunk)
        try:
            data = unpacker.decompress(chunk, limit - produced + 1) if unpacker else chunk
        except zlib.error as error:
            raise bad_request(f"the body is not valid gzip: {error}") from None
        produced += len(data)
        if max(received, produced) > limit:
            raise HTTPException(413, f"the body is larger than {limit} bytes")
        hold(request, len(data))
        yield data
    if unpacker and (not unpacker.eof or unpacker.unused_data):
        raise bad_request("the body is not one whole gzip stream")


async def read(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in chunks(request, limit)])


async def skip(request: Request) -> None:
    """Before a refusal: a caller that is still sending would report a broken connection instead."""

    async def skip_all() -> None:
        async for _ in request.stream():
            continue

    with contextlib.suppress(asyncio.TimeoutError, ClientDisconnect, RuntimeError):  # the last: all was read
        await asyncio.wait_for(skip_all(), _SKIP_SECONDS)


def _check_value_count(members: dict[str, Any]) -> None:
    values: list[Any] = [members]
    for value in values:  # which grows meanwhile
        if isinstance(value, (dict, list)):
            if len(values) + len(value) > _MAX_JSON_VALUES:
                raise HTTPException(413, f"the body has more than {_MAX_JSON_VALUES} values")
            values += value.values() if isinstance(value, dict) else value


class Fields:
    """A JSON object whose members are checked as they are read. Null counts as absent."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members

    @classmethod
    async def of(cls, request: Request) -> Fields:
        return cls.parse(await read(request, MAX_JSON_BYTES))

    @classmethod
    def parse(cls, data: bytes) -> Fields:
        try:
            members = json.loads(data or b"{}")
        except (ValueError, RecursionError) as error:
            raise bad_request(f"the body is not JSON: {error}") from None
        if not isinstance(members, dict):
            raise bad_request("the body must be a JSON object")
        _check_value_count(members)
        return cls(members)

    def get(self, name: str, kind: type[_Value]) -> _Value | None:
        value = self.members.get(name)
        if value is not None and type(value) is not kind:
            raise bad_request(f"{name} must be of type {kind.__name__}")
        return value

    def require(self, name: str, kind: type[_Value]) -> _Value:
        value = self.get(name, kind)
        if value is None:
            raise bad_request(f"{name} is missing")
        return value

    def nested(self, name: str) -> Fields:
        return Fields(self.get(name, dict) or {})

    def words(self, name: str) -> list[str]:
        words = self.get(name, list) or []
        if not all(isinstance(word, str) for word in words):
            raise bad_request(f"the items of {name} must be strings")
        return words

    def binary(self, name: str) -> bytes:
        """Base64 in either alphabet, with or without padding, as protobuf's JSON allows."""
        text = (self.get(name, str) or "").rstrip("=")
        try:
            return base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
        except ValueError:
            raise bad_request(f"{name} must be base64") from None

    def texts(self, name: str) -> dict[str, str]:
        mapping = self.get(name, dict) or {}
        if not all(isinstance(value, str) for value in mapping.values()):
            raise bad_request(f"the values of {name} must be strings")
        return mapping

    def count(self, name: str) -> int | None:
        value = self.get(name, int)
        if value is not None and not 0 <= value < 2**31:
            raise bad_request(f"{name} is out of range")
        return value
