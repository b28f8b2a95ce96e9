"""Run by a profile's interpreter: prints, as JSON, the host's paths that a microVM's image must hold for it.

They are its import path and the shared libraries that it and its extension modules load. The rest of /usr/lib
can be gigabytes that no job would use.
"""

import json
import os
import re
import subprocess
import sys

FILES_PER_CALL = 200
# The C library and OpenSSL open these by name, so no file lists them as needed.
BESIDE_LIBC = ("libgcc_s.so.1", "libstdc++.so.6", "gconv", "ossl-modules")
# A manylinux wheel among a profile's `packages` may count on these without bringing them.
FOR_WHEELS = (
    "libanl.so.1",
    "libdl.so.2",
    "libm.so.6",
    "libmvec.so.1",
    "libnsl.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libutil.so.1",
    "libz.so.1",
)
LOCALES = ("/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8")


def extensions(folders: list[str]) -> list[str]:
    return [
        os.path.join(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
        if re.search(r"\.so(\.\d+)*$", name)
    ]


def links_out(folders: list[str]) -> list[str]:
    """Distributions replace a package's copy of a font or a table with a link to the shared one."""
    return [
        path
        for folder in folders
        for parent, subfolders, names in os.walk(folder)
        for path in (os.path.join(parent, name) for name in (*subfolders, *names))
        if os.path.islink(path)
    ]


def libraries(programs: list[str]) -> list[str]:
    found = set()
    for start in range(0, len(programs), FILES_PER_CALL):
        # It fails for a file that is not dynamic, and still lists the others.
        listing = subprocess.run(["ldd", *programs[start : start + FILES_PER_CALL]], capture_output=True)
        found.update(re.findall(r"(?m)^\t(?:.* => )?(/.*) \(0x", os.fsdecode(listing.stdout)))
    return sorted(found)


def main() -> None:
    folders = [entry for entry in sys.path if os.path.isabs(entry) and os.path.exists(entry)]
    shared = libraries([sys.executable, *extensions(folders)])
    beside_libc = [
        os.path.join(os.path.dirname(path), name)
        for path in shared
        if os.path.basename(path).startswith("libc.so")
        for name in (*BESIDE_LIBC, *FOR_WHEELS)
    ]
    # Of /etc, jobs get only what they get from the other back ends.
    linked = [
        path for path in links_out(folders) if os.path.realpath(path).startswith(("/usr/lib/", "/usr/share/"))
    ]
    json.dump([*folders, *shared, *beside_libc, *LOCALES, *linked], sys.stdout)


main()
