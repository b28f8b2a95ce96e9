"""Runs `lockgate check` on many texts at once."""

import json
import tempfile
from pathlib import Path

from harness import run_lockgate


def write_texts(folder, texts):
    for index, text in enumerate(texts):
        (Path(folder) / f"{index:06}.py").write_bytes(text if isinstance(text, bytes) else text.encode())


def check_folder(folder, *flags):
    done = run_lockgate("check", "--format", "json", *flags, folder)
    assert done.returncode in (0, 1), done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def check_texts(texts, *flags):
    with tempfile.TemporaryDirectory() as folder:
        write_texts(folder, texts)
        reports = check_folder(folder, *flags)
    assert len(reports) == len(texts)
    return reports


def rules_of(report, action="reject"):
    return {finding["rule"] for finding in report["findings"] if finding["action"] == action}


def places_of(report):
    return [(finding["rule"], finding["line"], finding["column"]) for finding in report["findings"]]
