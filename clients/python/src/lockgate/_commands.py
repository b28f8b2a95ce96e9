"""The commands `lockgate-e2b` and `lockgate-mcp`. Both answer --help without their extras installed."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator
from typing import cast

from ._errors import LockgateError
from ._exchange import require_workspace
from ._requests import ServiceOptions, SessionOptions
from ._sync import Client

_EXIT_FAILURE = 1
_EXIT_USAGE = 2
_E2B_PORT = 3000
_PAUSED_MIB = 4096
_MAX_PORT = 65535


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"lockgate-{name}", description=description)
    parser.add_argument(
        "--connect",
        metavar="ENDPOINT",
        help="the service: ipc://, tcp://, or an http(s):// URL whose token is in LOCKGATE_TOKEN "
        "(default: LOCKGATE_ENDPOINT, else your running service, else a private one)",
    )
    parser.add_argument("--ca-file", metavar="FILE", help="the certificates to trust for an https:// service")
    parser.add_argument("--key", metavar="FILE", help="this client's CURVE key file")
    parser.add_argument("--server-key", metavar="KEY", help="the service's public key, or a file with it")
    return parser


def _service_options(arguments: argparse.Namespace) -> ServiceOptions:
    return {"key": arguments.key, "server_key": arguments.server_key, "ca_file": arguments.ca_file}


def _endpoint(arguments: argparse.Namespace, client: Client) -> str:
    """As it was given, since the client's lacks a URL's password. Not for printing."""
    return arguments.connect or os.environ.get("LOCKGATE_ENDPOINT") or client.endpoint


@contextlib.contextmanager
def _starting(parser: argparse.ArgumentParser, extra: str) -> Iterator[None]:
    """Turns what can go wrong at the start into one line and an exit code."""
    try:
        yield
    except ImportError as error:
        advice = f"install the extra {extra!r}, as in: pip install './clients/python[{extra}]'"
        parser.exit(_EXIT_USAGE, f"{parser.prog}: {error}; {advice}\n")
    except ValueError as error:
        parser.exit(_EXIT_USAGE, f"{parser.prog}: {error}\n")
    except (LockgateError, OSError) as error:
        parser.exit(_EXIT_FAILURE, f"{parser.prog}: {error}\n")


def _e2b_parser() -> argparse.ArgumentParser:
    parser = _parser("e2b", "Serve E2B's HTTP API from a lockgate service. Callers must send E2B_API_KEY.")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, help=f"0 picks one (default: {_E2B_PORT})")
    parser.add_argument("--keys", metavar="FILE", help="`KEY: USER` lines or JSON, instead of E2B_API_KEY")
    parser.add_argument(
        "--workspace",
        action="store_true",
        help="fail unless the default profile is a workspace, which commands need; a private service has one",
    )
    parser.add_argument(
        "--paused-mib",
        metavar="MIB",
        type=int,
        default=_PAUSED_MIB,
        help="room in TMPDIR for each user's paused sandboxes (default: %(default)s)",
    )
    parser.add_argument(
        "--debug",
        action="store_true",
        help="for an SDK with E2B_DEBUG=true: open one shared sandbox, without a key, to all on this host",
    )
    return parser


def e2b() -> None:
    parser = _e2b_parser()
    arguments = parser.parse_args()
    if not 0 <= (arguments.port or 0) <= _MAX_PORT:
        parser.error(f"--port must be from 0 to {_MAX_PORT}")
    if arguments.paused_mib < 0:
        parser.error("--paused-mib cannot be negative")
    options = _service_options(arguments)
    with _starting(parser, "e2b"):
        from .e2b import debug, keys, server
        from .e2b.registry import Registry

        api_keys = keys.load(arguments.keys, os.environ.get("E2B_API_KEY"), is_optional=arguments.debug)
        if arguments.debug and not debug.is_loopback(arguments.host):
            raise ValueError("--debug asks for no key, so --host must be a loopback address")
        client = Client(arguments.connect, **{**options, "workspace": arguments.workspace})
        status = client.status()
        if arguments.workspace:
            require_workspace(status, None)
        usual_ports = [_E2B_PORT, *(debug.PORTS if arguments.debug else ())]
        ports = usual_ports if arguments.port is None else [arguments.port]
        listeners = [server.listen(arguments.host, port) for port in ports]
    registry = Registry(
        _endpoint(arguments, client), options, api_keys, arguments.paused_mib, arguments.debug
    )
    server.serve(server.create_app(registry), listeners)


def mcp() -> None:
    parser = _parser("mcp", "Offer a lockgate sandbox to an MCP host, over stdio.")
    parser.add_argument("--user", metavar="NAME", help="the user named in quotas and the audit log")
    parser.add_argument("--profile", metavar="NAME", help="the service's profile to run in")
    parser.add_argument(
        "--workspace", action="store_true", help="fail unless that is a workspace; a private service has one"
    )
    parser.add_argument("--idle-timeout", metavar="SECONDS", type=float, help="default: the longest allowed")
    arguments = parser.parse_args()
    service = _service_options(arguments)
    service.update({"user": arguments.user, "workspace": arguments.workspace})
    with _starting(parser, "mcp"):
        from .mcp import create_server

        client = Client(arguments.connect, **service)
        # A person takes far longer between turns than the service's defaults expect of a program.
        ceilings = client.status()["sessions"]
        options = cast(SessionOptions, service)
        options["profile"] = arguments.profile
        options["idle_timeout"] = arguments.idle_timeout or ceilings["max_idle_timeout"]
        options["lifetime"] = ceilings["max_lifetime"]
        server = create_server(_endpoint(arguments, client), options)
    with contextlib.suppress(KeyboardInterrupt):
        server.run("stdio")
