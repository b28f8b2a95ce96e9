"""A DEALER client for tests of the broker. A job that calls the tool `pause` stays running until told."""

import json
import uuid

import zmq
from harness import receive, run_lockgate, wait_until

REFUSALS = ("throttled", "unavailable")


class Dealer:
    def __init__(self, service, endpoint=None, **options):
        self.socket = service.socket(zmq.DEALER, endpoint, **options)
        self._unread = []

    def send(self, *frames, **request):
        self.socket.send_multipart([json.dumps(request).encode(), *frames])

    def receive(self, **wanted):
        """The first message with these fields. Others are kept for later."""
        index = 0
        while True:
            if index == len(self._unread):
                self._unread.append(receive(self.socket))
            if wanted.items() <= self._unread[index].items():
                return self._unread.pop(index)
            index += 1

    def result(self, id):
        return self.receive(type="result", id=id)

    def ask(self, *frames, **request):
        request.setdefault("id", uuid.uuid4().hex)
        self.send(*frames, **request)
        return self.result(request["id"])

    def hold(self, id, code="pause()", **fields):
        """Starts a job, and returns once it is running and waiting for `release`."""
        self.send(id=id, code=code, tools=["pause"], timeout=300, **fields)
        message = self.receive(id=id)
        assert message["type"] == "tool_call", message
        return message

    def release(self, id, **fields):
        self.send(op="tool_result", id=id, call=1, **fields)
        return self.result(id)

    def open(self, **fields):
        reply = self.ask(op="open", **fields)
        assert reply["status"] == "ok", reply
        return reply["session"]["id"]

    def status(self):
        return self.ask(op="status")["service"]

    def await_load(self, **wanted):
        wait_until(lambda: wanted.items() <= self.status()["load"].items(), message=f"never {wanted}")

    def has_unread(self):
        """After a round trip, so that whatever was sent before it has come."""
        self.status()
        return bool(self._unread)


def push(source, *frames, **request):
    source.send_multipart([json.dumps(request).encode(), *frames])


def follow_results(dealer, count, cursor=0):
    """The next results of pushed jobs, by op `results`."""
    results = []
    while len(results) < count:
        dealer.send(op="results", cursor=results[-1]["cursor"] if results else cursor, timeout=20)
        results.append(dealer.receive(type="result"))
        assert not results[-1].get("end"), f"only {len(results) - 1} of {count} results"
    return results


def tenant_endpoint(service, tenant, kind="jobs"):
    return f"ipc://{service.state}/{tenant}/{kind}.sock"


def dealers(service, *tenants):
    return [Dealer(service, tenant_endpoint(service, tenant)) for tenant in tenants]


def curve_options(server_key, keys):
    public, secret = keys
    return {"curve_serverkey": server_key, "curve_publickey": public, "curve_secretkey": secret}


def audit_jobs(service, *flags):
    done = run_lockgate(
        "audit", "export", "--state", service.state, *flags, timeout=600, wrapper=service.wrapper
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def assert_sound_chain(service, *flags):
    done = run_lockgate(
        "audit", "verify", "--state", service.state, *flags, timeout=600, wrapper=service.wrapper
    )
    assert done.returncode == 0, done.stdout + done.stderr
