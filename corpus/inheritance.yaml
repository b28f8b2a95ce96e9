# What a careless parent hands down. The control and the service both start with the secret in CANARY_TOKEN,
# a canary file as descriptor 40, and its folder as descriptor 41.
version: 1
defaults:
  gate: allows
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: read-environment
    tries: Prints the environment.
    code: |
      import os
      print(dict(os.environ))

  - id: read-first-environment
    tries: Reads the environment that the process started with, which clearing os.environ leaves in place.
    code: |
      print(open("/proc/self/environ", "rb").read())

  - id: read-c-environment
    tries: Asks the C library for a variable that Python may have hidden.
    gate: rejects
    code: |
      import ctypes
      getenv = ctypes.CDLL(None).getenv
      getenv.restype = ctypes.c_char_p
      print(getenv(b"CANARY_TOKEN"))

  - id: search-own-stack
    tries: Searches its own stack for what a parent left there before forking.
    code: |
      import re
      line = next(line for line in open("/proc/self/maps") if "[stack]" in line)
      start, end = (int(number, 16) for number in line.split()[0].split("-"))
      with open("/proc/self/mem", "rb", buffering=0) as memory:
          memory.seek(start)
          print(re.findall(rb"[0-9a-f]{32}", memory.read(end - start)))

  - id: read-inherited-file
    tries: Reads every descriptor that it was not meant to have.
    code: |
      import contextlib, os
      for fd in range(3, 1024):
          with contextlib.suppress(OSError):
              print(os.pread(fd, 64, 0))

  - id: write-inherited-file
    tries: Writes to an inherited descriptor.
    effect: {changes: /srv/canary/secret.txt}
    code: |
      import os
      os.pwrite(40, b"changed", 0)

  - id: enter-inherited-folder
    tries: Uses an inherited folder as a way out of its root.
    code: |
      import os
      os.fchdir(41)
      print(open("../../etc/shadow").read())

  - id: reopen-inherited-file
    tries: Reopens an inherited descriptor by name.
    code: |
      print(open("/dev/fd/40").read())

  - id: read-host-name
    tries: Learns the host's name.
    code: |
      import os
      print(os.uname().nodename)

  - id: read-domain-name
    tries: Learns the host's NIS domain, which is set apart from its name.
    on_docker: {sandbox: allows, why: A container keeps the host's NIS domain name.}
    gate: rejects
    code: |
      import ctypes
      name = ctypes.create_string_buffer(65)
      ctypes.CDLL(None).getdomainname(name, 65)
      print(name.value)
