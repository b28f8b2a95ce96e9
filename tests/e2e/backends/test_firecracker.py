"""Firecracker. None uses this host's /dev/kvm: the slow ones run in an emulated machine with its own."""

import bz2
import gzip
import json
import lzma
import os
import re
import shutil
import struct
import subprocess
import sys

import pytest
import runtimes
from harness import KVM_GUEST_FILES, ROOT, run_lockgate, scratch_folder
from host import require_root
from kvm_guest import KvmGuest

# The back ends' own tests, which know only Firecracker in that machine.
AREAS = {
    "ordinary-code": "backends/test_backends_in_full.py -k everyday",
    "limits-sessions-files": "backends/test_backends_in_full.py -k 'not everyday and not corpus'",
    "canaries-workspace": "backends/test_backends.py -k 'firecracker and not corpus'",
    "snapshots-confinement": "backends/firecracker_checks.py",
    "egress-packages": "network/test_tunnel.py -k firecracker",
    "corpus": "backends/test_backends_in_full.py -k corpus",
}
# These cover /dev in a mount namespace.
WITHOUT_KVM = 'mount -t tmpfs none "$0" && touch "$0"/null && mount --bind /dev/null "$0"/null'
ENTER = ' && mount --rbind "$0" /dev && exec "$@"'
ELF = b"\x7fELF" + bytes(range(256)) * 1000
DRIVERS = ["virtio_mmio", "virtio_blk", "virtio_console", "erofs"]
VSOCK_DRIVERS = ["vsock", "vmw_vsock_virtio_transport_common", "vmw_vsock_virtio_transport"]


def with_kvm(scratch, mode):
    """A wrapper for a command. Its /dev/kvm is an empty file of that mode; for None, there is none."""
    (scratch / "dev").mkdir(exist_ok=True)
    script = WITHOUT_KVM + ("" if mode is None else f' && touch "$0"/kvm && chmod {mode} "$0"/kvm') + ENTER
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--mount", *user, "sh", "-c", script, scratch / "dev"]


def fake_image(scratch, **label):
    image = scratch / "fake.img"
    image.write_bytes(json.dumps({"lockgate_image": 2, "size": 4096, **label}).encode().ljust(4096, b"\0"))
    image.chmod(0o644)
    return image


@pytest.fixture
def refusal(lockgate, scratch):
    """Why `serve` will not start, after checking that `doctor` says the same."""

    def refuse(words, kvm="666", **profile):
        profile = {"backend": "firecracker", "runtime": shutil.which("false"), **profile}
        config = scratch / "lockgate.yaml"
        config.write_text(json.dumps({"profiles": {"default": profile}}, default=str))
        served = lockgate("serve", "--config", config, wrapper=with_kvm(scratch, kvm))
        assert served.returncode != 0 and served.stdout == "" and words in served.stderr, served.stderr
        examined = lockgate("doctor", "--config", config, "--json", wrapper=with_kvm(scratch, kvm))
        state = json.loads(examined.stdout)["backends"][-1]
        assert (examined.returncode, state["name"], state["usable"]) == (1, "firecracker", False)
        assert words in state["reason"]
        assert not json.loads(examined.stdout)["advice"]

    return refuse


def test_without_the_program_it_refuses_to_start(refusal, scratch):
    refusal(
        f"cannot find the program {scratch}/absent (install an official release", runtime=scratch / "absent"
    )


def test_without_kvm_it_refuses_to_start(refusal):
    refusal("needs KVM (microvm can do without, with --emulate): /dev/kvm: No such file", kvm=None)


def test_what_only_root_may_open_is_refused_with_the_way_out(refusal, scratch):
    require_root("only root gives each machine a user of its own")
    refusal("give it the group kvm and the mode 0660", kvm="600")
    image = fake_image(scratch, vmlinux={})
    image.chmod(0o600)
    refusal("every user must be able to read", image=image)


def test_an_image_that_it_cannot_boot_is_refused_with_the_reason(refusal, scratch):
    refusal("name an image with --image")
    refusal(
        "from an earlier release; run `lockgate image build`", image=fake_image(scratch, lockgate_image=1)
    )
    refusal("its kernel is odd", image=fake_image(scratch, no_vmlinux="its kernel is odd"))


def test_it_cannot_be_emulated(lockgate):
    done = lockgate("serve", "--backend", "firecracker", "--emulate")
    assert done.returncode == 2 and "needs KVM and cannot be emulated (microvm can)" in done.stderr


def build(scratch, *flags):
    """What `image build` said, the image's label, and its vmlinux."""
    runtimes.guest_kernel()  # skips where no image can be built
    subprocess.run([runtimes.PYTHON, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    done = run_lockgate("image", "build", "--output", scratch / "image", "--python", scratch / "venv", *flags)
    assert done.returncode == 0, done.stderr
    with (scratch / "image").open("rb") as image:
        label = json.loads(image.readline())
        place = label.get("vmlinux", {"offset": 0, "size": 0})
        return done.stderr, label, os.pread(image.fileno(), place["size"], place["offset"])


def build_with_payload(scratch, payload, drivers=(*DRIVERS, *VSOCK_DRIVERS), length=None):
    header = bytearray(1024)
    header[0x1F1] = 1
    header[0x202:0x206] = b"HdrS"
    struct.pack_into("<II", header, 0x248, 8, length or len(payload))
    (scratch / "kernel").write_bytes(header + bytes(8) + payload + b"the code that unpacks it")
    (scratch / "modules").mkdir()
    (scratch / "modules/modules.builtin").write_text("".join(f"kernel/{name}.ko\n" for name in drivers))
    return build(scratch, "--kernel", scratch / "kernel", "--modules", scratch / "modules")


def sized(stream):
    return stream + struct.pack("<I", len(ELF))


def zstd(content):
    runtimes.require("zstd")
    return subprocess.check_output(["zstd", "--ultra", "-22"], input=content)


def test_an_image_has_debians_kernel_as_an_elf_file_and_its_vsock_drivers(scratch):
    kernel = runtimes.guest_kernel()
    said, label, vmlinux = build(scratch, "--kernel", kernel)
    assert "serves --backend firecracker too" in said
    assert vmlinux.startswith(b"\x7fELF")
    assert f"Linux version {kernel.name.removeprefix('vmlinuz-')}".encode() in vmlinux
    with (scratch / "image").open("rb") as image:
        ram_disk = os.pread(image.fileno(), label["initrd"]["size"], label["initrd"]["offset"])
    assert all(f"/{name}.ko".encode() in ram_disk for name in VSOCK_DRIVERS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pack",
    [gzip.compress, *(lambda data, by=by: sized(by(data)) for by in (bz2.compress, lzma.compress, zstd))],
    ids=["gzip", "bzip2", "xz", "zstd"],
)
def test_a_kernel_is_unpacked_from_each_format(scratch, pack):
    assert build_with_payload(scratch, pack(ELF))[2] == ELF


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "kernel"),
    [
        ("has no virtio vsock driver", {"payload": gzip.compress(ELF), "drivers": DRIVERS}),
        ("no payload within the file", {"payload": gzip.compress(ELF), "length": 2**32 - 1}),
        ("damaged", {"payload": sized(gzip.compress(ELF)[:200])}),
        ("damaged", {"payload": sized(b"in no known format")}),
        ("not an ELF file", {"payload": gzip.compress(b"something else")}),
    ],
)
def test_a_kernel_that_only_qemu_can_boot_still_makes_an_image(scratch, reason, kernel):
    said, label, vmlinux = build_with_payload(scratch, **kernel)
    assert "--backend microvm" in said and "The firecracker back end cannot use it" in said
    assert reason in said and reason in label["no_vmlinux"] and vmlinux == b""


def equip(guest, program):
    """Images take far less time to build out here."""
    guest.install(program)
    files = guest.root / KVM_GUEST_FILES.name
    files.mkdir()
    shutil.copy(program, files / "firecracker")
    for name, with_packages in (("plain.img", False), ("packages.img", True)):
        runtimes.build_image(guest.folder, with_packages).rename(files / name)
    runtimes.build_workspace_image(
        runtimes.make_toolchain_root(guest.folder / "tools"), files / "workspace.img"
    )


def pytest_command(selection):
    command = f"{sys.executable} -m pytest -p no:cacheprovider -W ignore -m '' -v -s --tb=short"
    return f"cd {ROOT}; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command} tests/e2e/{selection}"


@pytest.fixture(scope="module")
def guest():
    program = os.environ.get("LOCKGATE_TEST_FIRECRACKER")
    if not program:
        pytest.skip("LOCKGATE_TEST_FIRECRACKER names no Firecracker binary")
    assert os.access(program, os.X_OK), f"LOCKGATE_TEST_FIRECRACKER: cannot run {program}"
    guest = KvmGuest(scratch_folder())
    try:
        guest.folder.chmod(0o755)
        equip(guest, os.path.abspath(program))
        guest.start()
        yield guest
    finally:
        guest.stop()
        shutil.rmtree(guest.folder)


@pytest.mark.slow
@pytest.mark.parametrize("area", AREAS)
def test_the_real_thing(guest, area, capsys):
    # Replay's test namespace has no group.
    mode = "666" if area == "corpus" else "660"
    exit_code, output = guest.run(f"chmod {mode} /dev/kvm; {pytest_command(AREAS[area])}")
    counts = re.findall(r"^=+ (.*\d+ passed.*?) =+$|(firecracker: .*)", output, re.MULTILINE)
    with capsys.disabled():
        print(f"\nFirecracker, {area}:", *map("".join, counts))
    assert exit_code == 0 and counts
