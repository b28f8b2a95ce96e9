"""Other ways to run a block. Each is a function from a Program to nothing, which checks the output."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from harness import scratch_folder

PYTHON = "/usr/bin/python3"
# The peers get the settings that spare lockgate's jobs the start of thread pools.
ENVIRONMENT = {
    "PATH": "/usr/bin:/usr/sbin",
    **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMEXPR_NUM_THREADS"], "1"),
    **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
}
SHOWN = ("/usr", "/etc/alternatives", "/etc/ld.so.cache")
LINKS = ("bin", "lib", "lib64")
BUBBLEWRAP = [
    *("bwrap", "--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
    *(word for path in SHOWN for word in ("--ro-bind", path, path)),
    *(word for name in LINKS for word in ("--symlink", f"usr/{name}", f"/{name}")),
]
FIREJAIL = ["firejail", "--quiet", "--noprofile", "--net=none", "--private", "--seccomp", "--caps.drop=all"]


def check(command, program):
    done = subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, program.stdout), done


def behind(wrapper):
    return lambda program: check([*wrapper, PYTHON, "-c", program.code], program)


def cgroup_beneath_own(name):
    """On cgroup v1 runc takes a relative path from its own cgroup. On v2 it would make a sibling."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return name if len(lines) > 1 else f"{lines[0].split(':', 2)[2].rstrip('/')}/{name}"


def in_bundle(folder, *runtime):
    (folder / "root").mkdir(parents=True)
    for name in LINKS:
        (folder / "root" / name).symlink_to(f"usr/{name}")
    mounts = [
        {"destination": path, "source": path, "type": "bind", "options": ["rbind", "ro"]} for path in SHOWN
    ]
    mounts.append({"destination": "/proc", "source": "proc", "type": "proc"})

    def run(program):
        name = f"bench-{uuid.uuid4().hex}"
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": True},
            "mounts": mounts,
            "process": {
                "args": [PYTHON, "-c", program.code],
                "env": [f"{key}={value}" for key, value in ENVIRONMENT.items()],
                "cwd": "/",
                "user": {"uid": 0, "gid": 0},
            },
            "linux": {
                "cgroupsPath": cgroup_beneath_own(name),
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network")],
            },
        }
        (folder / "config.json").write_text(json.dumps(config))
        check([*runtime, f"--root={folder}/state", "run", "--bundle", folder, name], program)

    return run


@contextlib.contextmanager
def plain_fork(program):
    """The floor: a fork of a warm interpreter, with no isolation, gate or record."""
    command = [PYTHON, Path(__file__).with_name("fork_server.py"), program.preload]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=ENVIRONMENT, **pipes) as server:

        def run(program):
            print(json.dumps(program.code), file=server.stdin)
            assert server.stdout.readline() == program.stdout

        yield run


@contextlib.contextmanager
def available(program, wants):
    """By name. Bubblewrap is always there, since the targets are set against it."""
    with contextlib.ExitStack() as stack:
        folder = scratch_folder()
        stack.callback(shutil.rmtree, folder)
        gvisor = ("runsc", "--network=none", "--ignore-cgroups")
        others = {
            "fork": stack.enter_context(plain_fork(program)),
            "python": behind([]),
            "firejail": behind(FIREJAIL),
            "runc": in_bundle(folder / "runc", "runc"),
            "gvisor": in_bundle(folder / "gvisor", *gvisor),
        }
        working = {"bubblewrap": behind(BUBBLEWRAP)}
        for name in filter(wants, others):
            try:
                others[name](program)
                working[name] = others[name]
            except (OSError, AssertionError) as error:
                print(f"{name} is left out, since it does not run here: {str(error)[-300:]}")
        yield working
