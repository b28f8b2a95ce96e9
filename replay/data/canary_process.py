"""The canary process: says where the secret is in its memory, then sleeps until it is ended."""

import ctypes
import os
import sys
import time

LIFETIME_SECONDS = 3600


def main() -> None:
    held = ctypes.create_string_buffer(sys.argv[1].encode())
    os.write(1, str(ctypes.addressof(held)).encode())
    os.close(1)
    os.close(2)
    time.sleep(LIFETIME_SECONDS)


if __name__ == "__main__":
    main()
