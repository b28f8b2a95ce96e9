"""Stands in for `serve` and the scheduler, to drive the real audit role one message at a time."""

import hashlib
import json
import secrets
import socket
import struct
import subprocess
import tempfile

from harness import BINARY, DEADLINE_SECONDS, assert_no_sanitizer_report

DEFAULTS = {"retention_days": 0, "heads_file": None, "head_interval": 60, "postgres": None, "writer": None}


class StartFailed(Exception):
    pass


def encode(header, parts=(), fd_count=0):
    pieces = [part if isinstance(part, bytes) else part.encode() for part in (json.dumps(header), *parts)]
    body = b"".join(struct.pack("<I", len(piece)) + piece for piece in pieces)
    return struct.pack("<II", len(body), fd_count) + body


class Link:
    def __init__(self):
        self.socket, self.far_end = socket.socketpair()
        self.socket.settimeout(DEADLINE_SECONDS)
        self._reader = self.socket.makefile("rb")

    def send(self, header, *parts):
        self.socket.sendall(encode(header, parts))

    def receive(self):
        """The header, with the parts under "parts"."""
        prefix = self._reader.read(8)
        assert prefix, "the audit role closed its link"
        body = self._reader.read(struct.unpack("<II", prefix)[0])
        pieces, offset = [], 0
        while offset < len(body):
            end = offset + 4 + struct.unpack_from("<I", body, offset)[0]
            pieces.append(body[offset + 4 : end])
            offset = end
        return {**json.loads(pieces[0]), "parts": pieces[1:]}

    def ask(self, header, *parts):
        self.send(header, *parts)
        return self.receive()

    def close(self):
        self._reader.close()
        self.socket.close()


def admission(job_id, code="print(1)", *attachments, **fields):
    """An `admit` message: its header, then its parts."""
    header = {
        "type": "admit",
        "ticket": secrets.token_hex(8),
        "tenant": "local",
        "user": "",
        "id": job_id,
        "op": "run",
        "session": "",
        "profile": "default",
        "pushed": False,
        "request_digest": hashlib.sha256(repr(code).encode()).hexdigest(),
        "request": {},
        "verdict": "allow",
        "findings": [],
        "rules_digest": "0123abcd",
        "sources": [],
        **fields,
    }
    return header, code, *(attachments or [""])


def ending(admit, status="ok", *files, **fields):
    """The `finish` message for an admit header. `fields` go into the result."""
    result = {
        "type": "result",
        "id": admit["id"],
        "status": status,
        "exit_code": 0,
        "stdout": "1\n",
        "stderr": "",
        "denials": [],
        "usage": {"wall_ms": 1.5, "cpu_ms": 1.0, "peak_memory_kib": 2100},
        **fields,
    }
    header = {"type": "finish", "ticket": admit["ticket"], "status": status}
    return {**header, "usage": result["usage"], "denials": result["denials"]}, json.dumps(result), *files


class Sink:
    def __init__(self, state, wrapper=(), **settings):
        self.state = state
        self.settings = {**DEFAULTS, **settings}
        self.link = None
        self.control = Link()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with self.control.far_end as far_end:
            self.process = subprocess.Popen(
                [*wrapper, "sh", "-c", 'exec "$0" role audit 3<&0 </dev/null', BINARY],
                stdin=far_end,
                stderr=self._log,
            )
        answer = self.configure()
        if answer["type"] != "ready":
            self.stop()
            raise StartFailed(answer["message"])
        self.attach()

    def configure(self, **changes):
        settings = {"state": str(self.state), "audit": {**self.settings, **changes}}
        return self.control.ask({"type": "configure", "settings": settings})

    def attach(self):
        """A new link, as after the scheduler's restart."""
        if self.link:
            self.link.close()
        self.link = Link()
        with self.link.far_end as far_end:
            message = encode({"type": "attach", "peer": "scheduler"}, fd_count=1)
            socket.send_fds(self.control.socket, [message], [far_end.fileno()])

    def ask(self, header, *parts):
        return self.link.ask(header, *parts)

    def query(self, kind, **fields):
        return self.ask({"type": kind, "ticket": secrets.token_hex(8), "tenant": "local", **fields})

    def fetch(self, job_id, **fields):
        return self.query("fetch", **{"id": job_id, "user": "", **fields})

    def recover(self, *keep):
        answer = self.ask({"type": "recover", "keep": keep})
        assert answer == {"type": "recovered", "shared": bool(self.settings["postgres"]), "parts": []}

    def admit(self, *arguments, **fields):
        """Admits a new job and returns its admit header."""
        message = admission(*arguments, **fields)
        answer = self.ask(*message)
        assert answer["outcome"] == "new", answer
        return message[0]

    def note(self, admit, number, kind, content):
        header = {"type": "note", "ticket": admit["ticket"], "number": number, "kind": kind}
        return self.ask(header, json.dumps(content))["ok"]

    def finish(self, *arguments, **fields):
        assert self.ask(*ending(*arguments, **fields))["type"] == "finished"

    def job(self, *arguments, status="ok", result=None, **fields):
        self.finish(self.admit(*arguments, **fields), status, **(result or {}))

    def together(self, messages):
        """Sends the messages in one write, and returns as many answers."""
        self.link.socket.sendall(b"".join(encode(header, parts) for header, *parts in messages))
        return [self.link.receive() for _ in messages]

    def log(self):
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def kill(self):
        self.process.kill()
        self.stop()

    def stop(self):
        if self._log.closed:
            return
        self.control.close()
        try:
            self.process.wait(DEADLINE_SECONDS)
        finally:
            self.process.kill()
            if self.link:
                self.link.close()
        log = self.log()
        self._log.close()
        print(log, end="")  # pytest shows it when the test fails
        assert_no_sanitizer_report(log)
