"""The package as a user gets it: a wheel, in a clean virtual environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from client_support import PACKAGE, examples
from harness import BINARY, ROOT, scratch_folder

INSTALL_SECONDS = 600


def run(*command, **options):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LOCKGATE_BINARY")}
    env.update(options.pop("env", {}))
    return subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=INSTALL_SECONDS, **options
    )


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed():
    """A folder with the wheel, and `venv` with nothing but the wheel and what it requires."""
    folder = scratch_folder()
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    shutil.copytree(PACKAGE, folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    succeed(*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder / "source")
    shutil.rmtree(folder / "source")
    succeed(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    succeed(*pip, "--python", folder / "venv/bin/python", "install", "--no-compile", *folder.glob("*.whl"))
    yield folder
    shutil.rmtree(folder)


def test_the_wheel_is_typed_and_licensed(installed):
    (wheel,) = installed.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        (licence,) = [name for name in names if name.endswith("LICENSE")]
        assert archive.read(licence) == (ROOT / "LICENSE").read_bytes()
    assert {"lockgate/py.typed", "lockgate/e2b/server.py"} <= set(names)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run_with_no_service_started(installed, scratch, page):
    """A line `print(...)  # text` must print that text."""
    blocks = examples(page)
    assert blocks
    for number, block in enumerate(blocks):
        (scratch / f"example{number}.py").write_text(block)
    driver = f"import runpy\nfor n in range({len(blocks)}): runpy.run_path(f'example{{n}}.py')"
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    printed = succeed(installed / "venv/bin/python", "-c", driver, cwd=scratch, env={"PATH": path})
    promised = [
        line.rpartition("  # ")[2]
        for block in blocks
        for line in block.splitlines()
        if line.lstrip().startswith("print(") and "  # " in line
    ]
    lines = iter(printed.splitlines())
    assert [text for text in promised if text not in lines] == [], printed


@pytest.mark.parametrize("name", ["e2b", "mcp"])
def test_a_command_names_the_extra_that_it_lacks(installed, name):
    script = installed / f"venv/bin/lockgate-{name}"
    assert "--connect" in succeed(script, "--help")
    done = run(script)
    assert done.returncode == 2
    assert f"[{name}]" in done.stderr and "Traceback" not in done.stderr
