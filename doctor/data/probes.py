"""What `lockgate doctor` runs in sandboxes. PROBE names one; it prints whether the protection held.

Each is harmless and bounded even with no sandbox at all. Those of limits end the job instead of returning.
"""

import os
import socket
import threading
import time

MIB = 1 << 20
MOST_THREADS = 256
NETLINK_DEVICE_EVENTS = 15
PR_GET_NO_NEW_PRIVS = 39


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
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_DEVICE_EVENTS).close()
    except OSError:
        return True
    return False


def landlock() -> bool:
    """Only Landlock forbids these. The sandbox's init exits at once unless it is pid 1."""
    try:
        if "LOCKGATE_WORKSPACE" in os.environ:
            os.close(os.open("/proc/self/comm", os.O_WRONLY))
        else:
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


def shell() -> bool:
    with open(os.open("probe.sh", os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
        script.write("exit 0\n")
    return os.waitpid(os.posix_spawnp("bash", ["bash", "-c", "./probe.sh"], os.environ), 0)[1] == 0


def loopback() -> bool:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        return client.connect_ex(server.getsockname()) == 0


def setuid() -> bool:
    """With no_new_privs, neither a set-uid bit nor a file's capabilities take effect."""
    import ctypes  # only workspaces need an interpreter that has it

    return bool(ctypes.CDLL(None).prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)


def proc() -> bool:
    with open("/proc/cmdline") as boot_options:
        return not boot_options.read() and not os.path.exists("/proc/sys/kernel/random/boot_id")


print("on" if globals()[os.environ["PROBE"]]() else "off")
