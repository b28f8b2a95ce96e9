"""What the containment tests need of the host.

A developer's machine may lack it, and such a test is then skipped. Where the variable CI is set it fails
instead: a run that passes there must have shown that the sandbox holds.
"""

import os
import shutil
import subprocess

import pytest
from harness import BINARY

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def skip_or_fail_in_ci(reason):
    __tracebackhide__ = True  # so that pytest names the caller
    if os.environ.get("CI"):
        pytest.fail(f"{reason}; with CI set, a containment test may not be skipped", pytrace=False)
    pytest.skip(reason)


def require_root(reason):
    __tracebackhide__ = True  # so that pytest names the caller
    if os.geteuid() != 0:
        skip_or_fail_in_ci(reason)


def install_for_nobody(folder):
    """Gives that user the folder, with a copy of the build in it, and returns the copy's binary."""
    binary = shutil.copy(BINARY, folder)
    shutil.copytree(BINARY.parent / "lib", folder / "lib")
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    return binary


def without_syscall(name, error):
    """A wrapper for a command in which that system call fails."""
    script = f"""
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, FAIL = 0x7FFF0000, 0x50000
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
number = seccomp.seccomp_syscall_resolve_name(b"{name}")
assert seccomp.seccomp_rule_add(rules, FAIL | {error}, number, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
    return ["/usr/bin/python3", "-c", script]
