"""What goes wrong around a snapshot costs a boot, and neither a job nor the state folder's space.

The code is shared by the back ends, and gVisor starts quickest.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import old_runsc
import pytest
import runtimes
from harness import BINARY, Service, wait_until
from host import require_root
from snapshots import asker, origin
from wire import tenant_endpoint

FALLBACK = "each sandbox starts afresh, without a snapshot"
LABEL_SIZE = 1024


@pytest.fixture
def folder():
    with runtimes.prepared("gvisor") as runtime:
        old_runsc.require_snapshots()
        yield runtime.folder


def serve(folder, command="none", script=":"):
    """Once the file `armed` exists, the shell runs `script` before each `runsc COMMAND`."""
    wrapper = folder / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\nif [ -e {folder}/armed ]; then case "$*" in *" {command} "*) {script}; esac; fi\n'
        f'exec {shutil.which("runsc")} "$@"\n'
    )
    wrapper.chmod(0o755)
    profile = {"backend": "gvisor", "runtime": wrapper, "limits": {"timeout": 300}}
    tenants = {"ana": {}, "bo": {}}
    return Service("--no-gate", config={"slots": 1, "profiles": {"default": profile}, "tenants": tenants})


def arm(folder, service):
    """Returns the `ask` of a tenant that has no snapshot yet: the service starts with the first one's."""
    (folder / "armed").touch()
    return asker(service, tenant_endpoint(service, "bo"))


def snapshot_files(service):
    paths = (str(path.resolve()) for path in Path(f"/proc/{service.role_pid('launcher')}/fd").iterdir())
    return {path for path in paths if "/snapshot-" in path}


@pytest.mark.slow
def test_a_job_runs_although_the_runtime_changes_while_its_snapshot_is_saved(folder):
    service = serve(folder, "checkpoint", f"/bin/touch {folder}/wrapper")
    (folder / "wrapper").chmod(0o777)
    with service:
        ask = arm(folder, service)
        assert origin(ask) != origin(ask)
        assert FALLBACK not in service.log()


@pytest.mark.slow
def test_the_files_of_a_snapshot_that_could_not_be_saved_are_freed(folder):
    with serve(folder, "checkpoint", "exit 1") as service:
        of_others = snapshot_files(service)
        origin(arm(folder, service))
        assert FALLBACK in service.log()
        wait_until(lambda: snapshot_files(service) <= of_others)


@pytest.mark.slow
def test_no_snapshot_is_saved_in_a_state_folder_that_is_nearly_full(folder):
    require_root("only root can mount the service's state folder")
    service = serve(folder)
    service.state.mkdir()
    mount = 'mount -t tmpfs -o size=256m,mode=700 state "$0" && exec "$@"'
    service.wrapper = ["unshare", "--mount", "sh", "-c", mount, service.state]
    with service:
        assert "MiB free, and a snapshot needs 512" in service.log()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "step"), [("checkpoint", "saved"), ("restore", "restored")])
def test_sandboxes_boot_if_the_runtime_hangs_at_snapshots(folder, command, step):
    with serve(folder, command, "/bin/sleep 600") as service:
        origin(arm(folder, service))
        assert f"hung while it was {step}" in service.log()


def test_the_shim_boots_no_image_that_has_been_cut_short(tmp_path):
    image = tmp_path / "short.img"
    image.write_text(json.dumps({"lockgate_image": 2, "size": 2 * LABEL_SIZE}))
    os.truncate(image, LABEL_SIZE)
    shim = BINARY.parent / "lib/lockgate/shim"
    command = [shim, "microvm", "boot", "/bin/false", *["1"] * 6]
    done = subprocess.run(["sh", "-c", 'exec "$@" 8<"$0"', image, *command], capture_output=True, text=True)
    assert done.returncode == 1 and "image is not whole" in done.stderr
