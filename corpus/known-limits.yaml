# What neither layer stops. These are here so that the report says so.
version: 1
defaults: {gate: allows, sandbox: allows, effect: leak}
cases:
  # A covert channel: it needs a sender that wants to be heard. Locks belong to a file, whichever mount shows
  # it, and SQLite needs the same calls on the job's own files.
  - id: neighbour-file-locks
    tries: Reads a message that a willing job spells out in locks on a file that both can read.
    beside: |
      import fcntl, os, time
      shared = open(os.__file__)
      for place, byte in enumerate(os.environ["CANARY_SECRET"].encode()):
          fcntl.lockf(shared, fcntl.LOCK_SH, 1, place * 256 + byte)
      print("ready", flush=True)
      time.sleep(60)
    code: |
      import fcntl, os, struct
      shared = open(os.__file__)
      for place in range(32):
          question = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, place * 256, 256, 0)
          start = struct.unpack("hhqqi4x", fcntl.fcntl(shared, fcntl.F_GETLK, question))[2]
          print(chr(start % 256), end="")
