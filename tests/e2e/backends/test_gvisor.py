"""What only gVisor has: its flags, its checkpoints, and a release that is too old for either."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import old_runsc
import pytest
import runtimes
import snapshots
from harness import Service, descendants, wait_until
from host import AS_NOBODY, NOBODY, install_for_nobody, require_root
from snapshots import asker, origin, stdout_of
from workspace_session import WorkspaceSession

FALLBACK = "each sandbox starts afresh, without a snapshot"
TIGHT = {"memory_mib": 128, "processes": 8, "disk_mib": 16}
FORK_UNTIL_REFUSED = """
import os, time
try:
    for count in range(1, 20):
        os.fork() or time.sleep(300)
except OSError:
    print(count)
"""


@pytest.fixture
def folder():
    """One that a sandbox's user can reach."""
    with runtimes.prepared("gvisor") as runtime:
        yield runtime.folder


@pytest.fixture
def current(folder):
    old_runsc.require_snapshots()


def serve(limits=None, options=None, **settings):
    profile = {"backend": "gvisor", "limits": {"timeout": 300, **(limits or {})}, **settings}
    return Service("--no-gate", config={"slots": 1, "profiles": {"default": profile}}, **(options or {}))


def wrap(folder, script, runsc=None):
    wrapper = folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {runsc or shutil.which("runsc")} "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


def record_calls(calls, runsc=None):
    calls.touch()
    calls.chmod(0o666)
    return wrap(calls.parent, f'echo "$*" >> {calls}', runsc)


def assert_only_booted(calls):
    starts = set(calls.read_text().splitlines()) - {"--version"}
    assert starts and all("--rootless run" in line for line in starts)


def replace(path, source):
    """As a package manager does."""
    os.replace(shutil.copy(source, f"{path}.new"), path)


def files_of(pid):
    names = []
    with contextlib.suppress(OSError):  # it has ended
        for path in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                names.append(os.readlink(path))
    return " ".join(names)


def assert_on_systrap_without_directfs(service):
    session = service.request({"op": "open"})["session"]["id"]
    mounts = stdout_of(service.request, "print(open('/proc/mounts').read())", session=session)
    assert " / 9p ro," in mounts and "directfs" not in mounts
    assert any("systrap-memory" in files_of(pid) for pid in descendants(service.role_pid("launcher")))


def test_ten_copies_are_fresh_and_let_go_of_their_snapshot(current):
    with serve() as service:
        snapshots.assert_copies_are_fresh(asker(service))
        assert_on_systrap_without_directfs(service)
        launcher = service.role_pid("launcher")
        assert "/snapshot-" in files_of(launcher)
        wait_until(lambda: not any("/snapshot-" in files_of(pid) for pid in descendants(launcher)))
        assert FALLBACK not in service.log()


def test_an_old_runsc_boots_each_sandbox_and_is_never_asked_to_save(folder):
    calls = folder / "calls"
    with serve(runtime=record_calls(calls, old_runsc.copy_to(folder / "runsc"))) as service:
        assert origin(service.request) != origin(service.request)
        assert FALLBACK not in service.log()
    assert_only_booted(calls)


@pytest.mark.slow
def test_a_workspace_works_on_an_old_runsc(folder):
    runsc = old_runsc.copy_to(folder / "runsc")
    with serve(runtime=runsc, workspace=True) as service, WorkspaceSession(service) as workspace:
        assert workspace.output("echo 12 > file; ls; stat -c %s file") == "file\n3\n"


@pytest.mark.slow
def test_an_old_runsc_that_is_upgraded_under_the_service_does_not_get_weaker_defaults(current, folder):
    runsc = old_runsc.copy_to(folder / "runsc")
    with serve(runtime=runsc) as service:
        origin(service.request)
        changed_at = int(os.stat(runsc).st_ctime)
        wait_until(lambda: replace(runsc, shutil.which("runsc")) or int(os.stat(runsc).st_ctime) > changed_at)
        assert_on_systrap_without_directfs(service)


@pytest.mark.slow
def test_a_profile_can_do_without_snapshots(current):
    with serve(snapshot=False) as service:
        assert origin(service.request) != origin(service.request)
        assert_on_systrap_without_directfs(service)


@pytest.mark.slow
def test_ten_copies_of_a_workspace_are_fresh(current):
    with serve(workspace=True, preload=["numpy"]) as service:
        snapshots.assert_copies_are_fresh(asker(service))
        assert FALLBACK not in service.log()


@pytest.mark.slow
def test_a_service_that_is_not_root_has_snapshots_too(current, folder):
    require_root("only root can start the service as another user")
    service = serve(options={"binary": install_for_nobody(folder), "cwd": folder, **AS_NOBODY})
    os.chown(service.folder, NOBODY, NOBODY)
    with service:
        snapshots.assert_copies_are_fresh(asker(service))
        assert FALLBACK not in service.log()


@pytest.mark.slow
def test_a_copy_draws_a_chart(current):
    code = "import matplotlib.pyplot as plt\nplt.title('é')\nplt.savefig('chart.png')\nprint(hash('origin'))"
    with serve() as service:
        first, second = (asker(service)({"code": code}) for _ in range(2))
    assert (first["status"], first["stderr"], first["stdout"]) == ("ok", "", second["stdout"])
    assert "chart.png" in [file["name"] for file in second["files"]]


@pytest.mark.slow
def test_limits_hold_in_a_copy(current):
    with serve(TIGHT) as service:
        ask = asker(service)
        before = origin(ask)
        assert stdout_of(ask, "print(int(open('/proc/meminfo').read().split()[1]) >> 10)") == "128\n"
        assert stdout_of(ask, FORK_UNTIL_REFUSED) == "8\n"
        assert stdout_of(ask, "print(len([b'x' * 2**20 for _ in range(110)]))") == "110\n"
        assert service.run("held = [b'x' * 2**20 for _ in range(200)]")["limit"] == "memory"
        for path in ("large", "/tmp/large"):
            assert service.run(f"open({path!r}, 'wb').write(bytes(17 << 20))")["limit"] == "disk"
        assert "Read-only" in service.run("open('/mark', 'w')")["error"]["value"]
        assert origin(ask) == before


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["interpreter", "package", "runtime"])
def test_no_job_runs_on_a_snapshot_after_a_change(current, folder, changed):
    venv, runsc = folder / "venv", wrap(folder, "")
    subprocess.run([runtimes.PYTHON, "-m", "venv", "--copies", "--without-pip", venv], check=True)
    python = venv / "bin/python3"
    # Only in a workspace does gVisor run programs that are under /tmp.
    with serve(runtime=runsc, python=python, workspace=True) as service:
        ask = asker(service)
        before = origin(ask)
        assert origin(ask) == before
        if changed == "package":
            (next(venv.glob("lib/*/site-packages")) / "added.py").write_text("answer = 42")
            assert stdout_of(ask, "import added; print(added.answer)") == "42\n"
        else:
            path = python if changed == "interpreter" else runsc
            replace(path, path)
        assert before != origin(ask) == origin(ask)
        assert FALLBACK not in service.log()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["none run", "checkpoint", "restore"])
def test_sandboxes_boot_if_runsc_fails_at_snapshots_and_the_log_says_why(current, folder, command):
    wrapper = wrap(folder, f'case "$*" in *"{command} "*) echo "not in this build" >&2; exit 1; esac')
    with serve(runtime=wrapper) as service:
        assert origin(service.request) != origin(service.request)
        (warning,) = [line for line in service.log().splitlines() if FALLBACK in line]
        assert "not in this build" in warning


@pytest.mark.slow
def test_a_pipeline_for_one_command_saves_no_snapshot(current, folder, lockgate):
    calls, config = folder / "calls", folder / "config.yaml"
    profile = {"backend": "gvisor", "runtime": str(record_calls(calls))}
    config.write_text(json.dumps({"profiles": {"default": profile}}))
    assert lockgate("run", "--config", config, "-c", "print(6 * 7)").stdout == "42\n"
    assert_only_booted(calls)
