"""Finding a service, authenticating, and what happens when the service is down, dies or stalls."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq
from client_support import ENDLESS, ENDLESS_TIMEOUT, audited, package_env
from harness import DEADLINE_SECONDS, children, descendants, is_alive, run_lockgate, wait_until
from lockgate import (
    AsyncClient,
    AuthenticationError,
    Client,
    LockgateError,
    Sandbox,
    ServiceUnavailable,
    SessionEnded,
)

IMPATIENT = {"connect_timeout": 0.3, "silence_timeout": 0.5}
PATIENT = {"connect_timeout": DEADLINE_SECONDS, "retry_timeout": DEADLINE_SECONDS}


def in_time(function, *arguments, **options):
    """A hang fails the test instead of stopping the run."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(function, *arguments, **options).result(DEADLINE_SECONDS)
    finally:
        pool.shutdown(wait=False)


def once(action):
    """A callback that acts on the first piece of output only."""
    actions = [action]
    return lambda _: actions and actions.pop()()


@contextlib.contextmanager
def program(code, **env):
    process = subprocess.Popen(
        [sys.executable, "-c", code],
        env=package_env(**env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def test_a_service_that_is_down_raises(scratch):
    endpoint = f"ipc://{scratch}/jobs.sock"
    with pytest.raises(ServiceUnavailable, match="not running"):
        in_time(Sandbox, endpoint, **IMPATIENT)
    with pytest.raises(ServiceUnavailable, match="not running"):
        in_time(Client(endpoint, **IMPATIENT).map, ["1"] * 100)
    with pytest.raises(ServiceUnavailable, match="not running"):
        in_time(asyncio.run, AsyncClient(endpoint, **IMPATIENT).run_code("1"))


def test_a_port_that_refuses_or_stays_silent_raises():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        client = Client(f"tcp://127.0.0.1:{port.getsockname()[1]}", **IMPATIENT)
        with pytest.raises(ServiceUnavailable, match="not running"):
            in_time(client.run_code, "1")
        port.listen()
        with pytest.raises(ServiceUnavailable, match="answer"):
            in_time(client.run_code, "1")


def test_the_wrong_one_of_a_services_sockets_raises(service):
    with pytest.raises(ServiceUnavailable, match="jobs socket"):
        in_time(Client(service.push_endpoint).run_code, "1")


def test_it_raises_too_when_the_handshake_has_failed_before_the_first_send(service, monkeypatch):
    connect = zmq.Socket.connect
    monkeypatch.setattr(zmq.Socket, "connect", lambda *arguments: (connect(*arguments), time.sleep(0.3))[0])
    with pytest.raises(ServiceUnavailable, match="jobs socket"):
        in_time(Client(service.results_endpoint).run_code, "1")


@pytest.mark.parametrize("reply", [b"not JSON", b"[]", b"{}"])
def test_a_peer_that_is_not_lockgate_raises(scratch, reply):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as peer, ThreadPoolExecutor() as pool:
        peer.linger, peer.rcvtimeo = 0, DEADLINE_SECONDS * 1000
        peer.bind(f"ipc://{scratch}/peer")
        pool.submit(lambda: peer.send_multipart([peer.recv_multipart()[0], reply]))
        with pytest.raises(ServiceUnavailable, match="cannot talk"):
            in_time(Client(f"ipc://{scratch}/peer").run_code, "1")


@pytest.mark.parametrize(
    "endpoint", ["/run/jobs.sock", "ftp://localhost:1", "tcp://host", "ipc:///" + "x" * 200]
)
def test_a_malformed_endpoint_raises_at_once(endpoint):
    with pytest.raises(ValueError, match=r"endpoint|longer"):
        Client(endpoint)


def test_a_service_that_dies_in_a_block_raises_and_a_restart_is_picked_up(serve):
    service = serve()
    client, id = Client(service.endpoint), uuid.uuid4().hex
    with Sandbox(service.endpoint) as sandbox:
        roles = children(service.process.pid)

        def crash():
            for pid in (service.process.pid, *roles):
                os.kill(pid, signal.SIGSTOP)
            for pid in (*roles, service.process.pid):  # its death would take the others' ids away
                os.kill(pid, signal.SIGKILL)

        with pytest.raises(ServiceUnavailable, match="went away"):
            in_time(sandbox.run_code, ENDLESS, id=id, timeout=ENDLESS_TIMEOUT, on_stdout=once(crash))
        service.process.communicate()
        service.start()
        assert client.fetch(id).status == "lost"
        with pytest.raises(SessionEnded):
            sandbox.run_code("1")
    assert client.run_code("1").ok


def test_a_stalled_service_raises(serve):
    service = serve()
    client = Client(service.endpoint, silence_timeout=1)
    assert Client(service.endpoint).run_code("1").ok
    broker = service.suspend_role("broker")
    try:
        with pytest.raises(ServiceUnavailable, match="stopped answering"):
            in_time(client.run_code, "1")
    finally:
        os.kill(broker, signal.SIGCONT)


def test_a_quiet_block_is_not_taken_for_a_stalled_service(service):
    assert Client(service.endpoint, silence_timeout=2).run_code("import time\ntime.sleep(3.5)").ok


def test_a_job_outlives_a_broker_restart_and_its_tool_runs_once(serve):
    service = serve()
    calls, pieces = [], []

    def restart_broker():
        calls.append(service.role_pid("broker"))
        os.kill(calls[0], signal.SIGKILL)
        wait_until(lambda: not is_alive(calls[0]))
        return "answer"

    code = "print('before', flush=True)\nprint(tool())"
    options = {"tools": {"tool": restart_broker}, "on_stdout": pieces.append, "timeout": 60}
    execution = in_time(Client(service.endpoint, **PATIENT).run_code, code, **options)
    assert execution.stdout == "".join(pieces) == "before\nanswer\n"
    assert len(calls) == len(audited(service)) == 1


def test_an_oversize_request_raises_and_spares_the_others(serve):
    service = serve(config={"limits": {"files_mib": 1, "code_kib": 4}})
    client = Client(service.endpoint)
    for size in (2 << 20, 80 << 20):
        with pytest.raises(LockgateError, match="large"):
            in_time(client.run_code, "1", files={"big": bytes(size)})
    assert client.run_code("1").ok


def test_curve_admits_only_the_listed_key(serve, scratch):
    names = ("server", "agent", "stranger")
    public = {name: run_lockgate("keygen", scratch / name).stdout.strip() for name in names}
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    tenant = {"jobs": [endpoint], "client_keys": [public["agent"]]}
    serve(config={"server_key": scratch / "server", "tenants": {"team": tenant}})

    assert Client(endpoint, key=scratch / "agent", server_key=public["server"]).run_code("1").ok
    for keys in (
        {"key": scratch / "stranger", "server_key": public["server"]},
        {"key": scratch / "agent", "server_key": public["stranger"]},
        {},
    ):
        with pytest.raises(AuthenticationError):
            in_time(Client(endpoint, **keys).run_code, "1")
    with pytest.raises(ValueError, match="both"):
        Client(endpoint, key=scratch / "agent")
    with pytest.raises(ValueError, match="neither") as failure:
        Client(endpoint, key="mistyped-secret", server_key=public["server"])
    assert "mistyped-secret" not in str(failure.value)


def test_the_environment_names_the_service_before_a_running_one_does(service, serve, scratch, monkeypatch):
    local = serve(state=scratch / "lockgate")
    assert Client().endpoint == local.endpoint
    monkeypatch.setenv("LOCKGATE_ENDPOINT", service.endpoint)
    with Sandbox() as sandbox:
        assert sandbox.endpoint == service.endpoint


def test_a_service_without_its_gate_is_never_picked_silently(serve, scratch):
    ungated = serve("--no-gate", state=scratch / "lockgate")
    with pytest.raises(LockgateError, match="gate"):
        Sandbox()
    assert Client(ungated.endpoint).run_code("1").ok


PRIVATE = """
import sys
from lockgate import Client, Sandbox
with Sandbox() as sandbox:
    print(sandbox.run_code("6 * 7").text, Client().endpoint == sandbox.endpoint, flush=True)
    sys.stdin.readline()
"""


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_a_private_service_is_audited_and_ends_with_its_program(scratch, lockgate, ending):
    (scratch / "lockgate").mkdir(mode=0o700)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(scratch / "lockgate" / "jobs.sock"))
    with program(PRIVATE) as process:
        assert process.stdout.readline() == "42 True\n"
        started = descendants(process.pid)
        assert started
        if ending == "exit":
            process.communicate("\n", DEADLINE_SECONDS)
            assert process.returncode == 0
    wait_until(lambda: not any(map(is_alive, started)))
    assert "6 * 7" in [json.loads(line)["code"] for line in lockgate("audit", "export").stdout.splitlines()]


def test_with_no_service_and_no_binary_the_message_says_what_to_do(monkeypatch, scratch):
    monkeypatch.delenv("LOCKGATE_BINARY")
    monkeypatch.setenv("PATH", str(scratch))
    with pytest.raises(ServiceUnavailable, match="LOCKGATE_ENDPOINT"):
        Sandbox()


def test_a_private_service_that_cannot_start_says_why(scratch):
    (scratch / "lockgate").write_text("a file where the state folder belongs")
    with pytest.raises(ServiceUnavailable, match=f"(?s)did not start.*{scratch}"):
        Sandbox()


def test_ctrl_c_cancels_the_job_as_the_program_ends(service):
    id = uuid.uuid4().hex
    code = (
        "import signal\nfrom lockgate import Client\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"Client().run_code({ENDLESS!r}, id={id!r}, timeout={ENDLESS_TIMEOUT},"
        " on_stdout=lambda piece: print(piece, flush=True))"
    )
    with program(code, LOCKGATE_ENDPOINT=service.endpoint) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        process.wait(DEADLINE_SECONDS)
    assert in_time(Client(service.endpoint).fetch, id).status == "cancelled"


def test_a_batch_outlasts_any_number_of_cuts_while_results_keep_coming(scratch):
    """As from a service that cuts a connection whose replies pile up."""
    endpoint, count = f"ipc://{scratch}/peer", 8

    def answer_one_on_each_connection():
        for left in range(count, 0, -1):
            with zmq.Context() as context, context.socket(zmq.ROUTER) as peer:
                peer.linger = peer.rcvtimeo = 10_000
                peer.bind(endpoint)
                (sender, request), *_ = [peer.recv_multipart() for _ in range(left)]
                reply = {"type": "result", "id": json.loads(request)["id"], "status": "ok"}
                peer.send_multipart([sender, json.dumps(reply).encode()])

    with ThreadPoolExecutor() as pool:
        pool.submit(answer_one_on_each_connection)
        assert all(execution.ok for execution in in_time(Client(endpoint, **PATIENT).map, ["1"] * count))
