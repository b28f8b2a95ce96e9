"""E2B's home folder, /home/user, is the sandbox's working folder."""

from __future__ import annotations

import posixpath

from .._exchange import WORKSPACE
from .bodies import bad_request

HOME = "/home/user"


def to_workspace(path: str) -> str:
    """The sandbox's own absolute path for one of E2B's. The service checks it again."""
    if path == "~" or path.startswith("~/"):
        path = HOME + path[1:]
    absolute = posixpath.normpath("/" + posixpath.join(HOME, path).lstrip("/"))
    for root in (HOME, WORKSPACE):
        if absolute == root or absolute.startswith(root + "/"):
            return WORKSPACE + absolute[len(root) :]
    raise bad_request(f"{path} is outside {HOME}, which is not supported by lockgate")


def to_home(path: str) -> str:
    """The reverse, for an absolute path or one from the working folder."""
    return HOME + posixpath.join(WORKSPACE, path)[len(WORKSPACE) :]
