"""The clients stop a listing or an export that a hostile sandbox never ends."""

import asyncio
import io
import subprocess

import pytest
from harness import BINARY, DEADLINE_SECONDS, Service
from lockgate import AsyncSandbox, OperationFailed, Sandbox

ENDLESS_LISTING = """
import sys
listing = sys.modules["lockgate_runner.listing"]
listing.Listings.page = lambda *_: {"entries": [listing.describe("")], "next": "again"}
"""
# An export keeps only so many holes, and gives the rest as zeros.
VAST_FILE = """
with open("vast", "wb") as file:
    for n in range(600):
        file.seek(n << 13)
        file.write(b"x")
    file.truncate(200 << 20)
"""


@pytest.fixture(scope="module")
def small():
    with Service("--no-gate", config={"limits": {"disk_mib": 4}}) as service:
        yield service


@pytest.fixture
def sandbox(small):
    with Sandbox(small.endpoint) as opened:
        yield opened


def from_terminal(op, sandbox, service):
    command = [BINARY, "session", op, sandbox.sandbox_id, "--state", service.state]
    done = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=DEADLINE_SECONDS
    )
    return done.returncode, done.stderr.decode()


def test_a_listing_ends(small, sandbox):
    sandbox.run_code(ENDLESS_LISTING)
    with pytest.raises(OperationFailed, match="100 pages"):
        list(zip(range(200), sandbox.files.iterate()))
    with pytest.raises(OperationFailed, match="100 pages"):
        asyncio.run(asyncio.wait_for(AsyncSandbox.of(sandbox).files.list(), DEADLINE_SECONDS))
    exit_code, said = from_terminal("list", sandbox, small)
    assert exit_code == 137 and "100 pages" in said


def test_an_export_ends_beyond_what_could_be_imported(small, sandbox, scratch):
    sandbox.run_code(VAST_FILE, collect=False)
    with pytest.raises(OperationFailed, match=f"over {72 << 20} bytes"):
        sandbox.files.export_tar(scratch / "saved.tar")
    assert not list(scratch.iterdir())
    with pytest.raises(OperationFailed, match="over 5 bytes"):
        asyncio.run(AsyncSandbox.of(sandbox).files.export_tar(io.BytesIO(), max_bytes=5))
    exit_code, said = from_terminal("export", sandbox, small)
    assert exit_code == 137 and "over 72 MiB" in said
