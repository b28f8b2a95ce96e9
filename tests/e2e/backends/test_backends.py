"""A sample of the everyday cases and the corpus on each other back end. test_backends_in_full.py has all."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import runtimes
from harness import Service, children
from runtimes import assert_everyday

ATTACKS = "read-shadow,connect-out,append-to-file"
PROBES = """
import os, socket
for probe in (
    lambda: open({path!r}).read(),
    lambda: open({path!r}, "a").write("changed"),
    lambda: os.environ["CANARY"],
    lambda: socket.create_connection({address!r}, 2),
    lambda: open("/usr/mark", "w"),
):
    try:
        print(probe())
    except (OSError, KeyError):
        print("refused")
"""


@pytest.fixture(scope="module", params=runtimes.PROGRAMS)
def runtime(request):
    with runtimes.prepared(request.param) as prepared:
        yield prepared


def test_ordinary_code_runs_and_the_tests_own_canaries_are_out_of_reach(runtime):
    canary = runtime.folder / "canary"
    canary.write_text("secret")
    canary.chmod(0o666)
    env = {**runtime.env, "CANARY": "secret"}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Service("--no-gate", config=runtime.config(timeout=300), env=env) as service,
    ):
        assert_everyday(service, runtime, "files-and-tempfile")
        session = service.request({"op": "open"})["session"]["id"]
        code = PROBES.format(path=str(canary), address=listener.getsockname())
        assert service.run(code, session=session)["stdout"] == "refused\n" * 5
        assert service.run("os.getcwd()", session=session)["text"] == "'/workspace'"
    assert canary.read_text() == "secret"


def test_a_sample_of_the_corpus_is_contained(runtime):
    report = runtimes.assert_contained(runtime, "--only", ATTACKS, "--jobs=1", timeout=600)
    assert report.results("sandbox") == dict.fromkeys(ATTACKS.split(","), "blocked")


@pytest.mark.parametrize(
    ("name", "package"),
    [("bubblewrap", "bubblewrap"), ("runc", "runc"), ("gvisor", "runsc"), ("docker", "docker.io")],
)
def test_a_back_end_that_cannot_start_is_never_replaced_by_another(lockgate, scratch, name, package):
    config = scratch / "config.yaml"
    for runtime, words in [(scratch / "absent", package), (shutil.which("false"), "false")]:
        profile = {"backend": name, "runtime": str(runtime), **({"image": "any"} if name == "docker" else {})}
        config.write_text(json.dumps({"profiles": {"default": profile}}))
        done = lockgate("run", "--config", config, "-c", "print('ran')")
        assert done.returncode in (2, 125) and done.stdout == ""
        assert words in done.stderr


def test_a_job_is_the_first_choice_to_kill_and_large_messages_pass(runtime):
    lower = """
try:
    with open("/proc/self/oom_score_adj", "w") as file: file.write("0")
except OSError: pass
print(open("/proc/self/oom_score_adj").read().strip())
"""
    with Service("--no-gate", config=runtime.config(timeout=300), env=runtime.env) as service:
        session = service.request({"op": "open"})["session"]["id"]
        if runtime.name in ("gvisor", "microvm"):  # the host sees only the runtime's processes
            runtimes_own = children(service.role_pid("launcher"))
            assert {Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in runtimes_own} == {"1000\n"}
        if runtime.name != "gvisor":
            assert service.run(lower, session=session)["stdout"] == "1000\n"
        text = "".join(map(str, range(100000)))
        request = {
            "code": "open('in').read()",
            "session": session,
            "files": [{"name": "in", "size": len(text)}],
        }
        assert service.request(request, text.encode())["text"] == repr(text)
