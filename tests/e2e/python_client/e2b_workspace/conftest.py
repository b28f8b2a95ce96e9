"""`lockgate-e2b` on a workspace, with E2B's official SDK pointed at it."""

import pytest
from client_support import require
from e2b_support import KEY, MAX_RUNNING, OTHER_KEY, PAUSED_MIB, point_sdk_at, server
from harness import Service


@pytest.fixture(scope="module")
def service():
    profiles = {
        "default": {"workspace": True},
        "small": {"workspace": True, "limits": {"disk_mib": 4, "output_kib": 64}},
    }
    with Service(config={"slots": 2, "max_running": MAX_RUNNING, "profiles": profiles}) as started:
        yield started


@pytest.fixture(scope="module")
def shared_url(service, tmp_path_factory):
    keys = tmp_path_factory.mktemp("e2b") / "keys"
    keys.write_text(f"{KEY}: ada\n{OTHER_KEY}: bob\n")
    with server(service, "--keys", keys, "--paused-mib", PAUSED_MIB) as url:
        yield url


@pytest.fixture(autouse=True)
def url(shared_url, monkeypatch):
    point_sdk_at(monkeypatch, shared_url)
    return shared_url


@pytest.fixture
def sandbox():
    with require("e2b_code_interpreter").Sandbox.create() as sandbox:
        yield sandbox
