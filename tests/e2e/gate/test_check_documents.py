"""`lockgate check` on notebooks, Markdown and JSON lines."""

import json
import random
import re

import pytest
from checking import places_of, rules_of
from markdown_it import MarkdownIt

NO_RULES = "version: 1\nrules: [{id: unrelated, imports: [unrelated]}]"


def code_cell(source, **more):
    lines = source.splitlines(keepends=True) if isinstance(source, str) else source
    return {"cell_type": "code", "metadata": {}, "outputs": [], "source": lines, **more}


def notebook(*cells, indent=1, ensure_ascii=False, **more):
    cells = [cell if isinstance(cell, dict) else code_cell(cell) for cell in cells]
    content = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4, **more}
    return json.dumps(content, indent=indent, ensure_ascii=ensure_ascii)


def json_lines(*records):
    return "".join(json.dumps(each if isinstance(each, dict) else {"code": each}) + "\n" for each in records)


def text_at(text, finding):
    """What a finding's positions mark in the file."""
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text)
    start = len("".join(lines[: finding["line"] - 1])) + finding["column"] - 1
    end = len("".join(lines[: finding["end_line"] - 1])) + finding["end_column"] - 1
    return text[start:end]


@pytest.fixture
def run(lockgate, scratch):
    def run(name, content, *flags, rules=None):
        (scratch / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if rules:
            (scratch / "rules.yaml").write_text(rules)
            flags += ("--rules", "rules.yaml")
        return lockgate("check", *flags, name, cwd=scratch)

    return run


@pytest.fixture
def check(run):
    def check(name, content, *flags, **options):
        done = run(name, content, "--format", "json", *flags, **options)
        report = json.loads(done.stdout)
        assert (done.returncode, done.stderr) == (int(report["verdict"] == "reject"), "")
        return report

    return check


@pytest.fixture
def refusal(run):
    def refusal(name, content):
        done = run(name, content, "--format", "json")
        report = json.loads(done.stdout)
        assert (done.returncode, report["verdict"]) == (2, "reject")
        assert len(done.stderr.splitlines()) == len(report["errors"])
        return done.stderr

    return refusal


# Notebooks

CELL = 'import os\nname = "é😀\\"\t"; os.system(name)\n'


@pytest.mark.parametrize("indent", [1, None])
@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize("source", [CELL, CELL.splitlines(keepends=True), list(CELL)], ids=type)
def test_a_finding_points_into_the_notebook_and_into_its_cell(check, indent, ensure_ascii, source):
    prose = {"cell_type": "markdown", "source": "eval('é')"}
    text = notebook(prose, {**code_cell(""), "source": source}, indent=indent, ensure_ascii=ensure_ascii)
    (finding,) = check("a.ipynb", text)["findings"]
    assert re.sub(r'",\s*"', "", text_at(text, finding)) == "os.system"
    assert (finding["cell"], finding["cell_line"], finding["cell_column"]) == (2, 2, 17)


def test_a_match_may_start_and_end_with_an_escape(check):
    text = notebook("x = eval").replace("eval", r"\u0065va\u006c")
    (finding,) = check("a.ipynb", text)["findings"]
    assert text_at(text, finding) == r"\u0065va\u006c"


@pytest.mark.parametrize("between", ["1", "eval", "def (", "!ls", "%%bash\nls"])
def test_cells_are_one_session_whatever_becomes_of_each(check, between):
    report = check("a.ipynb", notebook("import os as o; exec", between, "o.system('x')"))
    assert (report["findings"][-1]["name"], report["findings"][-1]["cell"]) == ("os.system", 3)


def test_no_name_passes_from_one_file_to_the_next(lockgate, scratch):
    (scratch / "a.ipynb").write_text(notebook("import os as o"))
    (scratch / "b.ipynb").write_text(notebook("o.system('x')"))
    assert lockgate("check", scratch).stdout == "2 allowed, 0 rejected\n"


def test_outputs_are_not_code_and_may_be_larger_than_any_script(check):
    outputs = [{"data": {"image/png": "A" * 40 * 2**20, "x": float("nan")}, "source": "eval", "cells": []}]
    report = check("a.ipynb", notebook(code_cell("1", outputs=outputs), "exec"))
    assert [(each["name"], each["cell"]) for each in report["findings"]] == [("builtins.exec", 2)]


def test_a_cell_past_the_gates_limit_is_rejected(check):
    assert rules_of(check("a.ipynb", notebook("%%markdown\n" + "#" * 2**24))) == {"gate-limit"}


def test_text_shows_the_cells_own_line(run):
    lines = run("a.ipynb", notebook("1", 'x = 1\ny = "\x1b", eval')).stdout.splitlines()
    assert lines[0].startswith("a.ipynb:17:")
    assert lines[1:4] == ['    2 | y = "\\x1b", eval', "      |             ^", "      = in cell 2, line 2"]


@pytest.mark.parametrize("name", ["-", "download", "A.IPYNB"])
def test_a_notebook_is_known_under_another_name(lockgate, scratch, name):
    (scratch / name).write_text(notebook("eval"))
    assert lockgate("check", name, input=notebook("eval"), cwd=scratch).returncode == 1


BROKEN_NOTEBOOKS = {
    "": "1:1: not valid JSON",
    notebook("1")[:-20]: "not valid JSON",
    '{\n<<<<<<< HEAD\n"cells": []}': "2:1: not valid JSON",
    "[]": "no list of",
    '{"cells": {}}': "no list of",
    '{"cells": [], "c\\u0065lls": []}': '"cells" is given twice',
    '{"cells": [], "worksheets": []}': "format 3",
    '{"cells": [1]}': 'no "cell_type"',
    '{"cells": [{"cell_type": "Code", "source": "eval"}]}': "must be code, markdown or raw",
    '{"cells": [{"cell_type": "code", "input": "eval"}]}': 'no "source"',
    '{"cells": [{"cell_type": "code", "source": "1", "source": "eval"}]}': '"source" is given twice',
    '{"cells": [{"cell_type": "code", "source": [["eval"]]}]}': "must be a JSON string",
    '{"cells": [{"cell_type": "code", "source": "\\ud800"}]}': "1:45: this escape is half",
    '{"cells": ' + "[" * 100000: "nested more than",
    notebook("system('x')", metadata={"kernelspec": {"language": "R\x1b"}}): 'the language is "R\\x1b"',
    notebook("ls", metadata={"language_info": {"name": "bash"}}): 'the language is "bash"',
}


@pytest.mark.parametrize("text", BROKEN_NOTEBOOKS, ids=BROKEN_NOTEBOOKS.values())
def test_a_notebook_that_cannot_be_read_is_an_error(refusal, text):
    assert BROKEN_NOTEBOOKS[text] in refusal("a.ipynb", text)


# IPython


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\nimport math",
        "%load_ext autoreload\n%autoreload 2",
        "%config InlineBackend.figure_format = 'retina'",
        "if True:\n    %cd ../data\n",
        "%timeit -n 10 -r3 sum(range(9))",
        "t = %timeit -o sum(range(9))",
        "%%time\nx = 1",
        "%%capture out\n%%time\nx = 1",
        "%%markdown\n# It's eval",
        "len?\n??len\n%timeit?",
        "x = (7\n% 2\n!= 1)",
        "x = 7 \\\n%len('a')",
        "s = '''\n!ls\n%run x\n'''",
        "# it's\nx = 1 # = !ls",
        "cat = 1",
        "ls.count",
        "cat\u00e9",
        "%config InlineBackend.rc = {'figure.dpi': 100}",
        "%config InlineBackend.figure_formats = {'png', 'retina'}",
        "%config InlineBackend.figure_formats = {'svg',}",
        "def run(): pass\n%time run()",
        "%%markdown\na\u2028b",
        "In [1]: x = 1",
    ],
)
def test_ipython_that_runs_nothing_is_allowed(check, cell):
    assert check("a.ipynb", notebook(cell))["findings"] == []


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\neval",
        "!echo it's\neval",
        "!echo a \\\n  b\r\neval",
        "%unknown '''\neval\n#'''",
        "if 0:\n    %time '''\neval\n#'''",
        "%time x = eval",
        "x = %timeit -n 1 eval",
        "%%timeit x = eval\n1",
        "\n%%time\n%%capture\neval",
        "%config InlineBackend.x = eval",
        "  %who\n  eval",
    ],
)
def test_code_in_and_after_a_magic_is_checked(check, cell):
    text = notebook(cell)
    found = [each for each in check("a.ipynb", text)["findings"] if each.get("name") == "builtins.eval"]
    assert [text_at(text, each) for each in found] == ["eval"]


@pytest.mark.parametrize(
    "cell",
    [
        "!ls",
        "!!ls",
        "files = !ls",
        "for x in y:\n    !rm {x}",
        "%pip install x",
        "%run other.py",
        "x = %sx ls",
        "%time !ls",
        "%time x = !ls",
        "%time #\x0cprint(1)",
        "%timeit -qn1 ,ev-nal",
        "%cd {print(1)}",
        "%config AliasManager.user_aliases = []",
        "%%bash\nls",
        "%%capture\n!ls",
        "%%time\n%%sh\nls",
        "%%writefile a.py\n1",
        "rm -rf /data",
        "pip install x",
        "rm / -rf",
        "rm\t-rf/data",
        "rm/data",
        "system('id')",
        "cat += 1; id",
        "ll /etc",
        "%time rm -rf /data",
        "%%capture\nrm -rf /data",
        "In [1]: rm -rf /data",
        "'\\\n>>> '\n... %sx (id)",
        "%config InlineBackend.x = '{print(1)}'",
        "%config InlineBackend.x = {'pri' 'nt(1)'}",
        "%config InlineBackend.x = {'print'}(1)",
        "%config InlineBackend.x = '$code'",
        "%matplotlib module://anything",
    ],
)
def test_a_command_is_rejected_even_where_no_rule_names_it(check, cell):
    assert rules_of(check("a.ipynb", notebook(cell), rules=NO_RULES)) == {"ipython-command"}
    assert check("a.ipynb", notebook(cell))["verdict"] == "reject"


@pytest.mark.parametrize("binds", ["def run(x): pass", "run = 2", "from helpers import *"])
def test_a_variable_hides_a_magic_of_its_name(check, binds):
    assert check("a.ipynb", notebook(binds, "run - 1", "run(1)", "%%time\nrun(1)"))["findings"] == []


def test_a_prompt_does_not_turn_an_assignment_into_an_annotation(check):
    report = check("a.ipynb", notebook("import os", "In [1]: o = os", "o.system('x')"))
    assert report["findings"][-1]["name"] == "os.system"


@pytest.mark.parametrize("separator", "\v\f\x1c\x1d\x1e\x85\u2028\u2029")
def test_a_line_end_that_only_ipython_knows_is_an_error(refusal, separator):
    """IPython joins the opening quotes to the comment, and so runs the eval."""
    code = f'#{separator}!\\\n"""\neval\n#"""'
    assert "IPython ends a line" in refusal("a.ipynb", notebook(code))
    assert "a.md:2:2: IPython ends a line" in refusal("a.md", f"```python\n{code}\n```")


def test_a_rule_that_names_a_commands_call_decides(check):
    rules = "version: 1\nrules: [{id: shell, action: warn, names: ['builtins.get_ipython().system']}]"
    text = notebook("%run a\n!ls\n%run b")
    found = check("a.ipynb", text, rules=rules)["findings"]
    assert [(each["rule"], text_at(text, each)) for each in found] == [
        ("ipython-command", "%run a"),
        ("shell", "!ls"),
        ("ipython-command", "%run b"),
    ]
    assert check("a.ipynb", notebook("!ls"), rules=rules)["verdict"] == "allow"


@pytest.mark.parametrize("cell", ["!ls", "x = !ls", "%pip install x", "%%bash\nls", "rm -rf /data"])
def test_each_way_to_start_a_program_is_the_same_rules(check, cell):
    assert rules_of(check("a.ipynb", notebook(cell))) == {"start-process"}


def test_the_audit_pack_only_warns_of_commands(check):
    report = check("a.ipynb", notebook("!ls\nx = !ls\n%run a", "%%bash\nls"), "--rules", "audit")
    assert [finding["action"] for finding in report["findings"]] == ["warn"] * 4


def test_an_extension_is_an_import(check):
    assert rules_of(check("a.ipynb", notebook("%load_ext ctypes"))) == {"native-code"}


# Markdown


@pytest.mark.parametrize(
    "text",
    [
        "é\n```python\nx = 'é'; eval\n```\n",
        "~~~ Python title='a'\neval\n~~~",
        "```\neval\n```",
        "```Python311\neval\n```",
        "```py\n\n\nif x:\n\teval",
        "````python\ns = '''\n```\n'''\neval\n````",
        "   ```python\n   if x:\n       eval\n   ```",
        "1. Run:\n\n   ```python\n   eval\n   ```",
        "> - ```{python, echo=FALSE}\n>   x = 1\n>\n>   eval",
        "```python\n    x = 1\n    eval\n```",
        "```pycon\n>>> if x:\n...     eval\n...\nexec output\n```",
        "```\n>>> eval\n<built-in>\n```",
        "```pycon\neval # >>>\n```",
        "<think>\n```python\nx = 1\n\neval\n```\n</think>",
        "# coding: utf-7\n\n[a](b)\n```python\nx = [eval]\n```",
        "```python\n%matplotlib inline\neval\n```",
    ],
)
def test_a_finding_points_into_the_markdown(check, text):
    assert [text_at(text, each) for each in check("a.md", text)["findings"]] == ["eval"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "eval `eval`",
        "```bash\neval x\n```",
        "    ```python\n    eval\n",
        "````text\n```python\neval\n````",
    ],
)
def test_the_rest_of_markdown_is_not_code(check, text):
    assert check("a.md", text) == {"file": "a.md", "verdict": "allow", "findings": [], "blocks": 0}


def test_a_fence_inside_a_comment_hides_no_later_block(check):
    assert rules_of(check("a.md", "<!--\n```\n-->\n```python\neval\n```")) == {"dynamic-code"}


def test_fenced_blocks_are_one_session(check):
    report = check("a.md", "```python\nimport os as o\n```\nThen:\n```python\no.system('x')\n```")
    assert places_of(report) == [("start-process", 6, 1)]


def test_only_a_block_marked_as_python_must_parse(check):
    assert places_of(check("a.md", "```python\nx = = 1\n```")) == [("syntax-error", 2, 5)]
    report = check("a.md", "```\n$ make all\n```")
    assert (report["verdict"], places_of(report)) == ("allow", [("unchecked-block", 2, 1)])
    assert "is not valid Python" in report["findings"][0]["message"]
    assert check("a.md", "```\n$ make all\n```\n<br>")["findings"] == report["findings"]


def test_blocks_are_those_that_another_commonmark_parser_finds(lockgate, scratch):
    chance = random.Random(1)
    prefixes = ["", "", "", "  ", "   ", "    ", "> ", ">", "- ", "1. ", "> - "]
    bodies = ["```py", "```py", "~~~py", "````py", "```", "~~~", "```sh", "eval", "eval", "", "[a]", "# a"]
    texts = [
        "".join(chance.choice(prefixes) + chance.choice(bodies) + "\n" for _ in range(chance.randint(1, 8)))
        for _ in range(1000)
    ]
    for number, text in enumerate(texts):
        (scratch / f"{number}.md").write_text(text)
    done = lockgate("check", "--format", "json", *(f"{n}.md" for n in range(len(texts))), cwd=scratch)
    parser = MarkdownIt()
    for text, line in zip(texts, done.stdout.splitlines(), strict=True):
        fences = [token for token in parser.parse(text) if token.type == "fence" and token.info != "sh"]
        assert json.loads(line)["blocks"] == sum(bool(fence.content.strip()) for fence in fences), text


MANY = 200_000


@pytest.mark.parametrize(
    "prose",
    ["- " * MANY + "a" + "\n" * MANY, "[a](b)\n" * MANY, "[a\n" * MANY + "]" * MANY, "*a **a " * MANY],
    ids=["lists", "links", "brackets", "emphasis"],
)
def test_hostile_markdown_hides_nothing(check, prose):
    assert rules_of(check("a.md", prose + "\n\n```python\neval\n```")) == {"dynamic-code"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("> " * 60 + "```python\n", "1:121: this fence is nested too deeply"),
        ("```python\neval\n```".encode("utf-16-le"), "null byte"),
        ("```\n1\n```\n" * 100_001, "too many fenced blocks"),
        ("\n" * 500_001, "500001:1: this file has too many lines"),
        ("a" * 8 * 2**20, "8 MiB or more"),
    ],
    ids=["deep", "nul", "many", "long", "large"],
)
def test_markdown_past_a_limit_is_an_error(refusal, text, cause):
    assert cause in refusal("a.md", text)


# JSON lines


def test_a_finding_points_into_its_json_line(check):
    text = json_lines("1", {"note": {"code": "exec"}, "score": float("nan"), "code": "x = 'é'\ny = eval"})
    report = check("a.jsonl", "\n" + text)
    (finding,) = report["findings"]
    assert (finding["line"], text_at("\n" + text, finding), report["blocks"]) == (3, "eval", 2)
    assert (finding["code_line"], finding["code_column"]) == (2, 5)


def test_code_in_a_json_line_is_read_as_a_job_is(check):
    text = json_lines("```python\n  x = eval\n```", "!ls")
    first, second = check("a.jsonl", text)["findings"]
    assert (text_at(text, first), second["rule"], second["line"]) == ("eval", "syntax-error", 2)


def test_a_session_is_the_same_however_its_name_is_escaped(check):
    text = '{"session": "é", "code": "import os as o"}\n' + json_lines({"session": "é", "code": "o.system"})
    assert rules_of(check("a.jsonl", text)) == {"start-process"}


def test_json_lines_share_names_only_within_a_session(check):
    binds, uses = "import os as o", "o.system('x')"
    records = [{"session": name, "code": code} for name, code in [("a", binds), ("b", uses), ("a", uses)]]
    report = check("a.jsonl", json_lines(binds, uses, *records))
    assert [finding["line"] for finding in report["findings"]] == [5]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "eval"}', 'not a JSON object with "code"'),
        ('{"code": null}', 'not a JSON object with "code"'),
        ('"eval"', 'not a JSON object with "code"'),
        ('{"code": 404}', "must be a JSON string"),
        ('{"code": "1", "code": "eval"}', "given twice"),
        ('{"code": "1"', "not valid JSON"),
        ('{"code": "ls", "language": "bash"}', 'the language is "bash"'),
    ],
)
def test_a_bad_json_line_is_an_error_and_the_rest_are_checked(run, line, cause):
    done = run("a.jsonl", f"{json_lines('1')}{line}\n{json_lines('eval')}")
    assert done.returncode == 2
    assert done.stderr.startswith("lockgate: a.jsonl:2:") and cause in done.stderr
    assert done.stdout.startswith("a.jsonl:3:11: reject")


def test_a_file_of_data_gets_a_bounded_number_of_errors(refusal):
    errors = refusal("a.jsonl", "{}\n" * 1000).splitlines()
    assert len(errors) == 21 and "the rest of the file is not checked" in errors[-1]


# Every kind

SAMPLES = {
    "a.ipynb": notebook("x = 'é'\ny = eval"),
    "a.md": "```python\nx = 'é'\ny = eval\n```\n",
    "a.jsonl": json_lines("x = 'é'; eval", "y = eval"),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n")]
)
def test_the_way_a_file_was_saved_changes_nothing(check, name, encoding, line_end):
    clean = check(name, SAMPLES[name])
    assert clean["findings"]
    assert check(name, SAMPLES[name].replace("\n", line_end).encode(encoding)) == clean


@pytest.mark.parametrize("name", ["a.ipynb", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_json_that_holds_code_is_not_taken_for_python(check, name, encoding):
    assert (
        check("export", SAMPLES[name].encode(encoding))["findings"] == check(name, SAMPLES[name])["findings"]
    )


def test_json_lines_under_another_name_are_not_cut_short(check):
    line = json_lines("1").rstrip().ljust(2**20) + "\n"
    assert rules_of(check("export", line * 40 + json_lines("eval"))) == {"gate-limit"}


@pytest.mark.parametrize("name", SAMPLES)
def test_explain_points_into_the_file_too(check, lockgate, scratch, name):
    finding = check(name, SAMPLES[name])["findings"][0]
    lines = lockgate("rules", "explain", name, cwd=scratch).stdout.splitlines()
    assert f"{name}:{finding['line']}:{finding['column']}: eval -> builtins.eval" in lines
    assert lines[-1] == "verdict: reject"


@pytest.mark.parametrize("name", ["a.csv", "a.json", "A.TSV", "a.yaml", "a.jsonl.gz"])
def test_data_is_never_allowed(run, name):
    done = run(name, "1,2\n", "--format", "json")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{name}: a .{name.split('.')[-1]} file is data" in done.stderr


@pytest.mark.parametrize("name", ["tool", "a.txt", "a.pyw", "a.csv.py"])
def test_any_other_name_is_python(check, name):
    assert places_of(check(name, "x = eval")) == [("dynamic-code", 1, 5)]


def test_a_folder_stands_for_its_notebooks_too(lockgate, scratch):
    for name, text in {**SAMPLES, "a.csv": "1", "a.py": "1"}.items():
        (scratch / name).write_text(text)
    done = lockgate("check", "--format", "json", ".", cwd=scratch)
    assert done.returncode == 1
    assert [json.loads(line)["file"] for line in done.stdout.splitlines()] == ["./a.ipynb", "./a.py"]
