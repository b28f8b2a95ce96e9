"""The real scheduler, audit role and executor, around an analyzer that says whatever a test tells it to.

It stands in for `serve` and the broker too, since `serve` starts only the real analyzer.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile

from audit_sink import Link, encode
from harness import BINARY, DEADLINE_SECONDS, assert_no_sanitizer_report, run_lockgate


class Pipeline(contextlib.ExitStack):
    def start(self, state, gate):
        self._log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.callback(self._check_log)
        self._count = 0
        self._settings = json.loads(run_lockgate("serve", "--check", "--state", state).stdout)
        self._settings.update(scratch=str(state), slots=1, gate=gate)
        peers = {name: self._start_role(name) for name in ("audit", "executor")}
        scheduler = self._start_role("scheduler")
        for name, control in peers.items():
            near_end, far_end = socket.socketpair()
            attach(control, "scheduler", near_end)
            attach(scheduler, name, far_end)
        self._broker, self._analyzer = self._new_link(), self._new_link()
        attach(scheduler, "broker", self._broker.far_end)
        attach(scheduler, "analyzer", self._analyzer.far_end)

    def _new_link(self):
        return self.enter_context(contextlib.closing(Link()))

    def _start_role(self, name):
        control = Link()
        with control.far_end as far_end:
            command = ["sh", "-c", 'exec "$0" role "$1" 3<&0 </dev/null', BINARY, name]
            process = subprocess.Popen(command, stdin=far_end, stderr=self._log)
        self.callback(process.kill)
        self.callback(process.wait, DEADLINE_SECONDS)
        self.callback(control.close)
        answer = control.ask({"type": "configure", "settings": self._settings})
        assert answer["type"] == "ready", answer
        return control

    def _check_log(self):
        print(self.log(), end="")  # pytest shows it when the test fails
        assert_no_sanitizer_report(self.log())

    def log(self):
        """Does not seek: the roles write at the same offset."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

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
        assert self._analyzer.receive()["type"] == "analyze"
        self._analyzer.send({"type": "verdict", "allowed": True, **fields}, *parts)

    def result(self):
        while (message := self._broker.receive())["type"] != "reply":
            pass
        return json.loads(message["parts"][0])

    def run(self, code, *verdict_parts, **fields):
        self.submit(code, **fields)
        self.allow(*verdict_parts)
        return self.result()


def attach(control, peer, end):
    with end:
        message = encode({"type": "attach", "peer": peer}, fd_count=1)
        socket.send_fds(control.socket, [message], [end.fileno()])
