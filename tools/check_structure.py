"""Checks the shape of the C source against docs/architecture.md, from the object files of a finished build.

Usage: check_structure.py SOURCE_FOLDER BUILD_FOLDER. Prints each fault, and exits with 1 if there is one.
"""

from __future__ import annotations

import graphlib
import json
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# A folder may use itself and those of the layers before its own.
LAYERS = [
    ["common"],
    ["protocol"],
    ["config"],
    ["analyzer", "broker", "executor", "audit"],
    ["service"],
    ["clients"],
    ["doctor", "replay", "console"],
    ["cli"],
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
MAX_C_FILES_IN_A_FOLDER = 20

# Messages and settings reach these folders as structs. A few files there face JSON that has no table.
TYPED_FOLDERS = re.compile(
    r"broker/scheduler/|executor/(?!backends/|launcher/runtimes/|shim/)|audit/|service/"
)
BY_KEY = re.compile(r"json_(object_(get|set|del|update|iter)|v?pack|v?unpack|get_).*")
MAX_FILES_WITH_JSON_KEYS = 5

# The scheduler's decisions take the time as an argument, and return what to send.
DECISIONS = "broker/scheduler/core/"
IO = re.compile(r"(link|timer|watch|event|log|clock|io|role)_.*|read|write|send.*|recv.*|open(at)?|time")

# All of this runs as root, so it must stay small enough to read, and call nothing that a job's bytes reach.
LAUNCHER = "executor/launcher/"
MAX_LAUNCHER_LINES = 3500
LAUNCHER_MAY_USE = ("executor/guest/jail/scratch.c", "executor/sandbox/job_limits.c")

# These stand in for functions of the C library, in a sandbox's processes and never in lockgate's own.
PRELOADED = ("executor/guest/statx/", "executor/guest/sysinfo/")

INCLUDE = re.compile(rf'^\s*#\s*include\s*(?:"|<(?=(?:{"|".join(RANKS)})/))([^">]+)', re.MULTILINE)


@dataclass
class Symbols:
    defined: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)


def folder_of(path: str) -> str:
    return path.partition("/")[0]


def may_use(user: str, used: str) -> bool:
    return user == used or RANKS.get(used, len(LAYERS)) < RANKS.get(user, 0)


def read_symbols(root: Path, build: Path) -> dict[str, Symbols]:
    """By the path of each C file that the build compiles, tests and fetched code aside."""
    files: dict[str, Symbols] = {}
    for unit in json.loads((build / "compile_commands.json").read_text()):
        source = Path(unit["file"]).resolve()
        if source.is_relative_to(build) or source.is_relative_to(root / "tests"):
            continue
        words = shlex.split(unit["command"])
        command = ["nm", "--extern-only", "--portability", words[words.index("-o") + 1]]
        listing = subprocess.check_output(command, cwd=unit["directory"], text=True)
        symbols = files.setdefault(source.relative_to(root).as_posix(), Symbols())
        for name, kind, *_ in map(str.split, listing.splitlines()):
            (symbols.used if kind in "Uwv" else symbols.defined).add(name)
    return files


def find_uses(files: dict[str, Symbols]) -> dict[str, dict[str, str]]:
    """For each file, the others whose functions or data it names, each with one such symbol."""
    homes = defaultdict(list)  # files of different programs may define one name, and then each counts
    for path, symbols in files.items():
        for name in symbols.defined if not path.startswith(PRELOADED) else ():
            homes[name].append(path)
    return {
        path: {home: name for name in sorted(symbols.used - symbols.defined) for home in homes[name]}
        for path, symbols in files.items()
    }


def check_cycles(uses: dict[str, dict[str, str]]) -> Iterator[str]:
    left = {path: dict(others) for path, others in uses.items()}
    while True:
        try:
            graphlib.TopologicalSorter(left).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        steps = [f"{path} ({left[path].pop(other)})" for path, other in zip(cycle, cycle[1:])]
        yield f"a cycle of calls: {' -> '.join(steps)} -> {cycle[0]}"


def check_layers(root: Path, uses: dict[str, dict[str, str]]) -> Iterator[str]:
    for path, others in uses.items():
        if folder_of(path) not in RANKS:
            yield f"{path}: its folder has no layer; add it to LAYERS and to docs/architecture.md"
        for other, name in others.items():
            if not may_use(folder_of(path), folder_of(other)):
                yield f"{path} uses {name}, but {folder_of(path)}/ may not use {folder_of(other)}/"
    for folder in RANKS:
        for file in sorted((root / folder).rglob("*.[ch]")):
            for header in INCLUDE.findall(file.read_text()):
                if ".." in header or not may_use(folder, folder_of(header)):
                    yield f"{file.relative_to(root)} includes {header}, which {folder}/ may not use"


def check_sizes(files: dict[str, Symbols]) -> Iterator[str]:
    for folder, count in Counter(Path(path).parent for path in files).items():
        if count > MAX_C_FILES_IN_A_FOLDER:
            yield f"{folder}/ holds {count} C files, and the most is {MAX_C_FILES_IN_A_FOLDER}: split it"


def check_json_keys(files: dict[str, Symbols]) -> Iterator[str]:
    found = sorted(
        path
        for path, symbols in files.items()
        if TYPED_FOLDERS.match(path) and any(map(BY_KEY.fullmatch, symbols.used))
    )
    if len(found) > MAX_FILES_WITH_JSON_KEYS:
        yield (
            f"{len(found)} files read or write JSON by key, and the most is {MAX_FILES_WITH_JSON_KEYS}; "
            f"use a field table (protocol/field.h): {' '.join(found)}"
        )


def check_decisions(files: dict[str, Symbols], uses: dict[str, dict[str, str]]) -> Iterator[str]:
    for path in (path for path in files if path.startswith(DECISIONS)):
        names = set(filter(IO.fullmatch, files[path].used))
        for other, name in uses[path].items():
            if folder_of(other) == "broker" and not other.startswith(DECISIONS):
                names.add(name)
        for name in sorted(names):
            yield f"{path} uses {name}, but {DECISIONS} does no I/O and calls none of the rest of broker/"


def check_launcher(root: Path, uses: dict[str, dict[str, str]]) -> Iterator[str]:
    lines = sum(len(file.read_text().splitlines()) for file in (root / LAUNCHER).rglob("*.[ch]"))
    if lines > MAX_LAUNCHER_LINES:
        yield f"{LAUNCHER} has {lines} lines, and the most is {MAX_LAUNCHER_LINES}: it runs as root"
    for path in (path for path in uses if path.startswith((LAUNCHER, *LAUNCHER_MAY_USE))):
        for other, name in uses[path].items():
            if folder_of(other) == "executor" and not other.startswith((LAUNCHER, *LAUNCHER_MAY_USE)):
                yield f"{path} runs as root, so it may not use {name} of {other}"


def main(root: Path, build: Path) -> int:
    files = read_symbols(root, build)
    uses = find_uses(files)
    faults = [*check_cycles(uses), *check_layers(root, uses), *check_sizes(files), *check_json_keys(files)]
    faults += [*check_decisions(files, uses), *check_launcher(root, uses)]
    if not files:
        faults.append(f"{build} has compiled none of {root}")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
