"""The workspace pack, on shell and through a service."""

import json

import pytest
from harness import Service
from shell_cases import FIXTURES, findings_of, read_cases, rejections_of

CASES = read_cases("shell-pack.txt")


def test_the_shared_cases_get_their_verdicts(lockgate):
    cases = [json.loads(line) for line in (FIXTURES / "shell.jsonl").read_text().splitlines()]
    rejections = rejections_of(lockgate, [case["code"] for case in cases])
    assert ["reject" if rules else "allow" for rules in rejections] == [case["verdict"] for case in cases]
    assert not any("syntax-error" in rules for rules in rejections)


@pytest.mark.parametrize("rule", CASES)
def test_each_spelling_meets_its_rule_and_no_other(lockgate, rule):
    expected = set() if rule == "allowed" else {rule}
    found = zip(CASES[rule], rejections_of(lockgate, CASES[rule]))
    assert [(block, rules) for block, rules in found if rules != expected] == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"```bash\n{text}\n```\n",
        lambda text: "".join(f"    {line}\n" for line in text.split("\n")),
    ],
    ids=["mark and returns", "fence", "indent"],
)
def test_the_way_a_block_is_saved_changes_no_verdict(lockgate, save):
    blocks = [block for group in CASES.values() for block in group]
    assert rejections_of(lockgate, [save(block) for block in blocks]) == rejections_of(lockgate, blocks)


@pytest.mark.parametrize("reader", ["cat > a.py", "python3 -", "node"])
def test_a_here_document_of_a_megabyte_is_allowed(lockgate, reader):
    body = "db = connect(os.dup2(a, 1), 'sh_', \"b\")  # while it is open\n" * 17_000
    assert rejections_of(lockgate, [f"{reader} <<'E'\n{body}E"]) == [set()]


def test_the_default_rules_and_unknown_commands_are_only_recorded(lockgate):
    (findings,) = findings_of(lockgate, ["$tool; python3 -c 'import ctypes'"])
    assert [(each["rule"], each["action"]) for each in findings] == [
        ("unknown-command", "log"),
        ("native-code", "log"),
    ]


@pytest.fixture(scope="module")
def service():
    with Service("--workspace") as running:
        yield running


def test_a_rejected_block_does_not_run_and_says_where(service):
    result = service.run("echo started\n  mount a b", language="bash")
    assert (result["status"], result["error"]["name"], result["stdout"]) == ("rejected", "RuleViolation", "")
    assert [(each["rule"], each["line"], each["column"]) for each in result["findings"]] == [
        ("mounts-and-namespaces", 2, 3)
    ]
    result = service.run("echo started\nif true; fi", language="bash")
    assert (result["status"], result["error"]["name"]) == ("rejected", "SyntaxError")


def test_the_runnable_text_is_what_runs(service):
    result = service.run("\ufeff```sh\r\n  cat <<E\r\n    a\r\n  E\r\n```", language="bash")
    assert (result["status"], result["stdout"]) == ("ok", "  a\n")


def test_stdin_is_gated_only_where_it_is_code(service):
    def status(code, stdin):
        return service.run(code, language="bash", stdin=stdin)["status"]

    assert status("cd /tmp && bash", "mount a b") == "rejected"
    assert status("cat | sh", "mou\0nt a b") == "rejected"
    assert status("python3", "def (") == "rejected"
    assert status("bash", "echo fine") == "ok"
    assert status("cat", "mount a b") == "ok"


def test_python_may_start_programs_in_a_workspace(service):
    result = service.run("import ctypes, subprocess\nprint(eval('subprocess.call')(['true']))")
    assert (result["status"], result["stdout"]) == ("ok", "0\n")
