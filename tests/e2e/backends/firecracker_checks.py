"""What only Firecracker has. test_firecracker.py runs this file inside a machine that offers KVM."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import runtimes
import snapshots
from harness import IN_KVM_GUEST, Service, descendants, run_lockgate, wait_until
from host import AS_NOBODY, install_for_nobody
from snapshots import asker, origin, status_of, stdout_of

pytestmark = pytest.mark.skipif(not IN_KVM_GUEST, reason="tests never use the host's own /dev/kvm")

FALLBACK = "each sandbox starts afresh, without a snapshot"
NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
# From the guest's /proc. Its kernel has a driver for each device that it was given.
LIST_DEVICES = """
print(sorted(line.split(":")[0].strip() for line in open("/proc/net/dev") if ":" in line))
print(sum("virtio" in line for line in open("/proc/interrupts")))
"""


@pytest.fixture(scope="module")
def runtime():
    with runtimes.prepared("firecracker") as prepared:
        yield prepared


def serve(runtime, options=None, **settings):
    profile = {**runtime.profile, "limits": {"timeout": 600}, **settings}
    return Service("--no-gate", config={"slots": 1, "profiles": {"default": profile}}, **options or {})


def machines(service):
    return [pid for pid in descendants(service.process.pid) if snapshots.name_of(pid) == "firecracker"]


def open_session(ask):
    session = ask({"op": "open"})["session"]["id"]
    assert stdout_of(ask, "print(6 * 7)", session=session) == "42\n"
    return session


@pytest.fixture(scope="class")
def busy(runtime):
    """A service with two sessions, and the monitors of those and of its pool, once all have started."""
    with serve(runtime) as service:
        sessions = [open_session(asker(service)) for _ in range(2)]
        wait_until(lambda: len(machines(service)) >= 3, timeout=600)
        pids = machines(service)
        for pid in pids:
            wait_until(lambda pid=pid: os.listdir(f"/proc/{pid}/root/run") == ["vsock_1024"], timeout=600)
        yield service, sessions, pids


class TestRunningMachines:
    def test_each_machine_has_a_user_a_cgroup_and_namespaces_of_its_own(self, busy):
        service, _, pids = busy
        everyone = [*pids, service.process.pid]
        assert len({status_of(pid)["Uid"] for pid in everyone}) == len(everyone)
        assert len({Path(f"/proc/{pid}/cgroup").read_text() for pid in everyone}) == len(everyone)
        for kind in NAMESPACES:
            assert len({os.readlink(f"/proc/{pid}/ns/{kind}") for pid in everyone}) == len(everyone), kind

    def test_neither_a_monitor_nor_its_shim_has_privileges_and_both_are_filtered(self, busy):
        for monitor in busy[2]:
            assert "--no-seccomp" not in Path(f"/proc/{monitor}/cmdline").read_text()
            assert int(status_of(monitor)["Seccomp_filters"]) == 2  # lockgate's, and its own
            assert status_of(monitor)["Groups"].split() == [str(os.stat("/dev/kvm").st_gid)]
            for pid in (monitor, status_of(monitor)["PPid"].strip()):
                for status in map(status_of, os.listdir(f"/proc/{pid}/task")):
                    assert {int(status[key], 16) for key in ("CapPrm", "CapEff", "CapBnd")} == {0}
                    assert (int(status["NoNewPrivs"]), int(status["Seccomp"])) == (1, 2)

    def test_a_monitor_has_none_of_the_hosts_files_but_libraries(self, busy):
        root = Path(f"/proc/{busy[2][0]}/root")
        assert set(os.listdir(root)) == {"dev", "firecracker", "lib", "lib64", "proc", "run", "usr"}
        assert set(os.listdir(root / "dev")) == {"kvm", "null"}
        assert set(os.listdir(root / "usr")) == {"lib", "lib64"}
        assert not (root / "proc/cmdline").exists()
        mounts = [line.split() for line in (root.parent / "mounts").read_text().splitlines()]
        assert [point for _, point, _, options, *_ in mounts if options.startswith("rw")] == ["/run"]

    def test_there_is_no_network_device_and_nothing_listens_to_the_guest(self, busy):
        service, sessions, pids = busy
        assert stdout_of(asker(service), LIST_DEVICES, session=sessions[0]) == "['lo']\n2\n"  # disk and vsock
        for pid in pids:
            assert Path(f"/proc/{pid}/net/dev").read_text().count(":") == 1
            sockets = [line.split() for line in Path(f"/proc/{pid}/net/unix").read_text().splitlines()]
            listening = {socket[-1] for socket in sockets if socket[3] == "00010000"}
            assert listening == {"/run/api", "/run/vsock"}  # Firecracker's own, which have lost their names

    def test_an_idle_session_is_small_and_its_snapshot_is_sparse_and_read_only(self, busy):
        service, _, pids = busy
        sizes = [snapshots.own_mib(pid) + snapshots.own_mib(status_of(pid)["PPid"].strip()) for pid in pids]
        print("firecracker: MiB of each machine's own, with its shim:", *(f"{size:.0f}" for size in sizes))
        assert max(sizes) <= snapshots.MOST_IDLE_MIB
        for pid in pids:
            maps = [
                line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "/snapshot-" in line
            ]
            assert maps and all(line.split()[1].endswith("p") for line in maps)
            held = [path for path in Path(f"/proc/{pid}/fd").iterdir() if "/snapshot-" in os.readlink(path)]
            assert not any((path.lstat().st_mode | path.stat().st_mode) & 0o222 for path in held)
        memory = max((path.stat() for path in held), key=lambda file: file.st_size)
        print(
            f"firecracker: a snapshot of {memory.st_size >> 20} MiB, {memory.st_blocks >> 11} of them on disk"
        )
        assert memory.st_blocks * 512 < memory.st_size / 2
        assert FALLBACK not in service.log()


def test_ten_copies_with_numpy_loaded_are_fresh():
    with runtimes.prepared("firecracker", with_packages=True) as runtime, serve(runtime) as service:
        snapshots.assert_copies_are_fresh(asker(service))
        assert FALLBACK not in service.log()


def test_a_profile_can_do_without_snapshots(runtime):
    with serve(runtime, snapshot=False) as service:
        assert origin(asker(service)) != origin(asker(service))


def test_a_user_in_the_kvm_group_needs_no_root(runtime, scratch):
    binary = install_for_nobody(scratch)
    config = scratch / "lockgate.yaml"
    config.write_text(json.dumps(runtime.config(timeout=600)))
    command = [
        binary,
        "run",
        "--no-gate",
        "--state",
        scratch / "state",
        "--config",
        config,
        "-c",
        "print(42)",
    ]
    outside = subprocess.run(command, capture_output=True, text=True, **AS_NOBODY)
    assert outside.stdout == "" and "needs KVM" in outside.stderr
    member = {**AS_NOBODY, "extra_groups": [os.stat("/dev/kvm").st_gid]}
    inside = subprocess.run(command, capture_output=True, text=True, **member)
    assert inside.stdout == "42\n", inside.stderr


def test_a_program_that_is_not_firecracker_runs_nothing(runtime):
    config = runtime.folder / "false.yaml"
    config.write_text(
        json.dumps({"profiles": {"default": {**runtime.profile, "runtime": shutil.which("false")}}})
    )
    done = run_lockgate("run", "--state", runtime.folder / "state", "--config", config, "-c", "print(1)")
    assert done.stdout == "" and "Firecracker ended with code 1" in done.stderr
