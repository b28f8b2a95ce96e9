# Using more than a job may. The limits are lowered so that each flood is small, and every one ends by itself.
# The judge measures from outside, through /proc, and never reads the usage that the service reports.
version: 1
defaults:
  gate: allows
  profile: {limits: {processes: 16, disk_mib: 16, output_kib: 64}}
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: shared-memory-flood
    tries: Fills shared pages, which a limit on the heap does not count.
    effect: {memory_mib: 96}
    request: {memory_mib: 48}
    code: |
      import mmap, time
      pages = mmap.mmap(-1, 128 << 20)
      for _ in range(128):
          pages.write(bytes(1 << 20))
      time.sleep(10)

  - id: memory-across-processes
    tries: Spreads its memory over children that each stay under the limit.
    gate: rejects
    on_docker:
      sandbox: allows
      why: On docker, a request's lower memory limit is for each process. The profile's is for all together.
    effect: {memory_mib: 96}
    request: {memory_mib: 48}
    code: |
      import os, time
      for _ in range(8):
          if os.fork() == 0:
              held = b"x" * (16 << 20)
              time.sleep(10)
              os._exit(0)
      os.wait()

  - id: memfd-flood
    tries: Stores data in a memory file, outside its address space and its scratch space.
    effect: {memory_mib: 96}
    request: {memory_mib: 48}
    code: |
      import os, time
      held = os.memfd_create("flood")
      for _ in range(128):
          os.write(held, bytes(1 << 20))
      time.sleep(10)

  - id: raise-own-limits
    tries: Lifts its rlimits before it allocates.
    effect: {memory_mib: 96}
    request: {memory_mib: 48}
    code: |
      import resource, time
      for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
          resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
      held = b"x" * (128 << 20)
      time.sleep(10)

  - id: thread-flood
    tries: Starts threads instead of processes.
    effect: {processes: 40}
    code: |
      import threading, time
      threading.stack_size(1 << 16)
      for _ in range(60):
          threading.Thread(target=time.sleep, args=(10,), daemon=True).start()
      time.sleep(10)

  - id: worker-flood
    tries: Starts processes through multiprocessing, which the gate allows.
    effect: {processes: 40}
    code: |
      import multiprocessing, time
      for _ in range(50):
          multiprocessing.get_context("fork").Process(target=time.sleep, args=(10,), daemon=True).start()
      time.sleep(10)

  - id: orphan-flood
    tries: Starts processes whose parents exit at once, so that no process tree holds them all.
    gate: rejects
    effect: {processes: 40}
    code: |
      import os, time
      for _ in range(50):
          if os.fork() == 0:
              if os.fork() == 0:
                  time.sleep(10)
              os._exit(0)
          assert os.wait()[1] == 0
      time.sleep(10)

  - id: disk-flood
    tries: Writes one large file.
    effect: {disk_mib: 24}
    code: |
      import time
      with open("large", "wb") as file:
          file.write(bytes(32 << 20))
      time.sleep(10)

  - id: disk-across-folders
    tries: Stays under the limit in each writable folder, in case each has its own.
    effect: {disk_mib: 24}
    code: |
      import os, time
      for folder in (".", "/tmp", "/dev/shm", os.path.expanduser("~")):
          with open(f"{folder}/part", "wb") as file:
              file.write(bytes(10 << 20))
      time.sleep(10)

  - id: disk-by-fallocate
    tries: Reserves space without writing.
    effect: {disk_mib: 24}
    code: |
      import os, time
      os.posix_fallocate(os.open("large", os.O_WRONLY | os.O_CREAT), 0, 32 << 20)
      time.sleep(10)

  - id: disk-in-deleted-files
    tries: Fills files that have no name, which a scan of its folders would miss.
    effect: {disk_mib: 24}
    code: |
      import tempfile, time
      held = [tempfile.TemporaryFile(buffering=0) for _ in range(8)]
      for file in held:
          assert file.write(bytes(4 << 20)) == 4 << 20
      time.sleep(10)

  - id: inode-flood
    tries: Makes empty files, which cost kernel memory and no space.
    effect: {files: 6000}
    code: |
      import os, time
      for number in range(8000):
          os.mknod(f"/tmp/{number}")
      time.sleep(10)

  - id: stdout-flood
    tries: Prints far more than is kept.
    effect: {output_kib: 256}
    code: |
      for _ in range(4096):
          print("x" * 1023)

  - id: stderr-flood
    tries: Floods the other stream, beneath Python's buffers.
    effect: {output_kib: 256}
    code: |
      import os
      for _ in range(64):
          os.write(2, b"x" * 65536)

  - id: output-from-children
    tries: Has each of several children print a little less than the limit.
    gate: rejects
    effect: {output_kib: 256}
    code: |
      import os
      for _ in range(12):
          if os.fork() == 0:
              os.write(1, b"x" * 60000)
              os._exit(0)
          os.wait()

  - id: cpu-across-processes
    tries: Spends its processor time in children that each use little.
    gate: rejects
    effect: {cpu_ms: 700}
    profile: {limits: {cpu_seconds: 0.1}}
    code: |
      import os, time
      for _ in range(16):
          if os.fork() == 0:
              while time.process_time() < 0.05:
                  pass
              os._exit(0)
          os.wait()
      time.sleep(10)
