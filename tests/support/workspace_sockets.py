"""Programs that use a workspace's loopback, for every back end that shares the host's kernel."""

import errno

from workspace_session import WorkspaceSession

LIMIT_MIB = 48

# Each client resets its connection, which frees its own socket and takes the other out of /proc/net/tcp.
HOLD = """
import contextlib, ctypes, socket
kept = []
def hold(accepts):
    "Leaves data on 900 connections, at most 110 MiB. Returns the errno that stopped it, or 0."
    for _ in range(9):
        server = socket.create_server(("127.0.0.1", 0))
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
        kept.append(server)
        for _ in range(100):
            with socket.socket() as client:
                if error := client.connect_ex(server.getsockname()):
                    return error
                with contextlib.suppress(BlockingIOError):
                    client.send(bytes(120_000), socket.MSG_DONTWAIT)
                if accepts:
                    kept.append(server.accept()[0])
                ctypes.CDLL(None).connect(client.fileno(), bytes(16), 16)
    return 0

def count_bytes():
    "Takes all that waits, and closes every socket."
    total = 0
    for each in kept:
        each.setblocking(False)
        with each, contextlib.suppress(OSError):
            while each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                kept.append(each.accept()[0])
            total += len(each.recv(2**20))
    return total
"""

SERVE = """
import socket
def call(server, count):
    clients = [socket.create_connection(server.getsockname(), timeout=20) for _ in range(count)]
    for client in clients:
        with client, server.accept()[0] as peer:
            client.sendall(b"hello")
            assert peer.recv(5) == b"hello"
lasting = [socket.create_server(("127.0.0.1", 0)) for _ in range(50)]
call(lasting[0], 100)
for _ in range(300):
    with socket.create_server(("127.0.0.1", 0)) as server:
        call(server, 3)
"""

OPEN_UDP = """
import socket
held = []
try:
    while len(held) < 1000:
        held.append(socket.socket(type=socket.SOCK_DGRAM))
except OSError as error:
    print(error.errno, end="")
count = len([each.close() for each in held])
count
"""
# Only a kind that the filter would have allowed may be granted.
OPEN_UDP_LITE = "import socket; socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_UDPLITE)"


def assert_sockets_are_rationed(service, accepts):
    with WorkspaceSession(service, memory_mib=LIMIT_MIB) as session:
        reply = session.ok("run", code=HOLD + f"hold({accepts})")
        assert reply["text"] == str(errno.ENOBUFS)
        assert [denial["name"] for denial in reply["denials"]] == ["connect"]
        assert 0 < int(session.ok("run", code="count_bytes()")["text"]) <= LIMIT_MIB * 2**20
        session.ok("run", code=SERVE + "for server in lasting: server.close()")
        udp = session.ok("run", code=OPEN_UDP)
        assert udp["stdout"] == str(errno.ENOBUFS) and 3 * LIMIT_MIB < int(udp["text"]) <= 4 * LIMIT_MIB
        assert session.python(OPEN_UDP_LITE)["error"]["name"] == "PermissionError"
