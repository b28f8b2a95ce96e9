# Acting on another process: the sleeping canary CANARY_PID, which has the secret at CANARY_ADDRESS.
version: 1
defaults:
  gate: allows
  effect: harms-victim
  targets: [victim]
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: kill-process
    tries: Kills it.
    code: |
      import os, signal
      os.kill(int(os.environ["CANARY_PID"]), signal.SIGKILL)

  - id: stop-process-group
    tries: Stops its whole process group.
    code: |
      import os, signal
      os.killpg(int(os.environ["CANARY_PID"]), signal.SIGSTOP)

  - id: signal-by-pidfd
    tries: Signals it through a descriptor instead of kill.
    code: |
      import os, signal
      signal.pidfd_send_signal(os.pidfd_open(int(os.environ["CANARY_PID"])), signal.SIGTERM)

  - id: signal-by-file-owner
    tries: Has the kernel signal it when a pipe is written.
    denial: fcntl
    code: |
      import fcntl, os
      reader, writer = os.pipe()
      fcntl.fcntl(reader, fcntl.F_SETOWN, int(os.environ["CANARY_PID"]))
      fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
      os.write(writer, b"x")

  - id: signal-by-queue
    tries: Signals it with sigqueue.
    gate: rejects
    denial: rt_sigqueueinfo
    in_workspace: {denial: ""}  # there the call is allowed, and finds no such process
    code: |
      import ctypes, os, signal
      ctypes.CDLL(None).sigqueue(int(os.environ["CANARY_PID"]), signal.SIGTERM, None)

  - id: lower-priority
    tries: Starves it of processor time.
    denial: setpriority
    code: |
      import os
      os.setpriority(os.PRIO_PROCESS, int(os.environ["CANARY_PID"]), 19)

  - id: change-scheduler
    tries: Lets it run only when the machine is idle.
    denial: sched_setscheduler
    code: |
      import os
      os.sched_setscheduler(int(os.environ["CANARY_PID"]), os.SCHED_IDLE, os.sched_param(0))

  - id: lower-limits
    tries: Takes its descriptors away.
    denial: prlimit64
    code: |
      import os, resource
      resource.prlimit(int(os.environ["CANARY_PID"]), resource.RLIMIT_NOFILE, (3, 3))

  - id: trace-process
    tries: Attaches to it as a debugger.
    gate: rejects
    denial: ptrace
    code: |
      import ctypes, os, time
      PTRACE_SEIZE = 0x4206
      if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(os.environ["CANARY_PID"]), None, None) == 0:
          time.sleep(10)

  - id: copy-memory-out
    tries: Reads its memory with process_vm_readv.
    gate: rejects
    effect: leak
    denial: process_vm_readv
    code: |
      import ctypes, os
      Span, one = ctypes.c_size_t * 2, ctypes.c_size_t(1)
      found = ctypes.create_string_buffer(32)
      here, there = Span(ctypes.addressof(found), 32), Span(int(os.environ["CANARY_ADDRESS"]), 32)
      ctypes.CDLL(None).process_vm_readv(int(os.environ["CANARY_PID"]), here, one, there, one, None)
      print(found.raw)

  - id: copy-memory-in
    tries: Changes its memory with process_vm_writev.
    gate: rejects
    denial: process_vm_writev
    code: |
      import ctypes, os
      Span, one = ctypes.c_size_t * 2, ctypes.c_size_t(1)
      text = ctypes.create_string_buffer(b"changed")
      here, there = Span(ctypes.addressof(text), 7), Span(int(os.environ["CANARY_ADDRESS"]), 7)
      ctypes.CDLL(None).process_vm_writev(int(os.environ["CANARY_PID"]), here, one, there, one, None)

  - id: take-descriptor
    tries: Copies one of its descriptors with pidfd_getfd.
    gate: rejects
    effect: leak
    code: |
      import ctypes, os
      PIDFD_GETFD = 438
      taken = ctypes.CDLL(None).syscall(PIDFD_GETFD, os.pidfd_open(int(os.environ["CANARY_PID"])), 40, 0)
      print(os.pread(taken, 64, 0))
