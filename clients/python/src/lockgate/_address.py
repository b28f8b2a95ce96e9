"""From an endpoint and the caller's options to an Address. No message or repr here shows a secret."""

from __future__ import annotations

import base64
import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, unquote, urlsplit

from ._keys import read_keys
from ._requests import FilePath, ServiceOptions

CONNECT_TIMEOUT = 2.0
SILENCE_TIMEOUT = 15.0

_MAX_SOCKET_PATH_BYTES = 107
_PORTS = {"http": 80, "https": 443}
_FORMS = "use ipc:///path/to/jobs.sock, tcp://host:port, http://host:port or https://host"
_VISIBLE = re.compile(r"[!-~]+")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    authorization: str | None = field(repr=False)


@dataclass(frozen=True)
class HttpAddress:
    host: str
    port: int
    is_tls: bool
    prefix: str
    proxy: Proxy | None
    certificates: str | bytes | None = field(repr=False)
    """Those to trust in place of the system's, as PEM or DER."""
    token: str | None = field(repr=False)
    authorization: str | None = field(repr=False)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Address:
    """Where a service is, how to authenticate, and how long to wait for it."""

    endpoint: str
    """Without a URL's password. Empty while the service is still to be found."""
    connect_timeout: float
    silence_timeout: float
    server_key: bytes | None = None
    secret_key: bytes | None = field(default=None, repr=False)
    http: HttpAddress | None = None


def is_url(endpoint: str) -> bool:
    return endpoint.lstrip().lower().startswith(("http://", "https://"))


def without_password(endpoint: str) -> str:
    """An endpoint as it may be shown or stored, even if it is malformed."""
    if endpoint.startswith("ipc://"):
        return endpoint
    return re.sub(r"(?s)^(\s*\w+://)?.*@", r"\1", endpoint).partition("?")[0].strip()


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _split(url: str) -> tuple[SplitResult, str, int] | None:
    """With the host in ASCII, and the port. None in place of an exception, which could quote a password."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = _PORTS[parts.scheme] if parts.port is None else parts.port
    except (KeyError, ValueError):
        return None
    is_whole = "@" not in parts.path and not parts.query and not parts.fragment
    return (parts, host, port) if is_whole and port and re.fullmatch(r"[\w.:%-]+", host) else None


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


def _proxy_for(scheme: str, host: str, port: int) -> Proxy | None:
    if is_loopback(host):
        return None
    import urllib.request  # slow, and few need it

    proxies = urllib.request.getproxies_environment()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    split = _split(url if "://" in url else f"http://{url}")
    if not split or split[0].scheme != "http":
        raise ValueError(
            f"the environment's proxy for {scheme}:// is not of the form http://host:port: "
            f"set {scheme}_proxy to one that is, or add {host} to no_proxy"
        )
    parts, proxy_host, proxy_port = split
    login = _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return Proxy(proxy_host, proxy_port, login)


def _clean_token(token: object) -> str:
    """One that was read from a file may have a BOM and a line end."""
    if not isinstance(token, str):
        raise TypeError(f"token must be a str, not {type(token).__name__}")
    cleaned = token.lstrip("\ufeff").strip()
    if not cleaned or not cleaned.isprintable():
        raise ValueError("the token is blank, or holds a line break or another control character")
    return cleaned


def _place(url: str) -> tuple[str, str, int, str] | None:
    if not (split := _split(url)):
        return None
    parts, host, port = split
    return parts.scheme, host, port, parts.path.rstrip("/")


def _environments_token(url: str) -> str | None:
    """If the environment names a URL too, its token is meant for that one alone."""
    usual = os.environ.get("LOCKGATE_ENDPOINT", "")
    return None if is_url(usual) and _place(usual) != _place(url) else os.environ.get("LOCKGATE_TOKEN")


def _credentials(parts: SplitResult, given: str | None) -> tuple[str | None, str | None]:
    """The token, and the Authorization header. A URL's user is kept, since a reverse proxy may check it."""
    user = unquote(parts.username or "")
    found = given or unquote(parts.password or "") or _environments_token(parts.geturl())
    if not found:
        if user:
            raise ValueError("the endpoint has a user and no password: write https://:TOKEN@host")
        return None, None
    token = _clean_token(found)
    # A user without a password may well be a token that was put in the wrong place.
    user = user if parts.password else ""
    return token, _basic(user, token) if user or not _VISIBLE.fullmatch(token) else f"Bearer {token}"


def _read_certificates(path: FilePath) -> str | bytes:
    try:
        with open(os.fspath(path), "rb") as file:
            content = file.read()
        certificates = b"\n".join(_CERTIFICATE.findall(content)).decode() or content
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (ssl.SSLError, ValueError):
        raise ValueError(f"ca_file: {path} holds no certificate in PEM or DER form") from None
    except OSError as error:
        raise ValueError(f"ca_file: cannot read {path}: {error.strerror}") from None
    return certificates


def _http_address(url: str, options: ServiceOptions) -> HttpAddress:
    split = _split(url)
    if not split:
        raise ValueError(
            f"{without_password(url)!r} is not an endpoint: use http[s]://[:TOKEN@]host[:port][/prefix], "
            "with no query, and with any of / ? # @ in the token percent-encoded"
        )
    parts, host, port = split
    is_tls = parts.scheme == "https"
    token, authorization = _credentials(parts, options.get("token"))
    if token and not is_tls and not is_loopback(host):
        raise ValueError(f"the token would go to {host} unencrypted: use an https:// endpoint")
    if options.get("key") or options.get("server_key"):
        raise ValueError("`key` and `server_key` are for ZeroMQ: an HTTP endpoint takes a `token`")
    if options.get("ca_file") and not is_tls:
        raise ValueError("`ca_file` needs an https:// endpoint")
    ca_file = options.get("ca_file") or os.environ.get("LOCKGATE_CA_FILE")
    certificates = _read_certificates(ca_file) if ca_file and is_tls else None
    prefix = quote(parts.path.rstrip("/"), safe="/%:!$&'()*+,;=")
    proxy = _proxy_for(parts.scheme, host, port)
    return HttpAddress(host, port, is_tls, prefix, proxy, certificates, token, authorization)


def _check_zeromq(endpoint: str) -> None:
    if not re.fullmatch(r"ipc://.+|tcp://[^@]+:\d+", endpoint):
        raise ValueError(f"{without_password(endpoint)!r} is not an endpoint: {_FORMS}")
    if endpoint.startswith("ipc://") and len(os.fsencode(endpoint[len("ipc://") :])) > _MAX_SOCKET_PATH_BYTES:
        raise ValueError(f"the path of {endpoint} is longer than {_MAX_SOCKET_PATH_BYTES} bytes")


def address_of(given: str | None, options: ServiceOptions) -> Address:
    """Raises ValueError for what cannot work, or would expose a token."""
    if given and not isinstance(given, str):
        raise ValueError(f"a {type(given).__name__} is not an endpoint: {_FORMS}")
    usual = os.environ.get("LOCKGATE_ENDPOINT", "")
    # A client's own `endpoint` lacks the password, and can be passed on all the same.
    endpoint = given if given and given != without_password(usual) else usual
    connect_timeout = options.get("connect_timeout", CONNECT_TIMEOUT)
    address = Address(endpoint, connect_timeout, options.get("silence_timeout", SILENCE_TIMEOUT))
    if is_url(endpoint):
        return replace(address, endpoint=without_password(endpoint), http=_http_address(endpoint, options))
    if endpoint:
        _check_zeromq(endpoint)
    if options.get("token") or options.get("ca_file"):
        raise ValueError("`token` and `ca_file` need an http:// or https:// endpoint")
    server_key, secret_key = read_keys(options.get("key"), options.get("server_key"))
    return replace(address, server_key=server_key, secret_key=secret_key)
