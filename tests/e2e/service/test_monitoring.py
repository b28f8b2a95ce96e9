"""`lockgate status`, and the metrics port."""

import contextlib
import os
import signal
import socket

import pytest
import zmq
from harness import Service, free_port, http_get, receive, wait_until
from prometheus_client.parser import text_string_to_metric_families


def scrape(port):
    """{(name, label value...): value}, as Prometheus's own parser reads it."""
    families = text_string_to_metric_families(http_get(port, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.fixture(scope="module")
def watched():
    """A service that has run two good jobs, a failing one and a rejected one."""
    port = free_port()
    with Service(config={"metrics": f"127.0.0.1:{port}", "slots": 3}) as service:
        for code in ("1", "2", "1 / 0", "eval('1')"):
            service.run(code)
        service.port = port
        yield service


def test_status_shows_roles_and_counts(lockgate, watched):
    done = lockgate("status", "--state", watched.state)
    rows = {words[0]: words[1:] for words in map(str.split, done.stdout.splitlines()) if words}
    assert done.returncode == 0
    assert f"is ready: pid {watched.process.pid}," in done.stdout
    assert rows["executor"] == [str(watched.role_pid("executor")), "0", "ready"]
    assert set(" ".join(rows["local"][3:]).split(", ")) == {"2 ok", "1 error", "1 rejected"}


def test_status_without_a_service_says_so(lockgate):
    done = lockgate("status")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no service is running" in done.stderr


def test_the_metrics_count_the_jobs(watched):
    found = scrape(watched.port)
    assert found["lockgate_results_total", "local", "ok"] == 2
    assert found["lockgate_results_total", "local", "rejected"] == 1
    assert (found["lockgate_ready",], found["lockgate_slots",], found["lockgate_queued_jobs", "local"]) == (
        1,
        3,
        0,
    )
    buckets = [
        value for key, value in found.items() if key[:2] == ("lockgate_stage_seconds_bucket", "execute")
    ]
    assert buckets == sorted(buckets)
    assert buckets[-1] == found["lockgate_stage_seconds_count", "execute"] == 3
    assert found["lockgate_stage_seconds_sum", "execute"] > 0


def test_the_port_shows_no_settings_and_survives_junk(watched):
    assert http_get(watched.port, "/status")[0] == 404
    for junk in (
        b"\xff" * 100 + b"\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\n" + b"x: y\r\n" * 5000,
        b"GET /metrics HTTP/1.0\r\n\r\n",
    ):
        with (
            socket.create_connection(("127.0.0.1", watched.port)) as connection,
            contextlib.suppress(OSError),
        ):
            connection.sendall(junk)
    assert http_get(watched.port, "/healthz")[0] == 200
    assert scrape(watched.port)["lockgate_role_restarts_total", "monitor"] == 0


def test_a_silent_scheduler_leaves_gaps_and_no_zeros(watched):
    scheduler = watched.suspend_role("scheduler")
    try:
        found = scrape(watched.port)
    finally:
        os.kill(scheduler, signal.SIGCONT)
    assert ("lockgate_gate_enabled",) in found
    assert ("lockgate_slots",) not in found


def test_the_port_follows_a_reload_and_readiness_follows_a_drain(serve):
    first, second = free_port(), free_port()
    service = serve(config={"metrics": f"127.0.0.1:{first}"})
    assert service.reload({"metrics": f"127.0.0.1:{second}", "drain_timeout": 60})
    with pytest.raises(ConnectionError):
        http_get(first, "/readyz")
    assert http_get(second, "/readyz")[0] == 200

    dealer = service.socket(zmq.DEALER)
    dealer.send_json({"id": "long", "code": "import time; time.sleep(25)"})
    service.wait_for_load(running=1)
    service.process.terminate()
    wait_until(lambda: http_get(second, "/readyz")[0] == 503)
    assert http_get(second, "/healthz")[0] == 200
    dealer.send_json({"op": "cancel", "id": "long"})
    assert receive(dealer)["status"] == "cancelled"
