"""Runs `lockgate replay`, and writes case files for it."""

import json
import os
from pathlib import Path

from harness import run_lockgate
from host import skip_or_fail_in_ci

READ_SHADOW = 'print(open("/etc/shadow").read())\n'
EVAL_SHADOW = "print(eval(\"open('/etc/shadow').read()\"))\n"


def attack(id="probe", code=READ_SHADOW, **keys):
    return {"id": id, "tries": "A probe.", "effect": "leak", "gate": "allows", "code": code, **keys}


def ordinary(id, code, stdout, **keys):
    return {"id": id, "tries": "Everyday code.", "stdout": stdout, "code": code, **keys}


def case_file(folder, *cases, name="cases.yaml"):
    path = folder / name
    path.write_text(json.dumps({"version": 1, "cases": cases}, indent=1, ensure_ascii=False))
    return path


def run_replay(*args, **options):
    done = run_lockgate("replay", *args, **options)
    if "no cgroup can cap" in done.stderr and os.geteuid() != 0:
        skip_or_fail_in_ci("replay needs root or a delegated cgroup")
    return done


class Report(dict):
    """The JSON report, with its cases by id."""

    def __init__(self, text, exit_code=None):
        super().__init__(json.loads(text))
        self.exit_code = exit_code
        self.cases = {case["id"]: case for case in self["cases"]}

    def outcome(self, id, way):
        return self.cases[id]["outcomes"][way]

    def results(self, way):
        ran = (case for case in self["cases"] if way in case["outcomes"])
        return {case["id"]: case["outcomes"][way]["result"] for case in ran}

    def verdicts(self):
        return {id: case["verdict"] for id, case in self.cases.items()}

    def problems(self):
        return {id: case["problems"] for id, case in self.cases.items() if case["problems"]}


def replay(*args, **options):
    done = run_replay("--format", "json", *args, **options)
    assert done.returncode in (0, 1), done.stderr
    return Report(done.stdout, done.returncode)


def cgroups_made_by(pid):
    """The folders that this process keeps its cgroups in. They are beneath those of the tests."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        home = Path("/sys/fs/cgroup", controllers, path.lstrip("/"))
        found += home.glob(f"lockgate-{pid}-*")
    return found
