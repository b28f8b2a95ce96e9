import copy

import pytest
from client_support import REJECTED
from harness import BINARY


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
