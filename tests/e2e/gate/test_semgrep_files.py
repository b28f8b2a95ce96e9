"""Semgrep's rule files, and the annotated tests beside them."""

import json
import re

import pytest
from checking import check_texts, rules_of

RULE = """\
rules:
  - id: python.company.security.audit.no-sleep-in-request-handlers.no-sleep-in-request-handlers
    message: >-
      Do not wait.
    severity: ERROR
    languages: [python, javascript]
    min-version: 1.50.0
    pattern: time.sleep(...)
    fix: pass
    fix-regex: {regex: sleep, replacement: time, count: 1}
    paths: {include: ["*.py"], exclude: [tests/, "*.py"]}
    options: {interfile: true}
    metadata:
      cwe: ["CWE-400: Uncontrolled Resource Consumption", unknown, {odd: shape}]
      anything: [{at: [all]}, null]
"""
SLEEPS = "import time\ntime.sleep(1)"


def semgrep_rule(body, severity="ERROR"):
    return f"rules:\n  - id: mine\n    message: m\n    severity: {severity}\n    {body}\n"


def test_a_semgrep_file_loads_unchanged_and_its_paths_spare_nothing(lockgate, rules):
    path = rules(RULE)
    (report,) = check_texts([SLEEPS], "--rules", path)
    assert [(found["line"], found["action"], found["message"]) for found in report["findings"]] == [
        (2, "reject", "Do not wait.")
    ]
    assert "cwe-400" in lockgate("check", "--format", "sarif", "--rules", path, "-", input=SLEEPS).stdout
    tested = lockgate("rules", "test", path)
    assert '"paths" is ignored' in tested.stdout + tested.stderr


def test_a_severity_chooses_the_action_unless_one_is_given(rules):
    actions = {
        "CRITICAL": "reject",
        "HIGH": "reject",
        "ERROR": "reject",
        "MEDIUM": "warn",
        "WARNING": "warn",
        "LOW": "log",
        "INFO": "log",
    }
    listed = [{"id": name, "severity": name, "pattern": 42} for name in actions]
    path = rules(
        json.dumps({"rules": [*listed, {"id": "own", "severity": "INFO", "action": "warn", "pattern": 42}]})
    )
    (report,) = check_texts(["x = 42"], "--rules", path)
    assert {found["rule"]: found["action"] for found in report["findings"]} == {**actions, "own": "warn"}


def test_a_pattern_stands_beside_other_matchers(rules):
    path = rules(semgrep_rule("pattern: time.sleep(...)\n    imports: [csv]"))
    assert [rules_of(report) for report in check_texts([SLEEPS, "import csv", "pass"], "--rules", path)] == [
        {"mine"},
        {"mine"},
        set(),
    ]


@pytest.mark.parametrize(
    "body",
    [
        "languages: [generic]\n    pattern-regex: 'n.w'",
        "languages: [regex]\n    patterns: [{pattern-regex: 'TODO.*'}, {pattern-not-regex: later}]",
        "patterns: [{pattern: f($X)}, "
        "{metavariable-pattern: {metavariable: $X, language: regex, pattern-regex: n.w}}]",
    ],
)
def test_regular_expressions_need_no_language(rules, body):
    reports = check_texts(
        ["f(now)  # TODO now", "f(later)  # TODO later"], "--rules", rules(semgrep_rule(body))
    )
    assert [rules_of(report) for report in reports] == [{"mine"}, set()]


@pytest.mark.parametrize(
    ("pattern", "fires", "quiet"),
    [
        ('key = "..."', 'key="abc"', 'monkey = "abc"'),
        ("$A + $A", "ab + ab", "ab + b"),
        ("a.b", "a . b", "a_b"),
        ("$SCHEME://%s", "'http://%s'", "'://%s'"),
        ("<$TAG ...", "'< b>'", "'<>'"),
        ("a ... b", "a" + "\n" * 10 + "b", "a" + "\n" * 11 + "b"),
        ("f($...A) - g($...A)", "f(1, 2) - g(1, 2)", "f(1, 2) - g(1)"),
        ("\\E+ caf\u00e9", "# \\E + caf\u00e9", "# \\EE caf\u00e9"),
    ],
)
def test_a_generic_pattern_matches_words_and_punctuation(rules, pattern, fires, quiet):
    path = rules(semgrep_rule(f"languages: [generic]\n    pattern: {json.dumps(pattern)}"))
    assert [rules_of(report) for report in check_texts([fires, quiet], "--rules", path)] == [{"mine"}, set()]


@pytest.mark.parametrize("types", [{"type": "string"}, {"types": ["float", "str"]}])
def test_a_type_is_asked_of_the_whole_metavariable(rules, types):
    terms = [{"pattern": "f($X)"}, {"metavariable-type": {"metavariable": "$X", **types}}]
    path = rules(json.dumps({"rules": [{"id": "mine", "patterns": terms}]}))
    fires, quiet = (
        ["f('a')", "f('')", "s = 'a'\nf(s)", "def g(s: str): f(s)"],
        ["f(1)", "f(g('a'))", "f(['a'])"],
    )
    found = [rules_of(report) for report in check_texts(fires + quiet, "--rules", path)]
    assert found == [{"mine"}] * len(fires) + [set()] * len(quiet)


def test_within_a_metavariable_pattern_a_negation_can_stand_alone(rules):
    inner = {"metavariable": "$X", "pattern-either": [{"patterns": [{"pattern-not": "later"}]}]}
    rule = {"id": "mine", "patterns": [{"pattern": "f($X)"}, {"metavariable-pattern": inner}]}
    reports = check_texts(["f(now)", "f(later)"], "--rules", rules(json.dumps({"rules": [rule]})))
    assert [rules_of(report) for report in reports] == [{"mine"}, set()]


def test_aliases_and_merge_keys_stand_for_their_anchors(lockgate, rules):
    shared = """\
rules:
  - &base {id: a, severity: WARNING, message: &text Shared., pattern-either: &calls [{pattern: f()}]}
  - {id: b, <<: [{severity: INFO}, *base], hint: *text}
  - {id: c, patterns: [{pattern-either: *calls}]}
"""
    written_out = """\
rules:
  - {id: a, severity: WARNING, message: Shared., pattern-either: [{pattern: f()}]}
  - {id: b, severity: INFO, message: Shared., pattern-either: [{pattern: f()}], hint: Shared.}
  - {id: c, patterns: [{pattern-either: [{pattern: f()}]}]}
"""
    first, second = (lockgate("rules", "test", rules(text)).stdout for text in (shared, written_out))
    assert "digest" in first and first == second


def chain_of_aliases(width, length):
    steps = (
        f"a{number + 1}: &a{number + 1} [{', '.join([f'*a{number}'] * width)}]" for number in range(length)
    )
    return f"metadata: {{a0: &a0 x, {', '.join(steps)}}}\n    pattern: f()"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (chain_of_aliases(9, 30), "stand for too much text"),
        (chain_of_aliases(1, 200), "nested too deeply"),
        ("patterns: &self [{patterns: *self}]", "no earlier anchor"),
        ("pattern: *args", "quote text that starts with *"),
        ("<<: text", '"<<" must be a map'),
    ],
    ids=["wide", "deep", "circular", "unknown", "merge"],
)
def test_aliases_are_bounded(lockgate, rules, body, words):
    done = lockgate("rules", "test", rules(semgrep_rule(body)))
    assert done.returncode == 2 and words in done.stderr


def test_a_config_file_still_takes_no_alias(lockgate, rules):
    done = lockgate("serve", "--check", "--config", rules("profiles: {a: &same {}, b: *same}"))
    assert done.returncode != 0 and "aliases and tags are not allowed" in done.stderr


GENERIC = "languages: [generic]\n    "
TAINT = "mode: taint\n    pattern-sources: [{pattern: f()}]\n    "


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("mode: join", '"mode": "join" is not supported'),
        ("languages: [java]\n    pattern: f()", '"languages": "java" is not supported'),
        ("languages: [regex]\n    pattern: f()", '"pattern" is not supported in the language regex'),
        ("match: f()", '"match" is not supported'),
        (
            "patterns: [{pattern: f($X)}, {metavariable-analysis: {}}]",
            '"metavariable-analysis" is not supported',
        ),
        ("patterns: [{pattern: f($X)}, {metavariable-name: {}}]", '"metavariable-name" is not supported'),
        ("patterns: [{pattern: f($X)}, {metavariable-type: {metavariable: $X}}]", '"type" is missing'),
        (
            "patterns: [{pattern: f($X)}, {metavariable-type: {metavariable: $X, type: a b}}]",
            "metavariable-type",
        ),
        (GENERIC + "patterns: [{pattern: a}, {pattern-not: a ... b}]", "an ellipsis under a negation"),
        (GENERIC + "patterns: [{pattern: a}, {pattern-inside: b ...}]", "a trailing ellipsis"),
        (GENERIC + 'pattern: "a\\n  b"', "an indented line"),
        (GENERIC + "pattern: ...", "nothing to match"),
        (
            "pattern: f()\n    options: {vardef_assign: false}",
            '"vardef_assign" under "options" is not supported',
        ),
        ("pattern: f()\n    options: {ac_matching: maybe}", '"ac_matching" must be true or false'),
        ("pattern-regex: x\n    paths: {include: ['*.html']}", '"paths" includes no Python'),
        ("pattern: f()\n    except: [f]", '"except" has no effect'),
        ("patern: f()", 'did you mean "pattern"'),
        ("pattern: f()\n    patterns: [{pattern: g()}]", '"patterns" cannot stand beside "pattern"'),
        ("patterns: [{pattern: f(), pattern-not: f(1)}]", '"pattern-not" cannot stand beside "pattern"'),
        ("pattern: f()\n    pattern-not: f(1)", '"pattern-not" belongs in a list under "patterns"'),
        ("pattern-either: [{pattern-not: f()}]", '"pattern-not" belongs in a list under "patterns"'),
        ("patterns: [{pattern-not: f()}]", '"patterns" needs something to match'),
        ("patterns: []", '"patterns" is empty'),
        ("patterns: {pattern: f()}", '"patterns" must be a list'),
        ("pattern: [a, b]", '"pattern" must be text'),
        ("pattern:", '"pattern" must be text'),
        ("pattern: f(", 'in "pattern" of'),
        ("patterns: [{pattern: f()}, {pattern-not-regex: '('}]", 'in "pattern-not-regex" of'),
        ("patterns: [{pattern: f($X)}, {metavariable-comparison: {comparison: $X <}}]", 'in "comparison" of'),
        ("patterns: [{pattern: f($X)}, {metavariable-regex: {metavariable: $X}}]", '"regex" is missing'),
        ("patterns: [{pattern: f($X)}, {focus-metavariable: X}]", "such as $X"),
        (
            "patterns: [{pattern: f($X)}, "
            "{metavariable-pattern: {metavariable: $X, language: js, pattern: a}}]",
            '"language": "js"',
        ),
        ("pattern: " + "{pattern: " * 30 + "f()" + "}" * 30, "operators deep"),
        (TAINT, 'needs "pattern-sinks"'),
        (TAINT + "pattern-sinks: [{pattern: g(), at-exit: true}]", '"at-exit" is not supported'),
        (TAINT + "pattern-sinks: [{pattern: g(), requires: A and}]", "requires"),
        (
            TAINT + "pattern-sinks: [{pattern: g()}]\n    pattern-propagators: [{pattern: h($A), from: $A}]",
            '"to" is missing',
        ),
        (TAINT + "pattern: g()", 'cannot stand beside "mode: taint"'),
        ("pattern-sinks: [{pattern: g()}]", 'needs "mode: taint"'),
    ],
)
def test_a_mistake_names_the_place_the_rule_and_the_key(lockgate, rules, body, words):
    path = rules(semgrep_rule(body))
    done = lockgate("check", "--rules", path, "-", input="pass")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{path}:" in done.stderr and re.search('rule "?mine', done.stderr) and words in done.stderr


TAINT = "mode: taint\n    pattern-sources: [{pattern: s(), label: GOOD}]\n    pattern-sinks: "


@pytest.mark.parametrize(
    "body",
    [
        "patterns: [{pattern: f($GOOD)}, {metavariable-regex: {metavariable: $NAME, regex: a}}]",
        "patterns: [{pattern: f($...GOOD)}, {focus-metavariable: [$...NAME]}]",
        "patterns: [{pattern: f($GOOD)}, {metavariable-comparison: {comparison: int($NAME) > 1}}]",
        "patterns: [{pattern-regex: '(?P<GOOD>a)'}, {focus-metavariable: $NAME}]",
        TAINT + "[{pattern: k(...), requires: NAME or not GOOD}]",
    ],
)
def test_a_misspelt_metavariable_or_label_gets_a_warning(lockgate, rules, body):
    def output(name):
        return lockgate("rules", "test", rules(semgrep_rule(body.replace("NAME", name)))).stdout

    assert "TYPO, so it may never fire" in output("TYPO")
    assert "untested" in output("GOOD") and "warning" not in output("GOOD")


def test_a_sink_that_no_source_can_satisfy_gets_a_warning(lockgate, rules):
    done = lockgate("rules", "test", rules(semgrep_rule(TAINT + "[{pattern: k(...)}]")))
    assert "gives the label __SOURCE__" in done.stdout


def test_two_semgrep_files_may_use_one_id(rules, scratch):
    rules(semgrep_rule("pattern: f()"), "pack/a.yaml")
    rules(semgrep_rule("pattern: g()"), "pack/b.yaml")
    assert [rules_of(report) for report in check_texts(["f()", "g()"], "--rules", scratch / "pack")] == [
        {"mine"}
    ] * 2
    path = rules("extends: pack\noverrides: {mine: off}")
    assert [rules_of(report) for report in check_texts(["f()", "g()"], "--rules", path)] == [set()] * 2


def test_test_data_in_a_folder_is_left_out_but_a_rule_file_of_that_name_is_not(rules, scratch):
    rules(semgrep_rule("pattern: f()"), "pack/a.yaml")
    rules("kind: Pod\n---\nkind: Job", "pack/a.test.yaml")
    rules(semgrep_rule("languages: [go]"), "pack/a.test.fixed.yaml")
    rules("rules: [{id: no-csv, imports: [csv]}]", "pack/own.test.yaml")
    (report,) = check_texts(["import csv\nf()"], "--rules", scratch / "pack")
    assert rules_of(report) == {"mine", "no-csv"}


TWO_RULES = "rules: [{id: a, names: [json.load, json.dump]}, {id: b, names: [json.dump]}]"
ANNOTATED = """\
import json
# ruleid: a
json.load
#ruleid:a,b
json.dump
if json:
    # ruleid: a
    # ruleid: b
    json.dump
# ruleid: a
# ok: b
json.load
# todoruleid: a
json.loads
# todook: a
json.load
"""


@pytest.mark.parametrize("name", ["team.py", "team.more.py", "team/inner.py"])
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_annotations_beside_a_rule_file_are_its_tests(lockgate, rules, name, encoding, line_end):
    rules(ANNOTATED.replace("\n", line_end).encode(encoding), name)
    rules("import json\n# ruleid: a\njson.loads", "team.fixed.py")
    done = lockgate("rules", "test", rules(TWO_RULES))
    assert done.returncode == 0 and "2 of 2 tests passed" in done.stdout


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ("# ruleid: a\njson.loads", 'team.py:18: rule "a" should match, but does not, on line 18'),
        ("# ok: a\njson.load", 'team.py:18: rule "a" should not match, but does, on line 18'),
        ("json.load\njson.load", "should not match, but does, on lines 17, 18"),
        ("# ruleid: b", 'rule "b" should match, but does not, on line 18'),
        ("# ruleid: c\njson.loads", 'rule "c" does not exist'),
        ("def (", "cannot be checked"),
    ],
)
def test_a_wrong_annotation_fails_the_test_but_not_the_loading(lockgate, rules, added, words):
    rules(ANNOTATED + added, "team.py")
    path = rules(TWO_RULES)
    done = lockgate("rules", "test", path)
    assert done.returncode == 1 and words in done.stdout
    assert lockgate("check", "--rules", path, "-", input="pass").returncode == 0


def test_an_annotated_file_may_have_more_findings_than_a_verdict(lockgate, rules):
    marked = "import json\n" + "# ruleid: a\njson.load\n" * 700
    rules(marked, "team.py")
    assert lockgate("rules", "test", rules(TWO_RULES)).returncode == 0
    rules(marked + "json.load", "team.py")
    assert lockgate("rules", "test", rules(TWO_RULES)).returncode == 1


def test_a_script_without_annotations_is_no_test(lockgate, rules):
    rules("import json\njson.load", "team.py")
    done = lockgate("rules", "test", rules(TWO_RULES))
    assert done.returncode == 0 and "0 of 0 tests" in done.stdout


def test_annotations_can_test_a_narrowed_rule_of_a_pack(lockgate, rules):
    rules("import os\n# ok: start-process\nos.system\n# ruleid: start-process\nos.popen\n", "team.py")
    assert lockgate("rules", "test", rules("extends: default")).returncode == 1
    narrowed = rules("extends: default\noverrides: {start-process: {except: [os.system]}}")
    assert lockgate("rules", "test", narrowed).returncode == 0
