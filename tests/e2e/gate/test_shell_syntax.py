"""The shell parser against bash's own, which only parses here; and its errors and limits."""

import re
import subprocess
from pathlib import Path

import pytest
from shell_cases import findings_of, rejections_of
from shell_programs import MARKER, Generator

NO_RULES = "version: 1\nrules: []"
MARKER_RULE = f"version: 1\nrules: [{{id: a, commands: [{MARKER}]}}]"


def bash_parses(text):
    """An error inside [[ ]] leaves the exit code 0."""
    done = subprocess.run(
        ["bash", "-n", "-O", "extglob"], input=text.encode(), capture_output=True, timeout=30
    )
    return done.returncode == 0 and not re.search(b"syntax error|expected", done.stderr)


def system_scripts(limit=150):
    for path in sorted(Path("/usr/bin").iterdir()):
        if limit > 0 and path.is_file() and path.stat().st_size < 200_000:
            try:
                text = path.read_text()
            except (UnicodeDecodeError, PermissionError):
                continue
            if re.match(r"#! ?/(usr/)?bin/(env )?(ba)?sh\b", text):
                limit -= 1
                yield text


def test_the_systems_own_scripts_parse(lockgate, rules):
    scripts = [text for text in system_scripts() if bash_parses(text)]
    assert len(scripts) > 10
    found = zip(scripts, findings_of(lockgate, scripts, "--rules", rules(NO_RULES)))
    assert [(text[:200], findings) for text, findings in found if findings] == []


def test_every_command_of_generated_text_is_seen(lockgate, rules):
    generator = Generator(seed=1)
    blocks = [text for text in (generator.commands(2) for _ in range(400)) if text.count(MARKER) < 50]
    found = findings_of(lockgate, blocks, "--rules", rules(MARKER_RULE))
    assert [[each["rule"] for each in some] for some in found] == [
        ["a"] * text.count(MARKER) for text in blocks
    ]


def test_damaged_text_parses_exactly_where_it_does_for_bash(lockgate, rules):
    generator = Generator(seed=2)
    blocks = [generator.damaged(generator.commands(1)) for _ in range(500)]
    # Bash finds some errors inside (( )) only when it runs them.
    blocks = [text for text in blocks if "((" not in text]
    refused = [bool(ids) for ids in rejections_of(lockgate, blocks, "--rules", rules(NO_RULES))]
    assert 50 < sum(refused) < len(blocks) - 50
    assert [text for text, is_refused in zip(blocks, refused) if is_refused == bash_parses(text)] == []


ERRORS = [
    ("ls\necho 'é\nb", 2, 6, "single quote is never closed"),
    ("ls; if a; then\n b\n", 1, 5, 'the "fi" of this is missing'),
    ("for a in b; do\n  fi\ndone", 2, 3, 'unexpected "fi"'),
    ("echo é | | b", 1, 10, 'unexpected "|"'),
    ("a &&", 1, 5, "unexpected end of the text"),
    ("echo $(a", 1, 7, "parenthesis is never closed"),
    ("print('a')", 1, 6, 'unexpected "("'),
    ("[[ a b ]]", 1, 6, "expected an operator"),
    ("  ls\n  }", 2, 3, 'unexpected "}"'),
    ("ls\0", 1, 3, "null bytes"),
    ("```python\nx = 1\n```", 1, 1, 'marked as "python"'),
    ("bash -c 'ls; done'", 1, 14, 'unexpected "done"'),
    ("python3 <<E\nx = 1\ndef (\nE", 3, 5, "in the code for Python"),
    # Shells differ on where these end.
    ("cat <<$(a)\n$(a)", 1, 7, "with a plain word"),
    ("echo $((a) # ) ; b\n)", 1, 6, "put a space"),
    ("((a)\\\n)", 1, 4, "side by side"),
]


def test_a_syntax_error_has_its_place_and_cause(lockgate):
    for (block, line, column, cause), (finding,) in zip(
        ERRORS, findings_of(lockgate, [row[0] for row in ERRORS])
    ):
        assert (finding["rule"], finding["code_line"], finding["code_column"]) == (
            "syntax-error",
            line,
            column,
        ), block
        assert cause in finding["message"]


@pytest.mark.parametrize(
    "block",
    [
        "( " * 5000,
        "echo " + "$(" * 5000,
        "echo " + '"${a:-' * 5000,
        "env " * 5000,
        "eval " * 5000,
        "a=(" + "$(a=(" * 5000,
    ],
    ids=lambda block: block[:12],
)
def test_deep_nesting_is_refused(lockgate, block):
    assert rejections_of(lockgate, [block]) == [{"gate-limit"}]


def test_text_that_multiplies_is_followed_only_so_far(lockgate):
    calls = "f0() { :; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(60))
    blocks = [
        calls,
        "a=b\n" + "a=$a$a\n" * 200,
        "echo " + "{a,b}" * 200,
        "c='eval $c; eval $c'; read c; eval $c",
    ]
    found = rejections_of(lockgate, [f"{block}\nunshare -U" for block in blocks])
    assert found == [{"mounts-and-namespaces"}] * len(blocks)


def test_long_ordinary_text_is_allowed(lockgate):
    blocks = [
        "a | " * 5000 + "b",
        "a && " * 5000 + "b",
        "if a; then b; " + "elif a; then b; " * 2000 + "fi",
        "perl " + "name " * 20_000,
        "cat > a <<E\n" + "a line of $text\n" * 50_000 + "E",
        "python3 - <<'E'\n" + "x = [1, 2, 3]\n" * 10_000 + "E",
    ]
    assert rejections_of(lockgate, blocks) == [set()] * len(blocks)
