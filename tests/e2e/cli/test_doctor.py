"""`lockgate doctor` tells each protection that holds from each that does not."""

import json
import subprocess

import pytest
from harness import BINARY


def examine(lockgate, scratch, profile):
    config = scratch / "config.yaml"
    config.write_text(json.dumps({"profiles": {"default": profile}}))
    done = lockgate("doctor", "--json", "--config", config, env={"TMPDIR": str(scratch)})
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    assert [path.name for path in scratch.iterdir()] == ["config.yaml"]
    return report


def off(report):
    return {protection["name"] for protection in report["protections"] if not protection["on"]}


@pytest.fixture(scope="module")
def lacking(ungated):
    """What this host cannot give, by doctor's names."""
    names = {"cgroups": "memory processes cpu", "cgroup-memory": "memory", "cgroup-pids": "processes"}
    missing = ungated.run("")["sandbox"]["missing"]
    return {word for name in missing for word in names.get(name, name.removeprefix("cgroup-")).split()}


def test_what_the_host_gives_is_on(lockgate, scratch, lacking):
    report = examine(lockgate, scratch, {})
    assert len(report["protections"]) == 13
    assert off(report) == lacking
    assert report["backends"][0] == {"name": "native", "usable": True, "reason": None}
    text = lockgate("doctor").stdout
    assert ("Every protection is on." in text) == (not lacking)
    assert "on   seccomp" in text


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        ("seccomp", {"seccomp"}),
        ("landlock", {"landlock"}),
        ("network", {"network"}),
        ("cgroups", {"memory", "processes", "cpu"}),
    ],
)
def test_a_layer_that_is_off_is_named_with_its_fix(lockgate, scratch, lacking, layer, names):
    report = examine(lockgate, scratch, {"disable": [layer]})
    assert off(report) == names | lacking
    assert "`disable`" in report["advice"]["disabled"]


def test_a_host_without_user_namespaces_runs_nothing_and_is_told_why():
    # The limit belongs to the new user namespace, not to the host.
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor'
    command = ["unshare", "--user", "--map-root-user", "sh", "-c", script, BINARY]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "No job can run" in done.stdout
    assert "native      not usable" in done.stdout
    assert "sysctl user.max_user_namespaces" in done.stdout or "container's defaults" in done.stdout


def test_an_unknown_profile_is_a_usage_error(lockgate):
    done = lockgate("doctor", "--profile", "defualt")
    assert (done.returncode, done.stdout) == (2, "")
    assert 'did you mean "default"' in done.stderr
