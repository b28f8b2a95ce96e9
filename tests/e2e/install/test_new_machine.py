"""On a Debian with nothing else installed: the README's commands, the package, systemd and cgroup v2."""

import re
import shutil
import subprocess

import first_release
import pytest
from harness import BINARY, ROOT, SUPPORT, scratch_folder
from new_machine import RELEASES, Machine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bare():
    folder = scratch_folder()
    yield Machine.bootstrap(folder / "bare")
    shutil.rmtree(folder)


@pytest.fixture
def machine(bare, scratch):
    return bare.copy(scratch / "root")


def install(machine, build):
    subprocess.run(["cpack", "-B", machine.root / "tmp"], cwd=build, check=True)
    machine.run(
        "apt-get update; apt-get install -y --no-install-recommends /tmp/lockgate_*.deb systemd-sysv dbus"
    )


def pass_the_guests_checks(machine):
    console = machine.boot(SUPPORT / "in_the_guest.sh")
    print(console)
    assert "all checks have run" in console
    assert "FAILED" not in console
    return console


def test_an_upgrade_from_the_first_release_keeps_its_log(machine):
    install(machine, first_release.build())
    subprocess.run(["cpack", "-B", machine.root / "root/upgrade"], cwd=BINARY.parent, check=True)
    assert "passed: upgrade_keeps_the_log" in pass_the_guests_checks(machine)


def test_the_package_runs_as_a_systemd_service_on_cgroup_v2(machine):
    install(machine, BINARY.parent)
    assert machine.run("lockgate run -c 'print(6 * 7)'") == "42\n"
    pass_the_guests_checks(machine)
    machine.run("apt-get purge -y lockgate; test ! -e /usr/lib/lockgate; test ! -e /etc/lockgate")


@pytest.mark.parametrize("version", RELEASES)
def test_the_readmes_two_commands_work_in_a_clone(version, scratch):
    machine = Machine.bootstrap(scratch / "root", RELEASES[version])
    assert machine.run(". /etc/os-release; echo $VERSION_ID") == f"{version}\n"
    answer, report = machine.follow_the_readme(ROOT)
    print(report[-3000:])
    assert answer == "42\n"
    assert re.search(r"^\d+ passed", report, re.MULTILINE)
