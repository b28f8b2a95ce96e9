"""Signed URLs, with which anyone may read or write one file. The SDK signs them with the sandbox's token."""

from __future__ import annotations

import base64
import hashlib
import re
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Protocol, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .keys import same_secret

_MAX_PATH_CHARACTERS = 4096


class _Signer(Protocol):
    token: str


_Sandbox = TypeVar("_Sandbox", bound=_Signer)


def _sign(parts: list[str]) -> str:
    digest = hashlib.sha256(":".join(parts).encode(errors="replace")).digest()
    return "v1_" + base64.b64encode(digest).decode().rstrip("=")


def signer(request: Request, sandboxes: Iterable[_Sandbox]) -> _Sandbox:
    """The URL does not name its sandbox, so every one is tried."""
    query = request.query_params
    path, user, expiry = query.get("path", ""), query.get("username", ""), query.get("signature_expiration")
    operation = "write" if request.method == "POST" else "read"
    ending = [] if expiry is None else [expiry]
    # With a colon in the user's name, the signed text could also be read as another path and operation.
    is_plain = len(path) <= _MAX_PATH_CHARACTERS and re.fullmatch(r"\w{0,32}", user)
    found = [
        sandbox
        for sandbox in (sandboxes if is_plain and re.fullmatch("-?[0-9]{1,18}", expiry or "0") else ())
        if same_secret(query["signature"], _sign([path, operation, user, sandbox.token, *ending]))
    ]
    if not found:
        raise HTTPException(HTTPStatus.UNAUTHORIZED, "invalid signature")
    if expiry and int(expiry) < time.time():
        raise HTTPException(HTTPStatus.UNAUTHORIZED, "signature is already expired")
    return found[0]
