"""From wire requests to HTTP requests, and from responses to wire messages or errors. No I/O."""

from __future__ import annotations

import base64
import html
import json
import re
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any, Callable

import h11

from .._address import Address, HttpAddress, without_password
from .._calls import REFUSALS, Event, Message
from .._errors import AuthenticationError, ServiceUnavailable
from .channel import Head

_ROUTE = "/v1/run"
_JSON = "application/json"
_EVENT_STREAM = "text/event-stream"
_PAGE_BYTES = 8 << 10
_QUOTED_CHARACTERS = 200
_DEFAULT_RETRY_SECONDS = 1.0
_GIVE_A_TOKEN = "pass `token`, or set LOCKGATE_TOKEN with this URL as LOCKGATE_ENDPOINT"
_TOO_LARGE = 413
# Those that come with the wire's own verdict on the request.
_VERDICTS = (200, 400, _TOO_LARGE, 429, 503)
_GATEWAY_FAILURES = (408, 502, 503, 504, 520, 521, 522, 523, 524)


class GatewayFailure(ConnectionError):
    """A proxy could not reach the service, or tired of waiting for it."""


class ForeignBody(Exception):
    """Enough has been read of a body that is not the service's."""


def _request(method: str, target: str, headers: dict[str, str | None]) -> h11.Request:
    given = [(name, value) for name, value in headers.items() if value]
    return h11.Request(method=method, target=target, headers=given)


def tunnel_request(http: HttpAddress) -> h11.Request:
    login = http.proxy.authorization if http.proxy else None
    return _request("CONNECT", http.authority, {"Host": http.authority, "Proxy-Authorization": login})


def _body(frames: Sequence[bytes]) -> bytes:
    if len(frames) == 1:
        return frames[0]
    request = json.loads(frames[0])
    for entry, content in zip(request["files"], frames[1:]):
        entry["content"] = base64.b64encode(content).decode()
    return json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode()


def http_request(http: HttpAddress, frames: Sequence[bytes]) -> tuple[h11.Request, bytes]:
    body = _body(frames)
    proxy = None if http.is_tls else http.proxy  # which otherwise only sees the tunnel
    headers = {
        "Host": http.authority.removesuffix(":443" if http.is_tls else ":80"),
        "Authorization": http.authorization,
        "Proxy-Authorization": proxy.authorization if proxy else None,
        "User-Agent": "lockgate-python",
        "Accept": "*/*",  # naming events would ask for a stream, whatever the request says
        "Accept-Encoding": "identity",
        "Content-Type": _JSON,
        "Content-Length": str(len(body)),
    }
    origin = f"http://{http.authority}" if proxy else ""
    return _request("POST", f"{origin}{http.prefix}{_ROUTE}", headers), body


def _wire_message(text: bytes | bytearray) -> Message | None:
    try:
        header = json.loads(text)
        if not isinstance(header["status" if header["type"] == "result" else "type"], str):
            return None
        files = header.get("files") or []
        return Message(header, [base64.b64decode(entry.pop("content")) for entry in files])
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None


def result_of(status: str, reason: str, **fields: Any) -> Message:
    """A result for a request that the service did not get."""
    error = {"name": status.capitalize(), "value": reason}
    return Message({"type": "result", "status": status, "error": error, **fields}, [])


def _retry_after(head: Head) -> float | None:
    text = head.headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    date = parsedate_tz(text)
    return max(mktime_tz(date) - time.time(), 0) if date else None


def quoted(text: str, http: HttpAddress) -> str:
    """A stranger's words, fit for a message. An error page may well repeat the request's headers."""
    logins = (http.authorization, http.proxy.authorization if http.proxy else None)
    for secret in filter(None, [*(login and login.partition(" ")[2] for login in logins), http.token]):
        text = text.replace(secret, "***")
    words = "".join(each if each.isprintable() else " " for each in text[:_PAGE_BYTES]).split()
    return " ".join(words)[:_QUOTED_CHARACTERS]


class Response:
    """Takes a body in pieces. It hands on events as they come, and `outcome` explains anything else."""

    def __init__(
        self, address: Address, http: HttpAddress, head: Head, on_event: Callable[[Message], None]
    ) -> None:
        self._endpoint = address.endpoint
        self._http = http
        self._head = head
        self._on_event = on_event
        self._body = bytearray()  # of a stream, only its unfinished line
        self._data: list[bytearray] = []
        self.is_stream = head.status == HTTPStatus.OK and head.media_type == _EVENT_STREAM
        self.is_from_service = False

    def take(self, piece: bytes) -> None:
        if not self.is_stream:
            self._body += piece
            if self._head.media_type != _JSON and len(self._body) > _PAGE_BYTES:
                raise ForeignBody
            return
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line, self._body = self._body + end, bytearray()
            self._take_line(line.removesuffix(b"\r"))
        self._body += rest

    def _take_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[len(b"data:") :])
        elif not line and self._data:
            message = _wire_message(b"\n".join(self._data))
            self._data = []
            if message is None:
                self.is_stream = False
                raise ForeignBody
            self._on_event(message)

    def outcome(self) -> Event:
        """Of a body that is no stream. Raises GatewayFailure."""
        head = self._head
        message = _wire_message(self._body) if head.media_type == _JSON else None
        if message is None or message.header["type"] != "result":
            return self._explain(self._page_text())
        self.is_from_service = True
        if head.status not in _VERDICTS:
            return self._explain(str((message.header.get("error") or {}).get("value", "")))
        if message.header["status"] in REFUSALS and message.header.get("retry_after") is None:
            message.header["retry_after"] = _retry_after(head)
        return message

    def tunnel_refusal(self) -> Event:
        """For the answer to CONNECT. Raises GatewayFailure."""
        if self._head.status in (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, *_GATEWAY_FAILURES):
            return self._explain("")
        status = quoted(f"{self._head.status} {self._head.reason}", self._http)
        advice = f"to go round it, add {self._http.host} to no_proxy"
        return ServiceUnavailable(f"the environment's proxy answered {status} for {self._endpoint}: {advice}")

    def _page_text(self) -> str:
        page = self._body[:_PAGE_BYTES].decode(errors="replace")
        title = re.search(r"(?i)<title>([^<]+)", page)
        return html.unescape(title[1] if title else re.sub(r"<[^<>]*>", " ", page))

    def _explain(self, text: str) -> Event:
        head, endpoint = self._head, self._endpoint
        status = quoted(f"{head.status} {head.reason}", self._http)
        words = quoted(text, self._http)
        said = f"{status} ({words})" if words and words not in status else status
        wait = _retry_after(head)
        if head.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = "check the token" if self._http.token else _GIVE_A_TOKEN
            return AuthenticationError(f"{endpoint} answered {said}: {advice}")
        if head.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return AuthenticationError(f"the environment's proxy answered {said}: check its password")
        if HTTPStatus.MULTIPLE_CHOICES <= head.status < HTTPStatus.BAD_REQUEST:
            place = quoted(without_password(head.headers.get("location", "")), self._http)
            advice = "redirects are not followed, so name the service's own URL"
            return ServiceUnavailable(f"{endpoint} answered {status}, pointing to {place!r}: {advice}")
        if head.status == _TOO_LARGE:
            return result_of("invalid", f"the request is too large for the proxy at {endpoint}: {said}")
        if head.status == HTTPStatus.TOO_MANY_REQUESTS:
            wait = _DEFAULT_RETRY_SECONDS if wait is None else wait
            return result_of("throttled", f"the proxy at {endpoint} answered {said}", retry_after=wait)
        if head.status == HTTPStatus.SERVICE_UNAVAILABLE and wait is not None:
            return result_of("unavailable", f"the proxy at {endpoint} answered {said}", retry_after=wait)
        if head.status in _GATEWAY_FAILURES and not self.is_from_service:
            raise GatewayFailure(f"a proxy answered {said}")
        advice = f"check the endpoint, to which {_ROUTE} is added"
        if self.is_from_service:
            return ServiceUnavailable(f"the service at {endpoint} answered {said}: {advice}")
        return ServiceUnavailable(f"{endpoint} answered {said}, which is not from lockgate: {advice}")
