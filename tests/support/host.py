"""What the containment tests need of the host.

A developer's machine may lack it, and such a test is then skipped. Where the variable CI is set it fails
instead: a run that passes there must have shown that the sandbox holds.
"""

import os

import pytest


def skip_or_fail_in_ci(reason):
    __tracebackhide__ = True  # so that pytest names the caller
    if os.environ.get("CI"):
        pytest.fail(f"{reason}; with CI set, a containment test may not be skipped", pytrace=False)
    pytest.skip(reason)


def require_root(reason):
    __tracebackhide__ = True  # so that pytest names the caller
    if os.geteuid() != 0:
        skip_or_fail_in_ci(reason)
