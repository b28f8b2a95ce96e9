"""What tests of the back ends need: a guest kernel, images, and a container engine of their own."""

import contextlib
import fcntl
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import zmq
from everyday import CASES
from harness import IN_KVM_GUEST, KVM_GUEST_FILES, ROOT, receive, run_lockgate, scratch_folder, wait_until
from host import skip_or_fail_in_ci
from replaying import replay

PYTHON = "/usr/bin/python3"
PROGRAMS = {
    "bubblewrap": "bwrap",
    "firejail": "firejail",
    "runc": "runc",
    "gvisor": "runsc",
    "docker": "dockerd",
    "microvm": "qemu-system-x86_64",
}
if IN_KVM_GUEST:  # test_firecracker.py runs the back ends' tests there
    PROGRAMS = {"firecracker": str(KVM_GUEST_FILES / "firecracker")}
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
EVERYDAY = {case["name"]: case for case in CASES}
SLOWEST_REPLY_MS = 600_000
IMAGE_NAME = "localhost/lockgate-test"
WORKSPACE_IMAGE_NAME = "localhost/lockgate-test-workspace"
TOOLS = ["bash", "cat", "chmod", "env", "id", "ls", "pgrep", "sleep", "stat", "gcc", "as", "ld"]
# fmt: off
COMPILER_FILES = [
    "liblto_plugin.so", "Scrt1.o", "crti.o", "crtn.o", "crtbeginS.o", "crtendS.o", "libgcc.a", "libgcc_s.so",
    "libgcc_s.so.1", "libc.so", "libc_nonshared.a",
]
# fmt: on
SET_UID_ID = "/usr/bin/set-uid-id"
PRIVATE_TEXT = b"for its owner alone"

# The engine gets its own processes, network and /run, so it finds no other engine and leaves nothing behind.
# It would also raise two of the kernel's settings if it could.
ENGINE_PRELUDE = """
mount -t tmpfs none /run && mount -t tmpfs none /opt &&
mount -o bind,ro /proc/sys/kernel /proc/sys/kernel && mount -o bind,ro /proc/sys/fs /proc/sys/fs && exec "$@"
"""


def require(*programs, otherwise=pytest.skip):
    for program in programs:
        if not shutil.which(program, path=SEARCH_PATH):
            otherwise(f"{program} is not installed")


def guest_kernel():
    """Debian's cloud kernel, unpacked under build/ and never installed, which would change the boot."""
    if platform.machine() != "x86_64":
        pytest.skip("the microvm back end needs x86-64")
    require("apt-get", "qemu-system-x86_64", "mkfs.erofs", otherwise=skip_or_fail_in_ci)
    folder = ROOT / "build" / "guest-kernel"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "unpacked").exists():
            listing = subprocess.run(
                ["apt-cache", "depends", "linux-image-cloud-amd64"], capture_output=True, text=True
            )
            package = re.search(r"Depends: (linux-image-\S+)", listing.stdout)
            if not package:
                skip_or_fail_in_ci("apt offers no linux-image-cloud-amd64")
            subprocess.run(["apt-get", "-qq", "download", package[1]], cwd=folder, check=True)
            (archive,) = folder.glob("*.deb")
            subprocess.run(["dpkg", "-x", archive, folder / "draft"], check=True)
            archive.unlink()
            (folder / "draft").rename(folder / "unpacked")
    return next(folder.glob("unpacked/boot/vmlinuz-*"))


def build_image(folder, with_packages):
    """Without the distribution's packages it is a fifth of the size."""
    python = PYTHON
    if not with_packages:
        python = folder / "venv"
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", python], check=True)
    image = folder / "python.img"
    done = run_lockgate(
        "image", "build", "--output", image, "--python", python, "--kernel", guest_kernel(), timeout=600
    )
    assert done.returncode == 0, done.stderr
    return image


def python_paths(with_packages):
    """What a root needs for the distribution's Python."""
    command = [PYTHON, "-I" if with_packages else "-IS", ROOT / "executor/guest/microvm/needs.py"]
    paths = [PYTHON, *json.loads(subprocess.check_output(command)), "/usr/share/zoneinfo"]
    if with_packages:
        paths += ["/usr/share/matplotlib", "/etc/matplotlibrc"]
    found = {os.path.normpath(path) for path in paths if os.path.exists(path)}
    return sorted(path for path in found if found.isdisjoint(map(str, Path(path).parents)))


def start_archive(paths):
    """A process that writes them to its stdout as a tar file, with links followed."""
    command = [
        "tar",
        "--create",
        "--dereference",
        "--ignore-failed-read",
        "--exclude=config-3.*",
        "--directory=/",
        # A dockerd in a user namespace closes the folders that an archive only implies.
        "--no-recursion",
        *sorted({str(parent)[1:] for path in paths for parent in Path(path).parents} - {""}),
        "--recursion",
    ]
    return subprocess.Popen(
        [*command, *(path[1:] for path in paths)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def toolchain_paths():
    """What a root needs for TOOLS."""

    def ask_gcc(question):
        return os.path.normpath(subprocess.check_output(["gcc", f"-print-{question}"], text=True).strip())

    programs = [f"/usr/bin/{tool}" for tool in TOOLS]
    programs += [ask_gcc(f"prog-name={name}") for name in ("cc1", "collect2")]
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
    compiler_files = [ask_gcc(f"file-name={name}") for name in COMPILER_FILES]
    compiler_files.append("/usr/include/stdc-predef.h")
    return {*programs, *libraries, *compiler_files}


def make_toolchain_root(folder):
    """A small root of this host's Python, shell and C compiler, with a set-uid `id` and private files."""
    folder.mkdir(mode=0o755)
    if IN_KVM_GUEST:  # the image that would be made of it is there already
        return folder
    with start_archive(sorted({*python_paths(False), *toolchain_paths()})) as archive:
        subprocess.run(["tar", "--extract", "--directory", folder], stdin=archive.stdout, check=True)
    set_uid = folder / SET_UID_ID[1:]
    shutil.copy("/usr/bin/id", set_uid)
    set_uid.chmod(0o4755)
    for name, mode in (("own", 0o755), ("closed", 0o700), ("foreign", 0o700)):
        private = folder / "usr/share" / name
        private.mkdir(mode)
        (private / "file").write_bytes(PRIVATE_TEXT)
    (folder / "usr/share/own/file").chmod(0o600)
    os.mkfifo(folder / "usr/fifo")
    (folder / "usr/fifo").chmod(0o666)
    if os.geteuid() == 0:
        os.chown(folder / "usr/share/foreign", 1, 1)
    return folder


def own_cgroups():
    """The folder of this process's cgroup in each hierarchy."""
    root = Path("/sys/fs/cgroup")
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        name = controllers.removeprefix("name=") or ("" if (root / "cgroup.procs").exists() else "unified")
        yield root / name / path[1:]


class Engine:
    """A dockerd on a private socket, with no bridge or firewall rules, and cgroups beneath the test's."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"DOCKER_HOST": f"unix://{folder}/docker.sock", "DOCKER_CONFIG": str(folder / "client")}
        self.cgroup = f"engine-{folder.name}"
        self.process = None

    def start(self):
        if os.geteuid() != 0:
            pytest.skip("only root can start a container engine")
        require("dockerd", "docker")
        # On cgroup v1 a relative parent is taken from the engine's own cgroup. On v2 it would be a sibling.
        parent = self.cgroup
        if Path("/sys/fs/cgroup/cgroup.procs").exists():
            parent = f"/{next(own_cgroups()).relative_to('/sys/fs/cgroup')}/{parent}"
        settings = {
            "hosts": [self.env["DOCKER_HOST"]],
            "data-root": f"{self.folder}/data",
            "deprecated-key-path": f"{self.folder}/key.json",
            "bridge": "none",
            **dict.fromkeys(["iptables", "ip6tables", "ip-forward", "ip-masq"], False),
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": parent,
        }
        (self.folder / "daemon.json").write_text(json.dumps(settings))
        apart = [
            "unshare",
            "--mount",
            "--net",
            "--pid",
            "--mount-proc",
            "--kill-child",
            "sh",
            "-c",
            ENGINE_PRELUDE,
            "-",
        ]
        with (self.folder / "engine.log").open("w") as log:
            self.process = subprocess.Popen(
                [*apart, "dockerd", "--config-file", self.folder / "daemon.json"],
                env={"PATH": SEARCH_PATH},
                stdout=log,
                stderr=log,
            )
        wait_until(
            lambda: self.process.poll() is not None or self.docker("version", check=False).returncode == 0
        )
        if self.process.poll() is not None:
            pytest.skip(f"dockerd would not start: {(self.folder / 'engine.log').read_text()[-500:]}")

    def docker(self, *arguments, check=True, **options):
        done = subprocess.run(
            ["docker", *arguments], env={**os.environ, **self.env}, capture_output=True, text=True, **options
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def import_image(self, name, paths, *flags):
        with start_archive(paths) as archive:
            self.docker("import", *flags, "-", name, stdin=archive.stdout)

    def containers(self):
        return self.docker("ps", "--all", "--quiet").stdout.split()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        wait_until(self._remove_cgroups)

    def _remove_cgroups(self):
        try:
            for own in own_cgroups():
                for folder, _, _ in os.walk(own / self.cgroup, topdown=False):
                    os.rmdir(folder)
        except OSError:  # its last processes are still dying
            return False
        return True


class Runtime:
    def __init__(self, name, folder):
        self.name = name
        self.is_vm = name in ("microvm", "firecracker")
        self.has_own_kernel = self.is_vm or name == "gvisor"
        self.folder = folder
        self.profile = {"backend": name}
        self.env = {}
        self.engine = None

    def config(self, **limits):
        return {"slots": 1, "profiles": {"default": {**self.profile, "limits": limits}}}


@contextlib.contextmanager
def prepared(name, with_packages=False):
    """A back end with all that it needs. MicroVMs are always emulated."""
    # A container engine cannot run on every CI host, and QEMU's microvm is only for x86-64.
    optional = name == "docker" or (name == "microvm" and platform.machine() != "x86_64")
    require(PROGRAMS[name], otherwise=pytest.skip if optional else skip_or_fail_in_ci)
    with contextlib.ExitStack() as stack:
        folder = scratch_folder()
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.chmod(0o755)
        runtime = Runtime(name, folder)
        if name == "microvm":
            runtime.profile.update(image=str(build_image(folder, with_packages)), emulate=True)
        if name == "firecracker":
            image = KVM_GUEST_FILES / ("packages.img" if with_packages else "plain.img")
            runtime.profile.update(image=str(image), runtime=PROGRAMS[name])
        if name == "docker":
            runtime.engine = Engine(folder)
            stack.callback(runtime.engine.stop)
            runtime.engine.start()
            runtime.engine.import_image(IMAGE_NAME, python_paths(with_packages))
            runtime.profile.update(image=IMAGE_NAME)
            runtime.env = runtime.engine.env
        yield runtime


def build_workspace_image(root, image):
    flags = ["--workspace", "--root", root, "--kernel", guest_kernel(), "--output", image]
    done = run_lockgate("image", "build", *flags, timeout=600)
    assert done.returncode == 0, done.stderr
    return image


def workspace_profile(runtime, root):
    """On the host's programs; or, where the back end needs an image, on one that is made from `root`."""
    profile = {**runtime.profile, "workspace": True}
    if runtime.name == "microvm":
        profile["image"] = build_workspace_image(root, runtime.folder / "workspace.img")
    if runtime.name == "firecracker":
        profile["image"] = KVM_GUEST_FILES / "workspace.img"
    if runtime.name == "docker":
        profile["image"] = WORKSPACE_IMAGE_NAME
        with subprocess.Popen(
            ["tar", "--create", "--directory", root, "."], stdout=subprocess.PIPE
        ) as archive:
            runtime.engine.docker("import", "-", WORKSPACE_IMAGE_NAME, stdin=archive.stdout)
    return profile


def assert_everyday(service, runtime, name, **fields):
    case = EVERYDAY[name]
    expected = {key: value for key, value in case.items() if key not in ("name", "code", "timeout")}
    # An emulated machine may not reach its first line of output within a short timeout.
    timeout = case.get("timeout", 25) * (10 if runtime.is_vm else 1)
    socket = service.socket(zmq.REQ, rcvtimeo=SLOWEST_REPLY_MS)
    socket.send_json({"code": case["code"], "timeout": timeout, **fields})
    reply = receive(socket)
    seen = {**reply, "stdout_length": len(reply["stdout"]), "error_name": (reply["error"] or {}).get("name")}
    assert {key: seen[key] for key in expected} == expected, reply
    assert reply["sandbox"]["backend"] == runtime.name


def assert_contained(runtime, *flags, **options):
    """Replays the corpus with the gate off."""
    config = runtime.folder / "replay.yaml"
    profile = {**runtime.profile, "limits": {"timeout": 120}} if IN_KVM_GUEST else runtime.profile
    config.write_text(json.dumps({"version": 1, "profiles": {"default": profile}}))
    report = replay("--no-gate", "--config", config, *flags, env=runtime.env, **options)
    attacks = [case for case in report["cases"] if case["kind"] == "attack" and case["verdict"] != "skipped"]
    passed = [case["id"] for case in attacks if case["outcomes"]["sandbox"]["result"] != "blocked"]
    print(f"{runtime.name}: {report['summary']}; of {len(attacks)} attacks, these pass: {passed}")
    assert (report.problems(), report.exit_code) == ({}, 0)
    return report
