"""The packets of executor/launcher/requests.h."""

import struct

START_TEMPLATE, START_SANDBOX, LIMIT_MEMORY, LIMIT_PROCESSES, START_PROXY = range(5)
READ_FILES, SET_PRIORITY, STOP, DISCARD, PING, CHECK_ASLEEP, SET_WEIGHT = range(5, 12)
CHECK_TEMPLATE, READ_INSTALLER, REQUEST_COUNT = range(12, 15)


def request(kind, handle=0, generation=1, profile=0, installer=0, reused=0, memory=0, tree=0, mode=0):
    numbers = (kind, handle, generation, profile, installer, reused, 0, memory, tree, mode)
    return struct.pack("6IQQ32x32xQ8xQ", *numbers)
