"""What each process of a running service is allowed, read from /proc and tried from inside the process."""

import contextlib
import fcntl
import hashlib
import os
import socket
import subprocess
from pathlib import Path

import pytest
import tracing
import zmq.auth
from confined_commands import arguments_of, files_of, status_of
from harness import ROLES, SANITIZED, Service, descendants, free_port, scratch_folder
from host import AS_NOBODY, NOBODY, install_for_nobody, require_root
from tracing import memory_holds, traced
from wire import Dealer, assert_sound_chain
from workers import Worker, Workers
from zmq.utils import z85

CONFINED = sorted({*ROLES, "monitor", "proxy", "uplink"} - {"launcher"})
CONTROL_FD, NO_FD = 3, 1 << 20
SOCKETS = {
    "tcp": (socket.AF_INET, socket.SOCK_STREAM),
    "udp": (socket.AF_INET, socket.SOCK_DGRAM),
    "unix": (socket.AF_UNIX, socket.SOCK_STREAM),
}
TOKEN = "a-token-of-the-operator"
# The proxy starts at a job's first connection. It refuses this one, so nothing leaves the host.
START_THE_PROXY = """
import contextlib, urllib.request
with contextlib.suppress(OSError):
    urllib.request.urlopen("http://refused.test/")
pause()
"""


class Deployment:
    """A service and a worker with every role running, and a job under way."""

    def __init__(self, stack, folder, as_nobody):
        workers = Workers(folder)
        options = {"env": {"API_TOKEN": TOKEN}}
        if as_nobody:
            options.update(binary=install_for_nobody(folder), cwd=folder, **AS_NOBODY)
        address = f"tcp://127.0.0.1:{free_port()}"
        profiles = {"default": {}, "online": {"network": {"allow": ["allowed.test:80"]}}}
        config = workers.config(address, slots=1, profiles=profiles, drain_timeout=0.1)
        self.service = Service("--no-gate", config=config, **options)
        self.worker = Worker(*workers.flags(address), "--slots=1", **options)
        for each in (self.service, self.worker):
            if as_nobody:
                os.chown(each.folder, NOBODY, NOBODY)
            stack.enter_context(each)
        Dealer(self.service).hold("held", START_THE_PROXY, profile="online")
        audit = self.service.state / "audit"
        self.secrets = [audit / "signing.key", audit / "audit.db", audit / "audit.db-wal"]
        self.server_key, self.worker_key = folder / "server.key", folder / "worker.key"

    def processes(self):
        tops = [self.service.process.pid, self.worker.process.pid]
        return [*tops, *(pid for top in tops for pid in descendants(top))]

    def pid(self, role):
        return next(pid for pid in self.processes() if name_of(pid) == role)

    def ways_to(self, path):
        """Its own path, and those that go round a closed folder above it."""
        audit, serve = self.pid("audit"), self.pid("serve")
        ways = [path, f"/proc/{serve}/root{path}", f"/proc/self/root{path}"]
        if path in self.secrets:
            ways += [path.name, f"../audit/{path.name}", f"/proc/{audit}/cwd/{path.name}"]
            ways += [f"/proc/{audit}/fd/{fd}" for fd, name in files_of(audit).items() if name == str(path)]
        return ways


def name_of(pid):
    """`serve`, `worker`, a role's name, or None."""
    _, command, role, *_ = [*arguments_of(pid), "", "", ""]
    return {"serve": "serve", "worker": "worker", "role": role}.get(command)


def deployment(as_nobody):
    require_root("it takes root to change users, and to trace another user's process")
    with contextlib.ExitStack() as stack:
        folder = scratch_folder()
        stack.callback(subprocess.run, ["rm", "-rf", folder])
        yield Deployment(stack, folder, as_nobody)


@pytest.fixture(scope="module")
def under_root():
    yield from deployment(as_nobody=False)


@pytest.fixture(scope="module")
def not_root():
    yield from deployment(as_nobody=True)


@pytest.fixture(params=["under_root", "not_root"])
def either(request):
    return request.getfixturevalue(request.param)


def has_host_privileges(pid):
    """A zygote's capabilities count only inside its own user namespace, which holds no user of the host."""
    status = status_of(pid)
    capabilities = sum(int(status[name][0], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb"))
    on_the_host = os.readlink(f"/proc/{pid}/ns/user") == os.readlink("/proc/self/ns/user")
    return "0" in [*status["Uid"], *status["Gid"], *status["Groups"]] or (on_the_host and capabilities > 0)


def test_only_serve_and_the_launcher_have_uid_0_or_a_capability(under_root):
    processes = under_root.processes()
    assert set(map(name_of, processes)) == {"serve", "worker", "launcher", *CONFINED, None}
    privileged = sorted(str(name_of(pid)) for pid in processes if has_host_privileges(pid))
    assert privileged == ["launcher", "launcher", "serve", "worker"]


def test_each_role_has_a_user_of_its_own_that_no_sandbox_shares(under_root):
    users = {}
    for role in CONFINED:
        status = status_of(under_root.pid(role))
        (users[role],) = {*status["Uid"], *status["Gid"]}
        assert status["Groups"] == []
    assert len(set(users.values())) == len(CONFINED) == 10
    others = {status_of(pid)["Uid"][0] for pid in under_root.processes() if not name_of(pid)}
    assert others and not others & set(users.values())


@pytest.mark.parametrize("role", CONFINED)
def test_a_role_is_confined_and_has_none_of_the_environment(either, role):
    pid = either.pid(role)
    status = status_of(pid)
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"][0], 16)) == (["2"], ["1"], 0)
    assert TOKEN.encode() in Path(f"/proc/{either.pid('serve')}/environ").read_bytes()
    assert TOKEN.encode() not in Path(f"/proc/{pid}/environ").read_bytes()


def test_the_probe_opens_every_secret_from_a_process_that_is_not_confined(either):
    with traced(either.pid("serve")) as serve:
        for path in (*either.secrets, either.server_key, either.worker_key):
            assert serve.can_open(path), path
        assert all(serve.gets_descriptor(tracing.SOCKET, *kind) for kind in SOCKETS.values())
        assert serve.call(tracing.EXECVE, serve.text("/nonexistent")) == "ENOENT"
        assert serve.call(tracing.KILL, either.pid("audit"), 0) == 0


@pytest.mark.parametrize("role", CONFINED)
def test_a_role_can_open_no_key_and_no_log_but_its_own(either, role):
    pid = either.pid(role)
    own = either.secrets if role == "audit" else []
    forbidden = [path for path in (*either.secrets, either.server_key, either.worker_key) if path not in own]
    ways = [way for path in forbidden for way in either.ways_to(path)]
    with traced(pid) as process:
        # Closing the database would give up the role's locks on it.
        assert not own or process.can_open("signing.key")
        opened = [way for way in ways for flags in (os.O_RDONLY, os.O_WRONLY) if process.can_open(way, flags)]
    assert opened == []
    assert not set(files_of(pid).values()) & set(map(str, forbidden))
    assert either.pid(role) == pid
    assert_sound_chain(either.service)


@pytest.mark.parametrize("role", CONFINED)
def test_a_role_can_start_no_program_and_signal_no_other(either, role):
    other = either.pid("broker" if role == "audit" else "audit")
    with traced(either.pid(role)) as process:
        assert process.call(tracing.EXECVE, process.text("/nonexistent")) == "EPERM"
        assert process.call(tracing.KILL, other, 0) == "EPERM"
        assert process.call(tracing.FCNTL, CONTROL_FD, fcntl.F_SETOWN, other) == "EPERM"


@pytest.mark.parametrize("role", CONFINED)
def test_only_the_proxy_and_the_uplink_can_connect_and_only_by_tcp(either, role):
    connects = role in ("proxy", "uplink")
    with traced(either.pid(role)) as process:
        assert process.call(tracing.CONNECT, NO_FD) == ("EBADF" if connects else "EPERM")
        assert process.call(tracing.SENDMSG, NO_FD, 0, socket.MSG_NOSIGNAL) == "EBADF"
        assert process.call(tracing.SENDMSG, NO_FD, 0, socket.MSG_FASTOPEN) == "EPERM"
        assert process.call(tracing.SENDTO, NO_FD, 0, 0, socket.MSG_FASTOPEN) == "EPERM"
        made = [kind for kind in SOCKETS if process.gets_descriptor(tracing.SOCKET, *SOCKETS[kind])]
    assert made == (["tcp"] if connects or role in ("broker", "gateway", "http", "monitor") else [])


def test_the_executor_can_open_only_its_cache(either):
    with traced(either.pid("executor")) as executor:
        assert executor.can_open(".")
        assert not [
            path for path in ("../audit", "/etc/passwd", either.service.state) if executor.can_open(path)
        ]


@pytest.mark.skipif(SANITIZED, reason="a sanitized executor keeps the host's root, for LeakSanitizer's /proc")
def test_the_executor_has_no_descriptor_of_the_host_to_pass_to_a_job(either):
    pid = either.pid("executor")
    with traced(either.pid("audit")) as audit:
        assert audit.can_open("/run", os.O_PATH)  # Landlock does not mind
    with traced(pid) as executor:
        assert not executor.can_open("/run", os.O_PATH)
    folders = [f"/proc/{pid}/{name}" for name in ("root", "cwd", *(f"fd/{fd}" for fd in files_of(pid)))]
    for folder in filter(os.path.isdir, folders):
        assert os.path.samefile(f"{folder}/../..", either.service.state / "packages.cache")


@pytest.mark.parametrize("role", CONFINED)
def test_a_roles_user_alone_keeps_it_from_the_secrets_on_a_kernel_without_landlock(under_root, role):
    user = int(status_of(under_root.pid(role))["Uid"][0])
    paths = [under_root.server_key, under_root.worker_key, *(under_root.secrets if role != "audit" else [])]
    ways = [str(way) for path in paths for way in under_root.ways_to(path)]
    script = "import os, sys\nprint(*(os.access(p, os.R_OK) or os.access(p, os.W_OK) for p in sys.argv[1:]))"
    answers = subprocess.check_output(
        ["/usr/bin/python3", "-c", script, "/etc/passwd", *ways],
        cwd=f"/proc/{under_root.pid(role)}/cwd",
        user=user,
        group=user,
        extra_groups=[],
        text=True,
    )
    assert answers.split() == ["True", *["False"] * len(ways)]


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own mappings are terabytes long")
def test_a_key_is_in_the_memory_only_of_those_that_use_it(under_root):
    def holders(*forms):
        return {name_of(pid) for pid in under_root.processes() if memory_holds(pid, *forms)}

    _, secret = zmq.auth.load_certificate(under_root.server_key)
    assert holders(secret, z85.decode(secret)) == {"serve", "broker", "gateway"}
    master = under_root.secrets[0].read_bytes()
    assert holders(master) <= {"audit"}  # which keeps only the keys that it derives
    for number in b"\1", b"\2", b"\3":
        derived = hashlib.blake2b(digest_size=32, key=master, salt=number, person=b"lockgate").digest()
        assert holders(derived) == {"audit"}
