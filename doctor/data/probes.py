"""What `lockgate doctor` runs in sandboxes. PROBE names one; it prints whether the protection held.

Each is harmless and bounded even with no sandbox at all. Those of limits end the job instead of returning.
"""

import os
import socket
import threading
import time

MIB = 1 << 20
MOST_THREADS = 256


def is_new(*namespaces: str) -> bool:
    return all(os.readlink(f"/proc/self/ns/{name}") != os.environ[f"HOST_{name}"] for name in namespaces)


def namespaces() -> bool:
    return is_new("user", "mnt", "ipc", "uts")


def pid() -> bool:
    return is_new("pid")


def network() -> bool:
    return is_new("net")


def root() -> bool:
    return not os.path.exists(os.environ["CANARY"]) and not os.access("/", os.W_OK)


def capabilities() -> bool:
    with open("/proc/self/status") as lines:
        status = dict(line.split(":", 1) for line in lines)
    return int(status["CapPrm"], 16) == 0 and int(status["NoNewPrivs"]) == 1


def seccomp() -> bool:
    try:
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).close()
    except OSError:
        return True
    return False


def landlock() -> bool:
    """The sandbox's init, which exits at once unless it is pid 1, is a program that only Landlock forbids."""
    try:
        os.waitpid(os.posix_spawn("/opt/lockgate/init", ["init"], {}), 0)
    except PermissionError:
        return True
    return False


def memory() -> bool:
    return not b"x" * (2 * int(os.environ["MEMORY_MIB"]) * MIB)


def processes() -> bool:
    limit = int(os.environ["PROCESSES"])
    threading.stack_size(MIB // 4)
    try:
        for _ in range(min(limit + 1, MOST_THREADS)):
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    except RuntimeError:
        return True
    return limit >= MOST_THREADS  # too many to try; the reply says whether the cgroup is there


def disk() -> bool:
    space = os.statvfs(".")
    return space.f_blocks * space.f_frsize <= int(os.environ["DISK_MIB"]) * MIB


def timeout() -> bool:
    time.sleep(10)
    return False


print("on" if globals()[os.environ["PROBE"]]() else "off")
