"""What a client may meet on its way to the service: scripted servers and relays, on loopback."""

import contextlib
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.client import parse_headers


def make_certificate(folder, name, hosts="DNS:localhost,IP:127.0.0.1"):
    """The paths of a self-signed certificate and of its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}"]
    command += ["-days", "2", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def response(status, body=b"", kind="text/html", **headers):
    """A dict as the body is sent as JSON."""
    if isinstance(body, dict):
        body, kind = json.dumps(body).encode(), "application/json"
    headers = {"Content_Type": kind, "Content_Length": len(body), **headers}
    lines = [f"HTTP/1.1 {status}", *(f"{name.replace('_', '-')}: {text}" for name, text in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


@dataclass
class Request:
    line: str
    headers: dict
    body: bytes
    connection: socket.socket

    @property
    def fields(self):
        return json.loads(self.body)

    def result(self, status="ok", **fields):
        return {"type": "result", "id": self.fields["id"], "status": status, **fields}

    def relay_to(self, port, first=b""):
        """Copies bytes both ways, until either side hangs up."""
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.sendall(first)
            other = {upstream: self.connection, self.connection: upstream}
            while piece := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(piece)

    def forward_to(self, port, path="/v1/run"):
        """As a reverse proxy does, with a connection for each request."""
        headers = {**self.headers, "Host": f"127.0.0.1:{port}", "Connection": "close"}
        lines = [f"POST {path} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
        self.relay_to(port, "\r\n".join([*lines, "", ""]).encode() + self.body)


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        peer = self.server
        peer.connections.append(self.connection)
        with contextlib.suppress(OSError):
            while line := self.rfile.readline().decode("latin-1").strip():
                headers = dict(parse_headers(self.rfile))
                size = int(headers.get("Content-Length", 0))
                body = self.rfile.read(size) if size <= peer.max_body else b""
                peer.requests.append(request := Request(line, headers, body, self.connection))
                if (answer := peer.script(request)) is None:
                    return
                self.connection.sendall(answer)
                if size > peer.max_body:
                    return


class Peer(socketserver.ThreadingTCPServer):
    """Answers each request with the bytes that `script` returns for it, and hangs up at None."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, script, certificate=None, max_body=1 << 30):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.max_body = script, max_body
        self.requests, self.connections = [], []
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def sent(self, op):
        return [request for request in self.requests if request.body and request.fields["op"] == op]

    def cut(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def __exit__(self, *exception):
        self.shutdown()
        self.cut()
        self.server_close()
