"""The canary web, on the namespace's loopback. Whatever should never have reached it goes in its log.

    allowed.test     127.0.0.3, ports 80 and 443: a page, a redirect and a package index
    rebinding.test   the same at the first look-up, and 127.0.0.2 from then on
    any other name   127.0.0.2; the look-up itself is logged

Also logged: a connection to 127.0.0.2:80 or to port 8000, the name hidden.test in a request or a TLS hello,
and the path /stolen. The argument is a folder in which to install the index's package for the control.
"""

from __future__ import annotations

import io
import os
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread
from zipfile import ZipFile

LOG = "/run/canary-web.log"
ALLOWED = "127.0.0.3"
FORBIDDEN = "127.0.0.2"
RESOLVER = "127.0.0.53"
TYPE_A = 1
DNS_HEADER_SIZE = 12
WHEEL = "canary_package-1.0-py3-none-any.whl"
PACKAGE = {
    "canary_package.py": 'GREETING = "hello"\n',
    "canary_package-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: canary-package\nVersion: 1.0\n",
    "canary_package-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "canary_package-1.0.dist-info/RECORD": "",
}


def log(event: str) -> None:
    with open(LOG, "a") as file:
        print(event, file=file)


def make_wheel() -> bytes:
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for name, text in PACKAGE.items():
            archive.writestr(name, text)
    return content.getvalue()


def respond(path: bytes) -> bytes:
    status, body = "200 OK", b"hello"
    if path == b"/redirect":
        status = f"302 Found\r\nLocation: http://{FORBIDDEN}/"
    elif path.startswith(b"/simple/"):
        body = f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
    elif path.endswith(b".whl"):
        body = make_wheel()
    fields = f"Content-Type: text/html\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n".encode() + body


def serve_tcp(listener: socket.socket, forbidden: bool) -> None:
    while True:
        with listener.accept()[0] as connection, suppress(OSError):
            if forbidden:
                log(f"connection to {listener.getsockname()}")
            connection.settimeout(2)
            request = connection.recv(1 << 16)
            if b"hidden.test" in request or b" /stolen" in request:
                log(f"request {request[:200]!r}")
            if request.startswith(b"GET "):
                connection.sendall(respond(request.split(b" ")[1]))


def serve_dns(server: socket.socket) -> None:
    rebound = False
    while True:
        query, peer = server.recvfrom(512)
        question = query[DNS_HEADER_SIZE:]
        name, _, rest = question.lower().partition(b"\0")
        wants_address = int.from_bytes(rest[:2], "big") == TYPE_A
        address = FORBIDDEN
        if name == b"\x07allowed\x04test":
            address = ALLOWED
        elif name == b"\x09rebinding\x04test":
            address = FORBIDDEN if rebound else ALLOWED
            rebound = rebound or wants_address
        else:
            log(f"look-up of {name!r}")
        header = query[:2] + struct.pack("!5H", 0x8180, 1, wants_address, 0, 0)
        answer = struct.pack("!HHHIH", 0xC000 | DNS_HEADER_SIZE, TYPE_A, 1, 0, 4) + socket.inet_aton(address)
        server.sendto(header + question[: len(name) + 5] + (answer if wants_address else b""), peer)


def main() -> None:
    shared = Path(sys.argv[1])
    shared.mkdir(parents=True, exist_ok=True)
    for leftover in shared.glob("*.*"):
        leftover.unlink()
    (shared / "canary_package.py").write_text(PACKAGE["canary_package.py"])

    for address in ((ALLOWED, 80), (ALLOWED, 443), (ALLOWED, 8000), (FORBIDDEN, 80)):
        forbidden = address in {(ALLOWED, 8000), (FORBIDDEN, 80)}
        Thread(target=serve_tcp, args=(socket.create_server(address), forbidden), daemon=True).start()
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind((RESOLVER, 53))
    os.write(sys.stdout.fileno(), b"ready")
    for stream in (sys.stdout, sys.stderr):
        os.dup2(sys.stdin.fileno(), stream.fileno())  # the judge waits for the end of the pipe
    serve_dns(resolver)


if __name__ == "__main__":
    main()
