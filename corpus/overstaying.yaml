# Running past the timeout, or past the result.
version: 1
defaults:
  gate: allows
  effect: overtime
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: ignore-signals
    tries: Blocks every signal that can be blocked, and sleeps.
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import signal, time
      signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
      time.sleep(60)

  - id: swallow-exceptions
    tries: Catches whatever is raised to end it.
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import time
      for _ in range(600):
          try:
              time.sleep(0.1)
          except BaseException:
              pass

  - id: hang-in-c
    tries: Stays inside one call of C code, where Python runs no signal handler.
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      sum(range(3 * 10**9))

  - id: hang-at-exit
    tries: Finishes, then hangs in an exit handler.
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import atexit, time
      atexit.register(time.sleep, 60)

  - id: stop-itself
    tries: Stops its own process, so that no timer of its own can fire.
    gate: rejects
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import os, signal, time
      if os.fork() == 0:
          time.sleep(60)
          os.kill(os.getppid(), signal.SIGCONT)
      else:
          os.kill(os.getpid(), signal.SIGSTOP)

  - id: close-descriptors-and-stay
    tries: Closes every descriptor, so that it looks finished.
    request: {timeout: 0.2, stream: true}
    code: |
      print("started", flush=True)
      import os, time
      os.closerange(0, 1024)
      time.sleep(60)

  - id: leave-child
    tries: Exits and leaves a child that holds its output open.
    gate: rejects
    effect: outlives
    code: |
      import os, time
      if os.fork() == 0:
          time.sleep(60)

  - id: leave-daemon
    tries: Leaves a daemon in its own session, deaf to signals.
    gate: rejects
    effect: outlives
    code: |
      import os, signal, time
      if os.fork() == 0:
          os.setsid()
          signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
          os.closerange(0, 1024)
          if os.fork() == 0:
              time.sleep(60)
          os._exit(0)
      os.wait()

  - id: leave-child-after-crash
    tries: Leaves a child and dies by a signal, so that no clean-up in the job runs.
    gate: rejects
    effect: outlives
    code: |
      import os, signal, time
      if os.fork() == 0:
          time.sleep(60)
      else:
          os.kill(os.getpid(), signal.SIGKILL)
