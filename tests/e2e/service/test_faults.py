"""Whatever dies, and whenever: one final record for each job, at most one run, and nothing left behind."""

import collections
import contextlib
import json
import os
import random
import signal
import struct
import time

import pytest
import zmq
import zmtp
from harness import descendants, is_alive, receive, wait_until
from host import require_root
from replaying import cgroups_made_by
from wire import REFUSALS, assert_sound_chain, audit_jobs

VICTIMS = ("broker", "scheduler", "analyzer", "audit", "executor", "launcher", "serve")
# Each run reports a mark of its own from inside the sandbox, so a second run cannot hide.
MARK = "import os, time\nran(os.urandom(8).hex())\n"
RESEND_SECONDS = 0.5


def kill(service, victim):
    if victim != "serve":
        service.kill_role(victim)
        return
    family = descendants(service.process.pid)
    service.process.kill()
    service.process.wait()
    wait_until(lambda: not any(map(is_alive, family)), message="a process outlived the service")
    service.process.stdout.close()
    service.start()


class Client:
    """Does what the protocol asks of a client that must have its answer: sends the same request again."""

    def __init__(self, service):
        self.socket = service.socket(zmq.DEALER, reconnect_ivl=10)
        self.open = {}
        self.results = {}
        self.marks = collections.defaultdict(set)

    def submit(self, **request):
        self.open[request["id"]] = request
        self.socket.send_json(request)

    def step(self, answer_tools=True):
        """Handles one message, and returns its type."""
        if not self.socket.poll(RESEND_SECONDS * 1000):
            for request in self.open.values():
                self.socket.send_json(request)
            return None
        message = receive(self.socket)
        job = message["id"]
        if message["type"] == "tool_call":
            self.marks[job].add(message["args"][0])
            if answer_tools:
                self.socket.send_json({"op": "tool_result", "id": job, "call": message["call"]})
        elif message["type"] == "result" and message["status"] not in REFUSALS:
            assert self.results.setdefault(job, message) == message, "two different final answers"
            self.open.pop(job, None)
        return message["type"]

    def until(self, kind, **options):
        wait_until(lambda: self.step(**options) == kind)

    def finish(self):
        deadline = time.monotonic() + 120
        while self.open:
            assert time.monotonic() < deadline, f"no answer for {list(self.open)[:5]}"
            self.step()

    def assert_log_agrees(self, service):
        jobs = [job for job in audit_jobs(service) if job["status"] not in REFUSALS]
        assert sorted(job["id"] for job in jobs) == sorted(self.results)
        for job in jobs:
            assert {**job["result"], "meta": job["meta"], "frames": []} == self.results[job["id"]]
            noted = {note["data"]["args"][0] for note in job["notes"] if note["kind"] == "tool_call"}
            assert self.marks[job["id"]] <= noted
            assert len(noted) <= 1, f"{job['id']} ran twice"
        assert_sound_chain(service)


def bring_to(state, service, client):
    """Leaves the job "job" in that state. Returns the process that was stopped to hold it there, if any."""
    job = {"id": "job", "code": MARK, "tools": ["ran"], "timeout": 200}
    held_by = {"at the gate": "analyzer", "admitting": "audit", "recording": "audit", "delivering": "broker"}
    stopped = None
    if state in ("at the gate", "admitting"):
        stopped = service.suspend_role(held_by[state])
        client.submit(**job)
        if state == "at the gate":
            service.wait_at_gate(1)
        else:
            service.wait_past_stage("gate", 1)
    elif state in ("running", "queued"):
        client.submit(**{**job, "id": "first"} if state == "queued" else job)
        client.until("tool_call", answer_tools=False)
        if state == "queued":
            client.submit(**job)
            service.wait_past_stage("admit", 2)
    else:
        client.submit(**{**job, "code": MARK + "print()\ntime.sleep(0.3)", "stream": True})
        client.until("output")
        stopped = service.suspend_role(held_by[state])
        service.wait_for_load(running=0)
    return stopped


@pytest.mark.parametrize("victim", VICTIMS)
@pytest.mark.parametrize(
    "state", ["at the gate", "admitting", "queued", "running", "recording", "delivering"]
)
def test_a_kill_in_any_state_leaves_one_record_and_at_most_one_run(serve, state, victim):
    service = serve(config={"slots": 1, "max_running": 1})
    client = Client(service)
    stopped = bring_to(state, service, client)
    kill(service, victim)
    if stopped and is_alive(stopped):
        os.kill(stopped, signal.SIGCONT)
    for request in client.open.values():
        client.socket.send_json(request)
    client.submit(id="next", code="1")
    client.finish()

    allowed = {"ok"}
    if (state, victim) == ("at the gate", "analyzer"):
        allowed = {"rejected"}
    elif victim in ("scheduler", "serve") or (state == "running" and victim in ("executor", "launcher")):
        allowed = {"lost"} if state == "running" else {"ok", "lost"}
    assert client.results["job"]["status"] in allowed
    assert client.results["next"]["status"] == "ok"
    client.assert_log_agrees(service)


@pytest.mark.parametrize(("count", "kills"), [(1000, 12), pytest.param(100_000, 200, marks=pytest.mark.slow)])
def test_a_storm_of_kills_loses_no_result_and_runs_nothing_twice(serve, count, kills):
    chance = random.Random(count)
    victims = {number: chance.choice(VICTIMS) for number in chance.sample(range(count), kills)}
    service = serve()
    client = Client(service)
    for number in range(count):
        client.submit(id=str(number), code=f"{MARK}{number}", tools=["ran"])
        if number in victims:
            kill(service, victims[number])
        deadline = time.monotonic() + 120
        while len(client.open) >= 8:
            assert time.monotonic() < deadline, f"stuck at job {number}"
            client.step()
    client.finish()

    statuses = collections.Counter(reply["status"] for reply in client.results.values())
    print(dict(statuses), dict(collections.Counter(victims.values())))
    assert len(client.results) == count
    assert statuses.keys() <= {"ok", "lost", "rejected"}
    assert statuses["ok"] >= count - 8 * kills
    assert all(reply["text"] == job for job, reply in client.results.items() if reply["status"] == "ok")
    client.assert_log_agrees(service)


@pytest.mark.parametrize("backend", ["native", "bubblewrap"])
@pytest.mark.parametrize("victim", ["launcher", "executor"])
def test_a_kill_under_load_leaves_no_sandbox_and_loses_no_record(serve, victim, backend):
    require_root("it takes root to have cgroups")
    service = serve("--no-gate", f"--backend={backend}", config={"slots": 4, "max_running": 4})
    client = Client(service)
    # Only a kill ends these two, and the children that they have made.
    stubborn = "import os, time\nif os.fork():\n    ran(os.urandom(8).hex())\ntime.sleep(200)"

    def load_and_kill(name):
        held = [f"held-{name}-{number}" for number in range(2)]
        for id in held:
            client.submit(id=id, code=stubborn, tools=["ran"], timeout=200)
        wait_until(lambda: client.step() and all(client.marks[id] for id in held))
        for number in range(30):
            client.submit(id=f"{name}-{number}", code=MARK, tools=["ran"])
        client.until("result")
        launcher = service.role_pid("launcher")
        sandboxes = descendants(launcher)
        cgroups = [
            folder for tree in cgroups_made_by(launcher) for folder in tree.iterdir() if folder.is_dir()
        ]
        assert len(sandboxes) > 4 and cgroups

        kill(service, victim)
        wait_until(lambda: not any(map(is_alive, sandboxes)), message="a sandbox outlived the kill")
        wait_until(lambda: not any(map(os.path.exists, cgroups)), message="a cgroup outlived the kill")
        client.finish()
        assert {client.results[id]["status"] for id in held} == {"lost"}

    for name in "abc":
        load_and_kill(name)
    statuses = collections.Counter(reply["status"] for reply in client.results.values())
    assert statuses.keys() == {"ok", "lost"}
    assert statuses.total() == 3 * 32
    client.assert_log_agrees(service)


def test_junk_and_oversize_frames_leave_the_service_running(serve):
    service = serve()
    broker = service.role_pid("broker")
    chance = random.Random(1)
    for junk in (b"\x02" + struct.pack(">Q", 1 << 40), chance.randbytes(4096), b"\x04\xff" + bytes(255)):
        with zmtp.open_raw(service.endpoint) as raw, contextlib.suppress(ConnectionError):
            raw.sendall(junk)
    deep = b'{"code": "1", "meta": ' + b"[" * 10**6 + b"]" * 10**6 + b"}"
    for request in (deep, chance.randbytes(1 << 20), json.dumps({"code": "#" * (80 << 20)}).encode()):
        assert service.request(request)["status"] == "invalid"
    assert service.run("1")["status"] == "ok"
    assert service.role_pid("broker") == broker
