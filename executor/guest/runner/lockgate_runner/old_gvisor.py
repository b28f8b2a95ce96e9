"""Makes `ls` and `stat` work on a gVisor that refuses one of their flags. See executor/guest/statx/."""

from __future__ import annotations

import ctypes
import os
from errno import EINVAL

from .confine import libc

_LIBRARY = "/opt/lockgate/lockgate_statx.so"
_AT_FDCWD, _AT_NO_AUTOMOUNT = -100, 0x800
_STATX_SIZE = 256


def repair_statx() -> None:
    if not hasattr(libc, "statx") or not os.path.exists(_LIBRARY):
        return
    answer = ctypes.create_string_buffer(_STATX_SIZE)
    if libc.statx(_AT_FDCWD, b"/", _AT_NO_AUTOMOUNT, 0, answer) < 0 and ctypes.get_errno() == EINVAL:
        os.environ["LD_PRELOAD"] = f"{_LIBRARY} {os.environ.get('LD_PRELOAD', '')}".rstrip()
