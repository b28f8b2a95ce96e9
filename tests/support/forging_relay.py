#!/usr/bin/python3
"""Stands in for the docker command, and then for a hostile relay. A job's code names a forgery."""

import json
import os
import struct
import sys

OPEN, DATA, CREDIT = range(3)
WINDOW_SIZE = 1 << 16
NOTIFICATION_SIZE = 80


def encode(header, *parts):
    body = b"".join(struct.pack("<I", len(piece)) + piece for piece in (json.dumps(header).encode(), *parts))
    return struct.pack("<II", len(body), 0) + body


def send(kind, *parts, **fields):
    sys.stdout.buffer.write(encode({"type": kind, **fields}, *parts))
    sys.stdout.buffer.flush()


def receive():
    prefix = sys.stdin.buffer.read(8) or sys.exit()
    body = sys.stdin.buffer.read(struct.unpack("<II", prefix)[0])
    return json.loads(body[4 : 4 + struct.unpack_from("<I", body)[0]])["type"], body


def frame(kind, slot=0, count=0):
    return struct.pack("<II", kind + 256 * slot, count)


def attach():
    send("tunnel_wanted")
    while receive()[0] != "tunnel_open":
        pass


def forge_bytes_before_a_proxy():
    send("tunnel", frame(OPEN), proxy=1)


def forge_bytes_for_a_later_proxy():
    attach()
    send("tunnel", frame(OPEN), proxy=2)


def forge_a_second_proxy():
    attach()
    send("tunnel_wanted")


def forge_a_request_after_a_refusal():
    attach()
    send("output", b"attached", stream=0)


def forge_a_flood():
    """The proxy drops these, for a slot that is free. Nothing more is read, so the room must run out."""
    attach()
    for _ in range(1 << 15):
        send("tunnel", frame(DATA, count=WINDOW_SIZE - 8) + bytes(WINDOW_SIZE - 8), proxy=1)


def forge_a_slot():
    attach()
    send("tunnel", frame(OPEN, slot=128), proxy=1)


def forge_credit():
    attach()
    send("tunnel", frame(OPEN) + frame(CREDIT, count=1), proxy=1)


def forge_refusals_without_end():
    """The executor answers each, and nothing more is read."""
    for _ in range(1 << 7):
        sys.stdout.buffer.write(encode({"type": "refused"}, bytes(NOTIFICATION_SIZE)) * (1 << 10))
    sys.stdout.buffer.flush()


def main():
    if sys.argv[1] != "run":
        print("volumes=0;")
        return
    receive()
    send("hello")
    send("channel", encode({"type": "ready"}))
    while True:
        kind, body = receive()
        if kind == "channel" and b'"warm"' in body:
            send("channel", encode({"type": "ready"}))
        for name, forge in globals().items():
            if name.startswith("forge_") and name.encode() in body:
                forge()


try:
    main()
except BrokenPipeError:
    os._exit(0)
