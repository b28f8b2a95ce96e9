"""What the tests of the Python package and its adapters share."""

import base64
import io
import json
import linecache
import os
import re
import sys

import pytest
from harness import ROOT, run_lockgate

PACKAGE = ROOT / "clients" / "python"

REJECTED = 'import os\nos.system("echo 42")'
CORRECTED = "print(6 * 7)"
# Far longer than any test waits, so that a test ends in time only if the block is stopped.
ENDLESS = 'import time\nprint("started", flush=True)\ntime.sleep(280)'
ENDLESS_TIMEOUT = 290
RED_PLOT = 'import matplotlib.pyplot as plt\nplt.bar(["a", "b"], [1, 2], color="#ff0000")\nplt.show()'
RED = (255, 0, 0)


def require(module):
    return pytest.importorskip(module, reason=f"needs {module}: see clients/python/requirements-test.txt")


def package_env(**more):
    """For a process that imports the package from the checkout."""
    return {**os.environ, "PYTHONPATH": str(PACKAGE / "src"), **more}


def command(name, *arguments):
    """What the console script `lockgate-NAME` does."""
    return [sys.executable, "-c", f"from lockgate._commands import {name}; {name}()", *map(str, arguments)]


def examples(page, heading=None, language="python"):
    """The blocks of a page, or of one of its sections."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S)


def run_example(heading, page="docs/integrations.md", **names):
    """Runs a section of a page, given the names that it leaves to the reader."""
    blocks = examples(page, heading)
    assert blocks
    for number, block in enumerate(blocks):
        path = f"<{heading} {number}>"
        linecache.cache[path] = (len(block), None, block.splitlines(keepends=True), path)  # for `inspect`
        exec(compile(block, path, "exec"), names)
    return names


def audited(service, session=None):
    """Each job with its code and result; or only a session's, without them."""
    command = ["list", "--json", "--limit=0", "--session", session] if session else ["export"]
    done = run_lockgate("audit", *command, "--state", service.state)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def picture(data):
    """Takes a PIL image, or a PNG as bytes or base64."""
    image_module = require("PIL.Image")
    if not isinstance(data, image_module.Image):
        raw = base64.b64decode(data, validate=True) if isinstance(data, str) else data
        data = image_module.open(io.BytesIO(raw), formats=["PNG"])
    return data.convert("RGB")


def bar_heights(data, colour=RED):
    """The height in pixels of each bar of that colour, from left to right."""
    image = picture(data)
    pixels = image.load()
    heights, previous = [], 0
    for x in range(0, image.width, 4):
        height = sum(pixels[x, y] == colour for y in range(image.height))
        if height and not previous:
            heights.append(height)
        elif height:
            heights[-1] = max(heights[-1], height)
        previous = height
    return heights


def assert_red_plot(data):
    low, high = bar_heights(data)
    assert high / low == pytest.approx(2, rel=0.05)


# A workspace's rules that refuse something harmless, so that a test whose gate failed would do no harm.
TEAM_RULES = """
version: 1
extends: workspace
rules:
  - {id: no-whoami, message: Do not ask who you are., hint: Use echo., commands: [whoami]}
  - {id: no-host-name, message: Do not ask where you are., hint: Use print., names: [platform.node]}
"""


def assert_names_rule(text, rule="no-whoami", hint="Use echo."):
    assert rule in text and hint in text and len(text) < 500
