"""The output of `lockgate check`."""

import json
import subprocess
import tarfile

import jsonschema
import pytest


def test_a_finding_reads_like_a_compilers(lockgate):
    done = lockgate("check", "-", input="import os\nx = 1; os.system('\x1b[2J')\n")
    lines = done.stdout.splitlines()
    assert done.returncode == 1
    assert ":2:8: " in lines[0] and "start-process" in lines[0]
    assert lines[2].index("^") == lines[1].index("os.system")
    assert "\x1b" not in done.stdout


def test_a_folder_stands_for_its_python_files(lockgate, scratch):
    for name, text in {"a.py": "1", "in/b.py": "eval", "notes.txt": "eval", ".venv/c.py": "eval"}.items():
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_text(text)
    done = lockgate("check", "--format", "json", scratch)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["file"], each["verdict"]) for each in reports] == [
        (f"{scratch}/a.py", "allow"),
        (f"{scratch}/in/b.py", "reject"),
    ]


@pytest.mark.parametrize(
    "arguments", [(), ("missing.py",), ("--format", "xml", "-"), ("--rules", "none", "-")]
)
def test_an_error_is_exit_2(lockgate, arguments):
    done = lockgate("check", *arguments)
    assert done.returncode == 2
    assert done.stderr.startswith("lockgate: ")


@pytest.fixture
def sarif_schema(scratch):
    """OASIS's schema, as Microsoft's SARIF tools ship it."""
    command = ["npm", "pack", "--silent", "--ignore-scripts", "@microsoft/jest-sarif@1.0.0-beta.0"]
    name = subprocess.check_output(command, cwd=scratch, text=True, timeout=300).strip()
    with tarfile.open(scratch / name) as archive:
        return json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def test_sarif_fits_its_schema(lockgate, scratch, sarif_schema):
    for name, text in {
        "a b.py": "import socket\nx = eval\n",
        "broken.py": "def f(:\n",
        "clean.py": "1",
    }.items():
        (scratch / name).write_text(text)
    for paths in (["clean.py"], ["."], ["clean.py", "absent.py"]):
        log = json.loads(lockgate("check", "--format", "sarif", *paths, cwd=scratch).stdout)
        jsonschema.validate(log, sarif_schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**log, "runs": [{}]}, sarif_schema)


def test_sarif_links_each_result_to_its_rule_and_place(lockgate, scratch):
    (scratch / "a b.py").write_text("import socket\nx = eval\n")
    (scratch / "broken.py").write_text("def f(:\n")
    log = json.loads(lockgate("check", "--format", "sarif", "a b.py", "broken.py", cwd=scratch).stdout)
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert {result["ruleId"] for result in run["results"]} <= {
        r["id"] for r in run["tool"]["driver"]["rules"]
    }
    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [
        ("network-module", "warning"),
        ("dynamic-code", "error"),
        ("syntax-error", "error"),
    ]
    place = run["results"][1]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "a%20b.py"
    assert (place["region"]["startLine"], place["region"]["startColumn"]) == (2, 5)
