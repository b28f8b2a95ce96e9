"""The real scheduler, audit role and executor, around an analyzer that says whatever a test tells it to.

It stands in for `serve` and the broker too, since `serve` starts only the real analyzer.
"""

import contextlib
import json
import socket

from role_process import Link, RoleProcess, execution_settings, start_execution


class Pipeline(contextlib.ExitStack):
    def start(self, state, gate):
        self._count = 0
        settings = {**execution_settings(state), "scratch": str(state), "gate": gate}
        executor = start_execution(self, settings)
        audit, self._scheduler = (self._start_role(name, settings) for name in ("audit", "scheduler"))
        for name, role in (("audit", audit), ("executor", executor)):
            near_end, far_end = socket.socketpair()
            role.attach_socket("scheduler", near_end)
            self._scheduler.attach_socket(name, far_end)
        self._broker, self._analyzer = self._new_link(), self._new_link()
        self._scheduler.attach_socket("broker", self._broker.far_end)
        self._scheduler.attach_socket("analyzer", self._analyzer.far_end)

    def _new_link(self):
        return self.enter_context(contextlib.closing(Link()))

    def _start_role(self, name, settings):
        role = self.enter_context(RoleProcess(name))
        role.send_settings(settings)
        role.await_ready()
        return role

    def replace_audit_role(self):
        """Returns the scheduler's new link to it, on which the test speaks for it."""
        link = self._new_link()
        self._scheduler.attach_socket("audit", link.far_end)
        return link

    def log(self):
        return self._scheduler.log()

    def submit(self, code="", uploads=None, **fields):
        """Sends a job, whose id is job-N. Follow it with `allow` if it has code, and then with `result`."""
        self._count += 1
        fields = {"op": "run", "id": f"job-{self._count}", "user": "", **fields}
        if uploads:
            fields["files"] = [{"name": name, "size": len(text)} for name, text in uploads.items()]
        header = {"type": "request", "ref": self._count, "tenant": "local", "digest": fields["id"]}
        self._broker.send({**header, "size": 1, "fields": fields}, code, "", "", *(uploads or {}).values())

    def allow(self, *parts, **fields):
        """Answers the scheduler's next request to the analyzer."""
        asked = self._analyzer.skip_to("analyze")
        self._analyzer.send({"type": "verdict", "job": asked["job"], "allowed": True, **fields}, *parts)

    def result(self):
        return json.loads(self._broker.skip_to("reply")["parts"][0])

    def run(self, code, *verdict_parts, **fields):
        self.submit(code, **fields)
        self.allow(*verdict_parts)
        return self.result()
