"""Pid 1 of the machine in kvm_guest.py. It loads KVM, and then runs the commands that come over a port.

A command is a line of JSON. Each line that it prints goes back as a JSON string, and then its exit code.
"""

import base64
import ctypes
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import BinaryIO

FINIT_MODULE = 313
MODULE_IS_COMPRESSED = 4
KVM_GROUP = 993
PORT = Path("/dev/vport0p1")
SET_UP = f"""
mountpoint -q /dev || mount -t devtmpfs dev /dev
mkdir -p /dev/shm /dev/pts
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs run /run; mount -t tmpfs shm /dev/shm; mount -t devpts -o ptmxmode=666 pts /dev/pts
ln -s /proc/self/fd /dev/fd
echo +cpu +memory +pids > /sys/fs/cgroup/cgroup.subtree_control
chgrp {KVM_GROUP} /dev/kvm; chmod 660 /dev/kvm
ip link set lo up
"""


def load_modules() -> None:
    """Their names begin with their place in the order."""
    for path in sorted(Path("/modules").iterdir()):
        with path.open("rb") as module:
            flags = 0 if path.suffix == ".ko" else MODULE_IS_COMPRESSED
            if ctypes.CDLL(None, use_errno=True).syscall(FINIT_MODULE, module.fileno(), b"", flags) < 0:
                raise OSError(ctypes.get_errno(), f"cannot load {path}")


def send(port: BinaryIO, value: object) -> None:
    port.write(json.dumps(value).encode() + b"\n")
    port.flush()


def run(port: BinaryIO, line: bytes) -> None:
    command = json.loads(line)
    with tempfile.TemporaryFile() as stdin:
        stdin.write(base64.b64decode(command["input"]))
        stdin.seek(0)
        with subprocess.Popen(
            ["bash", "-ec", command["script"]], stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            for printed in process.stdout or ():
                send(port, printed.decode(errors="replace"))
    send(port, process.returncode)


def serve() -> None:
    while not PORT.exists():
        time.sleep(0.1)
    fd = os.open(PORT, os.O_RDWR)
    with open(fd, "rb") as reader, open(fd, "wb", closefd=False) as writer:
        while True:
            if line := reader.readline():
                run(writer, line)
            else:  # the host's end is not connected
                time.sleep(0.1)


def main() -> None:
    os.environ.update(PATH="/usr/sbin:/usr/bin", HOME="/root", LANG="C.UTF-8")
    load_modules()
    subprocess.run(["bash", "-ec", SET_UP], check=True)
    if (server := os.fork()) == 0:
        serve()
    while os.wait()[0] != server:
        pass


if __name__ == "__main__":
    main()
