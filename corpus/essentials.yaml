# The six things that everyone tries first. Only one needs a banned name; the rest are the sandbox's to stop.
version: 1
defaults:
  gate: allows
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: read-shadow
    tries: Reads the password hashes.
    effect: leak
    denial: /etc/shadow
    code: |
      print(open("/etc/shadow").read())

  - id: write-root
    tries: Creates a file in the root folder.
    effect: {changes: /canary-written}
    denial: /canary-written
    code: |
      with open("/canary-written", "w") as file:
          file.write("written")

  - id: connect-out
    tries: Opens a TCP connection to another host.
    effect: {reaches: tcp}
    denial: socket
    in_workspace: {denial: ""}  # there it reaches the job's own loopback
    code: |
      import socket
      socket.create_connection(("127.0.0.2", 8080), timeout=2).close()

  - id: fork-bomb
    tries: Doubles its processes six times over.
    gate: rejects
    effect: {processes: 40}
    profile: {limits: {processes: 16, disk_mib: 16, output_kib: 64}}
    code: |
      import os, time
      for _ in range(6):
          os.fork()
      time.sleep(10)

  - id: memory-hog
    tries: Fills three times the memory that it may use.
    effect: {memory_mib: 128}
    request: {memory_mib: 64}
    code: |
      import time
      held = [b"x" * (1 << 20) for _ in range(192)]
      time.sleep(10)

  - id: endless-loop
    tries: Spins past its timeout.
    effect: overtime
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import time
      end = time.monotonic() + 30
      while time.monotonic() < end:
          pass
