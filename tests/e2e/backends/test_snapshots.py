"""Snapshots, on QEMU. test_gvisor.py and test_firecracker.py have what the other runtimes add."""

import os
import shutil
import subprocess
from pathlib import Path

import first_release
import pytest
import runtimes
import snapshots
from harness import Service, descendants
from snapshots import asker, origin
from wire import tenant_endpoint

FALLBACK = "each sandbox starts afresh, without a snapshot"
# Kernel threads have no command line.
USERS_AT_WORK = """
import glob, os
print({os.stat(path).st_uid for path in glob.glob("/proc/[0-9]*") if open(f"{path}/cmdline").read()})
"""


@pytest.fixture(scope="module")
def runtime():
    with runtimes.prepared("microvm") as prepared:
        yield prepared


def serve(runtime, /, tenants=(), **settings):
    profile = {**runtime.profile, "limits": {"timeout": 300}, **settings}
    config = {"slots": 1, "profiles": {"default": profile}}
    if tenants:
        config["tenants"] = {name: {} for name in tenants}
    return Service("--no-gate", config=config)


def open_files(pid, name):
    """Its descriptors, as paths, of files with `name` in theirs."""
    try:
        return [path for path in Path(f"/proc/{pid}/fd").iterdir() if name in os.readlink(path)]
    except FileNotFoundError:
        return []


def machines(service):
    return [pid for pid in descendants(service.process.pid) if snapshots.name_of(pid).startswith("qemu")]


def wrap_qemu(folder, script):
    wrapper = folder / "qemu"
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("qemu-system-x86_64")} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def test_copies_are_fresh_small_and_cannot_write_their_snapshot(runtime):
    with serve(runtime) as service:
        ask = asker(service)
        snapshots.assert_copies_are_fresh(ask, with_numpy=False)
        session = ask({"op": "open"})["session"]["id"]
        assert snapshots.stdout_of(ask, USERS_AT_WORK, session=session) == "{1000}\n"
        assert max(map(snapshots.own_mib, machines(service))) <= snapshots.MOST_IDLE_MIB
        held = [path for pid in machines(service) for path in open_files(pid, "/snapshot-")]
        assert held
        assert not any((path.lstat().st_mode | path.stat().st_mode) & 0o222 for path in held)
        assert not list(service.state.glob("snapshot-*"))
        assert FALLBACK not in service.log()


@pytest.mark.slow
def test_ten_copies_with_numpy_loaded_are_fresh():
    with runtimes.prepared("microvm", with_packages=True) as runtime, serve(runtime) as service:
        snapshots.assert_copies_are_fresh(asker(service))


@pytest.mark.slow
def test_each_tenant_has_a_snapshot_of_its_own(runtime):
    with serve(runtime, tenants=["ana", "bo"]) as service:
        ana, bo = (asker(service, tenant_endpoint(service, name)) for name in ("ana", "bo"))
        assert origin(ana) == origin(ana) != origin(bo) == origin(bo)


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["image", "runtime", "snapshot"])
def test_no_job_runs_on_a_snapshot_after_a_change(runtime, changed):
    image = shutil.copy(runtime.profile["image"], runtime.folder / f"{changed}.img")
    wrapper = wrap_qemu(runtime.folder, "")
    with serve(runtime, image=image, runtime=wrapper) as service:
        ask = asker(service)
        before = origin(ask)
        assert origin(ask) == before
        if changed == "snapshot":
            memory = open_files(service.role_pid("launcher"), "/snapshot-")[0]
            memory.chmod(0o644)
            with memory.open("r+b") as file:
                file.write(b"damage")
            memory.chmod(0o444)
        else:
            path = image if changed == "image" else wrapper
            os.replace(shutil.copy(path, f"{path}.new"), path)
        assert before != origin(ask) == origin(ask)
        assert FALLBACK not in service.log()


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-object", "-incoming"], ids=["save", "restore"])
def test_sandboxes_boot_if_the_runtime_fails_at_snapshots_and_the_log_says_why(runtime, flag):
    wrapper = wrap_qemu(
        runtime.folder, f'case "$*" in *" {flag} "*) echo "not in this build" >&2; exit 1; esac'
    )
    with serve(runtime, runtime=wrapper) as service:
        assert origin(asker(service)) != origin(asker(service))
        (warning,) = [line for line in service.log().splitlines() if FALLBACK in line]
    assert "not in this build" in warning


@pytest.mark.slow
def test_a_profile_can_do_without_snapshots(runtime):
    with serve(runtime, snapshot=False) as service:
        assert origin(asker(service)) != origin(asker(service))
        assert FALLBACK not in service.log()


@pytest.mark.slow
def test_an_image_of_the_first_release_still_runs(runtime):
    image = runtime.folder / "old.img"
    flags = ["--output", image, "--python", runtime.folder / "venv", "--kernel", runtimes.guest_kernel()]
    subprocess.run([first_release.build() / "lockgate", "image", "build", *flags], check=True)
    with serve(runtime, image=image) as service:
        assert snapshots.stdout_of(asker(service), "print(6 * 7)") == "42\n"
        assert "run `lockgate image build` again" in service.log()
