"""Slow, huge and many requests, and roles that die under them."""

import json
import os
import resource
import select
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from pathlib import Path

import pytest
from harness import DEADLINE_SECONDS, SANITIZED, free_port, state_of, wait_until
from http_service import HttpService, is_closed, read_response
from wire import audit_jobs

MIB = 1 << 20
RUN = {"code": "6 * 7"}


def peak_mib(service):
    status = Path(f"/proc/{service.role_pid('http')}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def result_of(connection):
    return json.loads(read_response(connection)[1])


@pytest.fixture(scope="module")
def cramped():
    with HttpService(config={"queue": {"mib": 4, "connections": 8}, "drain_timeout": 0}) as service:
        yield service


def encode_run(fields):
    body = json.dumps(fields)
    head = "POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def test_a_thousand_clients_at_once_all_get_their_own_answer(http_service):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Most are rejected, which takes the same way through this role and no sandbox.
    codes = ["1" if number % 20 == 0 else "import ctypes" for number in range(1000)]
    connections = [http_service.send({"code": code, "meta": number}) for number, code in enumerate(codes)]

    for number, connection in enumerate(connections):
        with connection:
            result = result_of(connection)
        assert (result["meta"], result["status"]) == (number, "ok" if codes[number] == "1" else "rejected")


def test_a_huge_body_is_refused_before_it_is_sent(http_service):
    status, body = read_response(http_service.send(b"{", size=1 << 40))

    assert (status, json.loads(body)["status"]) == (413, "invalid")


def test_a_client_that_sends_it_all_first_still_reads_the_refusal(http_service):
    connection = http_service.send(bytes(70 * MIB), line="PUT /v1/sessions/a/files/b")

    assert b"the limit is 67108864 bytes" in read_response(connection)[1]


def test_a_chunked_body_is_bounded_too(serve_http):
    service = serve_http(config={"limits": {"files_mib": 1}})
    endless = service.connect()
    endless.sendall(
        b"PUT /v1/sessions/a/files/b HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    )

    assert service.http.put("/v1/sessions/a/files/b", content=iter([bytes(MIB), b"1"])).status_code == 413
    with pytest.raises(ConnectionError):
        for _ in range(200):
            endless.sendall(b"100000\r\n" + bytes(MIB) + b"\r\n")


def test_silent_and_half_sent_connections_make_way(serve_http):
    service = serve_http(config={"queue": {"connections": 8}})
    kept_alive = service.send(RUN)
    assert result_of(kept_alive)["text"] == "42"
    strangers = [service.connect() for _ in range(6)]
    for connection in strangers[::2]:
        connection.sendall(b"POST /v1/run HTTP/1.1\r\nHost: loc")
    assert result_of(service.send(RUN))["text"] == "42"  # so those before it have been accepted
    time.sleep(1.1)  # so all have been silent for long enough to be cut

    assert service.post(**RUN).json()["text"] == "42"
    assert select.select([kept_alive, *strangers], [], [], 0)[0] == [strangers[0]]


def test_a_half_sent_body_never_runs_and_holds_up_no_one(serve_http):
    service = serve_http()
    body = json.dumps({"code": "1", "id": "half"}).encode()
    waiting, gone = service.send(body, size=len(body) + 1), service.send(body, size=len(body) + 1)
    gone.close()

    assert service.post(code="2", id="whole").status_code == 200
    assert [job["id"] for job in audit_jobs(service)] == ["whole"]
    waiting.sendall(b" ")
    assert result_of(waiting)["text"] == "1"


def test_a_client_that_closes_its_sending_half_gets_its_answer(cramped):
    with cramped.connect(), cramped.send(RUN) as connection:
        connection.shutdown(socket.SHUT_WR)

        assert result_of(connection)["text"] == "42"


def test_a_flood_of_malformed_requests_holds_up_no_other_address(serve_http):
    ports = free_port(), free_port()
    service = serve_http(tenant={"http": [f"127.0.0.1:{port}" for port in ports]})
    service.port = ports[0]
    floods = [service.send({}) for _ in range(40)]
    for connection in floods:
        assert read_response(connection)[0] == 400
    pid = service.suspend_role("http")
    # Only the first request to bring this id can run.
    for connection in floods:
        connection.sendall(encode_run([]) * 20 + encode_run({"id": "first", "code": "'flood'"}))
    with socket.create_connection(("127.0.0.1", ports[1]), DEADLINE_SECONDS) as other:
        other.sendall(encode_run(["x" * 30_000]) * 4 + encode_run({"id": "first", **RUN}))
        os.kill(pid, signal.SIGCONT)

        with other.makefile("rb") as answers:
            assert b'"text":"42"' in next(line for line in answers if b'"id":"first"' in line)


def test_an_endless_line_in_a_chunked_body_does_not_keep_the_role_busy(cramped):
    pid = cramped.role_pid("http")
    with cramped.connect() as connection:
        connection.sendall(b"PUT /v1/sessions/a/files/b HTTP/1.1\r\nHost: localhost\r\n")
        connection.sendall(b"Transfer-Encoding: chunked\r\n\r\n1;" + b"x" * 40_000)
        with cramped.send(RUN) as other:
            assert result_of(other)["text"] == "42"

        wait_until(lambda: state_of(pid) == "S", timeout=20)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def test_a_medium_body_does_not_wait_for_a_large_one(cramped):
    with (
        cramped.send(bytes(16 * MIB), size=17 * MIB) as stalled,
        cramped.send({**RUN, "stdin": "x" * 200_000}) as medium,
    ):
        assert result_of(medium)["text"] == "42"
        stalled.sendall(bytes(MIB))
        assert read_response(stalled)[0] == 400


def test_little_of_an_unread_answer_waits_in_the_kernel(cramped):
    """There it is in no budget, and a client that reads it cannot be told from one that has stalled."""
    with cramped.send({"code": "open('a', 'wb').write(bytes(2 << 20))"}) as connection:
        select.select([connection], [], [])
        with cramped.send(RUN) as other:
            result_of(other)
        ends = [f"0100007F:{port:04X}" for port in (cramped.port, connection.getsockname()[1])]
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        unsent = next(int(row[4].partition(":")[0], 16) for row in rows if row[1:3] == ends)

        assert unsent < MIB // 2
        assert result_of(connection)["files"][0]["size"] == 2 * MIB


def test_clients_that_hang_up_make_way_and_their_job_goes_on(cramped):
    request = {"code": "import time; time.sleep(600)", "id": "left"}
    connections = [cramped.send(request) for _ in range(8)]
    cramped.wait_for_load(running=1)
    for connection in connections:
        connection.close()

    with cramped.send({"op": "cancel", "id": "left"}) as connection:
        assert result_of(connection)["status"] == "cancelled"


def test_large_uploads_wait_their_turn_and_a_stalled_one_is_cut(serve_http):
    other = f"127.0.0.1:{free_port()}"
    service = serve_http(config={"queue": {"mib": 4}, "tenants": {"other": {"http": other}}})
    stalled = service.send(bytes(2 * MIB), size=3 * MIB)
    body = b'{"code": "6 * 7"' + b" " * (8 * MIB) + b"}"
    before = peak_mib(service)

    with ThreadPoolExecutor(16) as pool:
        uploads = [pool.submit(lambda: result_of(service.send(body))) for _ in range(16)]
        assert service.post(**RUN).json()["text"] == "42"
        assert (
            service.http.post(f"http://{other}/v1/run", json={**RUN, "stdin": "x" * MIB}).status_code == 200
        )
        assert {upload.result()["status"] for upload in uploads} <= {"ok", "unavailable"}
    assert is_closed(stalled)
    assert SANITIZED or peak_mib(service) - before < 64


def test_unread_answers_are_bounded_and_stop_the_tenant_only_until_they_are_cut(serve_http):
    service = serve_http(config={"queue": {"mib": 4}})
    service.post(code="open('a', 'wb').write(bytes(16 << 20))", id="large")
    stalled = service.send(b"", line="GET /v1/jobs/large")
    select.select([stalled], [], [])
    # A refusal returns its `meta`, so congestion alone would not keep these from piling up.
    one_too_many = service.send({"meta": "x" * MIB})

    with pytest.raises(ConnectionError):
        read_response(one_too_many)
    assert service.post(**RUN).json()["text"] == "42"
    with pytest.raises((ConnectionError, IncompleteRead)):
        read_response(stalled)
    assert service.http.get("/v1/jobs/large").json()["files"][0]["size"] == 16 * MIB


def test_jobs_carry_on_when_either_front_end_dies(serve_http):
    service = serve_http()
    with service.hold("kept") as messages:
        service.kill_role("broker")
        service.release("kept")
        assert next(messages)["status"] == "ok"

    connection = service.send({"code": "wait()", "tools": ["wait"], "id": "cut"})
    service.wait_for_load(running=1)
    service.kill_role("http")
    assert is_closed(connection)
    wait_until(
        lambda: (
            service.status()["service"]["roles"]["http"] | {"pid": 0}
            == {"pid": 0, "ready": True, "restarts": 1}
        )
    )
    assert result_of(service.send({"op": "cancel", "id": "cut"}))["status"] == "cancelled"


def test_a_waiting_client_hears_that_the_scheduler_lost_its_job(serve_http):
    service = serve_http()
    connection = service.send({"code": "while True: pass"})
    service.wait_for_load(running=1)
    service.kill_role("scheduler")

    assert result_of(connection)["status"] == "lost"
    assert service.post(**RUN).json()["text"] == "42"


def test_a_stop_answers_the_jobs_in_hand(serve_http):
    service = serve_http(config={"drain_timeout": 60})
    service.send(b"{", size=2)
    with service.hold("last") as messages:
        os.kill(service.process.pid, signal.SIGTERM)
        wait_until(lambda: service.post(**RUN).status_code == 503)
        service.release("last")

        assert next(messages)["status"] == "ok"
    assert service.process.wait() == 0
