"""The first code in a sandbox of any back end but the native one. Stdin and stdout lead to the executor.

It is passed with -c, because a user's container image holds nothing of lockgate's. The executor's first
message has the relay's settings, the seccomp filters, the variables that depend on the profile and, for a
sandbox that lacks them, the runner's files and the certificates.
"""

import json
import os
import sys

RUNNER_FOLDER = "/opt/lockgate"
NUMBER_SIZE = 4


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return data


def read_number() -> int:
    return int.from_bytes(read(NUMBER_SIZE), "little")


def main() -> None:
    if sys.hexversion < 0x03090000:
        sys.exit("lockgate needs Python 3.9 or later, and this is " + sys.version)
    for fd in (0, 1):
        os.set_blocking(fd, True)  # gVisor hands them over otherwise
    read(2 * NUMBER_SIZE)  # the message's prefix
    settings = json.loads(read(read_number()))
    for name in settings["parts"]:
        settings[name] = read(read_number())
    for path in settings["files"]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(read(read_number()))
    for variable in settings["environment"]:  # the runner reads some as it is imported
        name, equals, value = variable.partition("=")
        if equals:
            os.environ[name] = value
        else:
            os.environ.pop(name, None)
    sys.path[0] = RUNNER_FOLDER

    from lockgate_runner import relay

    relay.main(settings)


main()
