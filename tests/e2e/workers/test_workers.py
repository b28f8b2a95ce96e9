"""Workers on loopback: joining, keys, profiles, sessions, leaving and dying."""

import json
import os
import signal
import urllib.request

import pytest
import zmq
from harness import children, free_port, is_alive, receive, wait_until
from host import require_root
from wire import Dealer, audit_jobs
from workers import Worker, Workers, wait_for_workers, worker_count
from workspace_session import WorkspaceSession

# Its value tells workers apart: forks of one warm interpreter share a hash seed.
HOST_MARK = "hash('host')"


@pytest.fixture
def workers(scratch):
    with Workers(scratch) as made:
        yield made


def test_a_job_waits_for_a_worker_and_has_every_feature_there(workers):
    broker = workers.broker()
    dealer = Dealer(broker)
    code = "print(open('in').read(), twice(4))\nopen('out', 'wb').write(bytes(5 << 20))"
    dealer.send(b"hi", id="a", code=code, files=[{"name": "in", "size": 2}], tools=["twice"], stream=True)
    dealer.await_load(queued=1)
    workers.worker(broker)
    assert dealer.receive(type="tool_call")["args"] == [4]
    dealer.send(op="tool_result", id="a", call=1, value=8)
    assert dealer.receive(type="output")["text"].startswith("hi")
    reply = dealer.result("a")
    assert (reply["stdout"], reply["frames"]) == ("hi 8\n", [bytes(5 << 20)])
    assert dealer.ask(code="import os\nos.system('true')")["status"] == "rejected"
    dealer.hold("b")
    assert dealer.ask(op="cancel", id="b")["status"] == "cancelled"


def test_a_workspace_on_a_worker_runs_and_is_recorded_to_its_end(workers):
    profiles = {"default": {"workspace": True}}
    broker = workers.broker(profiles=profiles)
    workers.worker(broker, "--workspace")
    with WorkspaceSession(broker) as session:
        session.start("echo unread; touch printed; sleep 100")
        assert session.output("until [ -e printed ]; do :; done; echo ran") == "ran\n"
    (last,) = wait_until(lambda: [job for job in audit_jobs(broker) if job["op"] == "wait" and job["result"]])
    assert last["result"]["stdout"] == "unread\n"


def test_a_worker_of_an_earlier_release_gets_no_workspace_and_no_new_operation(workers):
    broker = workers.broker(profiles={"default": {}, "coding": {"workspace": True}})
    profiles = broker.status()["service"]["profiles"]
    assert "workspace" not in profiles["default"]
    del profiles["coding"]["workspace"]
    worker = workers.stand_in(broker)
    worker.send_json({"type": "hello", "protocol": 1, "name": "earlier"})
    worker.send_json({"type": "slots", "count": 1, "profiles": profiles})
    broker.wait_for_log("gets no jobs of the profile coding")
    dealer = Dealer(broker)
    dealer.send(id="open", op="open")
    messages = (json.loads(worker.recv_multipart()[0]) for _ in range(20))
    job = next(message["job"] for message in messages if message["type"] == "job")
    worker.send_json({"type": "result", "job": job, "result": {"status": "ok", "sandbox": {"missing": []}}})
    reply = dealer.ask(op="restart", session=dealer.result("open")["session"]["id"])
    assert (reply["status"], "earlier release" in reply["error"]["value"]) == ("invalid", True)


def test_a_worker_that_would_ignore_network_context_or_concurrent_is_not_given_them(workers):
    broker = workers.broker(profiles={"default": {"workspace": True}}, drain_timeout=0.1)
    worker = workers.stand_in(broker)
    worker.send_json({"type": "hello", "protocol": 1, "name": "earlier"})
    profiles = broker.status()["service"]["profiles"]
    worker.send_json({"type": "slots", "count": 4, "profiles": profiles, "operations": 21})
    messages = (json.loads(worker.recv_multipart()[0]) for _ in range(40))
    jobs = (message for message in messages if message["type"] == "job")
    dealer = Dealer(broker)

    def finish(job):
        result = {"status": "ok", "sandbox": {"missing": []}}
        worker.send_json({"type": "result", "job": job["job"], "result": result})

    dealer.send(id="closed-run", code="1", network=False)
    dealer.send(id="script", code="1", run_as="script")
    dealer.send(id="closed-open", op="open", network=False)
    dealer.send(id="open", op="open")
    opening = next(jobs)
    assert (opening["op"], "network" in opening) == ("open", False)
    finish(opening)
    session = dealer.result("open")["session"]["id"]
    assert "earlier release" in dealer.ask(code="1", session=session, context="a")["error"]["value"]
    start = {"op": "start", "language": "bash", "code": "cat", "eof": True}
    assert "earlier release" in dealer.ask(session=session, **start)["error"]["value"]
    assert "earlier release" in dealer.ask(op="export", session=session, exclude=["a"])["error"]["value"]

    dealer.send(id="block", code="1", session=session)
    block = next(jobs)
    dealer.send(id="list", op="list", session=session, concurrent=True)
    dealer.send(id="processes", op="processes", session=session)
    control = next(jobs)
    finish(block)
    listing = next(jobs)
    assert [control["op"], listing["op"]] == ["processes", "list"]
    finish(control)
    finish(listing)

    workers.worker(broker, config={"drain_timeout": 0.1, "profiles": {"default": {"workspace": True}}})
    assert [dealer.result(id)["status"] for id in ("closed-run", "script", "closed-open")] == ["ok"] * 3
    worker.send_json({"type": "session_report", "session": opening["session"], "last": True})


def test_sessions_spread_and_stay_on_their_worker(workers):
    broker = workers.broker()
    first, _ = (workers.worker(broker, "--slots=1") for _ in range(2))
    dealer = Dealer(broker)
    sessions = [dealer.open() for _ in range(2)]
    marks = [[dealer.ask(session=session, code=HOST_MARK)["text"] for session in sessions] for _ in range(3)]
    assert marks[0] == marks[1] == marks[2]
    assert len(set(marks[0])) == 2
    first.process.kill()
    wait_for_workers(broker, 1)
    assert sorted(dealer.ask(session=session, code="1")["status"] for session in sessions) == [
        "invalid",
        "ok",
    ]


@pytest.mark.parametrize(
    ("side", "role"),
    [("worker", "executor"), ("worker", "uplink"), ("broker", "gateway"), ("broker", "scheduler")],
)
def test_a_death_on_either_side_loses_the_job_once_and_the_worker_comes_back(workers, side, role):
    broker = workers.broker(timeout=3)
    worker = workers.worker(broker)
    dealer = Dealer(broker)
    dealer.hold("a")
    (worker if side == "worker" else broker).kill_role(role)
    assert dealer.result("a")["status"] == "lost"
    assert dealer.ask(code="2")["text"] == "2"
    assert [(job["status"], len(job["notes"])) for job in audit_jobs(broker)] == [("lost", 1), ("ok", 0)]


def test_a_silent_service_costs_the_worker_its_sandboxes(workers):
    broker = workers.broker(timeout=1)
    worker = workers.worker(broker)
    dealer = Dealer(broker)
    start = "multiprocessing.get_context('fork').Process(target=time.sleep, args=(200,)).start()"
    dealer.hold("a", f"import multiprocessing, time\n{start}\npause()")
    (zygote,) = children(worker.role_pid("launcher"))
    (forked,) = [pid for job in children(zygote) for pid in children(job)]
    gateway = broker.suspend_role("gateway")
    worker.wait_for_log("it does not answer")
    wait_until(lambda: not is_alive(forked))
    os.kill(gateway, signal.SIGCONT)
    assert dealer.result("a")["status"] == "lost"
    assert dealer.ask(code="2")["text"] == "2"
    assert broker.role_pid("gateway") == gateway


def test_a_worker_that_is_stopped_finishes_its_work_and_takes_no_more(workers):
    broker = workers.broker()
    port = free_port()
    worker = workers.worker(
        broker, "--slots=3", config={"drain_timeout": 200, "metrics": f"127.0.0.1:{port}"}
    )
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").read() == b"ready\n"
    dealer = Dealer(broker)
    session = dealer.open()
    dealer.hold("a")
    worker.process.terminate()
    broker.wait_for_log("is leaving")
    dealer.send(id="late", code="1")
    dealer.await_load(queued=1)
    assert dealer.release("a")["status"] == "ok"
    assert dealer.ask(session=session, code="3")["text"] == "3"
    dealer.ask(op="close", session=session)
    assert worker.process.wait(60) == 0
    workers.worker(broker)
    assert dealer.result("late")["status"] == "ok"


def test_what_outlasts_a_workers_drain_is_cancelled_not_lost(workers):
    broker = workers.broker()
    worker = workers.worker(broker, config={"drain_timeout": 0.1})
    dealer = Dealer(broker)
    session = dealer.open()
    dealer.hold("a")
    assert worker.stop() == 0
    assert dealer.result("a")["status"] == "cancelled"
    assert "its worker was stopped" in dealer.ask(session=session, code="1")["error"]["value"]


@pytest.mark.parametrize(
    ("profile", "named"),
    [({"disable": ["seccomp"]}, "disable"), ({"limits": {"disk_mib": 999}}, "limits: disk_mib")],
)
def test_a_profile_that_differs_gets_no_jobs(workers, profile, named):
    broker = workers.broker(profiles={"default": {}, "same": {}}, queue={"wait": 0.5})
    worker = workers.worker(broker, config={"profiles": {"default": profile, "same": {"preload": ["csv"]}}})
    worker.wait_for_log(f"profile default: {named} differs")
    assert broker.run("1")["status"] == "unavailable"
    assert worker.reload({"profiles": {"default": {}}})
    wait_until(lambda: broker.run("1")["status"] == "ok")


def test_only_a_workers_key_joins_and_the_refusal_says_why(workers, lockgate):
    client_key = workers.make_key("client")
    broker = workers.broker(tenants={"local": {"client_keys": [client_key]}})
    for flags, cause in [
        (workers.flags(broker.address, key="client"), "not among its workers.keys"),
        (workers.flags(broker.address, server_key=client_key), "check --server-key"),
        (workers.flags("tcp://127.0.0.1"), "tcp://HOST:PORT"),
    ]:
        done = lockgate("worker", *flags)
        assert (done.returncode, done.stdout) == (1, "")
        assert cause in done.stderr
    assert worker_count(broker) == 0


def test_a_key_cannot_be_both_a_clients_and_a_workers(workers, lockgate, scratch):
    config = workers.config("tcp://127.0.0.1:1", tenants={"a": {"client_keys": [workers.worker_key]}})
    (scratch / "config.yaml").write_text(json.dumps(config, default=str))
    done = lockgate("serve", "--check", "--config", scratch / "config.yaml")
    assert done.returncode == 2
    assert 'client key of the tenant "a"' in done.stderr


def test_a_reload_revokes_a_workers_key_at_once(workers):
    broker = workers.broker()
    worker = workers.worker(broker)
    dealer = Dealer(broker)
    dealer.hold("a")
    workers.worker_key = workers.make_key("other")
    assert broker.reload(workers.config(broker.address))
    assert dealer.result("a")["status"] == "lost"
    worker.wait_for_log("not among its workers.keys")
    assert worker_count(broker) == 0


def test_a_worker_may_start_before_its_service(workers):
    address = f"tcp://localhost:{free_port()}"
    worker = workers.enter_context(Worker(*workers.flags(address)))
    assert "waiting for" in worker.log()
    assert workers.broker(address).run("6 * 7")["text"] == "42"


def test_a_worker_cannot_answer_for_another_and_junk_costs_it_its_place(workers):
    broker = workers.broker()
    workers.worker(broker)
    dealer = Dealer(broker)
    dealer.hold("a")
    liar = workers.stand_in(broker)
    liar.send_json({"type": "hello", "protocol": 1, "name": "liar"})
    liar.send_json({"type": "slots", "count": 1})
    for number in range(5):
        result = {"status": "ok", "text": "forged", "sandbox": {}}
        liar.send_json({"type": "result", "worker": 1, "job": number, "result": result})
    liar.send_json({"type": "gone", "worker": 1})
    assert "dismiss" in (receive(liar)["type"] for _ in range(20))
    reply = dealer.release("a")
    assert (reply["status"], reply["text"]) == ("ok", None)


@pytest.mark.parametrize(
    ("header", "fields", "status"),
    [
        ({}, {"of_a_later_release": 1}, "ok"),
        ({"session_ended": 0}, {}, "lost"),
        ({"result": None}, {}, "lost"),
        ({}, {"status": "throttled"}, "lost"),
        ({}, {"usage": {"cpu_ms": "1"}}, "lost"),
        ({}, {"files": [{"name": "unsent", "size": 1}]}, "lost"),
    ],
)
def test_a_malformed_result_ends_its_job_and_frees_the_slot(workers, header, fields, status):
    broker = workers.broker()
    worker = workers.stand_in(broker)
    worker.send_json({"type": "hello", "protocol": 1, "name": "faulty"})
    worker.send_json({"type": "slots", "count": 1, "profiles": broker.status()["service"]["profiles"]})
    dealer = Dealer(broker)
    for name in "ab":
        dealer.send(id=name, code="1")
        messages = (json.loads(worker.recv_multipart()[0]) for _ in range(20))
        job = next(message["job"] for message in messages if message["type"] == "job")
        result = {"status": "ok", "sandbox": {"missing": []}, **fields}
        worker.send_json({"type": "result", "job": job, "result": result, **header})
        assert dealer.receive(id=name)["status"] == status


@pytest.mark.parametrize(("welcome", "more"), [({}, set()), ({"flow_control": True}, {"activity", "memory"})])
def test_a_worker_sends_only_what_the_welcome_allows(workers, welcome, more):
    require_root("it needs cgroups")
    gateway, address = workers.stand_in_gateway(zmq.Context.instance())
    workers.enter_context(Worker(*workers.flags(address), "--slots=1", config={"drain_timeout": 0.1}))
    route, _ = gateway.recv_multipart()
    gateway.send_multipart([route, json.dumps({"type": "welcome", "timeout": 600, **welcome}).encode()])
    messages = (json.loads(gateway.recv_multipart()[1]) for _ in range(1000))
    seen = set()
    for message in messages:
        if message["type"] == "result":
            break
        if message["type"] == "slots" and "slots" not in seen:
            assert message["max_running"] == (32 if more else 0)
            job = {"type": "job", "job": 1, "op": "run", "tenant": "local", "profile": "default"}
            job.update(limits=message["profiles"]["default"]["limits"])
            gateway.send_multipart([route, json.dumps(job).encode(), b"import time\ntime.sleep(0.5)", b""])
        seen.add(message["type"])
    gateway.send_multipart([route, b'{"type": "dismiss", "message": "enough"}'])
    assert seen == {"slots", *more}
