"""One session of a workspace, over the wire."""

import contextlib
import uuid

from harness import wait_until
from wire import Dealer


class WorkspaceSession(contextlib.AbstractContextManager):
    def __init__(self, service, user="", **fields):
        self.user = user
        self.dealer = Dealer(service)
        self.id = self.dealer.open(user=user, **fields)

    def __exit__(self, *exception):
        self.ask("close")

    def ask(self, op, *frames, **fields):
        return self.dealer.ask(*frames, op=op, session=self.id, user=self.user, **fields)

    def send(self, op, **fields):
        """Returns the job's id."""
        id = uuid.uuid4().hex
        self.dealer.send(id=id, op=op, session=self.id, user=self.user, **fields)
        return id

    def ok(self, op, *frames, **fields):
        reply = self.ask(op, *frames, **fields)
        assert reply["status"] == "ok", reply
        return reply

    def python(self, code, **fields):
        return self.ask("run", code=code, **fields)

    def bash(self, code, **fields):
        return self.ask("run", language="bash", code=code, **fields)

    def output(self, code, **fields):
        return self.ok("run", language="bash", code=code, **fields)["stdout"]

    def start(self, code, **fields):
        return self.ok("start", language="bash", code=code, **fields)["process"]["id"]

    def wait(self, process, **fields):
        return self.ok("wait", process=process, **fields)

    def write(self, name, text):
        self.ok("write", text.encode(), files=[{"name": name, "size": len(text.encode())}])

    def count(self, program):
        """How many processes have that name."""
        return int(self.bash(f"pgrep -cx {program}")["stdout"])

    def await_count(self, program, count):
        wait_until(lambda: self.count(program) == count, message=f"never {count} of {program}")
