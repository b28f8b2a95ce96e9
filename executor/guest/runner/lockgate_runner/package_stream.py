"""The relay's end of executor/backends/relay/package_stream.h. The copy is this sandbox's own."""

from __future__ import annotations

import os

from . import PACKAGES
from .channel import Channel

_FILE_MODE, _PROGRAM_MODE = 0o444, 0o555
_FOLDER_MODE = 0o555


def receive(from_executor: Channel) -> None:
    folders = {PACKAGES}
    header, parts = from_executor.receive()
    while header["type"] == "package_file":
        name = bytes(parts[0])
        path = f"{PACKAGES}/{os.fsdecode(name)}"
        folder = os.path.dirname(path)
        if folder not in folders:
            os.makedirs(folder, exist_ok=True)
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
        mode = _PROGRAM_MODE if header["executable"] else _FILE_MODE
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            while parts and parts[0] == name:
                file.write(parts[1])
                header, parts = from_executor.receive()
    if header["type"] != "package_end":
        raise SystemExit(f"a {header['type']} message came among the packages")
    for folder in folders:  # as where they are mounted, or pip would take it for a place to install
        os.chmod(folder, _FOLDER_MODE)
