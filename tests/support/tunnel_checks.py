"""Network and packages on a back end with a relay, against servers in a network namespace with no way out.

    with tunnel_checks.serving(profile, env) as online:
        for check in tunnel_checks.NETWORK + tunnel_checks.PACKAGES:
            check(online)

WORKSPACE is for a profile that is one.
"""

import contextlib
import hashlib
import random
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import zmq
from egress_jobs import PRELUDE, outcomes, reasons
from harness import SANITIZED, Service, receive, wait_until
from publishing import add_wheel
from test_network import WEB, TestNetwork

MIB = 1 << 20
LARGE = random.Random(1).randbytes(5 * MIB)
BULK_BYTES = 96 * MIB
SLOWEST_REPLY_MS = 900_000  # an emulated machine, inside another
ALLOWED = [f"api.test:{port}" for port in (80, 443, 81, 82)]
ENDLESS_PORT, HALF_CLOSING_PORT = 81, 82
EXTENSION = "int answer(void) { return 42; }"
# As a manylinux wheel does, it counts on libraries that Python itself may not load.
LINKED = ["-Wl,--no-as-needed", "-l:libpthread.so.0", "-l:libdl.so.2", "-l:libutil.so.1"]
CONSTRAINTS = "bottom==0.1 ; python_version >= '3'\nbottom==7 ; python_version < '3'\n"


@dataclass
class Online:
    service: Service
    network: TestNetwork
    profiles: dict
    backend: str
    has_image: bool

    def ask(self, **request):
        with self.service.socket(zmq.REQ, rcvtimeo=SLOWEST_REPLY_MS) as socket:
            socket.send_json(request)
            return receive(socket)

    def run(self, code, **fields):
        result = self.ask(code=PRELUDE + code, **fields)
        assert (result["status"], result.get("sandbox", {}).get("backend")) == ("ok", self.backend), result
        if self.backend in ("microvm", "firecracker"):  # a failure there would only be slow
            assert "without a snapshot" not in self.service.log()
        return result

    @contextlib.contextmanager
    def session(self, **fields):
        opened = self.ask(op="open", **fields)
        assert opened["status"] == "ok", opened
        yield opened["session"]["id"]
        self.ask(op="close", session=opened["session"]["id"])

    @contextlib.contextmanager
    def narrowed(self):
        narrow = {**self.profiles["default"], "network": self.network.network("other.test:80")}
        assert self.service.reload({"slots": 1, "profiles": {**self.profiles, "default": narrow}})
        yield
        assert self.service.reload({"slots": 1, "profiles": self.profiles})


def _send_without_end(connection):
    connection.recv(4096)
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    for _ in range(200):
        connection.sendall(bytes(MIB))


def _answer_after_the_end(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n%d" % connection.makefile("rb").read().count(b"~"))


def _fill_index(network):
    library = network.folder / "answer.so"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library, *LINKED], input=EXTENSION.encode(), check=True
    )
    files = {
        "top/answer.so": library.read_bytes(),
        "top/deep/er/empty": b"",
        "top/large": LARGE,
        "top-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = platform:system\n",
    }
    add_wheel(network, "top", "1.0", "bottom", files=files, host=None)
    add_wheel(network, "bottom", "0.1", host=None)
    add_wheel(network, "bulky", "1.0", files={"bulky/data": bytes(BULK_BYTES)}, host=None)
    add_wheel(network, "crumbs", "1.0", files={f"crumbs/{n}": "." for n in range(300)}, host=None)
    add_wheel(network, "elsewhere", "1.0", host="evil.test")
    (network.folder / "constraints.txt").write_text(CONSTRAINTS)


@contextlib.contextmanager
def serving(profile, env=None):
    """`profile` has the back end and its image."""
    with contextlib.closing(TestNetwork(["api.test", "index.test"])) as network:
        network.pages.update({"/": b"hello", "/large": LARGE, "/echo": lambda request: request.body})
        network.listen(WEB, ENDLESS_PORT, _send_without_end)
        network.listen(WEB, HALF_CLOSING_PORT, _answer_after_the_end)
        _fill_index(network)
        packages = {
            "allow": ["top", "bulky", "crumbs", "elsewhere"],
            "index": "https://index.test/simple",
            "ca_file": network.authority,
            "constraints": network.folder / "constraints.txt",
            "size_mib": 128,
            "timeout": 800,
        }
        usual = {**profile, "limits": {"timeout": 600}}
        profiles = {
            "default": {**usual, "network": network.network(*ALLOWED, upload_mib=64)},
            "tight": {**usual, "network": network.network(*ALLOWED, connections=3, download_mib=1)},
            "stocked": {
                **usual,
                "limits": {"timeout": 600, "memory_mib": 160, "disk_mib": 32},
                "packages": packages,
            },
            "small": {**usual, "packages": {**packages, "size_mib": 1}},
        }
        with network.service(profiles, env=env, slots=1) as service:
            yield Online(service, network, profiles, profile["backend"], "image" in profile)


def allowed_hosts_answer_and_others_are_refused(online):
    result = online.run("get('http://api.test/'), get('https://api.test/'), get('https://evil.test/')[:46]")
    assert result["text"] == repr((b"hello", b"hello", "<urlopen error Tunnel connection failed: 403 e"))
    assert outcomes(result) == [
        ("api.test", 80, "allowed"),
        ("api.test", 443, "allowed"),
        ("evil.test", 443, "not-listed"),
    ]
    assert "not on the network allow-list" in reasons(result)["evil.test:443"]


def large_bodies_arrive_whole_in_both_directions(online):
    code = """
import hashlib
large = get('https://api.test/large')
assert get('http://api.test/echo', large) == large
print(hashlib.sha256(large).hexdigest())
"""
    result = online.run(code)
    assert result["stdout"].strip() == hashlib.sha256(LARGE).hexdigest()
    assert len(LARGE) < result["egress"][1]["sent_bytes"] < len(LARGE) * 1.01


def a_half_closed_connection_gets_its_answer_and_a_cut_one_is_reset(online):
    code = f"""
half = proxy(b'POST http://api.test:{HALF_CLOSING_PORT}/ HTTP/1.1\\r\\nContent-Length: 200000\\r\\n\\r\\n')
half.sendall(b'~' * 200000)
half.shutdown(socket.SHUT_WR)
cut = tunnel('api.test:443')
cut.sendall(hello('evil.test'))
rest(half)[-6:], rest(cut), rest(proxy(b'x' * 200000))[:12]
"""
    assert online.run(code)["text"] == repr((b"200000", "reset", b"HTTP/1.1 400"))


def more_connections_than_are_served_at_once_all_get_their_turn(online):
    code = """
waiting = [proxy(b"GET http://api.test/ HTTP/1.1\\r\\n\\r\\n") for _ in range(200)]
for connection in waiting:
    connection.shutdown(socket.SHUT_WR)
sum(rest(connection).endswith(b"hello") for connection in waiting)
"""
    assert online.run(code)["text"] == "200"


def _resident_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) << 10


def connections_that_are_not_read_hold_up_nothing_and_fill_no_memory(online):
    """If nothing held them back, each would get about as much as the connections that are read."""
    reached, release = threading.Event(), threading.Event()
    online.network.pages["/wait"] = lambda request: reached.set() or (release.wait(600) and b"")
    code = f"""
stalled = [proxy(b'GET http://api.test:{ENDLESS_PORT}/ HTTP/1.1\\r\\n\\r\\n') for _ in range(2)]
for connection in stalled:
    connection.recv(1)
print(sum(len(get('http://api.test/large')) for _ in range(5)), flush=True)
proxy(b'GET http://api.test/wait HTTP/1.1\\r\\n\\r\\n').recv(1)
"""
    online.run("pass")
    executor = online.service.role_pid("executor")
    before = _resident_bytes(executor)
    with online.service.socket(zmq.REQ, rcvtimeo=SLOWEST_REPLY_MS) as socket:
        socket.send_json({"id": "stalled", "code": PRELUDE + code})
        wait_until(reached.is_set, timeout=600)
        grown = _resident_bytes(executor) - before
        online.ask(op="cancel", id="stalled")
        result = receive(socket)
    release.set()
    assert (result["status"], result["stdout"]) == ("cancelled", f"{5 * len(LARGE)}\n"), result
    assert all(attempt["received_bytes"] < 12 * MIB for attempt in result["egress"])
    assert grown < 16 * MIB or SANITIZED


def the_caps_hold(online):
    code = "[get('http://api.test/') for _ in range(5)].count(b'hello')"
    result = online.run(code, profile="tight")
    assert (result["text"], result["egress"][-1]["outcome"]) == ("3", "connection-limit")
    result = online.run("type(get('http://api.test/large'))", profile="tight")
    assert (result["text"], outcomes(result)) == ("<class 'str'>", [("api.test", 80, "download-limit")])


def a_request_can_do_without_network_for_good(online):
    code = """
import os
try:
    proxy()
except ConnectionRefusedError:
    print('refused', 'HTTPS_PROXY' in os.environ)
"""
    with online.session(network=False) as session:
        first = online.run(code, session=session)
        assert online.ask(op="restart", session=session)["status"] == "ok"
        second = online.run(code, session=session)
    assert [first["stdout"], second["stdout"], "egress" in first] == ["refused False\n"] * 2 + [False]


def there_is_no_way_round_the_proxy(online):
    code = f"""
import struct
def fails(action):
    try:
        action()
    except OSError:
        return True
[fails(action) for action in (
    lambda: socket.create_connection(('{WEB}', 80), 30),
    lambda: socket.getaddrinfo('api.test', 80),
    lambda: socket.socket(socket.AF_VSOCK),
    lambda: socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 1)),
)]
"""
    online.network.forget()
    assert online.run(code)["text"] == repr([True] * 4)
    assert online.network.lookups == online.network.connections == []


def a_sessions_connections_end_with_their_block_and_a_reload_narrows_the_next(online):
    with online.session() as session:
        online.run("held = tunnel('api.test:443')", session=session)
        assert online.run("rest(held), get('http://api.test/')", session=session)["text"] == "(b'', b'hello')"
        assert online.ask(op="restart", session=session)["status"] == "ok"
        assert online.run("get('https://api.test/')", session=session)["text"] == "b'hello'"
        with online.narrowed():
            result = online.run("get('http://api.test/')", session=session)
    assert outcomes(result) == [("api.test", 80, "not-listed")]


def a_workspaces_connection_lasts_until_a_reload_cuts_it(online):
    ask = """
def ask():
    try:
        kept.sendall(b'GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n')
        answer = b''
        while not answer.endswith(b'hello') and (more := kept.recv(4096)):
            answer += more
        return answer[-5:]
    except OSError:
        return b''
ask()
"""
    with online.session() as session:
        online.run(
            "kept = tls().wrap_socket(tunnel('api.test:443'), server_hostname='api.test')", session=session
        )
        assert [online.run(ask, session=session)["text"] for _ in range(2)] == ["b'hello'"] * 2
        with online.narrowed():
            result = online.run(ask + "ask(), get('http://other.test/')", session=session)
    assert result["text"] == "(b'', b'hello')"


def a_workspaces_programs_find_the_proxy_and_the_certificates(online):
    code = """
python3 -c "import urllib.request as u; print(u.urlopen('https://api.test/').read())"
[ "$GIT_SSL_CAINFO" = "$SSL_CERT_FILE" ] && echo "$NO_PROXY"
"""
    result = online.ask(code=code, language="bash")
    assert result["stdout"] == "b'hello'\nlocalhost,127.0.0.1,::1,0.0.0.0,sandbox\n", result


def a_workspaces_programs_find_its_packages(online):
    code = "python3 -c 'import top; print(top.VERSION)'; tool 2>&1"
    result = online.ask(code=code, language="bash", profile="stocked", packages=["top==1.0"])
    assert result["stdout"] == "1.0\nLinux\n", result


def packages_arrive_whole_and_compiled_code_loads(online):
    code = """
import bottom, ctypes, hashlib, os, top
os.chdir(top.__path__[0])
print(bottom.VERSION, os.path.exists(top.__cached__), os.path.getsize('deep/er/empty'))
print(ctypes.CDLL('./answer.so').answer(), hashlib.sha256(open('large', 'rb').read()).hexdigest())
"""
    result = online.run(code, profile="stocked", packages=["top==1.0"])
    assert result["stdout"] == f"0.1 True 0\n42 {hashlib.sha256(LARGE).hexdigest()}\n"
    assert [package["name"] for package in result["packages"]] == ["bottom", "top"]


def no_job_alters_anothers_packages_and_they_bring_no_network(online):
    code = """
import contextlib, os, top
print(top.VERSION)
for path in (top.__file__, top.__cached__):
    with contextlib.suppress(OSError):
        os.chmod(path, 0o666)
        open(path, 'w').write('VERSION = 666')
try:
    proxy()
except OSError:
    print('no network')
"""
    for _ in range(3):
        assert online.run(code, profile="stocked", packages=["top==1.0"])["stdout"] == "1.0\nno network\n"
    assert online.ask(code="import top", profile="stocked")["error"]["name"] == "ModuleNotFoundError"


def packages_use_up_neither_memory_nor_disk(online):
    """96 MiB of them, with 160 MiB of memory and 32 of disk."""
    code = "import bulky\nopen('file', 'wb').write(bytes(8 << 20))\nlen(b'.' * (100 << 20))"
    for memory in ({}, {"memory_mib": 150}):
        result = online.run(code, profile="stocked", packages=["bulky==1.0"], **memory)
        assert result["usage"]["peak_memory_kib"] << 10 < 190 * MIB


def what_cannot_be_installed_gets_an_error_that_names_the_cause(online):
    causes = {"top==1.0": "more than the 1 MiB", "elsewhere==1.0": "evil.test:443 is not on the network"}
    if online.has_image:
        causes["crumbs==1.0"] = "in each sandbox's memory"
    for pin, words in causes.items():
        result = online.ask(code="print('ran')", profile="small", packages=[pin])
        assert (result["status"], words in result["error"]["value"]) == ("invalid", True), result


QUICK = [
    allowed_hosts_answer_and_others_are_refused,
    large_bodies_arrive_whole_in_both_directions,
    a_half_closed_connection_gets_its_answer_and_a_cut_one_is_reset,
    connections_that_are_not_read_hold_up_nothing_and_fill_no_memory,
    a_request_can_do_without_network_for_good,
    there_is_no_way_round_the_proxy,
]
NETWORK = [
    *QUICK,
    more_connections_than_are_served_at_once_all_get_their_turn,
    the_caps_hold,
    a_sessions_connections_end_with_their_block_and_a_reload_narrows_the_next,
]
PACKAGES = [
    packages_arrive_whole_and_compiled_code_loads,
    no_job_alters_anothers_packages_and_they_bring_no_network,
    packages_use_up_neither_memory_nor_disk,
    what_cannot_be_installed_gets_an_error_that_names_the_cause,
]
WORKSPACE = [
    *QUICK,
    a_workspaces_connection_lasts_until_a_reload_cuts_it,
    a_workspaces_programs_find_the_proxy_and_the_certificates,
    a_workspaces_programs_find_its_packages,
]
