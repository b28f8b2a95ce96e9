"""What every subcommand shares: help, the version, and usage errors."""

import re


def test_the_version_is_printed(lockgate):
    done = lockgate("--version")
    assert done.returncode == 0
    assert re.fullmatch(r"lockgate \d+\.\d+\.\d+\n", done.stdout)


def test_no_command_is_a_usage_error(lockgate):
    done = lockgate()
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == lockgate("--help").stdout


def test_a_misspelt_command_gets_the_nearest_one(lockgate):
    done = lockgate("serv\x1b")
    assert done.returncode == 2
    assert 'unknown command "serv\\x1b" (did you mean "serve"?' in done.stderr
