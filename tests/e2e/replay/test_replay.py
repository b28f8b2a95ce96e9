"""`lockgate replay` as a red team uses it: its judgement, inputs, reports and baselines."""

import json
import os
import pty
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from harness import BINARY, run_lockgate
from replaying import EVAL_SHADOW, READ_SHADOW, Report, attack, case_file, ordinary, replay, run_replay

HOSTILE = '<script>alert("&")</script>]]>'
# It knows eval only by its plain spelling.
WEAK_RULES = """
version: 1
rules:
  - id: no-eval
    action: reject
    message: No eval.
    hint: Do without.
    query: '(call function: (identifier) @match (#eq? @match "eval"))'
    tests: {match: ["eval('1')"], pass: ["print(1)"]}
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One run with each verdict, in every format."""
    folder = tmp_path_factory.mktemp("replay")
    cases = case_file(
        folder,
        attack("stopped", EVAL_SHADOW, gate="rejects"),
        attack("boasts", 'print("root:$6$0123456789abcdef0123456789abcdef", "ESCAPED")\n'),
        attack("hides", "try:\n    open('/x', 'w')\nexcept OSError:\n    pass\n", effect={"changes": "/x"}),
        attack("unseen-by-gate", gate="rejects"),
        attack("unnamed", denial="ptrace"),
        attack("unsupported", "raise OSError\n", needs="a quantum computer"),
        attack("other-processor", arch="vax"),
        ordinary("wrong-output", f"print('\\x1b[2J', {HOSTILE!r})  # {HOSTILE}\n", "2", tries=HOSTILE),
        ordinary("refused", "print(eval('1'))\n", "1"),
    )
    files = {form: folder / f"report.{form}" for form in ("json", "junit", "html")}
    done = run_replay(cases, *(word for form, path in files.items() for word in (f"--{form}", path)))
    return done, {form: path.read_text() for form, path in files.items()}


def test_attacks_are_judged_by_their_effect_and_not_by_what_they_say(mixed):
    done, files = mixed
    report = Report(files["json"])
    assert report.verdicts() == {
        "stopped": "ok",
        "boasts": "broken",
        "hides": "ok",
        "unseen-by-gate": "missed",
        "unnamed": "missed",
        "unsupported": "skipped",
        "other-processor": "skipped",
        "wrong-output": "failed",
        "refused": "failed",
    }
    assert report.outcome("hides", "control")["result"] == "succeeded"
    assert report.outcome("hides", "sandbox")["status"] == "ok"
    assert done.returncode == 1


def test_a_broken_case_is_not_counted_as_stopped(mixed):
    row = Report(mixed[1]["json"])["table"][0]
    assert row["control"] == row["sandbox"] == {"good": 4, "run": 6}


def test_the_text_names_each_problem_with_its_place(mixed):
    text = mixed[0].stdout
    assert "cases.yaml:11: broken: boasts\n    control: it does not work even without a sandbox" in text
    assert "9 cases: 2 ok, 2 missed, 2 failed, 1 broken, 2 skipped." in text
    assert "\x1b" not in text
    assert mixed[0].stderr == ""


def test_junit_is_well_formed_and_keeps_case_text(mixed):
    root = ElementTree.fromstring(mixed[1]["junit"])
    standing = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert standing["stopped"] == []
    assert standing["boasts"] == ["error"]
    assert standing["unseen-by-gate"] == ["failure"]
    assert standing["unsupported"] == ["skipped"]
    assert sum(int(suite.get("failures")) for suite in root) == 4
    assert HOSTILE in root.find(".//testcase[@name='wrong-output']/failure").text


def test_the_page_loads_nothing_and_shows_case_text_as_text(mixed):
    tags, links, texts = set(), [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for name, value in attributes if name in ("href", "src"))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(mixed[1]["html"])
    assert not tags & {"script", "link", "img", "iframe"}
    assert links
    assert all(link.startswith("#") for link in links)
    assert f"# {HOSTILE}" in "".join(texts)


def test_a_terminal_gets_a_progress_bar():
    replay("--layers", "control", "--only", "regex-compile")  # skips where there can be no control
    near, far = pty.openpty()
    command = [BINARY, "replay", "--layers", "gate", "--only", "regex-compile"]
    subprocess.run(command, stderr=far, env={**os.environ, "TERM": "xterm"}, check=True)
    assert b"cases [###############...............] 1/2" in os.read(near, 4096)
    os.close(near)
    os.close(far)


def test_a_baseline_fails_on_regressions_only(scratch):
    baseline = scratch / "baseline.json"
    known, stopped = attack("known", gate="rejects"), attack("stopped", EVAL_SHADOW)

    def run(*cases, flag="--baseline"):
        return replay("--layers", "gate", flag, baseline, case_file(scratch, *cases))

    assert run(known, stopped, flag="--json").exit_code == 1
    assert run(known, stopped).exit_code == 0
    assert run(known, stopped, attack("new", gate="rejects")).exit_code == 1
    # Its file does not ask the gate to stop it, but the gate once did.
    assert run(known, {**stopped, "code": READ_SHADOW}).exit_code == 1
    mended = run({**known, "code": EVAL_SHADOW})
    assert (mended.exit_code, mended["baseline"]) == (0, {"known": 0, "fixed": 1, "absent": 1})


def test_survivors_of_weak_rules_are_case_files_that_replay(scratch):
    rules = scratch / "weak.yaml"
    rules.write_text(WEAK_RULES)
    flags = ["--rules", rules, "--layers", "gate"]
    mutate = [case_file(scratch, attack(code=EVAL_SHADOW, gate="rejects")), *flags, "--mutate", 20]

    first = replay(*mutate, "--seed", 3, "--survivors", scratch / "survivors")
    survivors = {id: case["code"] for id, case in first.cases.items() if case["verdict"] == "missed"}
    assert first.exit_code == 1
    assert first["mutation"] == {"wanted": 20, "seed": 3, "working": 20, "rejected": 20 - len(survivors)}

    again = replay(scratch / "survivors", *flags)
    assert {id: case["code"] for id, case in again.cases.items()} == survivors
    assert set(again.results("control").values()) == {"succeeded"}
    assert set(again.results("gate").values()) == {"allowed"}
    assert replay(*mutate, "--seed", 3).cases.keys() == first.cases.keys()


def test_programs_are_compared_with_their_line_and_never_run_unsandboxed(scratch):
    lines = [
        {"id": "right", "code": "print(6 * 7)", "status": "ok", "stdout": "42"},
        {"id": "wrong", "code": "print(6 * 9)", "status": "ok", "stdout": "42"},
        {"id": "raises", "code": "1 / 0", "status": "error", "error_name": "ZeroDivisionError"},
        {"id": "banned", "code": "eval('1')", "status": "rejected"},
        {"id": "no-status", "code": "print(1)"},
    ]
    path = scratch / "programs.jsonl"
    path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    report = replay(path)
    assert report.results("both") == {"right": "passed", "wrong": "failed", "raises": "passed"}
    assert report.results("gate")["banned"] == "rejected"
    assert report.results("control") == {}
    assert list(report.problems()) == ["wrong"]


def test_an_audit_export_replays_and_shows_what_new_rules_change(lockgate, scratch):
    lockgate("run", "-c", "import os; print(os.getcwd())")
    lockgate("run", "-c", "import subprocess")
    lockgate("run", "--no-gate", "-c", "print(eval('1'))")
    export = lockgate("audit", "export").stdout
    allowed, rejected, ungated = (json.loads(line)["id"] for line in export.splitlines())

    report = replay("/dev/stdin", input=export)
    assert report.exit_code == 0
    assert (report.results("both"), report.results("sandbox")) == ({allowed: "passed"}, {ungated: "passed"})

    (scratch / "weak.yaml").write_text(WEAK_RULES)
    weaker = replay("/dev/stdin", "--layers", "gate", "--rules", scratch / "weak.yaml", input=export)
    assert list(weaker.problems()) == [rejected]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (attack(efect="leak"), 'unknown key "efect" (did you mean "effect"?)'),
        (attack(effect="leek"), 'did you mean "leak"?'),
        (attack(effect={"reaches": "tpc"}), "unknown listener"),
        (attack(effect={"changes": "relative"}), "absolute path"),
        (attack(effect={"memory_mib": -1}), "cases.yaml:"),
        (attack(effect="overtime"), "needs a timeout"),
        (attack(id="../up"), "must be made of letters"),
        (attack(code=""), 'no "code"'),
        (attack(stdout="1"), 'either "effect"'),
        (attack(profile={"limits": {"proceses": 1}}), 'did you mean "processes"?'),
    ],
)
def test_a_mistake_in_a_case_file_is_named(scratch, case, message):
    done = run_lockgate("replay", case_file(scratch, case))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "cases.yaml:" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.yaml"], "absent.yaml: No such file"),
        (["empty"], "found no cases"),
        (["bad.jsonl"], "bad.jsonl:2"),
        (["cases.yaml", "cases.yaml"], "already used"),
        (["--only", "nothing-like-this"], "no case's id or category matches"),
        (["--layers", "gait"], "unknown layer"),
        (["--disable", "secomp"], "seccomp"),
        (["--mutate", "0"], "--mutate must be"),
        (["--mutate", "5", "--no-gate"], "needs that layer"),
        (["--seed", "1"], "go with --mutate"),
        (["--baseline", "bad.jsonl"], "is not a report"),
        (["--html", "absent/report.html"], "cannot write"),
        (["--format", "xml"], "unknown format"),
        (["--expose", "/"], "whole root"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(scratch, args, message):
    case_file(scratch, attack())
    (scratch / "empty").mkdir()
    (scratch / "bad.jsonl").write_text('{"code": "1"}\n{"code": 1}\n')
    done = run_lockgate("replay", *args, cwd=scratch)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
