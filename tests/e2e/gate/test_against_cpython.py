"""The gate and CPython must read the same program, in generated text and in the standard library."""

import json
import subprocess
import sys
import sysconfig
import tokenize
from pathlib import Path

import pytest
from checking import check_folder, write_texts
from harness import SUPPORT, newer_python
from programs import generate

# With these rules, the findings list what the gate read.
READ_ALL = """
rules:
  - {id: read, action: warn, names: [builtins.eval, builtins.exec, builtins.print, builtins.type]}
  - {id: attribute, action: warn, attributes: [secret, append]}
  - {id: import, action: warn, imports: [m, os]}
"""
NAMES = {"eval", "exec", "print", "type"}
ATTRIBUTES = {"secret", "append"}
FINDINGS_PER_RULE = 50


def compare(python, texts, tmp_path):
    """Returns the texts that CPython compiles, those of them that the gate refuses, and misreadings."""
    folder, rules = tmp_path / "texts", tmp_path / "rules.yaml"
    folder.mkdir()
    write_texts(folder, texts)
    rules.write_text(READ_ALL)
    reader = [python, SUPPORT / "cpython_reading.py", folder]
    readings = json.loads(subprocess.run(reader, capture_output=True, check=True).stdout)
    valid, refused, misread = [], [], []
    for text, reading, report in zip(texts, readings, check_folder(folder, "--rules", rules), strict=True):
        if reading is None:
            continue
        valid.append(text)
        if report["verdict"] == "reject":
            refused.append((text, report["findings"][0]["message"]))
        else:
            misread += [(text, fault) for fault in disagreements(reading, report["findings"])]
    return valid, refused, misread


def disagreements(reading, findings):
    def seen(rule):
        return {(each["line"], each["column"]) for each in findings if each["rule"] == rule}

    def places(key, names):
        return {(line, column) for line, column, name in reading[key] if name in names}

    if len(seen("read")) < FINDINGS_PER_RULE:
        yield from (("unseen builtin", place) for place in places("global", NAMES) - seen("read"))
    if len(seen("attribute")) < FINDINGS_PER_RULE:
        yield from (("unseen attribute", at) for at in places("attributes", ATTRIBUTES) - seen("attribute"))
    if any(name.split(".")[0] in ("m", "os") for name in reading["imports"]) and not seen("import"):
        yield ("unseen import", None)


@pytest.mark.parametrize("count", [3000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("version", ["default", "newer"])
def test_generated_programs_are_read_alike(version, count, tmp_path):
    python = sys.executable if version == "default" else newer_python()
    if not python:
        pytest.skip("needs CPython 3.13 or later: set LOCKGATE_TEST_PYTHON")
    valid, refused, misread = compare(python, generate(seed=1, count=count), tmp_path)
    assert len(valid) > count // 4
    assert misread == []
    assert len(refused) <= len(valid) // 1000, refused[:20]


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_the_standard_library_is_read_alike(step, tmp_path):
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))[::step]
    texts = []
    for path in paths:
        with tokenize.open(path) as file:
            if file.encoding == "utf-8":
                texts.append(file.read())
    valid, refused, misread = compare(sys.executable, texts, tmp_path)
    assert len(valid) > 300 // step
    assert (refused, misread) == ([], [])
