"""A service with an HTTP port, and ways to call it: httpx for ordinary requests, sockets for the others."""

import contextlib
import hashlib
import http.client
import json
import socket
import subprocess

import httpx
from harness import DEADLINE_SECONDS, Service, free_port


def digest(token):
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()


def make_certificate(folder, name="server"):
    """A self-signed one for localhost. Returns a tenant's `tls`."""
    files = {"certificate": str(folder / f"{name}.crt"), "key": str(folder / f"{name}.key")}
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost"
    names = "subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run(
        [
            "openssl",
            "req",
            *options.split(),
            "-addext",
            names,
            "-out",
            files["certificate"],
            "-keyout",
            files["key"],
        ],
        check=True,
        capture_output=True,
    )
    return files


def events(response):
    """Yields the messages of a stream of server-sent events."""
    assert response.headers["content-type"] == "text/event-stream"
    name = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            message = json.loads(value)
            assert message["type"] == name
            yield message


def read_response(connection):
    """The next response on a plain socket, as its status and its body."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def is_closed(connection):
    """Waits for the server to end the connection, and drops what it sends until then."""
    try:
        while connection.recv(1 << 20):
            pass
    except ConnectionResetError:
        pass
    return True


class HttpService(Service):
    """`tenant` adds to the settings of the tenant `local`, and `config` to the file's."""

    def __init__(self, *flags, tenant=None, config=None, **options):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if 'tls' in (tenant or {}) else 'http'}://{self.address}"
        self._connections = [
            httpx.Client(base_url=self.url, timeout=DEADLINE_SECONDS, trust_env=False, verify=False)
        ]
        self.http = self._connections[0]
        super().__init__(*flags, config=self.settings(tenant, config), **options)

    def settings(self, tenant=None, config=None):
        tenants = {"local": {"http": self.address, **(tenant or {})}, **(config or {}).get("tenants", {})}
        return {**(config or {}), "tenants": tenants}

    def post(self, **fields):
        return self.http.post("/v1/run", json=fields)

    def connect(self):
        """A plain socket that is closed with the service."""
        self._connections.append(socket.create_connection(("127.0.0.1", self.port), DEADLINE_SECONDS))
        return self._connections[-1]

    def send(self, body, size=None, line="POST /v1/run", headers=""):
        """Sends a request on a new socket, and returns that. With `size`, the body may be only its start."""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}"
        connection = self.connect()
        connection.sendall(f"{head}Content-Length: {size or len(body)}\r\n\r\n".encode() + body)
        return connection

    @contextlib.contextmanager
    def hold(self, id, code="pause()"):
        """Starts a job, and enters once it waits for `release`. Gives its further events."""
        request = {"id": id, "code": code, "tools": ["pause"]}
        with self.http.stream("POST", "/v1/run", json=request) as answer:
            messages = events(answer)
            assert next(messages)["type"] == "tool_call"
            yield messages

    def release(self, id):
        assert self.http.post(f"/v1/jobs/{id}/tool_result", json={"call": 1}).status_code == 202

    def close(self):
        for connection in self._connections:
            connection.close()
        super().close()
