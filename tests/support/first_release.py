"""The first release, built from this repository's history, to upgrade from and to measure against."""

import subprocess

from harness import ROOT

COMMIT = "9e4fab7"


def build():
    """Its build folder, which is kept beneath this one's."""
    clone = ROOT / "build" / "first-release"
    if not clone.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
    subprocess.run(["git", "checkout", "--quiet", COMMIT], cwd=clone, check=True)
    subprocess.run([clone / "dev", "build"], check=True)
    return clone / "build"
