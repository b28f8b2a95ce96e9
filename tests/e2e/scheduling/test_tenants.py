"""Tenants: their keys, their separation, quotas, bounds and fairness."""

import json
import re
import socket
import time
from pathlib import Path

import pytest
import zmq
import zmq.utils.monitor
from harness import SANITIZED, free_port, receive, wait_until
from wire import Dealer, audit_jobs, curve_options, dealers, push, tenant_endpoint

TWO = {"tenants": {"a": {}, "b": {}}}


def server_key(service):
    return re.search(r'public-key = "(.{40})"', (service.state / "server.key").read_text())[1].encode()


def handshake(service, endpoint, kind=zmq.DEALER, **options):
    """Whether the service lets such a client in."""
    client = service.socket(kind, "inproc://nowhere", **options)
    with client.get_monitor_socket() as monitor, client:
        monitor.rcvtimeo = client.rcvtimeo
        client.connect(endpoint)
        while (event := zmq.utils.monitor.recv_monitor_message(monitor)["event"]) not in HANDSHAKE_ENDS:
            pass
        client.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


HANDSHAKE_ENDS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED,
    zmq.EVENT_HANDSHAKE_FAILED_AUTH,
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL,
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL,
    zmq.EVENT_DISCONNECTED,
)


def test_tenants_share_no_ids_sessions_or_results(serve):
    service = serve(config=TWO)
    a, b = dealers(service, "a", "b")
    session = a.open()
    a.hold("held")
    push(service.socket(zmq.PUSH, tenant_endpoint(service, "a", "push")), id="pushed", code="'secret'")
    a.send(op="results", timeout=80)
    a.result("pushed")
    for id in ["held", "pushed"]:
        assert b.ask(op="fetch", id=id)["status"] == b.ask(op="cancel", id=id)["status"] == "invalid"
    b.send(op="tool_result", id="held", call=1, error="forged")
    assert b.ask(session=session, code="1")["status"] == "invalid"
    assert b.ask(op="results")["end"]
    assert b.status()["load"]["running"] == 0
    assert b.ask(id="pushed", code="2")["text"] == "2"
    assert a.release("held")["status"] == "ok"


def test_each_tenant_has_its_own_rules_and_profiles(serve, scratch):
    rule = {"id": "no-math", "action": "reject", "message": "No.", "hint": "Count.", "imports": ["math"]}
    rule["tests"] = {"match": ["import math"], "pass": ["1"]}
    (scratch / "strict.yaml").write_text(json.dumps({"version": 1, "rules": [rule]}))
    strict = str(scratch / "strict.yaml")
    service = serve(
        config={
            "profiles": {"default": {}, "small": {"limits": {"code_kib": 1}}, "strict": {"rules": strict}},
            "tenants": {"a": {"rules": strict, "profiles": ["small"]}, "b": {}},
        }
    )
    a, b = dealers(service, "a", "b")
    assert [client.ask(code="import math")["status"] for client in (a, b)] == ["rejected", "ok"]
    assert [client.ask(code="#" * 2000)["status"] for client in (a, b)] == ["invalid", "ok"]
    assert a.ask(code="1", profile="default")["status"] == "invalid"
    assert b.ask(code="import math", profile="strict")["status"] == "rejected"
    assert b.ask(code="eval('1')", profile="strict")["status"] == "rejected"


def test_only_a_tenants_own_keys_get_in(serve):
    ours, theirs, unknown = (zmq.curve_keypair() for _ in range(3))
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    tenants = {"a": {"jobs": [endpoint], "client_keys": [ours[0].decode()]}}
    service = serve(config={"tenants": {**tenants, "b": {"client_keys": [theirs[0].decode()]}}})
    key = server_key(service)
    assert Dealer(service, endpoint, **curve_options(key, ours)).ask(code="1")["status"] == "ok"
    for address, kind in [
        (endpoint, zmq.DEALER),
        (tenant_endpoint(service, "a", "push"), zmq.PUSH),
        (tenant_endpoint(service, "a", "results"), zmq.PULL),
    ]:
        assert handshake(service, address, kind, **curve_options(key, ours))
        assert not handshake(service, address, kind, **curve_options(key, theirs))
        assert not handshake(service, address, kind, **curve_options(key, unknown))
        assert not handshake(service, address, kind, plain_username=b"a", plain_password=b"b")
        assert not handshake(service, address, kind)


def test_a_reload_revokes_a_key_on_live_connections(serve):
    kept, revoked = zmq.curve_keypair(), zmq.curve_keypair()
    service = serve(config={"tenants": {"local": {"client_keys": [kept[0].decode(), revoked[0].decode()]}}})
    staying, leaving = (curve_options(server_key(service), keys) for keys in (kept, revoked))
    good, bad = Dealer(service, **staying), Dealer(service, **leaving)
    bad_source, bad_sink = service.socket(zmq.PUSH, **leaving), service.socket(zmq.PULL, **leaving)
    push(bad_source, id="before", code="1")
    assert receive(bad_sink)["id"] == "before"
    bad.hold("held")

    assert service.reload({"tenants": {"local": {"client_keys": [kept[0].decode()]}}})
    bad.send(id="after", code="1")
    push(bad_source, id="after too", code="1")
    assert good.ask(op="cancel", id="held")["status"] == "cancelled"
    source, sink = service.socket(zmq.PUSH, **staying), service.socket(zmq.PULL, **staying)
    for n in range(4):
        push(source, id=str(n), code="1")
        assert receive(sink)["id"] == str(n)
    assert not bad.socket.poll(0)
    assert not bad_sink.poll(0)
    assert {job["id"] for job in audit_jobs(service)} == {"before", "held", "0", "1", "2", "3"}


def test_plain_tcp_is_refused_off_loopback(lockgate, scratch):
    (scratch / "c.yaml").write_text("tenants: {a: {jobs: ['tcp://*:5555']}}")
    done = lockgate("serve", "--check", "--config", scratch / "c.yaml")
    assert done.returncode == 2
    assert "loopback" in done.stderr


def test_a_reload_adds_and_removes_tenants_and_profiles(serve):
    service = serve(
        config={"slots": 1, "max_running": 1, "profiles": {"default": {}, "old": {}}, "tenants": {"a": {}}}
    )
    (a,) = dealers(service, "a")
    session, old_session = a.open(), a.open(profile="old")
    a.hold("held")
    a.send(id="waiting", code="1", profile="old")
    a.await_load(queued=1)
    assert service.reload({"slots": 1, "max_running": 1, **TWO})
    assert a.result("waiting")["status"] == "unavailable"
    assert a.release("held")["status"] == "ok"
    assert a.ask(session=session, code="1")["status"] == "ok"
    assert "removed" in a.ask(session=old_session, code="1")["error"]["value"]
    (b,) = dealers(service, "b")
    assert b.ask(code="1")["status"] == "ok"
    assert service.reload({"slots": 1, "max_running": 1, "tenants": {"b": {}}})
    assert b.ask(code="1")["status"] == "ok"
    wait_until(lambda: not (service.state / "a" / "jobs.sock").exists())


def test_a_reload_that_cannot_listen_changes_nothing(serve):
    service = serve(config={})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        endpoint = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        assert not service.reload({"tenants": {"local": {"jobs": [endpoint]}}})
    assert service.run("1")["status"] == "ok"


def test_a_users_rate_is_limited_and_a_refusal_can_be_retried(serve):
    service = serve(config={"tenants": {"local": {"user_quota": {"rate": 0.001, "burst": 2}}}})
    dealer = Dealer(service)
    session = dealer.open(user="ann")
    assert dealer.ask(code="1", user="ann")["status"] == "ok"
    refusal = dealer.ask(id="third", code="1", user="ann")
    assert (refusal["status"], refusal["error"]["name"]) == ("throttled", "Throttled")
    assert 800 < refusal["retry_after"] <= 1000
    assert dealer.ask(code="1", user="bob")["status"] == "ok"
    assert dealer.ask(op="close", session=session, user="ann")["status"] == "ok"
    assert service.reload({})
    assert dealer.ask(id="third", code="1", user="ann")["status"] == "ok"


def test_a_repeat_gets_its_result_even_over_the_quota(serve):
    dealer = Dealer(serve(config={"tenants": {"local": {"quota": {"rate": 0.001, "burst": 1}}}}))
    first = dealer.ask(id="x", code="1")
    assert (first["status"], dealer.ask(id="x", code="1")) == ("ok", first)
    assert dealer.ask(id="y", code="1")["status"] == "throttled"


def test_many_askers_for_a_large_result_cost_the_scheduler_few_copies(serve):
    service = serve()
    dealer = Dealer(service)
    dealer.hold("large", "open('f', 'wb').write(bytes(8 << 20))\npause()")
    for _ in range(40):
        dealer.send(op="fetch", id="large")
    dealer.send(op="tool_result", id="large", call=1)
    assert [len(dealer.result("large")["frames"][0]) for _ in range(41)] == [8 << 20] * 41
    status = Path(f"/proc/{service.role_pid('scheduler')}/status").read_text()
    assert SANITIZED or int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 160 << 10


def test_waiting_for_retry_after_is_enough(serve):
    dealer = Dealer(serve(config={"tenants": {"local": {"quota": {"rate": 4, "burst": 1}}}}))
    refusal = wait_until(lambda: dealer.ask(code="1").get("retry_after"))
    time.sleep(refusal)
    assert dealer.ask(code="1")["status"] == "ok"


def test_concurrency_is_capped_for_user_and_tenant(serve):
    quotas = {"quota": {"concurrency": 2}, "user_quota": {"concurrency": 1}}
    dealer = Dealer(serve(config={"slots": 4, "tenants": {"local": quotas}}))
    dealer.hold("1", user="ann")
    assert "user is over" in dealer.ask(code="1", user="ann")["error"]["value"]
    dealer.hold("2", user="bob")
    assert "tenant is over" in dealer.ask(code="1", user="cy")["error"]["value"]
    dealer.release("1", user="ann")
    assert dealer.ask(code="1", user="ann")["status"] == "ok"
    dealer.release("2", user="bob")


def test_the_cpu_budget_stops_even_jobs_that_were_queued_within_it(serve):
    quota = {"user_quota": {"cpu_seconds": 0.05, "cpu_window": 10**6}}
    service = serve(config={"slots": 1, "max_running": 1, "tenants": {"local": quota}})
    dealer = Dealer(service)
    burn = "import time; end = time.process_time() + 0.1\nwhile time.process_time() < end: pass\npause()"
    dealer.hold("burn", burn)
    dealer.send(id="queued", code="1")
    dealer.await_load(queued=1)
    dealer.release("burn")
    for refusal in (dealer.result("queued"), dealer.ask(code="1")):
        assert refusal["status"] == "throttled"
        assert refusal["retry_after"] > 1000
    assert dealer.ask(code="1", user="another")["status"] == "ok"
    assert service.reload({"slots": 1, "max_running": 1})
    assert dealer.ask(id="queued", code="1")["status"] == "ok"


@pytest.mark.parametrize(("bound", "input_size"), [({"jobs": 4}, 0), ({"mib": 1}, 250_000)])
def test_a_full_queue_refuses_only_the_user_who_filled_it(serve, bound, input_size):
    service = serve(config={"slots": 1, "max_running": 1, "queue": bound, **TWO})
    a, b = dealers(service, "a", "b")
    job = {"code": "1", "stdin": "x" * input_size}
    a.hold("held")
    for n in range(5):
        a.send(id=str(n), user="greedy", **job)
    refusal = a.result("4")
    assert refusal["status"] == "unavailable"
    assert refusal["retry_after"] > 0
    b.send(id="other tenant", **job)
    a.send(id="other user", user="modest", **job)
    assert a.result("3")["status"] == "unavailable"
    a.release("held")
    assert {a.result(id)["status"] for id in ["0", "1", "2", "other user"]} == {"ok"}
    assert b.result("other tenant")["status"] == "ok"
    assert a.ask(id="3", user="greedy", **job)["status"] == "ok"


def test_waiting_time_is_bounded_and_the_id_stays_free(serve):
    service = serve(config={"slots": 1, "max_running": 1})
    dealer = Dealer(service)
    dealer.hold("held")
    assert service.reload({"slots": 1, "max_running": 1, "queue": {"wait": 0.1}})
    assert dealer.ask(id="late", code="1")["status"] == "unavailable"
    assert service.reload({"slots": 1, "max_running": 1})
    dealer.release("held")
    assert dealer.ask(id="late", code="1")["status"] == "ok"


def test_a_quiet_tenant_and_a_quiet_user_overtake_a_flood(serve):
    service = serve(config={"slots": 1, "max_running": 1, **TWO})
    a, b = dealers(service, "a", "b")
    now = "import time; time.time()"
    a.hold("held", user="flood")
    for n in range(50):
        a.send(id=str(n), user="flood", code=now)
    a.await_load(queued=50)
    a.send(id="quiet", user="quiet", code=now)
    b.send(id="quiet", code=now)
    a.await_load(queued=51)
    b.await_load(queued=1)
    wait_until(lambda: len(audit_jobs(service)) == 53)
    a.release("held", user="flood")
    flood = sorted(float(a.result(str(n))["text"]) for n in range(50))
    assert float(b.result("quiet")["text"]) < flood[0]
    assert float(a.result("quiet")["text"]) < flood[0]


def test_a_client_that_does_not_read_holds_up_nobody_and_loses_nothing(serve):
    service = serve()
    deaf = Dealer(service, rcvhwm=1)
    for n in range(200):
        deaf.send(id=str(n), code="print('x' * 50_000)")
    other = Dealer(service)
    other.await_load(results={"ok": 200})
    assert other.ask(code="1")["status"] == "ok"
    assert {receive(deaf.socket)["id"] for _ in range(200)} == {str(n) for n in range(200)}
