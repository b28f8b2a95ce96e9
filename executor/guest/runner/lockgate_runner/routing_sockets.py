"""The relay's ration of a workspace's routing sockets, as in executor/backends/native/call_reports.c."""

from __future__ import annotations

from contextlib import suppress

_AF_NETLINK, _NETLINK_ROUTE = 16, 0
_MAX_OPEN = 8  # no cgroup counts the replies that wait on one
_OPEN_COUNT = 2  # a column of /proc/net/protocols


def may_open(arguments: tuple[int, ...]) -> bool:
    """Takes the arguments of socket(). They are numbers, which cannot change meanwhile."""
    if (arguments[0], arguments[2]) != (_AF_NETLINK, _NETLINK_ROUTE):
        return False
    with suppress(OSError), open("/proc/self/net/protocols") as table:
        return any(
            row[0] == "NETLINK" and 0 <= int(row[_OPEN_COUNT]) < _MAX_OPEN for row in map(str.split, table)
        )
    return False
