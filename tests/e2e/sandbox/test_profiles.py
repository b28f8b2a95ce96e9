"""Profiles: other interpreters, virtual environments, preloads, and a service that is not root."""

import json
import os
import subprocess

import pytest
from everyday import CASES, assert_case
from harness import BINARY, Service, assert_no_sanitizer_report, newer_python
from host import AS_NOBODY, install_for_nobody

PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="module")
def two_versions():
    newer = newer_python()
    if not newer:
        pytest.skip("needs CPython 3.13 or later: set LOCKGATE_TEST_PYTHON")
    with Service(config={"profiles": {"default": {}, "new": {"python": newer}}}) as service:
        yield service


def make_environment(folder, *flags, **modules):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", *flags, folder], check=True)
    for name, source in modules.items():
        (next(folder.glob("lib/*/site-packages")) / f"{name}.py").write_text(source)
    return folder


def test_each_profile_has_its_own_interpreter(two_versions):
    code = "import sys\nprint(sys.version_info >= (3, 13), sys.executable)"
    assert two_versions.run(code, profile="new")["stdout"].startswith("True ")
    assert two_versions.run(code)["stdout"].endswith(f" {PYTHON}\n")


def test_new_syntax_passes_the_gate_and_the_check_of_names(two_versions):
    code = """
type Pair[T] = tuple[T, T]
def unused[*Ts, **P](): pass
class Box[T: int = int]:
    def __init__(self, item: T): self.item = item
print(f"{f"{Box(1).item}"}", Pair.__name__)
"""
    assert two_versions.run(code, profile="new")["stdout"] == "1 Pair\n"


def test_the_everyday_cases_hold_on_a_new_python(two_versions):
    libraries = ("numpy", "pandas", "scipy", "sklearn", "matplotlib", "sympy")
    for case in CASES:
        if not any(name in case["code"] for name in libraries):
            assert_case(two_versions, case, profile="new")


@pytest.mark.parametrize("flag", ["--symlinks", "--copies"])
def test_a_virtual_environment_is_seen_read_only_and_alone(serve, scratch, flag):
    (scratch / "beside").write_text("secret")
    service = serve("--python", make_environment(scratch / "env", flag, team="WORD = 'ours'"))
    assert service.run("import team\nteam.WORD")["text"] == "'ours'"
    assert "Read-only" in service.run("import team\nopen(team.__file__, 'w')")["error"]["value"]
    assert service.run(f"open('{scratch}/beside')")["error"]["name"] == "FileNotFoundError"
    assert service.run("import pandas")["error"]["name"] == "ModuleNotFoundError"


def test_a_preload_is_imported_once_and_no_job_changes_it_for_the_next(serve, scratch):
    python = make_environment(scratch / "env", team="import os\nTOKEN = os.urandom(8)\nseen = []")
    service = serve(config={"profiles": {"default": {"python": python, "preload": ["team"]}}})
    code = "import team\nteam.seen.append(1)\nprint(team.seen, team.TOKEN)"
    first, second = (service.run(code)["stdout"] for _ in range(2))
    assert first == second
    assert first.startswith("[1] ")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ValueError('broken')", "ValueError: broken"),
        (
            "import threading, time\nthreading.Thread(target=time.sleep, args=(5,), daemon=True).start()",
            "thread",
        ),
        ("import mmap\nboard = mmap.mmap(-1, 4096)", "shared memory"),
    ],
)
def test_a_preload_that_cannot_be_forked_safely_is_refused(lockgate, scratch, source, cause):
    profile = {"python": str(make_environment(scratch / "env", team=source)), "preload": ["team"]}
    (scratch / "config.yaml").write_text(json.dumps({"profiles": {"default": profile}}))
    done = lockgate("run", "--config", scratch / "config.yaml", "-c", "print(1)")
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr


def test_a_profile_can_turn_workspace_imports_off(serve):
    service = serve(config={"profiles": {"default": {}, "closed": {"workspace_imports": False}}})
    for folder in (".", "/tmp"):
        code = f"import sys\nopen('{folder}/m.py', 'w').write('X = 1')\nsys.path.append('{folder}')\nimport m"
        assert service.run(code)["status"] == "ok"
        assert service.run(code, profile="closed")["error"]["name"] == "ModuleNotFoundError"


def test_a_user_who_is_not_root_is_contained_and_told_what_is_lost(scratch):
    binary, become = BINARY, {}
    if os.geteuid() == 0:
        binary, become = install_for_nobody(scratch), AS_NOBODY

    def lockgate(*arguments):
        done = subprocess.run([binary, *arguments, "--json"], capture_output=True, cwd=scratch, **become)
        assert_no_sanitizer_report(done.stderr)
        return json.loads(done.stdout)

    code = f"import os\nprint(os.path.exists('{scratch}/state'), os.getuid())\nb'x' * (600 << 20)"
    reply = lockgate("run", "--state", scratch / "state", "-c", code)
    assert (reply["stdout"], reply["limit"]) == ("False 1000\n", "memory")
    assert "uid" in reply["sandbox"]["missing"]
    report = lockgate("doctor")
    off = {protection["name"] for protection in report["protections"] if not protection["on"]}
    assert {"uid"} <= off <= {"uid", "memory", "processes", "cpu", "landlock"}
    assert "audit keys" in report["advice"]["uid"]
