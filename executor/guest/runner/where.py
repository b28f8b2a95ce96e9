"""Tells the executor which interpreter a wrapper script starts."""

import sys

sys.stdout.write(sys.executable)
