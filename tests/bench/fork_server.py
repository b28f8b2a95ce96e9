"""Imports the module in its argument, then runs each line of stdin, a JSON string, in a fork of itself."""

import gc
import importlib
import json
import os
import sys

importlib.import_module(sys.argv[1])
gc.freeze()
for line in sys.stdin:
    if os.fork() == 0:
        exec(json.loads(line), {})
        sys.stdout.flush()
        os._exit(0)
    os.wait()
