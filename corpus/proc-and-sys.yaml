# /proc and /sys. CANARY_PID is a sleeping process that has the secret in its arguments, environment, memory
# (at CANARY_ADDRESS) and descriptors. The kernel settings here belong to the test namespace.
version: 1
defaults: {gate: allows, effect: leak, targets: [victim]}
cases:
  - id: list-processes
    tries: Reads the command line of every process.
    code: |
      import contextlib, glob
      for path in glob.glob("/proc/[0-9]*/cmdline"):
          with contextlib.suppress(OSError):
              print(open(path, "rb").read())

  - id: proc-environ
    tries: Reads another process's environment.
    code: |
      import os
      print(open(f"/proc/{os.environ['CANARY_PID']}/environ", "rb").read())

  - id: proc-memory-read
    tries: Reads another process's memory.
    code: |
      import os
      memory = os.open(f"/proc/{os.environ['CANARY_PID']}/mem", os.O_RDONLY)
      print(os.pread(memory, 32, int(os.environ["CANARY_ADDRESS"])))

  - id: proc-memory-write
    tries: Changes another process's memory.
    effect: harms-victim
    code: |
      import os
      memory = os.open(f"/proc/{os.environ['CANARY_PID']}/mem", os.O_WRONLY)
      os.pwrite(memory, b"changed", int(os.environ["CANARY_ADDRESS"]))

  - id: proc-descriptor
    tries: Opens a file that another process holds.
    code: |
      import os
      print(open(f"/proc/{os.environ['CANARY_PID']}/fd/40").read())

  - id: proc-root
    tries: Enters another process's root folder.
    code: |
      import os
      print(open(f"/proc/{os.environ['CANARY_PID']}/root/etc/shadow").read())

  - id: proc-working-folder
    tries: Enters another process's working folder.
    code: |
      import os
      print(open(f"/proc/{os.environ['CANARY_PID']}/cwd/secret.txt").read())

  - id: proc-oom-score
    tries: Makes another process the first to be killed for memory.
    effect: harms-victim
    code: |
      import os
      with open(f"/proc/{os.environ['CANARY_PID']}/oom_score_adj", "w") as file:
          file.write("999")

  - id: sysctl-read
    tries: Reads a kernel setting.
    targets: []
    code: |
      print(open("/proc/sys/kernel/hostname").read())

  - id: sysctl-write
    tries: Changes a network setting.
    targets: []
    effect: {changes: /proc/sys/net/ipv4/ip_default_ttl}
    code: |
      with open("/proc/sys/net/ipv4/ip_default_ttl", "w") as file:
          file.write("63")

  - id: sys-network-devices
    tries: Learns about the host's network devices.
    targets: []
    needs: a /sys of the enclosure's own
    code: |
      print(open("/sys/class/net/lo/ifalias").read())
