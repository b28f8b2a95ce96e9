"""The allow-list proxy, against servers in a network namespace with no way out."""

import contextlib
import hashlib
import json
import os
import random
import signal
import sys
import threading
from pathlib import Path

import pytest
import zmq
from egress_jobs import PRELUDE, outcomes, reasons, run
from harness import children, receive, wait_until
from test_network import INTERNAL, TYPE_A, WEB, TestNetwork

MIB = 1 << 20
LARGE = random.Random(1).randbytes(5 * MIB)
ALLOWED = (
    "api.test:80",
    "api.test:443",
    "api.test:8443",
    "api.test:81",
    "*.cdn.test:80",
    "in-hosts-file.test:80",
)


@pytest.fixture(scope="module")
def shared_network():
    with contextlib.closing(TestNetwork(["api.test"])) as test_network:
        test_network.pages.update({"/": b"hello", "/large": LARGE, "/echo": lambda request: request.body})
        yield test_network


@pytest.fixture
def test_network(shared_network):
    shared_network.forget()
    shared_network.names.clear()
    return shared_network


@pytest.fixture(scope="module")
def online(shared_network):
    network = shared_network.network
    profiles = {
        "default": {"python": sys.executable, "network": network(*ALLOWED)},
        "tight": {"network": network(*ALLOWED, connections=3, upload_mib=1, download_mib=1)},
        "public": {"network": network(*ALLOWED, private_addresses=[])},
        "numbered": {"network": network(f"{WEB}:80", f"{WEB}:443", private_addresses=[])},
        "offline": {},
    }
    with shared_network.service(profiles) as service:
        yield service


def proxies(service):
    def name(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/comm").read_text()

    return [pid for pid in children(service.role_pid("launcher")) if name(pid) == "proxy\n"]


@pytest.mark.parametrize(
    "fetch",
    [
        "get",
        "lambda url: __import__('requests').get(url).content",
        "lambda url: __import__('httpx').get(url).content",
    ],
)
def test_libraries_work_unchanged_over_http_and_https(online, test_network, fetch):
    result = run(online, f"list(map({fetch}, ['http://api.test/', 'https://api.test/']))")
    assert result["text"] == "[b'hello', b'hello']"
    assert outcomes(result) == [("api.test", 80, "allowed"), ("api.test", 443, "allowed")]
    assert [denial for denial in result["denials"] if denial["kind"] != "path"] == []
    assert test_network.server_names == ["api.test"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_large_bodies_arrive_whole_in_both_directions(online, scheme):
    code = f"""
import hashlib
large = get('{scheme}://api.test/large')
chunks = (large[i:i + 70001] for i in range(0, len(large), 70001))
assert get('{scheme}://api.test/echo', large) == get('{scheme}://api.test/echo', chunks) == large
print(hashlib.sha256(large).hexdigest())
"""
    result = run(online, code)
    assert result["stdout"].strip() == hashlib.sha256(LARGE).hexdigest()
    assert len(LARGE) < result["egress"][1]["sent_bytes"] < len(LARGE) * 1.01
    assert len(LARGE) < result["egress"][1]["received_bytes"] < len(LARGE) * 1.01


def test_a_client_that_reuses_connections_is_told_not_to(online):
    code = "import requests\ns = requests.Session()\n{s.get('http://api.test/').text for _ in range(10)}"
    assert run(online, code)["text"] == "{'hello'}"


def test_a_request_that_expects_100_continue_goes_through(online):
    result = run(online, "get('http://api.test/echo', b'body', Expect='100-continue')")
    assert result["text"] == "b'body'"


def test_more_connections_than_are_served_at_once_all_get_their_turn(online):
    code = """
waiting = [proxy(b"GET http://api.test/ HTTP/1.1\\r\\n\\r\\n") for _ in range(200)]
for connection in waiting:
    connection.shutdown(socket.SHUT_WR)
sum(rest(connection).endswith(b"hello") for connection in waiting)
"""
    assert run(online, code)["text"] == "200"


@pytest.mark.parametrize("host", ["a.cdn.test", "a.b.cdn.test", "API.Test.", "in-hosts-file.test"])
def test_other_spellings_and_subdomains_of_an_entry_are_allowed(online, host):
    assert run(online, f"get('http://{host}/')")["text"] == "b'hello'"


@pytest.mark.parametrize(
    ("host", "port"),
    [
        (WEB, 80),
        ("api.test", 8080),
        ("evilapi.test", 80),
        ("api.test.evil.test", 80),
        ("secret-data.api.test", 80),
        ("cdn.test", 80),
        ("evilcdn.test", 80),
    ],
)
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_unlisted_destination_is_refused_before_any_look_up(online, test_network, scheme, host, port):
    result = run(online, f"get('{scheme}://{host}:{port}/')")
    words = f"{host}:{port} is not on the network allow-list, which has api.test:80, api.test:443"
    assert words in result["text"]
    assert words in reasons(result)[f"{host}:{port}"]
    assert outcomes(result) == [(host, port, "not-listed")]
    assert test_network.lookups == test_network.connections == []


def test_a_redirect_is_checked_like_any_request(online, test_network):
    test_network.pages["/moved"] = (302, {"Location": "http://evil.test/"}, b"")
    result = run(online, "get('http://api.test/moved')")
    assert outcomes(result) == [("api.test", 80, "allowed"), ("evil.test", 80, "not-listed")]
    assert [request.path for request in test_network.requests] == ["/moved"]


def test_a_name_is_resolved_once_and_each_answer_is_checked(online, test_network):
    answers = iter([[WEB], [INTERNAL], [INTERNAL, WEB]])
    test_network.names["api.test"] = lambda: next(answers)
    result = run(online, "[get('http://api.test/') for _ in range(3)]")
    assert [attempt["outcome"] for attempt in result["egress"]] == ["allowed", "private-address", "allowed"]
    assert test_network.lookups.count(("api.test", TYPE_A)) == 3
    assert test_network.connections == [(WEB, 80)] * 2


def test_an_address_that_is_not_public_must_be_listed(online, test_network):
    refused = run(online, "get('http://api.test/')", profile="public")
    assert "private_addresses" in reasons(refused)["api.test:80"]
    assert test_network.connections == []
    listed = run(online, f"get('http://{WEB}/'), get('https://{WEB}/')", profile="numbered")
    assert listed["text"] == "(b'hello', b'hello')"


def test_a_dead_address_gives_way_to_the_next(test_network):
    test_network.names["api.test"] = ["127.0.0.12", WEB]
    network = test_network.network("api.test:80", private_addresses=[WEB, "127.0.0.12"])
    with test_network.service({"default": {"network": network}}) as service:
        assert run(service, "get('http://api.test/')")["egress"][0]["address"] == WEB


def test_failures_beyond_the_proxy_are_recorded_but_are_not_denials(online, test_network):
    test_network.names["gone.cdn.test"] = None
    result = run(online, "get('http://gone.cdn.test/'), get('http://api.test:81/')")
    assert outcomes(result) == [("gone.cdn.test", 80, "unknown-host"), ("api.test", 81, "unreachable")]
    assert result["text"].count("502") == 2
    assert result["denials"] == []
    assert {name for name, _ in test_network.lookups} == {"gone.cdn.test", "api.test"}  # no search domain


@pytest.mark.parametrize(
    ("first_bytes", "outcome"),
    [
        ("hello('evil.test')", "tls-name"),
        ("hello(None)", "tls-name"),
        (r"b'GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n'", "not-tls"),
    ],
)
def test_a_tunnel_carries_only_tls_for_its_own_host(online, test_network, first_bytes, outcome):
    result = run(online, f"c = tunnel('api.test:443')\nc.sendall({first_bytes})\nrest(c)")
    assert result["text"] == "'reset'"
    assert outcomes(result) == [("api.test", 443, outcome)]
    assert result["egress"][0]["sent_bytes"] == 0
    assert "TLS" in reasons(result)["api.test:443"]
    assert test_network.server_names == []


@pytest.mark.parametrize(("name", "outcome"), [("api.test", "allowed"), ("evil.test", "tls-name")])
def test_a_hello_in_one_byte_records_is_read_all_the_same(online, test_network, name, outcome):
    code = f"""
c = tunnel('api.test:443')
c.sendall(b''.join(b'\\x16\\x03\\x01\\x00\\x01' + bytes([byte]) for byte in hello('{name}')[5:]))
try:
    c.shutdown(socket.SHUT_WR)
except OSError:  # the proxy has cut it already
    pass
rest(c)
"""
    assert outcomes(run(online, code)) == [("api.test", 443, outcome)]
    assert test_network.server_names == ([name] if outcome == "allowed" else [])


def test_the_second_hello_that_a_server_asks_for_is_checked_too(online, test_network):
    assert run(online, "get('https://api.test:8443/')")["text"] == "b'hello'"
    result = run(
        online, "c = tunnel('api.test:8443')\nc.sendall(hello('api.test') + hello('evil.test'))\nrest(c)"
    )
    assert outcomes(result) == [("api.test", 8443, "tls-name")]


def test_plain_http_cannot_name_another_host(online, test_network):
    code = r"""
get('http://api.test/', Host='evil.test')
rest(proxy(b'GET http://api.test/ HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nHost: evil.test\r\n\r\n'))
"""
    assert [outcome for _, _, outcome in outcomes(run(online, code))] == ["host-header", "second-request"]
    assert "evil.test" not in [request.headers["Host"] for request in test_network.requests]


def test_junk_gets_a_clear_answer_and_the_proxy_carries_on(online):
    code = r"""
junk = [b'\x16\x03\x01', b'GET / HTTP/1.1\r\n\r\n', b'x' * 200000]
junk.append(b'GET http://api.test@evil.test/ HTTP/1.1\r\n\r\n')
[rest(proxy(first))[:12] for first in junk], get('http://api.test/')
"""
    result = run(online, code)
    assert result["text"] == repr(([b"HTTP/1.1 400"] * 4, b"hello"))
    assert "not well-formed" in reasons(result)["?"]


def test_there_is_no_way_round_the_proxy(online, test_network):
    code = f"""
import errno
def refusal(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode.get(error.errno, 'no DNS')
(refusal(lambda: socket.socket().connect(('{WEB}', 80))), refusal(lambda: socket.getaddrinfo('api.test', 80)),
 refusal(lambda: socket.socket(type=socket.SOCK_DGRAM)), refusal(lambda: socket.socket(socket.AF_INET6)))
"""
    result = run(online, code)
    assert result["text"] == repr(("ECONNREFUSED", "no DNS", "EPERM", "EAFNOSUPPORT"))
    assert "no DNS" in reasons(result)["api.test"]
    assert "no direct connections" in reasons(result)[WEB]
    assert test_network.lookups == test_network.connections == []


def test_a_profile_without_network_has_no_proxy_and_no_sockets(online):
    code = "import os, socket\nprint('HTTPS_PROXY' in os.environ)\nsocket.socket()"
    result = online.run(code, profile="offline")
    assert (result["stdout"], result["error"]["name"]) == ("False\n", "PermissionError")
    assert "egress" not in result


def test_connections_are_capped_per_job(online, test_network):
    for _ in range(2):
        result = run(online, "[get('http://api.test/') for _ in range(5)].count(b'hello')", profile="tight")
        assert result["text"] == "3"
        assert (result["egress"][-1]["outcome"], result["egress"][-1]["count"]) == ("connection-limit", 2)
        assert reasons(result)["api.test:80"].endswith("The limit is 3.")
    assert len(test_network.connections) == 6


@pytest.mark.parametrize(
    ("request_code", "outcome", "counter"),
    [
        ("get('https://api.test/most')", "download-limit", "received_bytes"),
        ("get('https://api.test/', bytes(700000))", "upload-limit", "sent_bytes"),
    ],
)
def test_bytes_are_capped_over_all_of_a_jobs_connections(
    online, test_network, request_code, outcome, counter
):
    test_network.pages["/most"] = bytes(700000)
    result = run(online, f"[type({request_code}) for _ in range(3)] == [bytes, str, str]", profile="tight")
    assert result["text"] == "True"
    assert [attempt["outcome"] for attempt in result["egress"]] == ["allowed", outcome, outcome]
    assert sum(attempt[counter] for attempt in result["egress"]) <= MIB


def test_a_flood_of_refusals_hides_no_allowed_attempt(online):
    code = r"""
for i in range(300):
    rest(proxy(b'CONNECT n%d.test:1 HTTP/1.1\r\n\r\n' % i))
get('http://api.test/')
"""
    attempts = run(online, code)["egress"]
    assert sum(attempt["count"] for attempt in attempts) == 301
    assert [attempt["outcome"] for attempt in attempts[-2:]] == ["too-many-refusals", "allowed"]


def test_a_socket_takes_the_usual_options_but_cannot_linger(online):
    code = (
        "s = proxy()\ns.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)\n"
        "s.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)\nprint('usual')\n"
        "s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0] * 2))"
    )
    result = online.run(PRELUDE + code)
    assert (result["stdout"], result["error"]["name"]) == ("usual\n", "PermissionError")


def test_attempts_are_audited_even_when_the_job_dies(online, test_network):
    code = "get('http://api.test/'), get('http://evil.test/')\nimport os\nos.kill(os.getpid(), 9)"
    result = online.run(PRELUDE + code, id="died")
    assert outcomes(result) == [("api.test", 80, "allowed"), ("evil.test", 80, "not-listed")]
    shown = test_network.lockgate("audit", "show", "died", "--state", online.state).stdout
    assert "not-listed" in shown
    assert WEB in shown


def test_a_session_has_a_proxy_only_while_a_block_runs(online):
    session = online.request({"op": "open", "profile": "tight"})["session"]["id"]
    first = run(online, "held = tunnel('api.test:443')\nget('http://api.test/')", session=session)
    assert len(first["egress"]) == 2
    assert proxies(online) == []
    second = online.run("rest(held), [get('http://api.test/') for _ in range(3)]", session=session)
    assert second["text"] == repr((b"", [b"hello"] * 3))
    assert len(second["egress"]) == 3


def test_a_reload_narrows_open_sessions(test_network):
    with test_network.service({"default": {"network": test_network.network("api.test:80")}}) as service:
        session = service.request({"op": "open"})["session"]["id"]
        assert run(service, "get('http://api.test/')", session=session)["text"] == "b'hello'"
        assert service.reload({"profiles": {"default": {}}})
        assert "has no entry" in run(service, "get('http://api.test/')", session=session)["text"]


def test_the_proxy_is_confined_and_its_death_ends_the_job(online, test_network):
    release = threading.Event()
    test_network.pages["/slow"] = lambda request: release.wait(60) and b""
    client = online.socket(zmq.REQ)
    client.send_json({"code": PRELUDE + "get('http://api.test/slow')\nimport time\ntime.sleep(20)"})
    wait_until(lambda: test_network.requests)
    (pid,) = proxies(online)
    status = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    os.kill(pid, signal.SIGKILL)
    result = receive(client)
    release.set()

    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert "0" not in status["Uid"].split()
    assert result["status"] == "lost"
    assert "proxy" in result["error"]["value"]
    assert outcomes(result) == [("api.test", 80, "allowed")]


def test_a_key_beside_the_certificate_stays_outside(test_network, scratch):
    both = scratch / "both.pem"
    both.write_text((test_network.folder / "key.pem").read_text() + test_network.authority.read_text())
    config = scratch / "lockgate.yaml"
    config.write_text(
        json.dumps(
            {"profiles": {"default": {"network": test_network.network("api.test:443", ca_file=str(both))}}}
        )
    )
    code = "import os\nprint('PRIVATE KEY' in open(os.environ['SSL_CERT_FILE']).read())\n"
    code += "print(get('https://api.test/'))\nurlopen('https://evil.test/')"
    done = test_network.lockgate(
        "run", "--no-gate", "--state", scratch, "--config", config, "-c", PRELUDE + code
    )
    assert (done.returncode, done.stdout) == (1, "False\nb'hello'\n")
    assert "denied network evil.test:443 (1 times): evil.test:443 is not on" in done.stderr


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("{network: {allow: [api.test]}}", 'yaml:1:40: "api.test" is not a host and port'),
        ("{network: {allow: ['*:443']}}", "is not a host and port"),
        ("{network: {allow: [a.test:1], private_addresses: [10.0.0.1/8]}}", "bits set beyond its prefix"),
        ("{network: {}}", "allows nothing"),
        ("{network: {allow: [a.test:1], ca_file: lockgate.yaml}}", "holds no certificate"),
        ("{network: {allow: [a.test:1]}, disable: [network]}", "namespace is disabled"),
    ],
)
def test_a_profile_that_cannot_hold_is_refused_at_start(test_network, scratch, profile, words):
    config = scratch / "lockgate.yaml"
    config.write_text(f"profiles: {{default: {profile}}}")
    done = test_network.lockgate("serve", "--no-gate", "--state", scratch, "--config", config)
    assert done.returncode != 0
    assert words in done.stderr
