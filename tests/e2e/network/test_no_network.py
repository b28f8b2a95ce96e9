"""`"network": false` on a profile that has one, against a server in a network namespace with no way out."""

import contextlib

import pytest
from test_network import TestNetwork
from wire import Dealer
from workspace_session import WorkspaceSession

PROFILES = pytest.mark.parametrize("profile", ["default", "coding"])
# It names the proxy itself, so it does not depend on what the sandbox's environment says.
FETCH = """
from http.client import HTTPConnection
connection = HTTPConnection("127.0.0.1", 3128, timeout=20)
connection.request("GET", "http://api.test/")
connection.getresponse().read()
"""
FETCH_AS_USUAL = "from urllib.request import urlopen\nurlopen('http://api.test/', timeout=20).read()"
CONNECTED, REFUSED = "b'hello'", "ConnectionRefusedError"


@pytest.fixture(scope="module")
def service():
    with contextlib.closing(TestNetwork(["api.test"])) as network:
        network.pages["/"] = b"hello"
        allowed = network.network("api.test:80")
        profiles = {
            "default": {"network": allowed},
            "coding": {"workspace": True, "network": allowed},
            "closed": {},
        }
        with network.service(profiles) as running:
            yield running


def outcome(reply):
    return reply["error"]["name"] if reply["error"] else reply["text"]


@PROFILES
def test_a_job_connects_unless_it_has_asked_for_no_network(service, profile):
    dealer = Dealer(service)
    replies = [dealer.ask(code=FETCH, profile=profile, network=asked) for asked in (None, False, True)]
    assert list(map(outcome, replies)) == [CONNECTED, REFUSED, CONNECTED]
    assert "egress" not in replies[1]


@PROFILES
@pytest.mark.parametrize(("asked", "expected"), [(None, CONNECTED), (False, REFUSED)])
def test_a_session_keeps_it_in_every_context_and_through_restarts(service, profile, asked, expected):
    with WorkspaceSession(service, profile=profile, network=asked) as session:
        assert outcome(session.python(FETCH)) == expected
        session.ok("restart")
        assert [outcome(session.python(FETCH, context=context)) for context in (None, "a")] == [expected] * 2


@PROFILES
def test_the_denial_names_the_host_that_was_wanted(service, profile):
    with WorkspaceSession(service, profile=profile, network=False) as session:
        replies = [session.python(FETCH_AS_USUAL), session.ok("restart") and session.python(FETCH_AS_USUAL)]
        replies.append(session.dealer.ask(code=FETCH_AS_USUAL, profile=profile, network=False))
    for reply in replies:
        assert ("host", "api.test") in [(denial["kind"], denial["name"]) for denial in reply["denials"]]


@pytest.mark.parametrize(("asked", "expected"), [(None, "proxy\nconnected\n"), (False, "")])
def test_shells_and_started_processes_have_none_either(service, asked, expected):
    probe = 'echo -n "${https_proxy:+proxy\n}"; : > /dev/tcp/127.0.0.1/3128 && echo connected'
    with WorkspaceSession(service, profile="coding", network=asked) as session:
        assert session.bash(probe)["stdout"] == expected
        assert session.wait(session.start(probe))["stdout"] == expected
        assert (
            session.dealer.ask(language="bash", code=probe, profile="coding", network=asked)["stdout"]
            == expected
        )


@pytest.mark.parametrize("opened", [True, False])
def test_a_block_cannot_change_what_its_session_opened_with(service, opened):
    with WorkspaceSession(service, network=opened) as session:
        assert '"network" is fixed' in session.python("1", network=not opened)["error"]["value"]
        assert outcome(session.python(FETCH, network=opened)) == (CONNECTED if opened else REFUSED)


def test_a_request_cannot_add_a_network(service):
    dealer = Dealer(service)
    for request in ({"code": "1"}, {"op": "open"}):
        assert '"closed" has none' in dealer.ask(profile="closed", network=True, **request)["error"]["value"]
    assert dealer.ask(code="1", profile="closed", network=False)["status"] == "ok"
    assert dealer.ask(code="1", network="false")["status"] == "invalid"


def test_status_says_which_profiles_have_one(service):
    profiles = Dealer(service).status()["profiles"]
    assert {name: each["network"] for name, each in profiles.items()} == {
        "default": True,
        "coding": True,
        "closed": False,
    }
