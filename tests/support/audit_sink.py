"""Stands in for `serve` and the scheduler, to drive the real audit role one message at a time."""

import hashlib
import json
import secrets
import struct

from role_process import Link, RoleProcess, encode

DEFAULTS = {"retention_days": 0, "heads_file": None, "head_interval": 60, "postgres": None, "writer": None}
SLICE_FLAG = 1 << 31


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
    header = {"type": "finish", "status": status} | {
        key: admit[key] for key in ("ticket", "tenant", "user", "id")
    }
    return {**header, "usage": result["usage"], "denials": result["denials"]}, json.dumps(result), *files


def refusal(job_id, status="throttled", **fields):
    """A `refuse` message."""
    header = {"type": "refuse", "ticket": secrets.token_hex(8), "tenant": "local", "user": "", "op": "run"}
    result = json.dumps({"type": "result", "id": job_id, "status": status, "meta": 7}, separators=(",", ":"))
    return {**header, "id": job_id, "status": status, **fields}, result


def deferral(*parts, **fields):
    """A `defer` message."""
    return {"type": "defer", "ticket": secrets.token_hex(8), "tenant": "local", **fields}, *parts


class SchedulerLink(Link):
    """Joins the slices of each lane, and keeps what `health` messages say apart from the answers."""

    def __init__(self):
        super().__init__()
        self.health = []
        self._lanes = {}

    def _next_body(self):
        while True:
            for lane in self._lanes.values():
                if len(lane) >= 8 and len(lane) >= (end := 8 + struct.unpack_from("<I", lane)[0]):
                    body = lane[8:end]
                    del lane[:end]
                    return body
            prefix = self._reader.read(8)
            assert prefix, "the role closed its link"
            size, number = struct.unpack("<II", prefix)
            if not number & SLICE_FLAG:
                return self._reader.read(size)
            self._lanes = {key: lane for key, lane in self._lanes.items() if lane}
            self._lanes.setdefault(number, bytearray()).extend(self._reader.read(size))

    def _next_message(self):
        body = memoryview(self._next_body())
        pieces, offset = [], 0
        while offset < len(body):
            end = offset + 4 + struct.unpack_from("<I", body, offset)[0]
            pieces.append(bytes(body[offset + 4 : end]))
            offset = end
        return {**json.loads(pieces[0]), "parts": pieces[1:]}

    def receive(self):
        while (message := self._next_message())["type"] == "health":
            self.health.append(message["refusal"])
        return message

    def next_health(self):
        """The oldest report that was not taken yet. No request may be unanswered."""
        return self.health.pop(0) if self.health else self._next_message()["refusal"]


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
        self.link = SchedulerLink()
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
        header["tenant"] = admit["tenant"]
        return self.ask(header, json.dumps(content))["ok"]

    def finish(self, *arguments, **fields):
        assert self.ask(*ending(*arguments, **fields))["outcome"] == "done"

    def resume_all(self, **fields):
        """The parts of each deferred job, by its cursor."""
        jobs, cursor = {}, 0
        while (answer := self.query("resume", cursor=cursor, **fields))["parts"]:
            assert answer["cursor"] > cursor
            cursor = answer["cursor"]
            jobs[cursor] = answer["parts"]
        return jobs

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
