"""ZMTP by hand, for what no library sends: a message that never ends, or a frame before the handshake."""

import socket
import struct

MORE, LONG, COMMAND = 1, 2, 4


def header(size, flags=0):
    return bytes([flags | LONG]) + struct.pack(">Q", size)


def frame(content, flags=0):
    return header(len(content), flags) + content


def connect(endpoint):
    scheme, _, address = endpoint.partition("://")
    raw = socket.socket(socket.AF_UNIX if scheme == "ipc" else socket.AF_INET)
    raw.settimeout(60)
    host, _, port = address.rpartition(":")
    raw.connect(address if scheme == "ipc" else (host, int(port)))
    return raw


def read(raw, size):
    content = b""
    while len(content) < size:
        content += (more := raw.recv(size - len(content)))
        if not more:
            raise ConnectionResetError
    return content


def read_frame(raw):
    is_long = read(raw, 1)[0] & LONG
    return read(raw, int.from_bytes(read(raw, 8 if is_long else 1), "big"))


def greet(endpoint, mechanism=b"NULL"):
    raw = connect(endpoint)
    raw.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01" + mechanism.ljust(52, b"\0"))
    read(raw, 64)
    return raw


def open_raw(endpoint, socket_type=b"DEALER"):
    raw = greet(endpoint)
    raw.sendall(
        frame(b"\x05READY\x0bSocket-Type" + struct.pack(">I", len(socket_type)) + socket_type, COMMAND)
    )
    assert read_frame(raw).startswith(b"\x05READY")
    return raw


def wait_for_close(raw):
    try:
        while raw.recv(1 << 20):
            pass
    except ConnectionError:
        pass
