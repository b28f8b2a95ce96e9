"""What a relay says of its tunnel is not trusted. support/forging_relay.py plays a hostile one."""

import contextlib

import pytest
from harness import SUPPORT
from test_network import TestNetwork

FORGERY = "wrote to lockgate's own descriptor"


@pytest.fixture(scope="module")
def service():
    forging = {"backend": "docker", "runtime": SUPPORT / "forging_relay.py", "image": "any"}
    with contextlib.closing(TestNetwork(["api.test"])) as network:
        profiles = {"default": {**forging, "network": network.network("api.test:80")}, "closed": forging}
        with network.service(profiles) as running:
            yield running


@pytest.mark.parametrize(
    ("forgery", "status", "words"),
    [
        ("bytes_before_a_proxy", "killed", FORGERY),
        ("bytes_for_a_later_proxy", "killed", FORGERY),
        ("a_second_proxy", "killed", FORGERY),
        ("a_flood", "killed", FORGERY),
        ("a_slot", "lost", "malformed frame"),
        ("credit", "lost", "acknowledged bytes that it was not sent"),
    ],
)
def test_a_relay_that_breaks_the_rules_loses_its_sandbox(service, forgery, status, words):
    result = service.run(f"forge_{forgery}", timeout=30)
    assert (result["status"], words in result["error"]["value"]) == (status, True), result


@pytest.mark.parametrize("fields", [{"profile": "closed"}, {"network": False}])
def test_a_job_without_network_gets_no_proxy_whatever_its_relay_asks(service, fields):
    result = service.run("forge_a_request_after_a_refusal", timeout=30, **fields)
    assert (result["status"], result["stdout"], "egress" in result) == ("killed", "", False), result
