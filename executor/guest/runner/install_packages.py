"""The block that an installer's sandbox runs. Its stdin is a recipe from executor/packages/package_source.c.

It follows dependencies itself, and gives pip one pin at a time. Left to resolve them, pip would take any
version of an unpinned one, and would build, and so run, one that a wheel names by its URL.
"""

from __future__ import annotations

import compileall
import hashlib
import json
import os
import re
import shutil
import sys
import traceback
from contextlib import suppress
from email.parser import BytesHeaderParser
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import Any
from urllib.parse import unquote, urlsplit
from zipfile import BadZipFile, ZipFile

from lockgate_runner import PACKAGES, WORKSPACE

WHEELS = Path("/tmp/wheels")
SITE = Path("/tmp/site")
PIP_LOG = Path("/tmp/pip.log")
NETWORK_TIMEOUT_SECONDS = 30
SHOWN_VERSIONS = 8
MIB = 1 << 20


class PackageError(Exception):
    """Asking again would not help. The executor knows this class by its name."""


def vendored(name: str) -> Any:
    return import_module(f"pip._vendor.{name}")


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def same_version(first: str, second: str) -> bool:
    try:
        return bool(
            vendored("packaging.version").Version(first) == vendored("packaging.version").Version(second)
        )
    except ValueError:
        return first == second


def run_pip(*arguments: str) -> str | None:
    """Returns its last words if it fails. A fork, because pip runs once per process and is slow to import."""
    main = import_module("pip._internal.cli.main").main
    with suppress(ImportError):
        import_module(f"pip._internal.commands.{arguments[0]}")
    common = ("--isolated", "--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check")
    with PIP_LOG.open("w") as log:
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                os.dup2(log.fileno(), sys.stdout.fileno())
                os.dup2(log.fileno(), sys.stderr.fileno())
                status = main([*arguments, *common, "--no-deps", "--only-binary=:all:"])
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)
    return None if os.waitpid(pid, 0)[1] == 0 else PIP_LOG.read_text(errors="replace").strip() or "pip failed"


def last_line(text: str) -> str:
    return text.splitlines()[-1].removeprefix("ERROR: ").rstrip(".")[:500]


class Index:
    def __init__(self, url: str, hosts: list[str]) -> None:
        self._url = url
        self._options = [
            *("--index-url", url, "--cert", os.environ["SSL_CERT_FILE"]),
            *("--retries=1", f"--timeout={NETWORK_TIMEOUT_SECONDS}"),
        ]
        # pip wants to be told twice that the operator chose plain HTTP.
        if urlsplit(url).scheme == "http":
            self._options += [
                f"--trusted-host={host.removesuffix(':80')}" for host in hosts if ":443" not in host
            ]

    def download(self, name: str, version: str, hashes: list[str]) -> Path:
        folder = WHEELS / name
        requirement = Path("/tmp/requirement.txt")
        # ==1.0 also matches 1.0+other, and prefers it. ===1.0 does not, but misses 1.0.0.
        for operator in ("==", "==="):
            shutil.rmtree(folder, ignore_errors=True)
            requirement.write_text(" --hash=".join([f"{name}{operator}{version}", *hashes]))
            failure = run_pip("download", *self._options, f"--dest={folder}", f"--requirement={requirement}")
            if failure:
                raise self._explain(name, version, failure)
            (wheel,) = folder.iterdir()
            if same_version(wheel.name.split("-")[1], version):
                return wheel
        raise PackageError(f"the index gave {wheel.name} for {name}=={version}")

    def _list_files(self, name: str) -> list[str]:
        requests = vendored("requests")
        try:
            page = requests.get(f"{self._url.rstrip('/')}/{name}/", timeout=NETWORK_TIMEOUT_SECONDS)
        except requests.RequestException as error:
            cause = re.sub(r"//[^/@\s]*@", "//", str(error))
            raise ConnectionError(f"the index cannot be reached ({cause})") from None
        if page.status_code not in (200, 404):
            raise ConnectionError(f"the index answered {page.status_code} {page.reason.rstrip('.')}")
        links = re.findall(r"""href=["']([^"'#?]+)""", page.text if page.ok else "")
        return [unquote(link.rpartition("/")[2]) for link in links]

    def _explain(self, name: str, version: str, failure: str) -> Exception:
        """pip says "no matching distribution" for five different causes."""
        pin = f"{name}=={version}"
        if "DO NOT MATCH THE HASHES" in failure:
            return PackageError(f"the wheel of {pin} does not match the hashes in the operator's constraints")
        if "No matching distribution" not in failure:
            lasting = "requires a different Python" in failure or "is invalid" in failure
            return (PackageError if lasting else OSError)(f"{pin}: {last_line(failure)}")
        pattern = re.compile(
            name.replace("-", "[-_.]+") + r"-(\d[^-]*?)(-.*\.whl|\.tar\.\w+|\.zip|\.tgz)", re.I
        )
        files = [match for match in map(pattern.fullmatch, self._list_files(name)) if match]
        endings = [match[2] for match in files if same_version(match[1], version)]
        if not files:
            return PackageError(f"{pin} is missing: the index has no package of that name")
        if not endings:
            versions = ", ".join(list(dict.fromkeys(match[1] for match in files))[-SHOWN_VERSIONS:])
            return PackageError(f"{pin} is missing from the index, which has {versions}")
        if not any(ending.endswith(".whl") for ending in endings):
            return PackageError(f"{pin} is source-only, and only wheels are installed")
        return PackageError(f"{pin} has no wheel for Python {sys.version.split()[0]} on this platform")


def read_requirements(wheel: Path) -> list[Any]:
    try:
        with ZipFile(wheel) as archive:
            (path,) = (
                name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
            )
            lines = BytesHeaderParser().parsebytes(archive.read(path)).get_all("Requires-Dist", [])
        return [vendored("packaging.requirements").Requirement(str(line)) for line in lines]
    except (BadZipFile, ValueError) as error:
        raise PackageError(f"{wheel.name} is not a valid wheel: {error}") from None


def apply_markers(locked: dict[str, Any]) -> dict[str, Any]:
    """The constraints that hold for this interpreter. find_package_source.py may have seen another."""
    holding = {}
    for key, entry in locked.items():
        name, _, marker = key.partition("; ")
        if marker and not vendored("packaging.markers").Marker(marker).evaluate({"extra": ""}):
            continue
        if name in holding:
            raise PackageError(f"the operator's constraints pin {name} twice")
        holding[name] = entry
    return holding


class Selection:
    """The wanted packages and all that they need."""

    def __init__(self, recipe: dict[str, Any]) -> None:
        self.wheels: dict[str, Path] = {}
        self._index = Index(recipe["index"], recipe["hosts"])
        self._locked = apply_markers(recipe["locked"])
        self._visited: set[tuple[str, str]] = set()
        locked_versions = {name: entry["version"] for name, entry in self._locked.items()}
        self.versions = {**recipe["listed"], **locked_versions, **recipe["wanted"]}
        for name, version in locked_versions.items():
            if not same_version(self.versions[name], version):
                raise PackageError(
                    f"the operator's constraints pin {name} to {version}, not {self.versions[name]}"
                )

    def add(self, name: str, extra: str = "") -> None:
        if (name, extra) in self._visited:
            return
        self._visited.add((name, extra))
        if name not in self.wheels:
            hashes = self._locked.get(name, {}).get("hashes", [])
            self.wheels[name] = self._index.download(name, self.versions[name], hashes)
        for requirement in read_requirements(self.wheels[name]):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                self._add_dependency(f"{name}=={self.versions[name]}", requirement)

    def _add_dependency(self, parent: str, requirement: Any) -> None:
        name = normalise(requirement.name)
        if requirement.url:
            raise PackageError(f"{parent} wants {name} from a URL, and only the index may be used")
        if name not in self.versions:
            raise PackageError(f"{parent} needs {name}, which is not pinned in the operator's constraints")
        if not requirement.specifier.contains(self.versions[name], prereleases=True):
            raise PackageError(
                f"{parent} needs {name}{requirement.specifier}, but {name} is pinned to {self.versions[name]}"
            )
        for extra in ("", *sorted(requirement.extras)):
            self.add(name, extra)


def check_size(size_bytes: int, limit_mib: int) -> None:
    if size_bytes > limit_mib * MIB:
        raise PackageError(f"they take more than the {limit_mib} MiB that the profile's size_mib allows")


def unpacked_size(wheel: Path) -> int:
    with ZipFile(wheel) as archive:
        return sum(entry.file_size for entry in archive.infolist())


def unpack(selection: Selection) -> None:
    failure = run_pip(
        *("install", "--no-index", "--no-compile", "--ignore-installed", f"--target={SITE}"),
        *(f"--find-links={wheel.parent}" for wheel in selection.wheels.values()),
        *(f"{name}=={selection.versions[name]}" for name in selection.wheels),
    )
    if failure:
        raise PackageError(last_line(failure))
    shutil.rmtree(WHEELS)
    # Jobs cannot write bytecode there, and the files' times are not kept.
    compileall.compile_dir(SITE, ddir=PACKAGES, quiet=2, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)


def hand_over(packages: list[dict[str, str]], limit_mib: int) -> None:
    """Writes the bundle of executor/packages/bundle.h."""
    files = []
    with open(f"{WORKSPACE}/content", "wb") as content:
        for path in sorted(SITE.rglob("*")):
            if path.is_file():
                size = content.write(path.read_bytes())
                files.append([str(path.relative_to(SITE)), size, bool(path.stat().st_mode & 0o100)])
                path.unlink()
                check_size(content.tell(), limit_mib)
    Path(WORKSPACE, "listing").write_text(json.dumps({"packages": packages, "files": files}))


def install(recipe: dict[str, Any]) -> None:
    sys.path.append(f"{WORKSPACE}/pip.whl")  # sent along if the interpreter has no pip
    if not find_spec("pip"):
        raise PackageError("the image has no pip, and the host has none to lend (install python3-venv there)")
    selection = Selection(recipe)
    for name in sorted(recipe["wanted"]):
        selection.add(name)
    check_size(sum(map(unpacked_size, selection.wheels.values())), recipe["size_mib"])
    packages = [
        {
            "name": name,
            "version": selection.versions[name],
            "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        }
        for name, wheel in sorted(selection.wheels.items())
    ]
    unpack(selection)
    hand_over(packages, recipe["size_mib"])


if __name__ == "__main__":
    install(json.load(sys.stdin))
