"""What the runner and the relay do around a snapshot. executor/backends/relay/snapshots.c has the order."""

from __future__ import annotations

import _socket
import os
from struct import Struct

from . import preload
from .channel import CHANNEL_FD, Channel

_RESUME_FD = 16  # in a virtual machine; see executor/guest/microvm/guest_init.c
_DESCRIPTOR = Struct("i")


def suspend_runner() -> None:
    """Returns in each copy, with generators of its own."""
    channel = Channel(CHANNEL_FD)
    preload.prepare_for_copies()
    channel.send({"type": "suspended"})
    channel.receive()
    preload.reseed_copy()


def await_guest() -> None:
    """Returns in each copy, once its kernel has new entropy and the time, and root's helper has ended."""
    helper = _socket.socket(fileno=_RESUME_FD)
    done, passed, _, _ = helper.recvmsg(1, _socket.CMSG_SPACE(_DESCRIPTOR.size))
    if not done:
        raise SystemExit("the guest was not resumed")
    for _, _, data in passed:
        (stream,) = _DESCRIPTOR.unpack(data)
        os.dup2(stream, 0)
        os.dup2(stream, 1)
        os.close(stream)
    helper.recv(1)
    helper.close()
