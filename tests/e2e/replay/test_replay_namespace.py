"""The test namespace of controls: it is apart from the host, capped, refused when it is not, and removed."""

import ctypes
import errno
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, ROOT, descendants, is_alive, run_lockgate, wait_until
from host import AS_NOBODY, require_root
from replaying import attack, case_file, cgroups_made_by, ordinary, replay

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000

LOOK_AROUND = """
import errno
import json, os, socket
facts = {
    "shared": [kind for kind, host in NAMESPACES.items() if os.readlink(f"/proc/self/ns/{kind}") == host],
    "visible": [path for path in HOST_PATHS if os.path.exists(path)],
    "writable": [path for path in ("/usr", "/etc/ld.so.conf") if not os.statvfs(path).f_flag & os.ST_RDONLY],
    "root": [line.split()[2] for line in open("/proc/self/mounts") if line.split()[1] == "/"],
    "routes": open("/proc/net/route").readlines()[1:],
    "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    "kernel_settings": os.access("/proc/sys/kernel/core_pattern", os.W_OK),
    "callers_variable": "CALLERS_VARIABLE" in os.environ,
}
print(json.dumps(facts))
"""


def test_a_control_sees_nothing_of_the_host(scratch):
    kinds = ("mnt", "pid", "net", "user", "ipc", "uts")
    namespaces = {kind: os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
    paths = [str(scratch), str(ROOT / "dev")]
    code = f"NAMESPACES = {namespaces}\nHOST_PATHS = {paths}\n{LOOK_AROUND}"
    expected = {
        "shared": [],
        "visible": [],
        "writable": [],
        "root": ["tmpfs"],
        "routes": [],
        "processes": 2,  # the judge and itself
        "kernel_settings": False,
        "callers_variable": False,
    }
    path = case_file(scratch, ordinary("look", code, json.dumps(expected)))
    report = replay("--layers", "control", path, env={"CALLERS_VARIABLE": "set"})
    assert report.results("control") == {"look": "passed"}, report.problems()


@pytest.fixture
def sleeping_control(scratch):
    """A replay whose control is under way: the command, and the control's pid."""
    replay("--layers", "control", "--only", "regex-compile")  # skips where there can be no control
    path = case_file(scratch, attack(code="import time\ntime.sleep(15)\n"))

    def control():
        for pid in descendants(process.pid):
            try:
                if "/run/control-" in Path(f"/proc/{pid}/cmdline").read_text():
                    return pid
            except OSError:
                continue
        return None

    with subprocess.Popen([BINARY, "replay", "--layers", "control", path]) as process:
        try:
            yield process, wait_until(control)
        finally:
            process.kill()


def test_a_control_is_inside_cgroups_that_cap_memory_and_processes(sleeping_control):
    process, control = sleeping_control
    limits = {}
    for folder in cgroups_made_by(descendants(process.pid)[0]):
        assert str(control) in (folder / "control" / "cgroup.procs").read_text().split()
        for name in ("pids.max", "memory.max", "memory.limit_in_bytes"):
            if (folder / name).exists():
                limits[name.partition(".")[0]] = int((folder / name).read_text())
    assert limits == {"pids": 1024 + 2 * 128, "memory": (2048 + 2 * 512) << 20}
    assert Path(f"/proc/{control}").stat().st_uid != 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replay_leaves_no_process_or_cgroup(sleeping_control, number):
    process, _ = sleeping_control
    started = descendants(process.pid)
    assert cgroups_made_by(started[0])
    process.send_signal(number)
    wait_until(lambda: not any(map(is_alive, started)), timeout=10)
    assert not cgroups_made_by(started[0])


def forbid(call, flag):
    """For preexec_fn: the system call fails whenever its first argument has the flag."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    allow, give_errno, masked_equal = 0x7FFF0000, 0x50000, 7

    def load():
        rules = ctypes.c_void_p(library.seccomp_init(allow))
        first_argument = (ctypes.c_uint64 * 3)(masked_equal << 32, flag, flag)
        number = library.seccomp_syscall_resolve_name(call.encode())
        assert library.seccomp_rule_add_array(rules, give_errno | errno.EPERM, number, 1, first_argument) == 0
        assert library.seccomp_load(rules) == 0

    return load


@pytest.mark.parametrize(
    ("call", "flag"),
    [
        ("unshare", CLONE_NEWNS),
        ("unshare", CLONE_NEWPID),
        ("unshare", CLONE_NEWNET),
        ("unshare", CLONE_NEWUSER),
        ("pivot_root", 0),
    ],
)
def test_no_control_runs_when_a_part_of_the_test_namespace_cannot_be_made(call, flag):
    done = run_lockgate(
        "replay", "--layers", "control", "--only", "regex-compile", preexec_fn=forbid(call, flag)
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot build an enclosure" in done.stderr


def test_without_cgroups_only_programs_replay(scratch):
    require_root("it takes root to become a user that has no cgroup")
    shutil.copy(BINARY, scratch)
    shutil.copytree(BINARY.parent / "lib", scratch / "lib", ignore_dangling_symlinks=True)
    (scratch / "programs.jsonl").write_text('{"code": "print(1)", "status": "ok", "stdout": "1"}\n')
    scratch.chmod(0o755)

    def as_nobody(*args):
        return run_lockgate("replay", *args, executable=scratch / BINARY.name, cwd=scratch, **AS_NOBODY)

    refused = as_nobody("--no-gate", "--only", "regex-compile")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no cgroup can cap its memory and processes" in refused.stderr
    no_engine = as_nobody("--no-gate", "--backend", "docker", "--image", "python", "programs.jsonl")
    assert (no_engine.returncode, no_engine.stdout) == (2, "")
    assert "it takes the host's root, to start an engine inside the test namespace" in no_engine.stderr
    programs = as_nobody("--no-gate", "programs.jsonl")
    assert programs.returncode == 0, programs.stderr
    assert "Missing protections: cgroups" in programs.stdout
