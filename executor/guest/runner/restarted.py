"""What a session's runner becomes for op `restart`. Its argument is from lockgate_runner/restart.py."""

import ctypes
import os
import sys

from lockgate_runner import preload
from lockgate_runner.channel import CHANNEL_FD, parse_json
from lockgate_runner.restart import OPENED_PREFIX
from lockgate_runner.runner import Runner


def main() -> None:
    modules, block_count, interrupt_count = parse_json(sys.argv[1])
    os.set_inheritable(CHANNEL_FD, False)
    renamed = [name for name in os.environ if name.startswith(OPENED_PREFIX)]
    opened = {name.removeprefix(OPENED_PREFIX): os.environ.pop(name) for name in renamed}
    preload.load(modules)
    libc = ctypes.CDLL(None)
    Runner(lambda: libc.fflush(None), block_count).serve_after_restart(opened, interrupt_count)


main()
