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


def test_every_command_has_help_and_a_version(lockgate):
    commands = re.findall(r"^  (\w+) ", lockgate("--help").stdout, re.MULTILINE)
    assert {"run", "check", "serve", "audit"} <= set(commands)
    for command in commands:
        done = lockgate(command, "--help")
        assert (done.returncode, done.stdout.split()[:3]) == (0, ["Usage:", "lockgate", command])
        assert lockgate(command, "--version").stdout == lockgate("--version").stdout, command
        assert lockgate(command, "--no-such-option").returncode == 2, command
