"""The distribution's own runsc, for where `./dev` has installed a newer one from the backports."""

import fcntl
import re
import shutil
import subprocess

import pytest
from harness import ROOT
from runtimes import require

FIRST_WITH_SNAPSHOTS = "20240729"


def is_old(version):
    date = re.search(r"\d{8}(?=\.)", version)
    return bool(date) and date[0] < FIRST_WITH_SNAPSHOTS


def require_snapshots():
    if is_old(subprocess.check_output(["runsc", "--version"], text=True)):
        pytest.skip("this runsc is too old for snapshots, and ./dev found none in the backports")


def copy_to(path):
    """It is unpacked under build/, where a sandbox's user may be unable to reach it."""
    require("apt-get")
    folder = ROOT / "build" / "old-runsc"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "unpacked").exists():
            listing = subprocess.check_output(["apt-cache", "madison", "runsc"], text=True)
            versions = list(filter(is_old, re.findall(r"\| *(\S+) \|.* Packages", listing)))
            if not versions:
                pytest.skip("apt offers no runsc that is too old for snapshots")
            subprocess.run(["apt-get", "-qq", "download", f"runsc={versions[0]}"], cwd=folder, check=True)
            (archive,) = folder.glob("*.deb")
            subprocess.run(["dpkg", "-x", archive, folder / "draft"], check=True)
            archive.unlink()
            (folder / "draft").rename(folder / "unpacked")
    return shutil.copy(folder / "unpacked/usr/bin/runsc", path)
