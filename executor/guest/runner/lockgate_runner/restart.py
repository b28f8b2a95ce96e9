"""Replaces a session's interpreter in its own process. A workspace's supervisor forks a new one instead."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import sys
from contextlib import suppress
from typing import NoReturn

from . import WORKSPACE, preload, script
from .channel import CHANNEL_FD, encode_json
from .process_tree import ProcessTree

# The new interpreter starts as the first did, so that it loads no file of the job's: without the user's site
# folder, and with the session's variables under other names until it is up.
OPENED_PREFIX = "LOCKGATE_OPENED_"
_FIRST_ENVIRONMENT = dict(os.environ)
_COMMAND = (sys.executable, "-s", os.path.join(os.path.dirname(os.path.dirname(__file__)), "restarted.py"))
_FIRST_UMASK = os.umask(0)
os.umask(_FIRST_UMASK)


def forget_proxy() -> None:
    """In this interpreter, and in those that replace it."""
    script.forget_proxy(os.environ)
    script.forget_proxy(_FIRST_ENVIRONMENT)


def _reset_signals() -> None:
    """The executor's interrupt stays blocked until the new interpreter has a handler for it."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGRTMAX})
    for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
        signal.setitimer(timer, 0)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGRTMAX}:
        signal.signal(number, signal.SIG_IGN)  # this drops one that is pending
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGRTMAX})


def replace_interpreter(opened: dict[str, str], block_count: int, interrupt_count: int) -> NoReturn:
    """First undoes what an exec would carry over."""
    script.flush()
    _reset_signals()
    os.umask(_FIRST_UMASK)
    ProcessTree(os.getpid()).kill()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(WORKSPACE)
    os.set_inheritable(CHANNEL_FD, True)
    carried = encode_json([preload.loaded, block_count, interrupt_count])
    renamed = {OPENED_PREFIX + name: value for name, value in opened.items()}
    os.execve(_COMMAND[0], [*_COMMAND, carried.decode()], {**_FIRST_ENVIRONMENT, **renamed})
