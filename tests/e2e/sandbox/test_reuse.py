"""Under load a sandbox takes over an earlier one's cgroup and network namespace, but nothing in them."""

import os
import re

import pytest
from harness import ROOT, Service
from wire import Dealer

NETWORK = "import os\nprint(os.readlink('/proc/self/ns/net'))\n"
# Each socket holds the other, so both outlive the job until the kernel collects them.
LEAVE_A_SOCKET = """
import socket
print(len(open('/proc/self/net/unix').readlines()))
a, b = socket.socketpair()
a.bind(b'\\0left behind')
socket.send_fds(a, [b'x'], [a.fileno(), b.fileno()])
socket.send_fds(b, [b'x'], [a.fileno(), b.fileno()])
"""


@pytest.fixture(scope="module")
def busy():
    """Runs each request in turn, many times over, with no pause between them."""
    with Service("--no-gate", "--slots=2") as service:
        dealer = Dealer(service)

        def run(*requests, times=30):
            for number, request in enumerate(requests * times):
                dealer.send(**request, meta=number)
            replies = [dealer.receive(meta=number) for number in range(len(requests) * times)]
            return [replies[first :: len(requests)] for first in range(len(requests))]

        yield run


def test_no_socket_is_inherited(busy):
    (replies,) = busy({"code": LEAVE_A_SOCKET}, times=100)
    assert {(reply["status"], reply["stdout"]) for reply in replies} == {("ok", "1\n")}


def test_jobs_that_run_together_never_share_a_network(serve):
    dealer = Dealer(serve("--no-gate", "--slots=8"))
    for turn in range(3):
        ids = [f"{turn}-{number}" for number in range(8)]
        for id in ids:
            dealer.hold(id, f"{NETWORK}pause()")
        assert len({dealer.release(id)["stdout"] for id in ids}) == 8


def test_no_limit_and_no_usage_is_inherited(busy):
    narrowed, large, killed, small = busy(
        {"code": "1", "memory_mib": 16},
        {"code": "len(b'x' * (24 << 20))"},
        {"code": "len(b'x' * (24 << 20))", "memory_mib": 16},
        {"code": "1"},
        times=10,
    )
    assert {reply["status"] for reply in narrowed + large + small} == {"ok"}
    assert {reply["limit"] for reply in killed} == {"memory"}
    assert max(reply["usage"]["peak_memory_kib"] for reply in small) < 16 << 10


@pytest.mark.parametrize("disabled", [[], ["uid"]])
def test_no_mode_of_the_namespaces_files_is_inherited(serve, disabled):
    service = serve("--no-gate", config={"profiles": {"default": {"disable": disabled}}})
    code = """
import contextlib, os
print(oct(os.stat('/proc/self/net/dev').st_mode))
with contextlib.suppress(OSError):
    os.chmod('/proc/self/net/dev', 0o1644)
"""
    assert {service.run(code)["stdout"] for _ in range(40)} == {"0o100444\n"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root has capabilities to give up")
def test_the_systemd_units_capabilities_are_enough_for_reuse_and_for_a_proxy(serve):
    unit = (ROOT / "packaging/systemd/hardening.conf").read_text()
    kept = "".join(f",+{name.lower()}" for name in re.findall(r"CAP_(\w+)", unit))
    profiles = {"default": {}, "online": {"network": {"allow": ["unused.test:80"]}}}
    service = serve(config={"profiles": profiles}, wrapper=["setpriv", f"--bounding-set=-all{kept}"])
    assert {service.run("1")["status"] for _ in range(40)} == {"ok"}
    code = "import socket\nc = socket.create_connection(('127.0.0.1', 3128))\n"
    code += "c.send(b'?\\r\\n\\r\\n')\nc.recv(4)"
    assert service.run(code, profile="online")["text"] == "b'HTTP'"
    assert "level=warning" not in service.log()
