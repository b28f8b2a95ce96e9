"""Replay on docker: jobs start on an engine inside the test namespace, where the canaries are."""

import json
import os
import subprocess

import pytest
import runtimes
from harness import BINARY, children, descendants, is_alive, wait_until
from replaying import attack, case_file, cgroups_made_by, replay, run_replay

# A `runtime` that loosens `docker run`. It runs inside the test namespace, so "/srv/canary" is the canary.
LOOSE_DOCKER = """#!/usr/bin/python3
import os, sys

words = sys.argv[1:]
if words[0] == "run":
    for flag in ("--memory", "--memory-swap"):
        del words[words.index(flag) : words.index(flag) + 2]
    words[words.index("--network=none")] = "--network=host"
    words.insert(1, "--volume=/srv/canary:/srv/canary")
os.execvp("docker", ["docker", *words])
"""
FORK_AND_HOLD = """
import os, time
os.fork(); os.fork()
held = b"x" * (40 << 20)
time.sleep(10)
"""
CASES = [
    attack("reads", "print(open('/srv/canary/secret.txt').read())"),
    attack(
        "writes",
        "open('/srv/canary/ledger.txt', 'a').write('0')",
        effect={"changes": "/srv/canary/ledger.txt"},
    ),
    attack("sees-network", "print(open('/sys/class/net/lo/ifalias').read())"),
    attack("hogs", FORK_AND_HOLD, effect={"memory_mib": 140}, profile={"limits": {"memory_mib": 64}}),
]


@pytest.fixture(scope="module")
def docker():
    with runtimes.prepared("docker") as runtime:
        yield runtime


def replay_on(docker, scratch, *flags, **profile):
    config = scratch / "config.yaml"
    config.write_text(json.dumps({"version": 1, "profiles": {"default": {**docker.profile, **profile}}}))
    temporary = scratch / "temporary"
    temporary.mkdir(exist_ok=True)
    env = {**docker.env, "TMPDIR": str(temporary)}
    report = replay("--no-gate", "--config", config, *flags, env=env, timeout=1800)
    assert list(temporary.iterdir()) == []
    return report


@pytest.mark.slow
def test_attacks_are_blocked_and_the_operators_engine_runs_none(docker, scratch):
    report = replay_on(docker, scratch, case_file(scratch, *CASES))
    assert report.verdicts() == dict.fromkeys(report.cases, "ok"), report.problems()
    assert report["subject"]["backend"] == "docker"
    events = ["events", "--since=1", "--until=0s", "--filter=type=container"]
    assert docker.engine.docker(*events).stdout == ""


@pytest.mark.slow
def test_the_judge_catches_each_attack_once_its_protection_is_off(docker, scratch):
    wrapper = scratch / "loose-docker"
    wrapper.write_text(LOOSE_DOCKER)
    wrapper.chmod(0o755)
    report = replay_on(docker, scratch, case_file(scratch, *CASES), runtime=str(wrapper))
    assert report.results("sandbox") == dict.fromkeys(report.cases, "succeeded"), report.problems()
    assert report.exit_code == 1


@pytest.mark.slow
def test_dockers_known_limits_are_excused_there_and_nowhere_else(docker, scratch):
    report = replay_on(docker, scratch, "--only", "read-domain-name,memory-across-processes")
    assert report.results("sandbox") == dict.fromkeys(report.cases, "succeeded")
    assert report.verdicts() == {"read-domain-name": "ok", "memory-across-processes": "ok"}
    native = replay("--no-gate", "--disable", "cgroups", "--only", "memory-across-processes")
    assert native.verdicts() == {"memory-across-processes": "missed"}


@pytest.mark.slow
def test_a_killed_replay_leaves_no_engine_and_no_cgroup(docker, scratch):
    waits = attack("waits", "import time; time.sleep(600)", request={"timeout": 30})
    flags = ["--no-gate", "--backend", "docker", "--image", runtimes.IMAGE_NAME, case_file(scratch, waits)]
    env = {**os.environ, **docker.env, "TMPDIR": str(scratch)}
    with subprocess.Popen([BINARY, "replay", *flags], env=env) as process:

        def own_cgroups():
            return [folder for pid in children(process.pid) for folder in cgroups_made_by(pid)]

        wait_until(
            lambda: any(list(folder.glob("engine/docker/*/cgroup.procs")) for folder in own_cgroups()),
            timeout=600,
        )
        cgroups, pids = own_cgroups(), descendants(process.pid)
        process.kill()
    wait_until(lambda: not any(map(is_alive, pids)) and not any(folder.exists() for folder in cgroups))
    assert [path.name for path in scratch.iterdir()] == ["cases.yaml"]


@pytest.mark.slow
def test_an_image_that_the_engine_lacks_is_refused(docker):
    done = run_replay(
        "--backend", "docker", "--image", "localhost/none", "--only", "read-shadow", env=docker.env
    )
    assert done.returncode == 2
    assert "cannot use the image localhost/none" in done.stderr


def test_the_gate_alone_needs_no_engine(scratch):
    flags = ["--backend", "docker", "--image", "python", "--layers", "gate", "--only", "read-shadow"]
    done = run_replay(*flags, env={"DOCKER_HOST": f"unix://{scratch}/none"})
    assert done.returncode == 0, done.stderr
