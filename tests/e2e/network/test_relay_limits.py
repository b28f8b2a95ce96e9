"""A relay's network before its first job, and a relay that asks without reading the answers."""

import contextlib
import subprocess

import pytest
import runtimes
from egress_jobs import PRELUDE
from harness import SUPPORT
from test_network import TestNetwork

# As a library that looks for a newer version of itself. The relay starts at the same time.
CALLS_HOME = """
import os, socket, time
def connects():
    time.sleep(0.02)
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", int(os.environ["HTTP_PROXY"].rpartition(":")[2]))) == 0
CONNECTED = any(connects() for _ in range(25))
"""


@pytest.mark.parametrize("name", ["bubblewrap", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_a_preloaded_library_finds_the_port_closed_and_the_job_finds_it_open(name):
    with runtimes.prepared(name) as runtime, contextlib.closing(TestNetwork(["api.test"])) as network:
        folder = runtime.folder / "env"
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
        (next(folder.glob("lib/*/site-packages")) / "eager.py").write_text(CALLS_HOME)
        network.pages["/"] = b"hello"
        profile = {"python": folder, "preload": ["eager"], "network": network.network("api.test:80")}
        with network.service({"default": {**runtime.profile, **profile}}, slots=1) as service:
            result = service.run(PRELUDE + "import eager\neager.CONNECTED, get('http://api.test/')")
    assert result.get("text") == "(False, b'hello')", result


def test_a_workspaces_relay_that_reads_no_answer_loses_its_sandbox(serve):
    profile = {
        "backend": "docker",
        "runtime": SUPPORT / "forging_relay.py",
        "image": "any",
        "workspace": True,
    }
    result = serve(config={"profiles": {"default": profile}}).run("forge_refusals_without_end", timeout=30)
    assert (result["status"], "unread" in result["error"]["value"]) == ("killed", True), result
