"""Rules for shell: allow-lists, patterns, Python inside shell, rule files and `check`."""

import json

import pytest
import yaml
from shell_cases import findings_of, read_cases, rejections_of

ALLOW_LIST = """
version: 1
rules:
  - id: programs
    commands: ["*"]
    except: [ls, cat, grep, python3, ./run.sh, "tools/*", sh, bash, env, timeout, xargs, find, flock,
             echo, printf, cd, ":", "true", "false", test, "[", read, mapfile, export, declare, local,
             readonly, unset, let, set, eval, exec, trap, source, ., command, hash, alias]
"""
ALLOW_LIST_CASES = read_cases("shell-allow-list.txt")


@pytest.mark.parametrize("label", ALLOW_LIST_CASES)
def test_an_allow_list_admits_its_programs_and_nothing_else(lockgate, rules, label):
    blocks = ALLOW_LIST_CASES[label]
    expected = set() if label == "allowed" else {label}
    found = zip(blocks, rejections_of(lockgate, blocks, "--rules", rules(ALLOW_LIST)))
    assert [(block, ids) for block, ids in found if ids != expected] == []


def rule_file(**keys):
    return yaml.safe_dump({"version": 1, "rules": [{"id": "a", "languages": ["bash"], **keys}]})


def all_but(pattern, excuse, operator="pattern-not"):
    return {"patterns": [{"pattern": pattern}, {operator: excuse}]}


def where(pattern, **condition):
    operator = "metavariable-" + ("regex" if "regex" in condition else "comparison")
    return {"patterns": [{"pattern": pattern}, {operator: {"metavariable": "$X", **condition}}]}


# Each has the rule's keys, blocks that it must reject, and blocks that it must allow.
MATCHERS = [
    (
        {"commands": ["pip*", "/opt/*"]},
        ["sudo /bin/pip3 x", "/opt/a/b"],
        ["echo pip", "$x", "pip() { :; }; pip"],
    ),
    ({"commands": ["?"]}, ["$x", "sh a.sh"], ["ls $x", "x"]),
    ({"commands": "*", "except": ["?", "ls"]}, ["cat"], ["$x", "ls"]),
    ({"runs-output-of": ["base64"]}, ["base64 -d a | sh"], ["base64 -d a | cat", "cat a | sh"]),
    (
        {"pattern": "git push ... --force ..."},
        [
            "git push --force",
            "env A=1 /usr/bin/git 'push' a --for\\ce b",
            "f=--force; git push $f",
            "git $o push --force",
        ],
        ["git push", "git pull --force", "echo git push --force", "git push --force-with-lease"],
    ),
    ({"pattern": "cp $X $X"}, ["cp a 'a'"], ["cp a b", "cp a a a"]),
    ({"pattern": "curl ... --output=$X.sh"}, ["curl -s --output=a.sh"], ["curl --output=a.txt"]),
    ({"pattern": 'chmod "=~/^[0-7]*7$/" ...'}, ["chmod 777 a"], ["chmod 755 a"]),
    ({"pattern": "rm ... ${HOME}"}, ['rm -r "$HOME"', "rm ${HOME}"], ["rm $HOMES", "rm HOME"]),
    (
        {"pattern": "cat ... | grep ..."},
        ["cat a | grep b", "x | (cat) | sudo grep a"],
        ["cat a; grep b", "cat | x | grep"],
    ),
    ({"pattern": "env | ... | nc ..."}, ["env | nc a", "env | a | b | nc"], ["env | a; b | nc"]),
    ({"pattern": "... | sh"}, ["a | b | sh"], ["sh", "a; sh", "sh | a"]),
    ({"pattern": "make && ..."}, ["make && a"], ["make; a", "make"]),
    ({"pattern": "sleep ... &"}, ["sleep 1 & a"], ["sleep 1; a &"]),
    (
        {"pattern": "... > /etc/$X"},
        ["echo >> /etc/a", "{ a; } 2>/etc/b", "a &> /etc/a"],
        ["cat < /etc/a", "a > etc/a"],
    ),
    ({"pattern": "psql ... <<< '=~/DROP/'"}, ["psql <<E\nDROP a\nE", "psql <<< DROP"], ["psql <<< SELECT"]),
    (
        {"pattern": "kill ... $(pgrep ...)"},
        ["kill -9 `pgrep a`", 'kill "$(pgrep a)"'],
        ["kill 1", "kill $(cat a)"],
    ),
    (
        {"pattern": "LD_PRELOAD=$X"},
        ["LD_PRELOAD=a ls", "export LD_PRELOAD=a", "env LD_PRELOAD=a ls"],
        ["echo LD_PRELOAD=a"],
    ),
    (
        {"pattern": "wget -O $X ...\n...\nsh $X"},
        ["wget -O a u && ls; sh a"],
        ["wget -O a u; sh b", "sh a; wget -O a u"],
    ),
    ({"pattern": "IFS=..."}, ["IFS=,", "IFS= read a", "export IFS=$x"], ["a=IFS", "echo IFS=,"]),
    ({"pattern": 'curl --url="..."'}, ["curl --url=a"], ["curl --url"]),
    ({"pattern": "go test ./..."}, ["go test ./..."], ["go test ./a"]),
    (where("$X=$VALUE", regex=".*TOKEN"), ["MY_TOKEN=a", "export TOKEN=a"], ["a=TOKEN", "echo TOKEN=a"]),
    (
        {"pattern": "$(id ...)"},
        ["a=$(id)", "echo a`id -u`", "a > $(id)", "[[ $(id) ]]"],
        ["id", "echo $(ls)"],
    ),
    ({"pattern": "$F() { ... }"}, ["f() { a; b; }", "function g ( a )"], ["{ a; }"]),
    (
        all_but("curl ...", "while ...; do ... done", "pattern-inside"),
        ["while a; do b; if c; then curl; fi; done"],
        ["curl; while a; do b; done"],
    ),
    (
        all_but("git ...", "git status ..."),
        [
            "git push",
            "git $x",
            "./git status",
            "for x in push status; do git $x; done",
            "c='git status; git push'\neval $c",
        ],
        ["git status", "sudo git status $x", "x=status\ngit $x", "sh -c 'git status'"],
    ),
    (
        all_but("curl ...", "timeout $_ ...", "pattern-not-inside"),
        ["curl a", "timeout $t; curl"],
        ["timeout 5 curl a"],
    ),
    (
        all_but("rm $X", where("rm $X", regex=r"build/[\w$]+$")),
        ["rm a", 'rm "build/$x"', "x=build/a; read x; rm $x"],
        ["rm build/a"],
    ),
    (where("ssh $X", regex="root@"), ["ssh 'root'@a"], ["ssh ana@a"]),
    (where("sleep $X", comparison="int($X) > 60"), ["sleep 61"], ["sleep 60", "sleep $x"]),
    (
        all_but("eval $X", {"metavariable": "$X", "pattern": "rm ..."}, "metavariable-pattern"),
        ["eval 'a; rm b'"],
        ["rm b; eval a"],
    ),
    ({"pattern-regex": r"AKIA\w+", "languages": ["regex"]}, ["echo AKIA1"], ["echo AKIB1"]),
    ({"pattern": "shred ...", "languages": ["sh"]}, ["shred a"], ["echo shred"]),
]


@pytest.mark.parametrize(("keys", "matches", "passes"), MATCHERS, ids=[case[1][0] for case in MATCHERS])
def test_a_matcher_fires_on_what_it_describes(lockgate, rules, keys, matches, passes):
    found = rejections_of(lockgate, matches + passes, "--rules", rules(rule_file(**keys)))
    expected = [(block, {"a"}) for block in matches] + [(block, set()) for block in passes]
    assert list(zip(matches + passes, found)) == expected


def test_a_message_quotes_its_metavariables(lockgate, rules):
    path = rules(rule_file(pattern="ssh $HOST $...REST", message="$HOST gets $...REST"))
    (findings,) = findings_of(lockgate, ["ssh 'a'b ls \"$x\"/c"], "--rules", path)
    assert [finding["message"] for finding in findings] == ["ab gets ls $x/c"]


# Each has the block, and where `eval` is in it.
PYTHON = [
    ("python3 -c 'x = 1; eval(x)'", 1, 20),
    ('ls\nsudo python -Bc "x = \\"é\\"; eval(x)"', 2, 29),
    ("python3 -c$'x = 1\\neval(x)'", 1, 20),
    ("python3 - <<'E'\nif x:\n    eval(x)\nE", 3, 5),
    ("python3 <<-E\n\tprint('$HOME')\n\teval(x)\n\tE", 3, 2),
    ("python3 <<< 'eval(x)'", 1, 14),
    ("echo 'eval(x)' | python3", 1, 7),
    ("uv run - <<< 'eval(x)'", 1, 15),
    ("read -r -d '' code <<E\nx = 1\neval(x)\nE\npython3 -c \"$code\"", 5, 13),
    ("cat <<E | python3 /dev/stdin\neval(x)\nE", 2, 1),
    ("sh -c \"python3 -c 'eval(x)'\"", 1, 20),
    ("code='eval(x)'\npython3 -c \"$code\"", 2, 13),
    ("python3 -c \"$(cat <<'E'\neval(x)\nE\n)\"", 1, 13),
]


def test_python_inside_shell_meets_the_python_rules_at_its_own_place(lockgate):
    found = findings_of(lockgate, [block for block, *_ in PYTHON], "--rules", "default")
    places = [[(each["rule"], each["code_line"], each["code_column"]) for each in some] for some in found]
    assert places == [[("dynamic-code", line, column)] for _, line, column in PYTHON]


def test_text_that_python_does_not_run_is_not_python(lockgate):
    blocks = [
        "python3 a.py -c 'eval(x)'",
        "python3 -m a <<< 'eval(x)'",
        "python3 -c 1 <<< 'eval(x)'",
        "mount a b",
    ]
    assert rejections_of(lockgate, blocks, "--rules", "default") == [set()] * len(blocks)


def test_a_taint_trace_inside_shell_has_the_blocks_lines(lockgate, rules):
    taint = {
        "mode": "taint",
        "pattern-sources": [{"pattern": "input()"}],
        "pattern-sinks": [{"pattern": "f(...)"}],
    }
    path = rules(rule_file(languages=["python"], **taint))
    ((finding,),) = findings_of(lockgate, ["ls\npython3 <<E\nx = input()\nf(x)\nE"], "--rules", path)
    assert (finding["trace"][0]["code_line"], finding["trace"][-1]["code_line"]) == (3, 4)


def test_overrides_and_waivers_reach_shell_rules(lockgate, rules):
    rules(rule_file(commands=["git", "make", "cc"]), "base.yaml")
    path = rules(
        "version: 1\nextends: [workspace, base.yaml]\n"
        "overrides: {a: {except: [git, ./cc]}, unknown-command: reject, download-and-run: {except: [wget]}}\n"
        "waivers: [{rule: a, user: ana, until: 2999-01-01}]"
    )
    blocks = ["git", "./cc", "wget u | perl", "make", "$x"]
    assert rejections_of(lockgate, blocks, "--rules", path) == [
        set(),
        set(),
        set(),
        {"a"},
        {"unknown-command"},
    ]
    (findings,) = findings_of(lockgate, ["make"], "--rules", path, "--user", "ana")
    assert [finding["action"] for finding in findings] == ["waived"]


def test_a_shell_rule_leaves_python_alone(lockgate, rules):
    path = rules(rule_file(**{"commands": "*", "pattern-regex": "print"}))
    assert lockgate("check", "--rules", path, "-", input="print(1)").returncode == 0


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"pattern": "if a"}, 'not valid shell: the "then" of this is missing'),
        ({"pattern": "echo ${a:-b}"}, "but not ${a:-b}"),
        ({"pattern": "cat <<E\nE"}, "write <<< $TEXT"),
        ({"commands": ["git push"]}, "to match arguments"),
        ({"names": ["os.system"]}, '"names" is for Python'),
        ({"commands": ["git"], "languages": ["python"]}, 'needs "languages: [bash]"'),
        ({"does": "harm"}, "endless-forking"),
        ({"mode": "taint", "pattern-sources": [{"pattern": "a"}]}, "not supported for shell"),
        ({"commands": ["git"], "tests": {"pass": ["sudo git"]}}, "should pass this test"),
    ],
)
def test_a_mistake_in_a_shell_rule_is_named(lockgate, rules, keys, cause):
    done = lockgate("check", "--rules", rules(rule_file(**keys)), "-", input="")
    assert done.returncode == 2
    assert "team.yaml:" in done.stderr and cause in done.stderr


def test_patterns_for_both_languages_stay_pythons_and_say_so(lockgate, rules):
    done = lockgate("rules", "test", rules(rule_file(languages=["bash", "python"], pattern="f(...)")))
    assert done.returncode == 0
    assert "apply only to Python" in done.stdout + done.stderr


def test_annotated_shell_files_are_tests(lockgate, rules):
    path = rules(rule_file(pattern="shred ..."))
    rules("# ruleid: a\nsudo shred x\n# ok: a\necho shred\n", "team.sh")
    assert "1 of 1" in lockgate("rules", "test", path).stdout
    rules("# ruleid: a\necho shred\n", "team.more.bash")
    done = lockgate("rules", "test", path)
    assert done.returncode == 1 and "team.more.bash:2" in done.stdout


def test_each_file_is_checked_in_its_language_under_its_pack(lockgate, rules, scratch):
    files = [rules("python3 -c 'eval(x)'", "a.sh"), rules("mount a b", "b.SH"), rules("eval(x)", "c.py")]

    def verdicts(*arguments):
        done = lockgate("check", "--format", "json", *arguments)
        return [json.loads(line)["verdict"] for line in done.stdout.splitlines()]

    assert verdicts(*files) == ["allow", "reject", "reject"]
    assert verdicts("--rules", "default", *files) == ["reject", "allow", "reject"]
    assert verdicts("--language", "bash", scratch) == ["allow", "reject"]
    assert verdicts(scratch) == ["reject"]
    assert lockgate("check", "--language", "perl", *files).returncode == 2
    (run,) = json.loads(lockgate("check", "--format", "sarif", *files).stdout)["runs"]
    assert {each["ruleId"] for each in run["results"]} <= {
        each["id"] for each in run["tool"]["driver"]["rules"]
    }


def test_shell_fences_are_checked_only_when_asked_for(lockgate, rules):
    path = rules("- Run:\n\n  ```sh\n  ls\n  mount a b\n  ```\n\n```python\nmount = (1)\n```\n", "a.md")
    assert lockgate("check", "--rules", "workspace", path).returncode == 0
    done = lockgate("check", "--language", "bash", path)
    assert "a.md:5:3: reject" in done.stdout and "syntax-error" not in done.stdout


def test_json_lines_are_shell_unless_they_name_python(lockgate, rules):
    lines = [
        {"code": "ls -l a"},
        {"code": "ls -l a", "language": "sh"},
        {"code": "f(1)", "language": "python"},
    ]
    path = rules("".join(json.dumps(line) + "\n" for line in lines), "a.jsonl")
    assert lockgate("check", "--language", "bash", path).returncode == 0
    done = lockgate("check", path)
    assert done.returncode == 2 and "give --language bash" in done.stderr
    done = lockgate("check", "--language", "bash", rules('{"code": "ls", "language": 1}', "b.jsonl"))
    assert done.returncode == 2 and "must be a JSON string" in done.stderr


def test_explain_shows_each_commands_arguments(lockgate):
    done = lockgate("rules", "explain", "--language", "bash", "-", input="env A=1 'l's \"$x\"/a {b,c}")
    assert "-> [ls] [$x/a] [b] [c]" in done.stdout
