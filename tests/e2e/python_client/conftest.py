import copy

import pytest
from client_support import REJECTED, TEAM_RULES
from harness import BINARY, Service


@pytest.fixture(autouse=True)
def own_surroundings(monkeypatch, scratch):
    """No test may find the service of the person who runs it."""
    for name in ("ENDPOINT", "KEY", "SERVER_KEY", "TOKEN", "CA_FILE"):
        monkeypatch.delenv(f"LOCKGATE_{name}", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch))
    monkeypatch.setenv("LOCKGATE_BINARY", str(BINARY))


@pytest.fixture(params=["zeromq", "http"])
def reached(request, http_service):
    """A shared service, whose `endpoint` is that of each transport in turn. Its workspace is `coding`."""
    view = copy.copy(http_service)
    view.endpoint = view.url if request.param == "http" else view.endpoint
    return view


@pytest.fixture(scope="session")
def assert_explains_rejection(service):
    """Checks that a text tells a model, briefly, the rule, the line and the hint for REJECTED."""
    finding = next(found for found in service.run(REJECTED)["findings"] if found["action"] == "reject")
    assert finding["hint"]

    def check(text):
        assert finding["rule"] in text
        assert "line 2" in text
        assert finding["hint"] in text
        assert len(text) < 800

    return check


@pytest.fixture(scope="session")
def team_service():
    """Workspaces with TEAM_RULES. The profile `small` has low limits, and `plain` is no workspace."""
    small = {"timeout": 1, "max_timeout": 1, "files_mib": 1, "output_kib": 64, "code_kib": 16, "disk_mib": 16}
    profiles = {"default": {"workspace": True}, "small": {"workspace": True, "limits": small}, "plain": {}}
    started = Service(config={})
    (started.folder / "team.yaml").write_text(TEAM_RULES)
    started.write_config({"rules": started.folder / "team.yaml", "profiles": profiles})
    with started:
        yield started
