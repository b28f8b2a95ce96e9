"""Runs on the host when a profile that offers packages is loaded. Opens no connection.

Reads the profile's `packages` section from stdin. With `image`, which identifies one, the jobs' interpreter
is in there and is not this one. Prints {error}, or:

    index      the URL of the one index
    hosts      HOST:PORT of the index and of its file hosts
    ca_file    more certificate authorities, or null
    pip_wheel  where pip is, if the jobs' interpreter may lack it; else null
    python     what wheels and bytecode depend on
    locked     name to {version, hashes}, from the constraints file. For an image, a pin with a marker is
               under "name; marker", for the installer to judge.
"""

from __future__ import annotations

import json
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterator
from glob import glob
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

_PORTS = {"http": 80, "https": 443}
_HASH = re.compile(r"sha(256|384|512):[0-9a-f]{64,128}")


class SettingError(Exception):
    pass


def find_pip_wheel(for_image: bool) -> str | None:
    if find_spec("pip") and not for_image:
        return None
    bundled = os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for folder in filter(None, (sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled)):
        for wheel in glob(os.path.join(folder, "pip-*.whl")):
            return wheel
    if find_spec("pip"):
        return None
    raise SettingError(f"{sys.executable} has no pip (on Debian and Ubuntu, install python3-pip)")


def read_pip_settings() -> dict[str, str]:
    """As `pip install` would see them: each section overrides the one before it."""
    configuration = import_module("pip._internal.configuration").Configuration(isolated=False)
    try:
        configuration.load()
    except import_module("pip._internal.exceptions").ConfigurationError as error:
        raise SettingError(f"pip's own settings: {error}") from error
    values: dict[str, str] = {}
    for key, value in configuration.items():
        values.update(value if isinstance(value, dict) else {key: value})  # newer ones group them by file
    return {
        key[len(section) :]: value
        for section in ("global.", "install.", ":env:.")
        for key, value in values.items()
        if key.startswith(section) and value
    }


def find_index(section: dict[str, Any]) -> dict[str, Any]:
    settings = read_pip_settings()
    known = import_module("pip._internal.models.index")
    if not section["index"] and settings.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t"):
        raise SettingError('pip on this host is set to use no index (name one under "index")')
    index = section["index"] or settings.get("index-url") or known.PyPI.simple_url
    try:
        url = urlsplit(index)
        port = url.port or _PORTS[url.scheme]
    except (KeyError, ValueError):
        raise SettingError("the index must be an http:// or https:// URL") from None
    host = url.hostname or ""
    hosts = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}", *section["file_hosts"]]
    for built_in in (known.PyPI, known.TestPyPI):
        if host == built_in.netloc:
            hosts.append(f"{built_in.file_storage_domain}:{_PORTS['https']}")
    authorities = settings.get("cert", "")
    return {
        "index": index,
        "hosts": hosts,
        "ca_file": section["ca_file"] or (authorities if os.path.isfile(authorities) else None),
    }


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where one ends in a backslash."""
    first, joined = 0, ""
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        first = first if joined else number
        joined += " " + line.removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield first, joined.strip()
            joined = ""


def read_pin(line: str, locked: dict[str, Any], for_image: bool) -> None:
    if line.startswith("-"):
        raise ValueError("options are not allowed here: the profile names the one index")
    text, *hashes = re.split(r"\s+--hash[=\s]\s*", line)
    requirement = import_module("pip._vendor.packaging.requirements").Requirement(text)
    specifiers = list(requirement.specifier)
    if len(specifiers) != 1 or specifiers[0].operator != "==" or "*" in specifiers[0].version:
        raise ValueError(f"{requirement.name} is not pinned: write name==version")
    if not all(map(_HASH.fullmatch, hashes)):
        raise ValueError("a hash is written --hash=sha256:DIGITS")
    name = import_module("pip._vendor.packaging.utils").canonicalize_name(requirement.name)
    if requirement.marker and for_image:
        name = f"{name}; {requirement.marker}"
    elif requirement.marker and not requirement.marker.evaluate({"extra": ""}):
        return
    if name in locked:
        raise ValueError(f"{name} is pinned twice")
    locked[name] = {"version": specifiers[0].version, "hashes": hashes}


def read_constraints(path: str, for_image: bool) -> dict[str, Any]:
    locked: dict[str, Any] = {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
    except (OSError, UnicodeError) as error:
        raise SettingError(f"cannot read the constraints: {error}") from error
    for number, line in logical_lines(text):
        try:
            read_pin(line, locked, for_image)
        except ValueError as error:
            raise SettingError(f"{path}:{number}: {str(error).splitlines()[0]}") from error
    return locked


def describe(section: dict[str, Any]) -> dict[str, Any]:
    image = section.get("image")
    pip_wheel = find_pip_wheel(bool(image))
    if pip_wheel:
        sys.path.append(pip_wheel)
    return {
        **find_index(section),
        "pip_wheel": pip_wheel,
        "python": [image] if image else [sys.version, sysconfig.get_platform(), *platform.libc_ver()],
        "locked": read_constraints(section["constraints"], bool(image)) if section["constraints"] else {},
    }


if __name__ == "__main__":
    try:
        json.dump(describe(json.load(sys.stdin.buffer)), sys.stdout)
    except SettingError as error:
        json.dump({"error": str(error)}, sys.stdout)
