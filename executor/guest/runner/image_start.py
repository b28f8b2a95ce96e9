"""What an image's interpreter runs, inside the finished jail. See image_zygote.py.

Its arguments are the channel's descriptor and the modules to preload.
"""

import ctypes
import os
import sys

from lockgate_runner import image_environment, preload
from lockgate_runner.workspace.supervisor import Supervisor


def main() -> None:
    channel_fd = int(sys.argv[1])
    os.set_inheritable(channel_fd, False)
    image_environment.apply()
    preload.load(sys.argv[2:])
    fflush = ctypes.CDLL(None).fflush
    Supervisor(lambda: fflush(None)).serve(channel_fd)


main()
