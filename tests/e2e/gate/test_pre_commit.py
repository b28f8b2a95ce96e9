"""The hook in .pre-commit-hooks.yaml, under the real pre-commit."""

import json
import os
import subprocess
import sys

import pytest
from harness import BINARY, DEADLINE_SECONDS, ROOT


@pytest.fixture
def commit(scratch):
    """Commits files to a project that has the hook, with these settings for it."""
    env = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOME": str(scratch)}

    def run(folder, *command, check=True):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "timeout": DEADLINE_SECONDS}
        return subprocess.run(command, cwd=folder, env=env, text=True, check=check, **options)

    def make_repository(name, files):
        folder = scratch / name
        folder.mkdir()
        for path, text in files.items():
            (folder / path).write_text(text)
        run(folder, "git", "init")
        run(folder, "git", "add", ".")
        return folder

    def commit(files, **settings):
        git_commit = ("git", "-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-m", "Add")
        name = ".pre-commit-hooks.yaml"
        hooks = make_repository("hooks", {name: (ROOT / name).read_text()})
        run(hooks, *git_commit)
        revision = run(hooks, "git", "rev-parse", "HEAD").stdout.strip()
        config = {"repos": [{"repo": str(hooks), "rev": revision, "hooks": [{"id": "lockgate", **settings}]}]}
        project = make_repository("project", {".pre-commit-config.yaml": json.dumps(config), **files})
        run(project, sys.executable, "-m", "pre_commit", "install")
        return run(project, *git_commit, check=False)

    return commit


def test_clean_code_is_committed_along_with_data(commit):
    done = commit({"a.py": "print(1)", "README.md": "eval", "a.csv": "1,2", "a.jsonl": "{}"}, verbose=True)
    assert done.returncode == 0, done.stdout
    assert "2 allowed, 0 rejected" in done.stdout


def test_rejected_code_stops_the_commit(commit):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "eval"}]})
    done = commit({"--user=a.py": "eval", "a.ipynb": notebook, "a.md": "```python\neval\n```"})
    assert done.returncode == 1
    assert "a.md:2:1: reject" in done.stdout and "0 allowed, 3 rejected" in done.stdout


def test_the_projects_own_rules_apply(commit):
    files = {"team.yaml": "rules: [{id: no-csv, imports: [csv]}]", "a.py": "import csv"}
    done = commit(files, args=["--rules", "default", "--rules", "team.yaml", "--"])
    assert done.returncode == 1 and "[no-csv]" in done.stdout
