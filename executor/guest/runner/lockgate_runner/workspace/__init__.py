"""A workspace's supervisor: the sandbox's main process, which starts all that runs the job's code.

It is one thread around `loop.py`, and never waits for a child. Since it runs none of the job's code, it and
the files outlive whatever is killed. It is no boundary: the executor trusts none of what it says.
"""
