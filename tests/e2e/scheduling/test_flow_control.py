"""What a client can make the broker hold is bounded in bytes, and costs no other tenant anything."""

import contextlib
import json
import struct
import time
from pathlib import Path

import pytest
import zmq
import zmtp
from confined_commands import status_of
from harness import ROLES, SANITIZED, free_port, receive, run_lockgate, wait_until
from host import require_root
from wire import Dealer, audit_jobs, curve_options, dealers, tenant_endpoint

MIB = 1 << 20


def start(serve, tenant=None, **config):
    service = serve(config={"tenants": {"loud": tenant or {}, "quiet": {}}, **config})
    service.roles = {name: service.role_pid(name) for name in ROLES}
    return service


def assert_unharmed(service, broker_mib):
    assert dealers(service, "quiet")[0].ask(code="1")["status"] == "ok"
    assert {name: service.role_pid(name) for name in ROLES} == service.roles
    assert SANITIZED or int(status_of(service.roles["broker"])["VmHWM"][0]) < broker_mib << 10


def start_with_key(serve, **config):
    """Returns the service, the loud tenant's TCP endpoint, and the options of a client that may use it."""
    keys, endpoint = zmq.curve_keypair(), f"tcp://127.0.0.1:{free_port()}"
    service = start(serve, {"jobs": [endpoint], "client_keys": [keys[0].decode()]}, **config)
    server_key = run_lockgate("keygen", "--show", service.state / "server.key").stdout.strip()
    return service, endpoint, curve_options(server_key.encode(), keys)


def test_many_legal_uploads_at_once_wait_their_turn_and_are_all_answered(serve):
    service = start(serve, queue={"mib": 128})
    content = zmq.Frame(bytes(60 * MIB))
    request = {"code": "1", "collect": False, "files": [{"name": "f", "size": len(content)}]}
    sockets = [service.socket(zmq.DEALER, tenant_endpoint(service, "loud")) for _ in range(48)]
    for socket in sockets:
        socket.send_multipart([json.dumps(request).encode(), content], copy=False)
    statuses = {receive(socket)["status"] for socket in sockets}
    assert "ok" in statuses
    assert statuses <= {"ok", "unavailable"}
    assert_unharmed(service, broker_mib=512)


def test_a_client_that_leaves_large_replies_unread_is_cut_and_can_fetch_them(serve):
    service = start(serve, queue={"mib": 64})
    (loud,) = dealers(service, "loud")
    loud.ask(id="large", code="open('f', 'wb').write(bytes(60 << 20))")
    with zmtp.open_raw(tenant_endpoint(service, "loud")) as deaf:
        deaf.sendall(zmtp.frame(b'{"op": "fetch", "id": "large"}') * 40)
        service.wait_for_log("leaves too many replies unread")
        zmtp.wait_for_close(deaf)
    assert len(loud.ask(op="fetch", id="large")["frames"][0]) == 60 * MIB
    assert_unharmed(service, broker_mib=400)


def test_a_client_that_reads_slowly_gets_far_more_than_the_budget(serve):
    service = start(serve, queue={"mib": 4})
    slow = Dealer(service, tenant_endpoint(service, "loud"), rcvhwm=1)
    slow.ask(id="large", code="open('f', 'wb').write(bytes(1 << 20))")
    for _ in range(60):
        slow.send(op="fetch", id="large")
    for _ in range(60):
        assert len(slow.result("large")["frames"][0]) == MIB
        time.sleep(0.02)


def test_results_that_a_consumer_does_not_read_wait_in_the_log(serve):
    service = start(serve, queue={"mib": 32})
    sink = service.socket(zmq.PULL, tenant_endpoint(service, "loud", "results"), rcvhwm=1)
    source = service.socket(zmq.PUSH, tenant_endpoint(service, "loud", "push"))
    for number in range(40):
        source.send_json({"code": "open('f', 'wb').write(bytes(4 << 20))", "meta": number})
    dealers(service, "loud")[0].await_load(results={"ok": 40})
    assert_unharmed(service, broker_mib=100)
    assert sorted(receive(sink)["meta"] for _ in range(40)) == list(range(40))


def test_a_peer_without_a_key_cannot_announce_a_large_frame(serve):
    service, endpoint, options = start_with_key(serve)
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(zmtp.greet(endpoint, b"CURVE")) for _ in range(40)]
        for stranger in strangers:
            stranger.settimeout(5)  # half of the time that a handshake may take
            stranger.sendall(zmtp.header(250 * MIB, zmtp.COMMAND))
        for stranger in strangers:
            zmtp.wait_for_close(stranger)
        upload = {"code": "1", "files": [{"name": "f", "size": 8 * MIB}]}
        assert Dealer(service, endpoint, **options).ask(bytes(8 * MIB), **upload)["status"] == "ok"
    assert_unharmed(service, broker_mib=100)


def test_peers_without_a_key_cannot_use_up_the_connections(serve):
    service, endpoint, options = start_with_key(serve, queue={"connections": 4})
    known = Dealer(service, endpoint, **options)
    known.hold("held")
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(zmtp.greet(endpoint, b"CURVE"))
        assert Dealer(service, endpoint, **options).ask(code="1")["status"] == "ok"
    assert known.release("held")["status"] == "ok"


def test_a_connection_beyond_the_limit_waits_for_another_to_end(serve):
    service = start(serve, queue={"connections": 1})
    (first,) = dealers(service, "loud")
    first.status()
    (second,) = dealers(service, "loud")
    second.send(id="second", code="1")
    service.wait_for_log("new connections to loud wait")
    assert_unharmed(service, broker_mib=100)
    assert not second.socket.poll(0)
    first.socket.close()
    assert second.result("second")["status"] == "ok"


@pytest.mark.parametrize("size", [16 * MIB, 0], ids=["large frames", "empty frames"])
def test_an_endless_message_ends_only_its_own_connection(serve, size):
    service = start(serve)
    (loud,) = dealers(service, "loud")
    loud.hold("held")
    piece = zmtp.frame(bytes(size), zmtp.MORE) * (1 if size else MIB)
    with zmtp.open_raw(tenant_endpoint(service, "loud")) as raw, pytest.raises(ConnectionError):
        for _ in range(40):
            raw.sendall(piece)
    assert loud.release("held")["status"] == "ok"
    assert_unharmed(service, broker_mib=400)


def test_uploads_that_stall_are_cut_when_another_waits_for_their_room(serve):
    service = start(serve, queue={"mib": 4})
    (loud,) = dealers(service, "loud")
    with zmtp.open_raw(tenant_endpoint(service, "loud")) as stalled:
        stalled.sendall(zmtp.header(50 * MIB) + bytes(8 * MIB))
        assert loud.ask(code="1")["status"] == "ok"
        assert "stalled" not in service.log()
        assert loud.ask(bytes(2 * MIB), code="1", files=[{"name": "f", "size": 2 * MIB}])["status"] == "ok"
        zmtp.wait_for_close(stalled)


def test_heartbeats_do_not_add_up_to_an_endless_message(serve):
    service = start(serve)
    ping = zmtp.frame(b"\x04PING\0\0", zmtp.COMMAND)
    with zmtp.open_raw(tenant_endpoint(service, "loud", "results"), b"PULL") as consumer:
        for _ in range(8000):  # more than the 1 MiB that a consumer may have unfinished
            consumer.sendall(ping)
            assert zmtp.read_frame(consumer) == b"\x04PONG"


def test_jobs_arrive_from_a_sender_that_left_while_the_queue_was_full(serve):
    service = serve(config={"slots": 1, "max_running": 1, "queue": {"jobs": 4}})
    dealer = Dealer(service)
    dealer.hold("held")
    with zmtp.open_raw(service.push_endpoint, b"PUSH") as source:
        source.sendall(
            b"".join(zmtp.frame(b'{"code": "1", "meta": "%s"}' % (b"x" * 200)) for _ in range(300))
        )
    wait_until(lambda: dealer.status()["load"]["queued"] >= 32)
    dealer.release("held")
    dealer.await_load(results={"ok": 301})
    assert len(audit_jobs(service)) == 301


OLD_PEERS = {
    "2.0": (b"\xff" + bytes(8) + b"\x7f\x01\x05" + b"\0\0", zmtp.frame),
    "1.0": (b"\x01\x00", lambda content: b"\xff" + struct.pack(">Q", len(content) + 1) + b"\0" + content),
}


@pytest.mark.parametrize("version", OLD_PEERS)
def test_a_client_of_an_old_zeromq_is_still_served(service, version):
    opening, frame = OLD_PEERS[version]
    with zmtp.connect(service.endpoint) as raw:
        raw.sendall(opening + frame(json.dumps({"code": "print(6 * 7) #" + "x" * 100_000}).encode()))
        answer = b""
        while b'"stdout":"42\\n"' not in answer:
            answer += zmtp.read(raw, 1)


def test_a_request_number_cannot_carry_a_payload(serve):
    service = start(serve)
    with zmtp.open_raw(tenant_endpoint(service, "loud"), b"REQ") as raw:
        follow = zmtp.frame(b"", zmtp.MORE) + zmtp.frame(b'{"op": "results", "timeout": 60}')
        for _ in range(30):
            raw.sendall(zmtp.frame(bytes(16 * MIB), zmtp.MORE) + follow)
        assert all(b'"invalid"' in zmtp.read_frame(raw) for _ in range(30))
    assert_unharmed(service, broker_mib=300)


def test_clients_that_share_a_routing_id_leave_nothing_behind(serve):
    service = start(serve)
    endpoint = tenant_endpoint(service, "loud")
    Dealer(service, endpoint, routing_id=b"same").status()
    for _ in range(30):
        with service.socket(zmq.DEALER, endpoint, routing_id=b"same") as twin:
            twin.send(bytes(16 * MIB))
            assert receive(twin)["status"] == "invalid"
    assert_unharmed(service, broker_mib=200)


def test_a_consumer_that_sends_messages_is_cut_and_leaves_no_descriptor(serve):
    require_root("the roles hide their descriptors from all but root")
    service = start(serve)
    descriptors = Path(f"/proc/{service.roles['broker']}/fd")
    before = len(list(descriptors.iterdir()))
    with zmtp.open_raw(tenant_endpoint(service, "loud", "results"), b"PULL") as consumer:
        with contextlib.suppress(ConnectionError):
            consumer.sendall(b"\0\0" * 50_000)
        zmtp.wait_for_close(consumer)
    wait_until(lambda: len(list(descriptors.iterdir())) == before, timeout=10)


def test_repeats_of_a_request_do_not_each_copy_its_open_tool_call(serve):
    service = start(serve)
    (loud,) = dealers(service, "loud")
    request = {"id": "j", "code": "pause('x' * (3 << 20))", "tools": ["pause"], "timeout": 300}
    assert loud.hold("j", request["code"])["call"] == 1
    for _ in range(300):
        loud.send(**request)
    loud.status()
    assert loud.receive(type="tool_call")["call"] == 1
    assert SANITIZED or int(status_of(service.roles["scheduler"])["VmHWM"][0]) < 100 << 10
