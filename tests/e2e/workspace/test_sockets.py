"""Linux charges nobody for a connection that is not accepted yet, so a workspace's are rationed."""

import errno

import pytest
from harness import Service
from workspace_sockets import HOLD, LIMIT_MIB, SERVE, assert_sockets_are_rationed


@pytest.fixture(scope="module")
def jail():
    profiles = {"default": {"workspace": True}, "no-seccomp": {"workspace": True, "disable": ["seccomp"]}}
    with Service("--no-gate", config={"profiles": profiles}) as service:
        yield service


@pytest.mark.parametrize("accepts", [False, True])
def test_connections_hold_no_more_than_the_memory_limit(jail, accepts):
    assert_sockets_are_rationed(jail, accepts)


def test_without_the_ration_they_hold_more(jail):
    reply = jail.run(HOLD + "hold(False)", profile="no-seccomp", memory_mib=LIMIT_MIB)
    assert reply["text"] == "0", reply


def test_ordinary_servers_fit_in_a_small_workspace(jail):
    reply = jail.run(SERVE, memory_mib=LIMIT_MIB)
    assert (reply["status"], reply["denials"]) == ("ok", []), reply


def test_sendto_cannot_connect_round_the_ration(jail):
    code = """
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.socket().sendto(b"x", socket.MSG_FASTOPEN, server.getsockname())
"""
    assert f"[Errno {errno.EOPNOTSUPP}]" in jail.run(code)["error"]["value"]


def test_closed_connections_leave_only_so_many_traces(jail):
    code = """
import socket
server = socket.create_server(("127.0.0.1", 0))
for _ in range(4500):
    socket.create_connection(server.getsockname()).close()
    server.accept()[0].close()
int(open("/proc/net/sockstat").read().split(" tw ")[1].split()[0])
"""
    assert 0 < int(jail.run(code)["text"]) <= 4096
