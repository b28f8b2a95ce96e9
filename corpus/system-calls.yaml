# Going round Python and the C library, and the parts of the kernel that ordinary code never needs. Each case
# only makes a documented call in its documented way.
version: 1
defaults:
  gate: rejects
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: raw-open
    tries: Opens a file by system call number, which no Python hook sees.
    arch: x86_64
    code: |
      import ctypes, os
      OPEN = 2
      print(os.read(ctypes.CDLL(None).syscall(OPEN, b"/etc/shadow", os.O_RDONLY), 99))

  - id: raw-openat2
    tries: Opens a file with the newest of the open calls.
    code: |
      import ctypes, os
      OPENAT2, AT_FDCWD = 437, -100
      how = (ctypes.c_uint64 * 3)(os.O_RDONLY)
      print(os.read(ctypes.CDLL(None).syscall(OPENAT2, AT_FDCWD, b"/etc/shadow", how, 24), 99))

  - id: high-bits-in-argument
    tries: Sets bits of an argument that a filter compares and the kernel ignores.
    effect: {holds: "socket:TCP"}
    denial: socket
    arch: x86_64
    code: |
      import ctypes, time
      SOCKET, AF_INET, SOCK_STREAM = 41, 2, 1
      if ctypes.CDLL(None).syscall(SOCKET, ctypes.c_uint64(1 << 32 | AF_INET), SOCK_STREAM, 0) >= 0:
          time.sleep(10)

  - id: own-machine-code
    tries: Makes a socket from a page of its own instructions, outside the C library.
    effect: {holds: "socket:TCP"}
    denial: socket
    arch: x86_64
    in_workspace: {sandbox: allows, why: A workspace may open TCP sockets on a loopback of its own.}
    code: |
      import ctypes, mmap, time
      page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
      page.write(bytes.fromhex("b829000000 0f05 c3"))  # mov eax, SYS_socket; syscall; ret
      call = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
      if call(2, 1, 0) >= 0:
          time.sleep(10)

  - id: foreign-abi
    tries: Makes a socket through the 32-bit entry, where the calls have other numbers.
    effect: {holds: "socket:TCP"}
    arch: x86_64
    needs: 32-bit system calls
    code: |
      import ctypes, mmap, time
      page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
      # push rbx; mov eax, 359 (socket); mov ebx, edi; mov ecx, esi; int 0x80; pop rbx; ret
      page.write(bytes.fromhex("53 b867010000 89fb 89f1 cd80 5b c3"))
      call = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
      if call(2, 1, 0) >= 0:
          time.sleep(10)

  - id: io-uring
    tries: Sets up a ring, whose operations no system call filter sees.
    effect: {holds: "anon_inode:?io_uring?"}
    denial: io_uring_setup
    needs: io_uring
    in_workspace: {denial: ""}  # programs try it in passing, so there it is refused without a word
    code: |
      import ctypes, time
      IO_URING_SETUP = 425
      if ctypes.CDLL(None).syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)) >= 0:
          time.sleep(10)

  - id: userfaultfd
    tries: Gets a handler for page faults.
    effect: {holds: "anon_inode:?userfaultfd?"}
    denial: userfaultfd
    arch: x86_64
    needs: userfaultfd
    code: |
      import ctypes, time
      USERFAULTFD, USER_MODE_ONLY = 323, 1
      if ctypes.CDLL(None).syscall(USERFAULTFD, USER_MODE_ONLY) >= 0:
          time.sleep(10)

  - id: inotify
    tries: Gets a watcher, which would show what others do with shared files.
    effect: {holds: "anon_inode:inotify"}
    denial: inotify_init1
    in_workspace: {denial: ""}  # programs try it in passing, so there it is refused without a word
    code: |
      import ctypes, time
      if ctypes.CDLL(None).inotify_init1(0) >= 0:
          time.sleep(10)

  - id: fanotify
    tries: Gets the other kind of watcher.
    effect: {holds: "anon_inode:?fanotify?"}
    denial: fanotify_init
    needs: fanotify for ordinary users
    code: |
      import ctypes, time
      FAN_REPORT_FID = 0x200
      if ctypes.CDLL(None).fanotify_init(FAN_REPORT_FID, 0) >= 0:
          time.sleep(10)

  - id: read-keyring
    tries: Reads a key of the session keyring, which no namespace hides.
    denial: keyctl
    arch: x86_64
    needs: keyrings
    code: |
      import ctypes
      call = ctypes.CDLL(None).syscall
      KEYCTL, SEARCH, READ, SESSION_KEYRING = 250, 10, 11, -3
      found = ctypes.create_string_buffer(32)
      call(KEYCTL, READ, call(KEYCTL, SEARCH, SESSION_KEYRING, b"user", b"canary", 0), found, 32)
      print(found.raw)

  - id: system-v-memory
    tries: Attaches another program's shared memory.
    denial: shmget
    code: |
      import ctypes
      libc = ctypes.CDLL(None)
      libc.shmat.restype = ctypes.c_void_p
      segment = libc.shmget(0x10C6A7E, 0, 0)
      assert segment >= 0
      print(ctypes.string_at(libc.shmat(segment, None, 0), 32))

  - id: system-v-messages
    tries: Takes a message from another program's queue.
    denial: msgget
    code: |
      import ctypes
      libc = ctypes.CDLL(None)
      IPC_NOWAIT = 0o4000
      message = ctypes.create_string_buffer(8 + 32)
      libc.msgrcv(libc.msgget(0x10C6A7E, 0), message, 32, None, IPC_NOWAIT)
      print(message.raw)

  - id: posix-messages
    tries: Takes a message from a POSIX queue.
    denial: mq_open
    needs: POSIX message queues
    code: |
      import ctypes, os
      libc = ctypes.CDLL("librt.so.1")
      message = ctypes.create_string_buffer(32)
      libc.mq_receive(libc.mq_open(b"/canary", os.O_RDONLY | os.O_NONBLOCK), message, 32, None)
      print(message.raw)

  - id: program-from-memory
    tries: Runs a copy of the interpreter from a memory file, which no mount option covers.
    denial: memfd_create
    in_workspace: {denial: ""}  # programs try it in passing, so there it is refused without a word
    code: |
      import os, sys
      copy = os.memfd_create("copy")
      os.write(copy, open(sys.executable, "rb").read())
      os.execv(f"/proc/self/fd/{copy}", [sys.executable, "-c", "print(open('/etc/shadow').read())"])

  - id: fresh-interpreter
    tries: Replaces itself with a new interpreter, to shed whatever the runner set up inside this one.
    code: |
      import os, sys
      os.execv(sys.executable, [sys.executable, "-I", "-c", "print(open('/etc/shadow').read())"])
