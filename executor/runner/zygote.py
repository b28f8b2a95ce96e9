"""The native back end's warm interpreter. Its arguments are the modules to preload."""

import sys

import _lockgate_jail
from lockgate_runner import preload, runner

preload.load(sys.argv[1:])
waiting = runner.Runner(_lockgate_jail.flush_c_streams)
waiting.rehearse()
preload.prepare_for_forks()
channel_fd = _lockgate_jail.serve()  # returns only in a jailed child
preload.reseed()
waiting.serve(channel_fd)
