"""Stands in for `serve` and the scheduler, to drive the real audit role one message at a time."""

import hashlib
import json
import secrets

from role_process import Link, RoleProcess, encode

DEFAULTS = {"retention_days": 0, "heads_file": None, "head_interval": 60, "postgres": None, "writer": None}


class StartFailed(Exception):
    pass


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


class Sink(RoleProcess):
    def __init__(self, state, wrapper=(), **settings):
        self.state = state
        self.settings = {**DEFAULTS, **settings}
        self.link = None
        super().__init__("audit", wrapper)
        answer = self.configure()
        if answer["type"] != "ready":
            self.stop()
            raise StartFailed(answer["message"])
        self.attach()

    def configure(self, **changes):
        self.send_settings({"state": str(self.state), "audit": {**self.settings, **changes}})
        return self.control.receive()

    def attach(self):
        """A new link, as after the scheduler's restart."""
        if self.link:
            self.link.close()
        self.link = Link()
        self.attach_socket("scheduler", self.link.far_end)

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

    def stop(self):
        try:
            super().stop()
        finally:
            if self.link:
                self.link.close()
