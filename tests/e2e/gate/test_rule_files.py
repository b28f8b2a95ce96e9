"""Rule files as a security team writes them, and the commands around them."""

import json

import pytest
import zmq
from checking import check_texts, rules_of
from harness import receive


@pytest.mark.parametrize(
    ("matcher", "fires", "quiet"),
    [
        ("names: ['json.l*']", "from json import loads as f", "import json\njson.dumps"),
        ("names: ['json.*']\n    except: [json.dumps]", "import json\njson.loads", "import json\njson.dumps"),
        ("imports: [xml]", "from xml.dom import minidom", "import xmlrpc"),
        ("imports: ['*']\n    except: [math, 'numpy*']", "import csv", "import math, numpy.linalg"),
        ("attributes: [secret]", "getattr(a, 'sec' + 'ret')", "secret = 1"),
        ("escapes: [json]", "import json\nf(json)", "import json\nf(json.loads)"),
        (
            "calls: [{name: builtins.open, position: 0, keyword: file, matches: '/etc/*'}]",
            "folder = '/etc'\nopen(file=folder + '/passwd')",
            "open('etc', '/etc/x')",
        ),
        (
            "calls: [{name: '*.get', keyword: verify, equals: false}]",
            "s.get(verify=False)",
            "s.get(verify=1)",
        ),
        ("calls: [{name: builtins.int, position: 1, equals: 16}]", "int(s, 0x10)", "int(s, 10)"),
        ("calls: [{name: builtins.open, position: 0, is: computed}]", "open(input())", "open('a' + 'b')"),
        ("calls: [{name: builtins.print, position: 0, is: string}]", "print(f'{a}')", "print(1)"),
        ("query: '(while_statement) @match'", "while x: pass", "'while x: pass'"),
        ("query: '((identifier) @match (#match? @match \"^tmp\"))'", "tmp_1 = 1", "a_tmp = 1"),
    ],
)
def test_each_matcher_fires_on_its_own_kind_alone(rules, matcher, fires, quiet):
    path = rules(f"version: 1\nrules:\n  - id: mine\n    {matcher}\n")
    assert [rules_of(report) for report in check_texts([fires, quiet], "--rules", path)] == [{"mine"}, set()]


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ("rules:\n  - id: a\n    name: [x.y]", "3:5", 'did you mean "names"'),
        ("rules:\n  - id: a", "2:5", "needs a matcher"),
        ("rules:\n  - {id: a, names: [eval]}", "2:21", "builtins.eval"),
        ("rules:\n  - {id: a, action: block, names: [x.y]}", "2:21", "reject, warn or log"),
        ("rules:\n  - {id: a, names: [x.y]}\n  - {id: a, names: [x.z]}", "3:10", "already used"),
        ("rules:\n  - {id: a, query: '\"\" @match'}", "2:20", 'unknown node type at "" @match"'),
        ("rules:\n  - {id: a, query: '(no_such) @match'}", "2:20", "unknown node type"),
        ("rules:\n  - {id: a, names: [x.y], tests: {match: ['pass']}}", "2:43", "a"),
        ("extends: default\noverrides: {network-modul: reject}", "2:13", 'did you mean "network-module"'),
        ("extends: team.yaml", "1:10", "circle"),
        ("version: 2\nextends: default", "1:10", "version 1"),
        ("# nothing\n", "", ""),
    ],
)
def test_a_faulty_set_does_not_load_and_says_where(lockgate, rules, text, position, words):
    path = rules(text)
    done = lockgate("check", "--rules", path, "-", input="pass")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{path}:{position}" in done.stderr and words in done.stderr


def test_a_folder_adds_to_a_pack_and_changes_actions_by_id(rules, scratch):
    rules("extends: default\noverrides: {network-module: reject, native-code: off}", "team/a.yaml")
    rules("rules: [{id: no-csv, imports: [csv]}]", "team/b.yml")
    reports = check_texts(
        ["import socket", "import ctypes", "import csv", "eval"], "--rules", scratch / "team"
    )
    assert [rules_of(each) for each in reports] == [{"network-module"}, set(), {"no-csv"}, {"dynamic-code"}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_rule_file_saved_on_another_system_reads_the_same(lockgate, rules, encoding, line_end):
    text = "rules:\n  - id: a\n    message: >\n      Caf\u00e9\n      talk\n    imports: [csv]\n"
    clean = lockgate("rules", "test", rules(text))
    saved = lockgate("rules", "test", rules(text.replace("\n", line_end).encode(encoding)))
    assert "digest" in clean.stdout
    assert saved.stdout == clean.stdout


@pytest.mark.parametrize("pack", ["default", "strict"])
def test_every_shipped_rule_has_tests_that_pass(lockgate, pack):
    done = lockgate("rules", "test", pack)
    assert done.returncode == 0
    assert {line.split()[0] for line in done.stdout.splitlines()[:-1]} == {"ok"}


def test_rules_test_names_the_test_that_fails(lockgate, rules):
    path = rules("rules:\n  - id: a\n    imports: [csv]\n    tests: {pass: ['import csv']}")
    done = lockgate("rules", "test", path)
    assert done.returncode == 1
    assert "FAILED" in done.stdout and f"{path}:4:20" in done.stdout


def test_explain_shows_the_resolved_name_and_the_rule(lockgate):
    done = lockgate("rules", "explain", "-", input="import os as o\no.system('x')")
    assert "o.system -> os.system" in done.stdout
    assert "start-process" in done.stdout and done.stdout.endswith("verdict: reject\n")


def test_diff_lists_past_jobs_whose_verdict_would_change(lockgate, rules, serve):
    service = serve()
    for name, code in {"same": "1", "stricter": "import csv", "looser": "import ctypes"}.items():
        service.run(code, id=name)
    path = rules("extends: default\noverrides: {native-code: off}\nrules: [{id: no-csv, imports: [csv]}]")
    done = lockgate("rules", "diff", "--rules", path, "--state", service.state, "--json", "--exit-code")
    changes = [json.loads(line) for line in done.stdout.splitlines()]
    assert {change["id"]: change["new"] for change in changes} == {"stricter": "reject", "looser": "allow"}
    assert done.returncode == 1


def test_a_logged_finding_is_recorded_and_not_shown(lockgate, rules, serve):
    service = serve("--rules", rules("rules: [{id: trial, action: log, imports: [csv]}]"))
    reply = service.run("import csv", id="tried")
    assert (reply["status"], reply["findings"]) == ("ok", [])
    assert "tried" in lockgate("audit", "list", "--state", service.state, "--rule", "trial").stdout


def test_a_broken_set_on_sighup_leaves_the_old_one(rules, serve):
    path = rules("rules: [{id: a, imports: [csv]}]")
    service = serve("--rules", path)
    rules("rules: [{id: a, import: [json]}]")
    assert not service.reload()
    assert f"{path}:1:17" in service.log()
    assert service.run("import csv")["status"] == "rejected"
    rules("rules: [{id: a, imports: [json]}]")
    assert service.reload()
    assert [service.run(f"import {name}")["status"] for name in ("csv", "json")] == ["ok", "rejected"]


def test_an_analyzer_that_dies_rejects_only_the_job_in_hand(serve):
    service = serve()
    service.suspend_role("analyzer")
    socket = service.socket(zmq.DEALER)
    socket.send_json({"code": "print(1)", "id": "in-hand"})
    service.wait_at_gate(1)
    service.kill_role("analyzer")
    reply = receive(socket)
    assert (reply["status"], reply["error"]["name"], reply["stdout"]) == ("rejected", "GateFailure", "")
    assert service.run("print(1)")["stdout"] == "1\n"


def matching(expression):
    """A rule file with the expression as a query writes it, tried on each string."""
    query = f'((string) @match (#match? @match "{expression}"))'
    return json.dumps({"rules": [{"id": "mine", "query": query}]})


@pytest.mark.parametrize(
    ("expression", "fires", "quiet"),
    [
        (r"^'[\\w\\d]+'$", "'a_1'", r"'\\'"),
        (r"^'[\w\d]+\.'$", "'a_1.'", "'wd!'"),
        ("(?i)secret", "'SeCrEt'", "'secre'"),
        ("(?<!no )key(?=:)", "'key:'", "'no key:'"),
        (r"(\\w)\\1", "'aa'", "'ab'"),
        ("AKIA[0-9A-Z]{16}.{0,100}[a-z]{40,64}", f"'AKIA{'7' * 16} {'x' * 40}'", "'AKIA7'"),
        ("|".join(f"word{number}x" for number in range(300)), "'word299x'", "'word300x'"),
        ("needle", f"'{'hay ' * 20000}needle'", f"'{'hay ' * 20000}'"),
        ("^'.'$", "'\u00e9'", "'ab'"),
        # What POSIX expressions meant
        (r"\\<cat\\>", "'a cat.'", "'<concat>'"),
        (r"[\\<]", "'<'", "'b'"),
        ("^'[[:alpha:]]+'$", "'abc'", "'ab1'"),
        ("begin.*end", '"""begin\nend"""', "'end begin'"),
        ("^b|a$", "b'x'", '"""a\nb"""'),
        ("^'x{,2}'$", "'xx'", "'x{,2}'"),
        (r"a[/\\]b", r"r'a\b'", "'a-b'"),
        ("a[]x]b", "'a]b'", "'ab'"),
        (r"\\`'a'\\'", "'a'", "'a b'"),
        (r"\<a\>\'", "'<a>'", "'a'"),
    ],
    ids=lambda value: value[:24],
)
def test_a_querys_regular_expression_means_what_it_says(rules, expression, fires, quiet):
    reports = check_texts([fires, quiet], "--rules", rules(matching(expression)))
    assert [rules_of(report) for report in reports] == [{"mine"}, set()]


def test_a_catastrophic_expression_is_a_gate_limit(rules):
    (report,) = check_texts([f"'{'a' * 60}!b'"], "--rules", rules(matching("(a+)+b")))
    assert rules_of(report) == {"gate-limit"}


def test_a_faulty_expression_is_reported_with_its_offset(lockgate, rules):
    done = lockgate("rules", "test", rules(matching("ab(c")))
    assert done.returncode == 2
    assert 'missing closing parenthesis, at offset 4 (in "query" of rule "mine")' in done.stderr


def test_extends_takes_packs_files_and_folders_together(rules):
    rules("rules: [{id: no-csv, imports: [csv]}]", "more/csv.yaml")
    rules("extends: default\nrules: [{id: no-xml, imports: [xml]}]", "xml.yaml")
    path = rules("extends: [default, more, xml.yaml]\noverrides: {no-csv: warn}")
    (report,) = check_texts(["import csv, xml, ctypes"], "--rules", path)
    assert (rules_of(report), rules_of(report, "warn")) == ({"no-xml", "native-code"}, {"no-csv"})


@pytest.mark.parametrize(
    ("override", "spared", "refused"),
    [
        ("{except: [os.system]}", ["import os\nos.system('x')"], ["import os\nos.popen('x')", "import pty"]),
        ("{except: subprocess}", ["import subprocess\nsubprocess.Popen('x')"], ["import os\nos.system('x')"]),
        (
            "{except: [subprocess, subprocess.run]}",
            ["import subprocess\nsubprocess.run(['ls'])", "from subprocess import run as go\ngo(['ls'])"],
            [
                "import subprocess\nsubprocess.Popen('x')",
                "from subprocess import call",
                "import subprocess\nf(subprocess)",
                "import subprocess\ngetattr(subprocess, input())",
                "import subprocess\nsubprocess.os.system('x')",
            ],
        ),
    ],
)
def test_an_override_spares_only_the_names_that_it_lists(rules, override, spared, refused):
    path = rules(f"extends: default\noverrides: {{start-process: {override}}}")
    verdicts = [report["verdict"] for report in check_texts(spared + refused, "--rules", path)]
    assert verdicts == ["allow"] * len(spared) + ["reject"] * len(refused)


@pytest.mark.parametrize(
    ("rule", "module", "name"),
    [("network-module", "socket", "gethostname"), ("native-code", "ctypes", "c_int")],
)
def test_sparing_an_import_and_one_name_leaves_the_rest_of_the_module_banned(rules, rule, module, name):
    path = rules(
        f"extends: default\noverrides: {{{rule}: {{action: reject, except: [{module}, {module}.{name}]}}}}"
    )
    spared = [f"import {module}\nprint({module}.{name}())", f"from {module} import {name}\n{name}()"]
    refused = [
        f"import {module}\n{use}" for use in (f"{module}.other()", f"f({module})", f"[{module}][0].other()")
    ]
    reports = check_texts(spared + refused, "--rules", path)
    assert [[found["rule"] for found in report["findings"]] for report in reports] == [[]] * 2 + [[rule]] * 3


def test_exceptions_add_up_and_go_with_a_new_action(rules):
    rules(
        "rules: [{id: a, names: ['json.*'], except: json.dumps, tests: {match: import json; json.load}}]",
        "base.yaml",
    )
    rules("extends: base.yaml\noverrides: {a: {except: [json.load]}}", "middle.yaml")
    path = rules("extends: middle.yaml\noverrides: {a: {except: [json.loads], action: warn}}")
    (report,) = check_texts(["import json\njson.dumps, json.load, json.loads, json.dump"], "--rules", path)
    assert [(found["name"], found["action"]) for found in report["findings"]] == [("json.dump", "warn")]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("own: {except: [json.load]}", 'never matches "json.load"'),
        ("own: {except: [cs]}", 'never matches "cs"'),
        ("own: {except: []}", "an override needs"),
        ("own: {exept: [csv]}", 'did you mean "except"'),
        ("own: {except: [csv], action: off}", "a rule that is off"),
        ("loop: {except: [csv]}", 'rule "loop" matches none'),
        ("own: waived", "reject, warn, log or off"),
    ],
)
def test_an_override_that_could_do_nothing_is_an_error(lockgate, rules, override, words):
    rules("rules: [{id: own, imports: [csv]}, {id: loop, query: '(while_statement) @match'}]", "base.yaml")
    done = lockgate("rules", "test", rules(f"extends: base.yaml\noverrides:\n  {override}"))
    assert done.returncode == 2
    assert "team.yaml:3:" in done.stderr and words in done.stderr
