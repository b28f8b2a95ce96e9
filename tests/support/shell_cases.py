"""Cases for the shell gate, and checking many at once. No case is ever run."""

import json
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def read_cases(name):
    """The blocks of a fixture, by the heading that they stand under."""
    groups, cases = {}, None
    for line in (FIXTURES / name).read_text().splitlines():
        if line.startswith("== "):
            cases = groups[line[3:]] = []
        elif line.startswith("> ") or line == ">":
            cases[-1] += "\n" + line[2:]
        elif line and cases is not None:
            cases.append(line)
    return groups


def findings_of(lockgate, blocks, *flags):
    """For each block, its findings."""
    lines = "".join(json.dumps({"code": block}) + "\n" for block in blocks)
    done = lockgate("check", "--language", "bash", "--format", "json", *flags, "-", input=lines)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["blocks"] == len(blocks)
    found = [[] for _ in blocks]
    for finding in report["findings"]:
        found[finding["line"] - 1].append(finding)
    return found


def rejections_of(lockgate, blocks, *flags):
    """For each block, the ids of the rules that reject it."""
    return [
        {finding["rule"] for finding in findings if finding["action"] == "reject"}
        for findings in findings_of(lockgate, blocks, *flags)
    ]
