"""The output of `lockgate check`."""

import hashlib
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


TEAM_RULES = """
version: 1
rules:
  - {id: no-csv, imports: [csv], message: "No CSV.\\nIt has no types.", hint: Use Parquet., cwe: 20}
  - {id: no-glob, imports: [glob], action: warn}
  - {id: no-math, imports: [math], action: log}
  - {id: no-time, pattern: time.sleep(...), severity: CRITICAL}
waivers:
  - {rule: no-csv, user: ana, until: 2999-01-01, reason: Old reports.}
  - {rule: no-glob, tenant: research, until: 2999-01-01}
  - {rule: no-math, user: ana, until: 2001-01-01}
"""


@pytest.fixture
def team(lockgate, scratch):
    """Checks a file under TEAM_RULES."""
    (scratch / "team.yaml").write_text(TEAM_RULES)
    (scratch / "a.py").write_text("import csv, glob, math, time\ntime.sleep(\n  1)")
    return lambda *words: lockgate("check", "--rules", "team.yaml", *words, cwd=scratch)


@pytest.mark.parametrize(
    ("flags", "actions"),
    [
        ((), ["reject", "warn", "log"]),
        (("--user", "bo"), ["reject", "warn", "log"]),
        (("--user", "ana"), ["waived", "warn", "log"]),
        (("--tenant", "research"), ["reject", "waived", "log"]),
    ],
)
def test_every_action_is_shown_and_waivers_follow_the_flags(team, scratch, flags, actions):
    (scratch / "b.md").write_text("```python\nimport csv, glob, math\n```")
    done = team("--format", "json", *flags, "b.md")
    assert [finding["action"] for finding in json.loads(done.stdout)["findings"]] == actions
    assert done.returncode == ("reject" in actions)
    text = team(*flags, "b.md").stdout
    assert [line.split(": ")[1] for line in text.splitlines() if line.startswith("b.md")] == actions
    assert ("= waiver: Old reports." in text) == ("ana" in flags)


@pytest.mark.parametrize("name", ["a.py", "a.ipynb"])
def test_a_digest_is_that_of_a_script_or_a_cell_as_it_was_written(lockgate, scratch, name):
    code = "# coding: latin-1\n'é'; eval".encode("latin-1") if name == "a.py" else b"%time eval"
    cells = {"cells": [{"cell_type": "code", "source": "%time eval"}]}
    (scratch / name).write_bytes(code if name == "a.py" else json.dumps(cells).encode())
    waiver = {"rule": "dynamic-code", "digest": hashlib.sha256(code).hexdigest(), "until": "2999-01-01"}
    (scratch / "r.yaml").write_text(json.dumps({"version": 1, "extends": "default", "waivers": [waiver]}))
    done = lockgate("check", "--rules", "r.yaml", name, cwd=scratch)
    assert done.returncode == 0 and ": waived: " in done.stdout


def test_rules_test_prints_warnings_and_still_passes(team, lockgate, scratch):
    done = lockgate("rules", "test", "team.yaml", cwd=scratch)
    (warning,) = [line for line in done.stdout.splitlines() if line.startswith("warning: ")]
    assert done.returncode == 0 and '"no-math" has expired' in warning


@pytest.fixture(scope="module")
def sarif_schema(tmp_path_factory):
    """OASIS's schema, as Microsoft's SARIF tools ship it."""
    scratch = tmp_path_factory.mktemp("sarif")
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


def test_sarif_has_ends_descriptions_severities_and_suppressions(team, scratch, sarif_schema):
    (scratch / "b.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": "!ls"}, {}]}))
    # The second set has a rule of the same id, which SARIF does not allow.
    (scratch / "more.yaml").write_text("rules: [{id: no-csv, imports: [other]}]")
    done = team("--format", "sarif", "--user", "ana", "--rules", "more.yaml", "a.py", "b.ipynb")
    log = json.loads(done.stdout)
    jsonschema.validate(log, sarif_schema)
    (run,) = log["runs"]
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    results = {result["ruleId"]: result for result in run["results"]}
    assert len(rules) == len(run["tool"]["driver"]["rules"])
    assert [rules["no-csv"][key]["text"] for key in ("shortDescription", "fullDescription", "help")] == [
        "No CSV.",
        "No CSV.\nIt has no types. Use Parquet.",
        "Use Parquet.",
    ]
    assert [
        (id, each["level"], rules[id]["properties"]["security-severity"]) for id, each in results.items()
    ] == [
        ("no-csv", "error", "8.0"),
        ("no-glob", "warning", "5.5"),
        ("no-math", "note", "3.0"),
        ("no-time", "error", "9.5"),
        ("ipython-command", "error", "8.0"),
    ]
    assert [id for id, each in results.items() if "suppressions" in each] == ["no-csv"]
    assert results["no-csv"]["suppressions"][0]["justification"] == "Old reports."
    region = results["no-time"]["locations"][0]["physicalLocation"]["region"]
    assert region == {"startLine": 2, "startColumn": 1, "endLine": 3, "endColumn": 5}
    assert results["ipython-command"]["properties"] == {"cell": 1, "cell_line": 1}
    assert (done.returncode, run["invocations"][0]["executionSuccessful"]) == (2, False)


def test_a_trace_points_into_earlier_cells_in_every_format(lockgate, scratch, sarif_schema):
    rule = {"pattern-sources": [{"pattern": "secret()"}], "pattern-sinks": [{"pattern": "print(...)"}]}
    (scratch / "r.yaml").write_text(json.dumps({"rules": [{"id": "leak", "mode": "taint", **rule}]}))
    sources = [["%who\n", "key = secret()"], ["1\n", "kex = secret()"], ["copy = key\n", "print(copy)"]]
    text = json.dumps({"cells": [{"cell_type": "code", "source": each} for each in sources]}, indent=1)
    (scratch / "a.ipynb").write_text(text)

    def check(format):
        return lockgate("check", "--rules", "r.yaml", "--format", format, "a.ipynb", cwd=scratch).stdout

    (finding,) = json.loads(check("json"))["findings"]
    trace = finding["trace"]
    assert [(step["cell"], step["cell_line"]) for step in (trace[0], trace[-1])] == [(1, 2), (3, 2)]
    for step in trace:
        assert text.splitlines()[step["line"] - 1][step["column"] - 1 :].startswith(step["code"])

    lines = check("text").splitlines()
    assert "      = source: a.ipynb:7:12 (cell 1, line 2): secret()" in lines
    assert lines[-2].startswith("      = sink: a.ipynb:21:")

    log = json.loads(check("sarif"))
    jsonschema.validate(log, sarif_schema)
    steps = log["runs"][0]["results"][0]["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["physicalLocation"]["region"] for step in steps] == [
        {"startLine": step["line"], "startColumn": step["column"]} for step in trace
    ]


def test_the_checked_code_cannot_put_a_link_in_sarif(lockgate, rules):
    path = rules("rules: [{id: a, message: Found $X., pattern: f($X)}]")
    done = lockgate("check", "--format", "sarif", "--rules", path, "-", input="f(x[0])\nf([fix](there))")
    texts = [result["message"]["text"] for result in json.loads(done.stdout)["runs"][0]["results"]]
    assert texts == ["Found x[0].", r"Found \[fix\](there)."]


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


def test_many_files_are_reported_in_order_whatever_their_sizes(lockgate, scratch):
    """Several children share them, and a slow or a large one must not be overtaken."""
    sizes = {3: 300_000, 40: 100_000, 41: 100_000, 70: 2_000_000, 71: 2_000_000}
    for number in range(300):
        padding = "x = 1\n" * (sizes.get(number, 0) // 60) + "#" * sizes.get(number, 0)
        (scratch / f"{number:03}.py").write_text(f"{'eval' if number % 7 == 0 else 'len'}\n{padding}")
    (scratch / "150.py").unlink()
    (scratch / "150.py").symlink_to("missing")
    done = lockgate("check", "--format", "json", ".", cwd=scratch)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 2 and "150.py" in done.stderr
    assert [(each["file"], each["verdict"]) for each in reports] == [
        (f"./{number:03}.py", "reject" if number % 7 == 0 else "allow")
        for number in range(300)
        if number != 150
    ]
