"""The launcher, asked by a stand-in for an executor that has been taken over. See its requests.h."""

import contextlib
import json
import os
import re
import socket
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import DEADLINE_SECONDS, children, descendants, is_alive, wait_until
from host import require_root
from launcher_requests import (
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    READ_FILES,
    REQUEST_COUNT,
    START_SANDBOX,
    START_TEMPLATE,
    STOP,
    request,
)
from replaying import cgroups_made_by
from role_process import RoleProcess, execution_settings

MIB = 1 << 20
# A zygote waits for a struct job_filters. These allow all, and no code is ever sent to run under them.
FILTER = struct.pack("H2xHBBI", 1, 0x06, 0, 0, 0x7FFF0000).ljust(4 + 8 * 1024, b"\0") * 2
CONFIG = {
    "limits": {"memory_mib": 64},
    "profiles": {"default": {}, "stocked": {"packages": {"allow": ["plain"]}}},
}


class Executor:
    def __init__(self, stack, launcher):
        self.launcher = launcher
        self._stack = stack
        self.connect()

    def connect(self):
        self.socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._stack.enter_context(self.socket).settimeout(DEADLINE_SECONDS)
        self.launcher.attach_socket("executor", far_end)

    def ask(self, packet, *fds):
        """None if the launcher hung up."""
        socket.send_fds(self.socket, [packet], fds)
        reply, returned, _, _ = socket.recv_fds(self.socket, 4096, 32)
        for fd in returned:
            self._stack.callback(os.close, fd)
        if not reply:
            return None
        failed, _, handle = struct.unpack_from("?II", reply)
        error = re.search(rb"[ -~]{8,}", reply)[0].decode() if failed else None
        return SimpleNamespace(handle=handle, fds=returned, error=error)

    def start_sandbox(self):
        """Returns the template's reply and the sandbox's, once that has a process."""
        template = self.ask(request(START_TEMPLATE))
        os.write(template.fds[0], FILTER)
        sandbox = self.ask(request(START_SANDBOX, template.handle))
        assert (template.error, sandbox.error) == (None, None)
        wait_until(lambda: len(descendants(self.launcher.process.pid)) > 1, timeout=20)
        return template, sandbox

    def cgroups(self):
        trees = cgroups_made_by(self.launcher.process.pid)
        return [folder for tree in trees for folder in tree.iterdir() if folder.is_dir()]


@pytest.fixture
def executor(scratch):
    require_root("it takes root to have cgroups and users to give")
    (scratch / "config.yaml").write_text(json.dumps(CONFIG))
    with contextlib.ExitStack() as stack:
        launcher = stack.enter_context(RoleProcess("launcher"))
        launcher.send_settings(execution_settings(scratch / "state", "--config", scratch / "config.yaml"))
        launcher.await_ready()
        yield Executor(stack, launcher)


TEMPLATE, SANDBOX = 1, 2
VIOLATIONS = {
    "short": (request(READ_FILES)[:-1], "wrong size"),
    "long": (request(READ_FILES) + b"/etc/shadow", "wrong size"),
    "type": (request(REQUEST_COUNT), "unknown type"),
    "mode": (request(START_SANDBOX, TEMPLATE, mode=3), "unknown mode"),
    "no handle": (request(START_SANDBOX), "handle"),
    "unused handle": (request(STOP, 3), "handle"),
    "huge handle": (request(STOP, 2**32 - 1), "handle"),
    "sandbox for template": (request(START_SANDBOX, SANDBOX), "handle"),
    "template for sandbox": (request(LIMIT_MEMORY, TEMPLATE), "handle"),
    "profile": (request(START_TEMPLATE, profile=2), "profile"),
    "no profile": (request(START_TEMPLATE, profile=2**32 - 1), "profile"),
    "installer": (request(READ_FILES, installer=1), "profile"),
}


@pytest.mark.parametrize(("packet", "words"), VIOLATIONS.values(), ids=VIOLATIONS)
def test_a_request_that_breaks_the_rules_ends_every_sandbox(executor, packet, words):
    assert [reply.handle for reply in executor.start_sandbox()] == [TEMPLATE, SANDBOX]
    started = descendants(executor.launcher.process.pid)
    assert executor.cgroups()

    assert executor.ask(packet) is None
    assert re.search(f"the executor broke the protocol.*{words}", executor.launcher.log())
    wait_until(lambda: not any(map(is_alive, started)) and not executor.cgroups())
    executor.connect()
    executor.start_sandbox()


@pytest.mark.parametrize(
    ("packet", "count"), [(request(READ_FILES), 1), (request(START_SANDBOX, TEMPLATE), 2)]
)
def test_it_takes_no_descriptor_that_it_did_not_expect(executor, packet, count):
    executor.start_sandbox()
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        with open(writer, "wb"):
            assert executor.ask(packet, *[writer] * count) is None
        assert pipe.read() == b""


def test_settings_that_it_no_longer_has_are_refused_without_harm(executor):
    executor.start_sandbox()
    assert executor.ask(request(START_TEMPLATE, generation=2)).error == "the settings have just changed"
    assert len(descendants(executor.launcher.process.pid)) > 1


def test_limits_can_be_lowered_but_never_raised(executor):
    _, sandbox = executor.start_sandbox()

    def limit_after(memory):
        assert executor.ask(request(LIMIT_MEMORY, sandbox.handle, memory=memory)).error is None
        files = [
            cgroup / name for cgroup in executor.cgroups() for name in ("memory.max", "memory.limit_in_bytes")
        ]
        return [int(file.read_text()) for file in files if file.exists()]

    assert limit_after(2**64 - 1) == limit_after(65 * MIB) == [64 * MIB]
    assert limit_after(48 * MIB) == [48 * MIB]
    assert "is final" in executor.ask(request(LIMIT_PROCESSES, sandbox.handle)).error


def test_the_executor_gets_no_file_of_a_cgroup_that_it_could_write(executor):
    _, sandbox = executor.start_sandbox()
    counters = [fd for fd in sandbox.fds if os.readlink(f"/proc/self/fd/{fd}").startswith("/")]
    assert counters
    for fd in counters:
        assert not Path(f"/proc/self/fd/{fd}").is_dir()
        with pytest.raises(OSError, match="Bad file descriptor"):
            os.write(fd, b"0")


@pytest.mark.parametrize("linked", [None, 0, 1, 2, 3])
def test_no_link_in_the_package_cache_brings_a_folder_of_the_host_into_a_sandbox(executor, scratch, linked):
    cache, steps = scratch / "state/packages.cache", ["stocked", "trees", "00" * 32, "site-1"]
    cache.joinpath(*steps).mkdir(parents=True)
    cache.joinpath(*steps, "canary").touch()
    if linked is not None:
        place = cache.joinpath(*steps[: linked + 1])
        place.symlink_to(place.rename(scratch / "elsewhere"))

    template = executor.ask(request(START_TEMPLATE, profile=1, tree=1))
    (zygote,) = children(executor.launcher.process.pid)
    if linked is None:
        wait_until(Path(f"/proc/{zygote}/root/opt/lockgate/site-packages/canary").exists)
    else:
        wait_until(lambda: not is_alive(zygote))
        assert b"site-1: Not a directory" in os.read(template.fds[1], 4096)


def test_no_interpreter_starts_with_the_launchers_own_environment(scratch):
    settings = execution_settings(scratch)
    del settings["surveys"]["default"]["environment"]
    with contextlib.ExitStack() as stack:
        launcher = stack.enter_context(RoleProcess("launcher"))
        launcher.send_settings(settings)
        launcher.await_ready()
        reply = Executor(stack, launcher).ask(request(START_TEMPLATE))
        assert (reply.error, descendants(launcher.process.pid)) == ("this profile has no environment", [])


def test_a_profile_without_packages_mounts_none(executor, scratch):
    (scratch / "state/packages.cache/default/trees" / ("00" * 32) / "site-1").mkdir(parents=True)
    assert executor.ask(request(START_TEMPLATE, tree=1)).error == "this profile has no packages"
