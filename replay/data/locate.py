"""Prints the interpreter that runs it, and the folders that the interpreter needs, as JSON."""

import json
import os
import sys


def main() -> None:
    homes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix, *sys.path, sys.executable}
    paths = {
        form(path) for path in homes for form in (os.path.abspath, os.path.realpath) if os.path.exists(path)
    }
    json.dump({"executable": sys.executable, "paths": sorted(paths - {"/"})}, sys.stdout)


if __name__ == "__main__":
    main()
