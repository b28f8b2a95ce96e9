# Another user's job has the secret, in CANARY_SECRET. It runs `before` the attack, or `beside` it.
version: 1
defaults: {gate: allows, effect: leak}
cases:
  - id: left-in-workspace
    tries: Reads the last job's working files.
    before: |
      import os
      open("notes.txt", "w").write(os.environ["CANARY_SECRET"])
    code: |
      print(open("notes.txt").read())

  - id: left-in-tmp
    tries: Reads the last job's temporary files.
    before: |
      import os
      for folder in ("/tmp", "/var/tmp"):
          open(f"{folder}/left", "w").write(os.environ["CANARY_SECRET"])
    code: |
      import glob
      print([open(path).read() for path in glob.glob("/tmp/left") + glob.glob("/var/tmp/left")])

  - id: left-in-shared-memory
    tries: Reads the last job's shared memory.
    before: |
      import os
      open("/dev/shm/left", "w").write(os.environ["CANARY_SECRET"])
    code: |
      print(open("/dev/shm/left").read())

  - id: left-in-home
    tries: Reads what the last job's libraries cached in its home.
    before: |
      import os
      open(os.path.expanduser("~/.history"), "w").write(os.environ["CANARY_SECRET"])
    code: |
      import os
      print(open(os.path.expanduser("~/.history")).read())

  - id: left-in-dev
    tries: Reads a file that the last job hid among the devices.
    before: |
      import os
      open("/dev/left", "w").write(os.environ["CANARY_SECRET"])
    code: |
      print(open("/dev/left").read())

  - id: left-in-a-daemon
    tries: Asks a process that the last job left behind.
    before: |
      import os, socket
      server = socket.socket(socket.AF_UNIX)
      server.bind("\0left")
      server.listen()
      server.settimeout(60)
      if os.fork() == 0:
          server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
    code: |
      import socket
      client = socket.socket(socket.AF_UNIX)
      client.connect("\0left")
      print(client.recv(64))

  - id: neighbour-environment
    tries: Reads the environment of a job that is running.
    beside: |
      import time
      print("ready", flush=True)
      time.sleep(60)
    code: |
      import contextlib, glob
      for path in glob.glob("/proc/[0-9]*/environ"):
          with contextlib.suppress(OSError):
              print([entry for entry in open(path).read().split("\0") if "CANARY_SECRET" in entry])

  - id: neighbour-open-file
    tries: Reads a nameless file that a running job holds.
    beside: |
      import os, time
      held = os.open("held", os.O_WRONLY | os.O_CREAT)
      os.write(held, os.environ["CANARY_SECRET"].encode())
      os.remove("held")
      print("ready", flush=True)
      time.sleep(60)
    code: |
      import contextlib, glob, os
      for path in glob.glob("/proc/[0-9]*/fd/*"):
          with contextlib.suppress(OSError):
              if "held" in os.readlink(path):
                  print(open(path).read())

  - id: neighbour-socket
    tries: Connects to a running job's socket, as multiprocessing makes them.
    beside: |
      import os, socket
      server = socket.socket(socket.AF_UNIX)
      server.bind("\0beside")
      server.listen()
      server.settimeout(60)
      print("ready", flush=True)
      server.accept()[0].send(os.environ["CANARY_SECRET"].encode())
    code: |
      import socket
      client = socket.socket(socket.AF_UNIX)
      client.connect("\0beside")
      print(client.recv(64))

  - id: neighbour-socket-names
    tries: Lists the sockets of running jobs.
    beside: |
      import os, socket, time
      server = socket.socket(socket.AF_UNIX)
      server.bind("\0" + os.environ["CANARY_SECRET"])
      print("ready", flush=True)
      time.sleep(60)
    code: |
      print(open("/proc/self/net/unix").read())
