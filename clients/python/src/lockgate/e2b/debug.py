"""With E2B_DEBUG=true the SDK creates no sandbox and has no token: it expects an open one on localhost."""

from __future__ import annotations

import ipaddress
import re
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request

USER = "e2b-debug"
PORTS = (49983, 49999)
"""Where the SDK looks for files and commands, and for `run_code`."""
_SANDBOX_ID = "debug_sandbox_id"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def missing_token(request: Request) -> HTTPException:
    is_debugging = request.headers.get("e2b-sandbox-id") == _SANDBOX_ID
    advice = ": unset E2B_DEBUG, or start `lockgate-e2b --debug`" if is_debugging else ""
    return HTTPException(HTTPStatus.UNAUTHORIZED, f"The sandbox's access token is missing{advice}")


def require_local_program(request: Request) -> None:
    """A web page can make a browser call loopback, too, and a proxy calls it for other hosts."""
    host = re.sub(":[0-9]+$", "", request.headers.get("host", "")).strip("[]")
    is_from_page = "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none"
    is_forwarded = any(name in request.headers for name in _PROXY_HEADERS)
    if is_from_page or is_forwarded or not is_loopback(host):
        raise HTTPException(HTTPStatus.FORBIDDEN, "The debug sandbox is only for programs on this host")
