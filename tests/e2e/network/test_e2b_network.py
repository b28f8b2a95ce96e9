"""E2B's `allow_internet_access`, against a server in a network namespace with no way out."""

import contextlib

from client_support import require
from e2b_support import KEY, point_sdk_at, server
from test_network import TestNetwork

e2b = require("e2b")

FETCH = (
    "python3 -c \"from http.client import *; c = HTTPConnection('127.0.0.1', 3128, timeout=20); "
    "c.request('GET', 'http://api.test/'); print(c.getresponse().read().decode())\" || echo refused"
)


def test_a_sandbox_that_asks_for_no_internet_has_none_even_after_a_pause(monkeypatch):
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(TestNetwork(["api.test"])))
        network.pages["/"] = b"hello"
        profiles = {
            "default": {"workspace": True, "network": network.network("api.test:80")},
            "closed": {"workspace": True},
        }
        service = stack.enter_context(network.service(profiles))
        point_sdk_at(monkeypatch, stack.enter_context(server(service, E2B_API_KEY=KEY)))
        for options, expected in [
            ({}, "hello\n"),
            ({"allow_internet_access": False}, "refused\n"),
            ({"network": {"deny_out": [e2b.ALL_TRAFFIC]}}, "refused\n"),
            ({"template": "closed", "allow_internet_access": True}, "refused\n"),
        ]:
            with e2b.Sandbox.create(**options) as sandbox:
                assert sandbox.commands.run(FETCH).stdout == expected
                sandbox.pause()
                assert sandbox.connect().commands.run(FETCH).stdout == expected
