"""The relay's ration of a workspace's sockets. executor/backends/seccomp_notify.h gives the reasons."""

from __future__ import annotations

from _socket import AF_INET, AF_INET6, IPPROTO_UDP, SOCK_CLOEXEC, SOCK_DGRAM, SOCK_NONBLOCK
from contextlib import suppress
from typing import Any

_AF_NETLINK, _NETLINK_ROUTE = 16, 0
_MAX_ROUTING_SOCKETS = 8  # as in executor/backends/native/call_reports.c
_UDP_SHARE = 4  # as in executor/backends/seccomp_notify.c
_OPEN_COUNT = 2  # a column of both files below


class SocketRation:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.max_sockets: int = settings["max_sockets"]
        self._socket_number: int = settings["socket_number"]
        self._connect_number: int = settings["connect_number"]

    def grants(self, number: int, arguments: tuple[int, ...]) -> bool:
        """It looks only at arguments that are numbers, which cannot change meanwhile."""
        if number == self._connect_number:
            return _has_at_most(self.max_sockets, "sockstat", b"sockets:")
        if number != self._socket_number:
            return False
        family, kind, protocol = arguments[:3]
        if (family, protocol) == (_AF_NETLINK, _NETLINK_ROUTE):
            return _has_at_most(_MAX_ROUTING_SOCKETS - 1, "protocols", b"NETLINK")
        return (
            family in (AF_INET, AF_INET6)
            and kind & ~(SOCK_CLOEXEC | SOCK_NONBLOCK) == SOCK_DGRAM
            and protocol in (0, IPPROTO_UDP)
            and _has_at_most(self.max_sockets // _UDP_SHARE, "sockstat", b"sockets:")
        )


def _has_at_most(count: int, file: str, label: bytes) -> bool:
    with suppress(OSError), open(f"/proc/self/net/{file}", "rb") as table:
        return any(row[0] == label and 0 <= int(row[_OPEN_COUNT]) <= count for row in map(bytes.split, table))
    return False
