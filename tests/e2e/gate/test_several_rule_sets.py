"""A repeated --rules, and a list under `rules`: all the sets apply."""

import json

import pytest
from checking import check_texts, places_of
from replaying import replay


@pytest.fixture
def flags(scratch):
    for module in ("csv", "glob"):
        (scratch / f"{module}.yaml").write_text(
            f"version: 1\nrules: [{{id: no-{module}, imports: [{module}]}}]"
        )
    return ("--rules", scratch / "csv.yaml", "--rules", "default", "--rules", scratch / "glob.yaml")


CODE = "import csv\neval\nimport glob"
FIRED = ["no-csv", "dynamic-code", "no-glob"]


def fired(result):
    return [finding["rule"] for finding in result["findings"]]


def test_in_check(flags):
    assert fired(check_texts([CODE], *flags)[0]) == FIRED


def test_a_rule_that_two_sets_share_fires_once():
    (report,) = check_texts(["eval"], "--rules", "default", "--rules", "default")
    assert places_of(report) == [("dynamic-code", 1, 1)]


@pytest.mark.parametrize("words", [("rules", "explain", "-"), ("rules", "test")], ids=" ".join)
def test_in_the_rules_commands(lockgate, flags, words):
    done = lockgate(*words, *flags, input=CODE)
    assert done.returncode == 0
    assert all(rule in done.stdout for rule in FIRED)


def test_in_run(lockgate, flags):
    assert fired(json.loads(lockgate("run", "--json", *flags, "-c", CODE).stdout)) == FIRED


def test_in_a_service_and_its_status(serve, lockgate, flags):
    service = serve(*flags)
    assert fired(service.run(CODE)) == FIRED
    (line,) = [x for x in lockgate("status", "--state", service.state).stdout.splitlines() if "csv.yaml" in x]
    assert " + default (" in line and "glob.yaml (" in line


def test_in_a_config(serve, flags):
    service = serve(config={"tenants": {"local": {"rules": [str(path) for path in flags[1::2]]}}})
    assert fired(service.run(CODE)) == FIRED


def test_in_diff(serve, lockgate, flags):
    service = serve()
    for code in ("import csv", "import glob", "import math"):
        assert service.run(code)["status"] == "ok"
    done = lockgate("rules", "diff", *flags, "--state", service.state)
    assert "2 of 3 verdicts would change" in done.stdout + done.stderr


def test_in_replay(flags):
    programs = [{"id": name, "code": f"import {name}"} for name in ("csv", "glob", "math")]
    text = "".join(json.dumps(program) + "\n" for program in programs)
    results = replay("/dev/stdin", "--layers", "gate", *flags, input=text).results("gate")
    assert {name for name, result in results.items() if result == "rejected"} == {"csv", "glob"}


@pytest.mark.parametrize("words", [("check", "-"), ("serve", "--check"), ("run", "-c", "1")], ids=" ".join)
@pytest.mark.parametrize("bad", ["", "missing.yaml"])
def test_a_set_that_cannot_be_read_is_an_error_in_any_place(lockgate, words, bad):
    for first, second in [(bad, "default"), ("default", bad)]:
        assert lockgate(*words, "--rules", first, "--rules", second, input="1").returncode == 2


def test_a_repeated_flag_of_one_value_keeps_the_last_and_says_so(lockgate):
    done = lockgate("check", "--format", "text", "--format", "json", "-", input="1")
    assert json.loads(done.stdout)["verdict"] == "allow"
    assert done.stderr == "lockgate: warning: --format takes one value, so only the last is used\n"
    assert lockgate("check", "--format", "json", "--format", "json", "-", input="1").stderr == ""


def test_replays_lists_grow_when_their_flag_is_repeated():
    text = "".join(json.dumps({"id": name, "code": "1"}) + "\n" for name in "abc")
    done = replay("/dev/stdin", "--layers", "gate", "--only", "a", "--only", "c", input=text)
    assert set(done.verdicts()) == {"a", "c"}
