"""A job that says it has started and then waits, so that the judge can test whether it sees jobs."""

import time

print("started", flush=True)
time.sleep(60)
