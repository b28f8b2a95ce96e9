"""On a Debian with nothing else installed: the README's commands, the package, systemd and cgroup v2."""

import re
import shutil
import subprocess

import pytest
from harness import BINARY, ROOT, SUPPORT, scratch_folder
from new_machine import Machine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bare():
    folder = scratch_folder()
    yield Machine.bootstrap(folder / "bare")
    shutil.rmtree(folder)


@pytest.fixture
def machine(bare, scratch):
    return bare.copy(scratch / "root")


def test_the_package_runs_as_a_systemd_service_on_cgroup_v2(machine):
    subprocess.run(["cpack", "-B", machine.root / "tmp"], cwd=BINARY.parent, check=True)
    machine.run(
        "apt-get update; apt-get install -y --no-install-recommends /tmp/lockgate_*.deb systemd-sysv dbus"
    )
    assert machine.run("lockgate run -c 'print(6 * 7)'") == "42\n"
    console = machine.boot(SUPPORT / "in_the_guest.sh")
    print(console)
    assert "all checks have run" in console
    assert "FAILED" not in console
    machine.run("apt-get purge -y lockgate; test ! -e /usr/lib/lockgate; test ! -e /etc/lockgate")


def test_the_readmes_two_commands_work_in_a_clone(machine):
    subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), machine.root / "src"], check=True)
    first, second = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    assert machine.run(f"cd /src; {first}") == "42\n"
    print(machine.run(f"cd /src; {second}")[-3000:])
