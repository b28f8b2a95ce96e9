"""E2B's home folder, /home/user, is the sandbox's working folder. A workspace also shares /tmp."""

from __future__ import annotations

import posixpath

from .._exchange import WORKSPACE
from .bodies import bad_request

HOME = "/home/user"
TMP = "/tmp"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def absolute(path: str) -> str:
    """As E2B spells it."""
    if is_within(path, "~"):
        path = HOME + path[1:]
    path = posixpath.normpath("/" + posixpath.join(HOME, path).lstrip("/"))
    return HOME + path[len(WORKSPACE) :] if is_within(path, WORKSPACE) else path


def is_reachable(path: str) -> bool:
    """By a file call. `path` is absolute."""
    return is_within(path, HOME) or is_within(path, TMP)


def reachable(path: str) -> str:
    """The absolute form of a file call's path, which the service takes as it is, and checks again."""
    if not is_reachable(found := absolute(path)):
        raise bad_request(f"{path} is outside {HOME} and {TMP}, which is not supported by lockgate")
    return found


def to_workspace(path: str) -> str:
    """The same, by the name that the working folder has in every profile."""
    found = reachable(path)
    return WORKSPACE + found[len(HOME) :] if is_within(found, HOME) else found


def to_home(path: str) -> str:
    """The reverse, for an absolute path or one from the working folder."""
    return absolute(posixpath.join(WORKSPACE, path))
