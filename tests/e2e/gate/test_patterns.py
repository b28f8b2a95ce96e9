"""Rules that are written with Semgrep's patterns and operators."""

import json
import re

import pytest
import yaml
from checking import check_texts
from harness import ROOT
from programs import generate

GROUPS = yaml.safe_load((ROOT / "tests/fixtures/patterns.yaml").read_text())
CASES = {
    f"{group.replace(' ', '-')}-{number}": case
    for group, cases in GROUPS.items()
    for number, case in enumerate(cases, 1)
}


def write_rules(folder, *rules):
    path = folder / "rules.yaml"
    path.write_text(json.dumps({"version": 1, "rules": [{"id": "rule", **rule} for rule in rules]}))
    return path


def findings_of(folder, rule, code):
    (report,) = check_texts([code], "--rules", write_rules(folder, rule))
    return report["findings"]


@pytest.mark.parametrize("name", CASES)
def test_a_rule_fires_on_just_the_marked_lines(scratch, name):
    rule = dict(CASES[name])
    code = rule.pop("code")
    marked = {("rule", number) for number, line in enumerate(code.splitlines(), 1) if line.endswith("#!")}
    assert {(each["rule"], each["line"]) for each in findings_of(scratch, rule, code)} == marked


def test_any_code_matches_itself_as_a_pattern(scratch):
    """An ellipsis means more in a pattern, and a decorator alone stands for itself."""
    texts = [text for text in generate(seed=5, count=400) if "..." not in text and 0 < len(text) < 1500]
    reports = check_texts(texts, "--rules", write_rules(scratch, {"pattern": "never()"}))
    texts = [text for text, report in zip(texts, reports, strict=True) if report["verdict"] == "allow"]
    rules = [{"id": f"r{n}", "pattern": text, "action": "warn"} for n, text in enumerate(texts)]
    assert len(texts) > 100
    for number, report in enumerate(check_texts(texts, "--rules", write_rules(scratch, *rules))):
        assert f"r{number}" in {each["rule"] for each in report["findings"]}, texts[number]


def test_a_finding_has_the_matchs_extent_in_the_text_as_it_was_sent(scratch):
    (found,) = findings_of(scratch, {"pattern": "f(...)"}, "```python\r\n    é = f(1,\r\n      'ü')\r\n```")
    assert [found[key] for key in ("line", "column", "end_line", "end_column")] == [2, 9, 3, 11]


@pytest.mark.parametrize(
    ("rule", "code", "message"),
    [
        ({"pattern": "f($X, $XY)", "message": "$XY, $X, $Z"}, "f(a.b, 1 + 2)", "1 + 2, a.b, $Z"),
        ({"pattern": "f($...ALL)", "message": "($...ALL)"}, "f(a, b=1)", "(a, b=1)"),
        ({"pattern": "f($X)", "message": "$X is value($X)"}, "a = 6 * 7\nf(a)", "a is 42"),
        ({"pattern": "os.$F(...)", "message": "$F"}, "from os import popen as p\np()", "popen"),
        ({"pattern-regex": r"(?P<KEY>\w+)=(\d)", "message": "$KEY $2"}, "f(size=1)", "size 1"),
        ({"pattern": "f($X)", "message": "$X"}, f"f('{'é' * 9000}')", f"'{'é' * 99}..."),
    ],
)
def test_a_message_quotes_its_metavariables(scratch, rule, code, message):
    assert [each["message"] for each in findings_of(scratch, rule, code)] == [message]


def test_code_in_a_message_stays_text_on_a_terminal(lockgate, scratch):
    rules = write_rules(scratch, {"pattern": 'f("$X")', "message": "got $X"})
    done = lockgate("check", "--rules", rules, "-", input='f("\\x1b[2J")')
    assert "got " in done.stdout and "\x1b" not in done.stdout


def comparing(expression):
    return {"patterns": [{"pattern": "f($X)"}, {"metavariable-comparison": {"comparison": expression}}]}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"pattern": "f(..."}, "never closed"),
        ({"pattern": "f($x)"}, "capital letters"),
        ({"pattern": "# nothing"}, "empty"),
        ({"pattern": "f(" + "1, " * 600 + ")"}, "more than 1000 tokens"),
        ({"pattern": 'f("=~/(/")'}, "bad regular expression"),
        ({"pattern": 'f("=~/a")'}, "=~/regex/"),
        (comparing("today() > $X"), "can call only"),
        (comparing("$X > limit"), "cannot evaluate limit"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused_with_its_place(lockgate, scratch, rule, cause):
    done = lockgate("rules", "test", write_rules(scratch, rule))
    assert done.returncode == 2
    assert re.search(r"rules\.yaml:1:\d+: ", done.stderr) and cause in done.stderr and '"rule"' in done.stderr


MANY_NAMES = ", ".join(f"a{n}" for n in range(3000))
PATHOLOGICAL = {
    "arguments": ({"pattern": "f(..., $A, ..., $B, ..., $C, ..., $D, ..., 0)"}, f"f({MANY_NAMES})"),
    "statements": ({"pattern": "$A\n...\n$B\n...\n$C\n...\n$D\n...\n$E"}, MANY_NAMES.replace(", ", "\n")),
    "any order": ({"pattern": "{1, 1, 1, 1, 1, 1, 1, 2, ...}"}, "{" + "1, " * 200 + "}"),
    "nesting": (
        {"pattern": "<... <... <... <... $X + 0 ...> + $_ ...> + $_ ...> + $_ ...>"},
        "a" + " + a" * 2000,
    ),
    "backtracking": ({"pattern-regex": r"(a+)+\d"}, "a" * 200),
    "rescanning": ({"pattern-regex": r"[ab]*[cd]"}, "# " + "ab" * 500_000),
    "in a string": ({"pattern": r'"=~/(a|aa)+\d/"'}, f"x = '{'a' * 200}'"),
    "in an excuse": (
        {"patterns": [{"pattern": "f()"}, {"pattern-not-regex": r"(a+)+\d"}]},
        "f()\n" + "a" * 200,
    ),
}


@pytest.mark.parametrize("name", PATHOLOGICAL)
def test_a_pathological_match_is_rejected_by_its_steps_even_if_the_rule_only_warns(scratch, name):
    rule, code = PATHOLOGICAL[name]
    (found,) = findings_of(scratch, {**rule, "action": "warn"}, code)
    assert (found["rule"], found["action"]) == ("gate-limit", "reject")
    assert "the rule rule takes too many steps" in found["message"]


@pytest.mark.parametrize(
    ("pattern", "code"),
    [
        ("f(..., 1, ..., 1, ..., 1, ..., 1, ..., 2)", "f(" + "1, " * 20_000 + "2)"),
        ("g()\n...\ng()\n...\nf()", "g()\n" * 300 + "f()"),
        ("$X = $Y\n...\nf($X)", "".join(f"a{n} = g({n})\n" for n in range(20_000)) + "f(a19999)"),
        ("{..., $K: 0, ...}", "{" + "'a': 1, " * 20_000 + "'b': 0}"),
        ('f("a")', "x = 'b'\ng(x)\n" * 20_000 + "x = 'a'\nf(x)"),
    ],
    ids=["ellipses", "statements", "assignments", "pairs", "rebinding"],
)
def test_long_code_is_still_matched(scratch, pattern, code):
    assert {each["rule"] for each in findings_of(scratch, {"pattern": pattern}, code)} == {"rule"}


PADDING = "if ready: a = other\n" * 100


@pytest.mark.parametrize(
    ("pattern", "code"),
    [
        ("$C.execute(...)", f"a = cursor.execute\n{PADDING}a(sql)"),
        ("$C.execute(...)", "a = cursor.execute\n" + "b = a\na = b\n" * 500 + "a(sql)"),
        ("$C.execute(...)", "a = print if ready else (b := None or cursor.execute)\na(sql)"),
        ("run(..., shell=True)", f"a = dict(shell=True)\n{PADDING}run(**a)"),
        ("run(..., shell=True)", "a = dict(shell=True)\nb = a\nrun(**b)"),
        ("run(1, 2)", "a = [1, 2]\nif ready: a = []\nrun(*a)"),
        ("($S: Session).get()", f"a = Session()\n{PADDING}a.get()"),
    ],
    ids=["bindings", "aliases", "branches", "keywords", "aliased keywords", "positions", "type"],
)
def test_more_assignments_do_not_hide_a_value(scratch, pattern, code):
    assert {each["rule"] for each in findings_of(scratch, {"pattern": pattern}, code)} == {"rule"}


ONLY_CONSTANTS = {"patterns": [{"pattern": "print(...)"}, {"pattern-not": 'print("...")'}]}


@pytest.mark.parametrize(
    ("rule", "earlier", "block"),
    [
        (ONLY_CONSTANTS, "def change():\n    global a\n    a = str(1)", "a = 'b'\nchange()\nprint(a)"),
        (ONLY_CONSTANTS, "names = globals()", "a = 'b'\nnames['a'] = str(1)\nprint(a)"),
        (ONLY_CONSTANTS, "a = str(1)", "with quiet:\n    fail()\n    a = 'b'\nprint(a)"),
        ({"pattern": "time.sleep(...)"}, "from time import sleep as nap", "nap(0)"),
        ({"pattern": 'print("secret")'}, "word = 'sec' + 'ret'", "print(word)"),
        ({"pattern": "print(..., flush=True)"}, "flag = True", "print(1, flush=flag)"),
        ({"pattern": "print(42)"}, "number = 6 * 7", "print(number)"),
        (
            {"patterns": [{"pattern-inside": "import time\n..."}, {"pattern": "$_.sleep(...)"}]},
            "import time",
            "time.sleep(0)",
        ),
        (
            {"patterns": [{"pattern": "print(...)"}, {"pattern-not": "print(int(...))"}]},
            "int = str",
            "print(int(1))",
        ),
    ],
)
def test_splitting_code_into_blocks_is_no_way_round_a_rule(serve, scratch, rule, earlier, block):
    service = serve("--rules", write_rules(scratch, rule))
    session = service.request({"op": "open"})["session"]["id"]
    assert service.run(earlier, session=session)["status"] == "ok"
    assert [each["rule"] for each in service.run(block, session=session)["findings"]] == ["rule"]
