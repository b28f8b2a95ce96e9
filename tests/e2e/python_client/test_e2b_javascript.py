"""`lockgate-e2b`, through E2B's official JavaScript SDK."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from client_support import require
from e2b_support import KEY, server
from harness import DEADLINE_SECONDS, ROOT

require("starlette")

MANIFEST = ROOT / "tests" / "fixtures" / "e2b_javascript" / "package.json"
SCRIPT = Path(__file__).with_name("e2b_sdk.mjs")
INSTALL = [
    "npm",
    "install",
    "--ignore-scripts",
    "--omit=optional",
    "--no-audit",
    "--no-fund",
    "--no-package-lock",
]
INSTALL_SECONDS = 240


@pytest.fixture(scope="module")
def packages():
    """Installed once for each manifest. The rename keeps a half-made folder from a later run's sight."""
    folder = ROOT / "build" / "third-party" / f"e2b-{hashlib.sha256(MANIFEST.read_bytes()).hexdigest()[:16]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        new = Path(tempfile.mkdtemp(dir=folder.parent))
        shutil.copy(MANIFEST, new)
        env = {**os.environ, "npm_config_update_notifier": "false"}
        done = subprocess.run(
            INSTALL, cwd=new, env=env, capture_output=True, text=True, timeout=INSTALL_SECONDS
        )
        assert done.returncode == 0, done.stderr
        new.rename(folder)
    return folder


def test_the_javascript_sdk_runs_code_commands_and_files(workspace_service, packages):
    with server(workspace_service, E2B_API_KEY=KEY) as url:
        env = {"PATH": os.environ["PATH"], "E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": KEY}
        done = subprocess.run(
            ["node", "--input-type=module"],
            input=SCRIPT.read_text(),
            cwd=packages,
            env=env,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "code": {
            "streamed": ["a\n"],
            "text": "42",
            "count": 2,
            "error": "NameError",
            "bash": ["b\n"],
            "chart": ["bar", 2],
        },
        "commands": {"stdout": "a /tmp\n", "failure": ["CommandExitError", 3, "no\n"], "background": "in\n"},
        "files": {
            "text": "é",
            "listed": ["/home/user/data/b.txt"],
            "exists": [True, False],
            "made": [True, False],
            "missing": "FileNotFoundError",
        },
        "kill": {"error": "TimeoutError", "running": False},
    }
