"""Under load a sandbox takes over an earlier one's cgroup and network namespace, but nothing in them.

Whether one is taken over depends on timing. So each test repeats its jobs until it has seen that happen, and
fails if it never does.
"""

import os
import re
from itertools import count, pairwise
from pathlib import Path

import pytest
from harness import ROOT, Service, descendants
from host import require_root, skip_or_fail_in_ci
from wire import Dealer

MAX_ROUNDS = 40
MEMORY_CGROUPS_V1 = Path("/sys/fs/cgroup/memory")
SO_NETNS_COOKIE = 71

# As a job's last expression. A new namespace may get a dead one's inode number, but never its cookie.
COOKIE = f"import socket\nsocket.socketpair()[0].getsockopt(socket.SOL_SOCKET, {SO_NETNS_COOKIE}, 8)"
# A job cannot see which cgroup it is in, so it waits while the test looks.
SHOW_CGROUP = "import os\nfind_cgroup(os.readlink('/proc/self/ns/pid'))\n"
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


def repeat(run_round, until):
    """The replies of all rounds."""
    replies = []
    for _ in range(MAX_ROUNDS):
        replies += run_round()
        if until(replies):
            break
    return replies


def network_was_reused(replies):
    """Of jobs that end with COOKIE."""
    cookies = [reply["text"] for reply in replies]
    assert all(cookies), replies
    return len(set(cookies)) < len(cookies)


def network_is_reusable(reply):
    return {"seccomp", "network", "pid", "uid"}.isdisjoint(reply["sandbox"]["missing"])


def until_network_is_reused(run_round):
    return repeat(
        run_round, lambda replies: not network_is_reusable(replies[0]) or network_was_reused(replies)
    )


def assert_network_was_reused(replies):
    if not network_is_reusable(replies[0]):
        skip_or_fail_in_ci(f"no network namespace is reused without {replies[0]['sandbox']['missing']}")
    assert network_was_reused(replies), f"none of {len(replies)} jobs took over a network namespace"


def cgroup_is_reusable(reply):
    """Never on cgroup v2, which cannot reset the counters."""
    missing = reply["sandbox"]["missing"]
    return MEMORY_CGROUPS_V1.exists() and not any(name.startswith(("cgroup", "pid")) for name in missing)


def memory_cgroup(service, pid_namespace):
    """The path and inode of the sandbox's cgroup, which no later one has. None unless it is on cgroup v1."""
    for pid in descendants(service.role_pid("launcher")):
        try:
            if os.readlink(f"/proc/{pid}/ns/pid") != pid_namespace:
                continue
            found = re.search(r":memory:/(.*lockgate-.*)", Path(f"/proc/{pid}/cgroup").read_text())
        except OSError:  # another sandbox's, which has just ended
            continue
        if found:
            return found[1], (MEMORY_CGROUPS_V1 / found[1]).stat().st_ino
    return None


def cgroup_successions(replies):
    """The pairs of `kind`s of jobs that ran in one cgroup, the second directly after the first."""
    users = {}
    for reply in sorted(replies, key=lambda reply: reply["turn"]):
        users.setdefault(reply["cgroup"], []).append(reply["kind"])
    users.pop(None, None)
    return {pair for kinds in users.values() for pair in pairwise(kinds)}


@pytest.fixture(scope="module")
def busy():
    """Runs each request in turn, many times over, with no pause between them.

    A reply also has its request's name as `kind`, and after SHOW_CGROUP its `cgroup` and its `turn` in time.
    """
    turns = count()
    # A cgroup is not reused once it has spent much of its CPU quota, as a large job would with only one CPU.
    with Service("--no-gate", "--slots=2", config={"limits": {"cpus": 4}}) as service:
        dealer = Dealer(service)

        def run(times, **requests):
            for kind, request in [*requests.items()] * times:
                dealer.send(**request, tools=["find_cgroup"], meta=kind)
            replies, seen = [], {}
            while len(replies) < len(requests) * times:
                message = dealer.receive()
                id = message["id"]
                if message["type"] == "tool_call":
                    seen[id] = {"cgroup": memory_cgroup(service, *message["args"]), "turn": next(turns)}
                    dealer.send(op="tool_result", id=id, call=1)
                else:
                    replies.append({**message, **seen.get(id, {}), "kind": message["meta"]})
            return replies

        yield run


def test_no_socket_is_inherited(busy):
    replies = until_network_is_reused(lambda: busy(times=100, leaving={"code": LEAVE_A_SOCKET + COOKIE}))
    assert {(reply["status"], reply["stdout"]) for reply in replies} == {("ok", "1\n")}
    assert_network_was_reused(replies)


def test_jobs_that_run_together_never_share_a_network(serve):
    dealer = Dealer(serve("--no-gate", "--slots=8"))
    turns = count()

    def run_together():
        turn = next(turns)
        ids = [f"{turn}-{number}" for number in range(8)]
        for id in ids:
            dealer.hold(id, f"{NETWORK}pause()\n{COOKIE}")
        replies = [dealer.release(id) for id in ids]
        assert len({reply["stdout"] for reply in replies}) == 8
        return replies

    assert_network_was_reused(
        until_network_is_reused(lambda: [reply for _ in range(3) for reply in run_together()])
    )


def test_no_limit_and_no_usage_is_inherited(busy):
    requests = {
        "narrowed": {"code": SHOW_CGROUP + "1", "memory_mib": 16},
        "large": {"code": SHOW_CGROUP + "len(b'x' * (24 << 20))"},
        "killed": {"code": SHOW_CGROUP + "len(b'x' * (24 << 20))", "memory_mib": 16},
        "small": {"code": SHOW_CGROUP + "1"},
    }
    # In these, the second job would show a low limit, a high limit, or a peak that was left by the first.
    wanted = {("narrowed", "large"), ("large", "killed"), ("large", "small")}
    replies = repeat(
        lambda: busy(times=10, **requests),
        lambda replies: not cgroup_is_reusable(replies[0]) or wanted <= cgroup_successions(replies),
    )
    narrowed, large, killed, small = ([each for each in replies if each["kind"] == kind] for kind in requests)
    assert {reply["status"] for reply in narrowed + large + small} == {"ok"}
    assert {reply["limit"] for reply in killed} == {"memory"}
    assert max(reply["usage"]["peak_memory_kib"] for reply in small) < 16 << 10
    if cgroup_is_reusable(replies[0]):
        assert wanted <= cgroup_successions(replies)
    elif MEMORY_CGROUPS_V1.exists():
        skip_or_fail_in_ci(f"no cgroup is reused without {replies[0]['sandbox']['missing']}")


@pytest.mark.parametrize("disabled", [[], ["uid"]])
def test_no_mode_of_the_namespaces_files_is_inherited(serve, disabled):
    service = serve("--no-gate", config={"profiles": {"default": {"disable": disabled}}})
    code = """
import contextlib, os
print(oct(os.stat('/proc/self/net/dev').st_mode))
with contextlib.suppress(OSError):
    os.chmod('/proc/self/net/dev', 0o1644)
"""
    replies = until_network_is_reused(lambda: [service.run(code + COOKIE) for _ in range(40)])
    assert {reply["stdout"] for reply in replies} == {"0o100444\n"}
    if disabled:
        assert not network_was_reused(replies)  # the job owns these files
    else:
        assert_network_was_reused(replies)


def test_the_systemd_units_capabilities_are_enough_for_reuse_and_for_a_proxy(serve):
    require_root("only root has capabilities to give up")
    unit = (ROOT / "packaging/systemd/hardening.conf").read_text()
    kept = "".join(f",+{name.lower()}" for name in re.findall(r"CAP_(\w+)", unit))
    profiles = {"default": {}, "online": {"network": {"allow": ["unused.test:80"]}}}
    service = serve(config={"profiles": profiles}, wrapper=["setpriv", f"--bounding-set=-all{kept}"])
    assert {service.run("1")["status"] for _ in range(40)} == {"ok"}
    assert_network_was_reused(until_network_is_reused(lambda: [service.run(COOKIE) for _ in range(40)]))
    code = "import socket\nc = socket.create_connection(('127.0.0.1', 3128))\n"
    code += "c.send(b'?\\r\\n\\r\\n')\nc.recv(4)"
    assert service.run(code, profile="online")["text"] == "b'HTTP'"
    assert "level=warning" not in service.log()
