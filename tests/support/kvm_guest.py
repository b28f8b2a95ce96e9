"""An emulated machine whose processor offers KVM, so that Firecracker runs without this host's /dev/kvm.

It has no network. Its disk holds copies of this checkout's build and tests at their own paths, and of the few
programs that those need.
"""

import base64
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import BINARY, ROOT, SUPPORT, wait_until
from runtimes import PYTHON, SEARCH_PATH, guest_kernel, python_paths, require, start_archive, toolchain_paths

SILENCE_SECONDS = 8 * 3600
MEMORY_MIB = 4096
# fmt: off
TOOLS = [
    "bash", "sh", "cat", "chgrp", "chmod", "chown", "cp", "date", "env", "false", "grep", "id", "ip", "ln",
    "ls", "mkdir", "mount", "mountpoint", "nsenter", "openssl", "ps", "rm", "sleep", "tail", "tar", "touch",
    "true", "umount", "unshare",
]
# In the order of loading. A kernel may have one built in.
MODULES = [
    "irqbypass", "kvm", "ccp", "kvm-amd", "virtio_ring", "virtio", "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev", "virtio_pci", "virtio_console", "veth", "dummy", "overlay",
]
# fmt: on
LOADED_BY_LOCKGATE = ["libzmq.so.5", "libmicrohttpd.so.12", "libgcc_s.so.1"]
HOST_FILES = ["/etc/ssl/certs/ca-certificates.crt", "/usr/lib/ssl/openssl.cnf", "/usr/share/python-wheels"]
LIST_PACKAGES = """
import sys, conftest, pygments.lexers.python, pytest, yaml
files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
print(*{file for file in files if file.startswith(sys.prefix)}, sep="\\n")
"""
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/nsswitch.conf": "hosts: files dns\n",
}


def with_libraries(programs):
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {*map(str, programs), *re.findall(r"(/\S+) \(0x", listing)}


def python_packages():
    """What pytest and the tests' helpers import from the virtual environment, which is large in all."""
    path = f"{SUPPORT}:{ROOT}/tests/e2e"
    files = subprocess.check_output(
        [sys.executable, "-c", LIST_PACKAGES], env={"PYTHONPATH": path}, text=True
    )
    tops = {found[0] for file in files.splitlines() if (found := re.match(r".*/site-packages/[^/]+", file))}
    site = Path(sysconfig.get_path("purelib"))
    beside = map(str, [*site.glob("pyzmq*.libs"), *site.glob("pluggy-*.dist-info")])
    compiled = [file for file in files.splitlines() if file.endswith(".so")]
    libraries = {path for path in with_libraries(compiled) if not path.startswith(sys.prefix)}
    return {*tops, *beside, *libraries, f"{sys.prefix}/pyvenv.cfg"}


def copy_system(root, programs):
    for folder in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / folder).mkdir(parents=True)
        (root / folder).symlink_to(f"usr/{folder}")
    for folder in ("dev", "etc", "modules", "proc", "root", "run", "sys"):
        (root / folder).mkdir()
    for folder in ("tmp", "var/tmp"):
        (root / folder).mkdir(parents=True)
        (root / folder).chmod(0o1777)
    loaded = [f"/usr/lib/x86_64-linux-gnu/{name}" for name in LOADED_BY_LOCKGATE]
    tools = [shutil.which(tool, path=f"/usr/bin:{SEARCH_PATH}") for tool in TOOLS]
    paths = {*python_paths(True), *with_libraries([BINARY, *tools, *loaded, *programs]), *python_packages()}
    paths |= {str(path) for path in (BINARY.parent / "lib", ROOT / "tests", ROOT / "clients/python/src")}
    paths |= {str(ROOT / "pytest.ini"), *toolchain_paths(), *filter(os.path.exists, HOST_FILES)}
    with start_archive(sorted(paths)) as archive:
        extract = ["tar", "--extract", "--keep-directory-symlink", "--directory", root]
        subprocess.run(extract, stdin=archive.stdout, check=True)
    interpreter = root / sys.executable[1:]
    interpreter.parent.mkdir(exist_ok=True)
    interpreter.symlink_to(PYTHON)
    for path, text in FILES.items():
        (root / path).write_text(text)
    for place, name in enumerate(MODULES):
        for module in guest_kernel().parents[1].rglob(f"{name}.ko*"):
            shutil.copy(module, root / "modules" / f"{place:02}-{module.name}")


class KvmGuest:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"  # put more files here before `start`
        self.process = None

    def install(self, *programs):
        """Adds the libraries of `programs` too."""
        require("mke2fs", *TOOLS)
        copy_system(self.root, programs)

    def start(self):
        disk = self.folder / "disk"
        mke2fs = shutil.which("mke2fs", path=SEARCH_PATH)
        subprocess.run([mke2fs, "-q", "-t", "ext4", "-d", self.root, disk, "16G"], check=True)
        shutil.rmtree(self.root)
        settings = "root=/dev/nvme0n1 rootwait rw rootflags=noinit_itable console=ttyS0 quiet panic=-1"
        # A periodic tick: with one-shot timers, a machine that ran guests has gone to sleep for good.
        settings += " nohz=off highres=off"
        settings += f" no_timer_check mitigations=off init={PYTHON} -- {SUPPORT}/kvm_guest_init.py"
        command = [
            *("qemu-system-x86_64", "-M", "q35", "-accel", "tcg", "-cpu", "EPYC", "-m", str(MEMORY_MIB)),
            *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
            *("-kernel", guest_kernel(), "-append", settings),
            *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,serial=1,drive=disk", "-device", "virtio-serial-pci"),
            *("-chardev", f"socket,id=port,path={self.folder}/port,server=on,wait=off"),
            *("-device", "virtserialport,chardev=port,nr=1"),
        ]
        with (self.folder / "console").open("w") as console:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        wait_until(lambda: (self.folder / "port").exists() or self.process.poll() is not None)

    def run(self, script, input=b""):
        """Runs bash as root, and prints what it does as that comes. Returns its exit code and output."""
        lines = []
        with socket.socket(socket.AF_UNIX) as port:
            port.settimeout(SILENCE_SECONDS)
            port.connect(str(self.folder / "port"))
            port.sendall(json.dumps({"script": script, "input": base64.b64encode(input).decode()}).encode())
            port.sendall(b"\n")
            for answer in map(json.loads, port.makefile()):
                if isinstance(answer, int):
                    return answer, "".join(lines)
                print(answer, end="", flush=True)
                lines.append(answer)
        raise AssertionError(f"the machine ended:\n{(self.folder / 'console').read_text()[-3000:]}")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
