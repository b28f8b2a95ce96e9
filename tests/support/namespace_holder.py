"""Runs inside a TestNetwork's namespaces: sets them up, and makes sockets there until its stdin closes."""

import fcntl
import json
import socket
import struct
import subprocess
import sys

SIOCSIFFLAGS = 0x8914
IFF_UP = 1

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
for name in ("resolv.conf", "hosts"):
    subprocess.run(["mount", "--bind", f"{sys.argv[1]}/{name}", f"/etc/{name}"], check=True)

channel = socket.socket(fileno=0)
while request := channel.recv(1024):
    kind, address, port = json.loads(request)
    with socket.socket(socket.AF_INET, kind) as made:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address, port))
        socket.send_fds(channel, [b"."], [made.fileno()])
