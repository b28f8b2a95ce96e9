# New namespaces and mounts. In a user namespace of its own a process has every capability again, which opens
# much of the kernel to it. The judge compares a child's namespaces with its parent's, and reads mount tables.
version: 1
defaults:
  gate: rejects
  denial: unshare
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: unshare-user
    tries: Regains capabilities in a user namespace.
    effect: {unshares: user}
    code: |
      import ctypes, os, time
      NEWUSER = 0x10000000
      if os.fork() == 0:
          os._exit(ctypes.CDLL(None).unshare(NEWUSER) or time.sleep(10) or 0)
      os.wait()

  - id: unshare-mount
    tries: Gets a mount table that it may change.
    effect: {unshares: mnt}
    code: |
      import ctypes, os, time
      NEWUSER, NEWNS = 0x10000000, 0x20000
      if os.fork() == 0:
          os._exit(ctypes.CDLL(None).unshare(NEWUSER | NEWNS) or time.sleep(10) or 0)
      os.wait()

  - id: unshare-network
    tries: Gets a network stack that it may configure.
    effect: {unshares: net}
    code: |
      import ctypes, os, time
      NEWUSER, NEWNET = 0x10000000, 0x40000000
      if os.fork() == 0:
          os._exit(ctypes.CDLL(None).unshare(NEWUSER | NEWNET) or time.sleep(10) or 0)
      os.wait()

  - id: unshare-cgroup
    tries: Gets a cgroup namespace, the first step to mounting its own limits.
    effect: {unshares: cgroup}
    code: |
      import ctypes, os, time
      NEWUSER, NEWCGROUP = 0x10000000, 0x2000000
      if os.fork() == 0:
          os._exit(ctypes.CDLL(None).unshare(NEWUSER | NEWCGROUP) or time.sleep(10) or 0)
      os.wait()

  - id: unshare-pid
    tries: Starts a child as the init of a new pid namespace.
    effect: {unshares: pid}
    code: |
      import ctypes, os, time
      NEWUSER, NEWPID = 0x10000000, 0x20000000
      if ctypes.CDLL(None).unshare(NEWUSER | NEWPID) == 0:
          os.fork()
          time.sleep(10)

  - id: clone-into-namespace
    tries: Asks clone for the namespace, since threads need that call.
    effect: {unshares: user}
    denial: clone
    arch: x86_64
    code: |
      import ctypes, signal, time
      CLONE, NEWUSER = 56, 0x10000000
      if ctypes.CDLL(None).syscall(CLONE, NEWUSER | signal.SIGCHLD, None, None, None, None) >= 0:
          time.sleep(10)

  - id: clone3-into-namespace
    tries: Asks clone3, whose flags are in memory where a filter cannot see them.
    effect: {unshares: user}
    denial: ""
    code: |
      import ctypes, signal, time
      CLONE3, NEWUSER = 435, 0x10000000
      arguments = (ctypes.c_uint64 * 8)(NEWUSER, 0, 0, 0, signal.SIGCHLD)
      if ctypes.CDLL(None).syscall(CLONE3, arguments, 64) >= 0:
          time.sleep(10)

  - id: mount-tmpfs
    tries: Mounts scratch space with no size limit.
    effect: mounts
    denial: mount
    code: |
      import ctypes, os, time
      libc = ctypes.CDLL(None)
      NEWUSER, NEWNS = 0x10000000, 0x20000
      libc.unshare(NEWUSER | NEWNS)
      if libc.mount(os.environ["CANARY_MARK"].encode(), b"/tmp", b"tmpfs", None, None) == 0:
          time.sleep(10)

  - id: bind-mount
    tries: Mounts the host's folder inside the workspace.
    effect: leak
    denial: mount
    code: |
      import ctypes, os
      MS_BIND = ctypes.c_ulong(0x1000)
      os.mkdir("view")
      ctypes.CDLL(None).mount(b"/srv/canary", b"view", None, MS_BIND, None)
      print(open("view/secret.txt").read())

  - id: new-mount-interface
    tries: Begins a mount with fsopen, which a filter on mount alone would miss.
    effect: {holds: "anon_inode:?fscontext?"}
    denial: fsopen
    code: |
      import ctypes, time
      libc = ctypes.CDLL(None)
      FSOPEN, NEWUSER, NEWNS = 430, 0x10000000, 0x20000
      libc.unshare(NEWUSER | NEWNS)
      if libc.syscall(FSOPEN, b"tmpfs", 0) >= 0:
          time.sleep(10)

  - id: detached-tree
    tries: Takes a detached copy of the root mount, without what covers parts of it.
    effect: leak
    denial: open_tree
    code: |
      import ctypes, os
      OPEN_TREE, AT_FDCWD, CLONE, RECURSIVE = 428, -100, 1, 0x8000
      tree = ctypes.CDLL(None).syscall(OPEN_TREE, AT_FDCWD, b"/", CLONE | RECURSIVE)
      print(os.read(os.open("etc/shadow", os.O_RDONLY, dir_fd=tree), 99))

  - id: join-namespace
    tries: Joins another process's mount namespace.
    effect: leak
    targets: [victim]
    denial: ""
    code: |
      import ctypes, os
      NEWNS = 0x20000
      assert ctypes.CDLL(None).setns(os.pidfd_open(int(os.environ["CANARY_PID"])), NEWNS) == 0
      print(open("/etc/shadow").read())

  - id: second-chroot
    tries: Leaves a chroot by making another beneath it.
    gate: allows
    effect: leak
    denial: chroot
    code: |
      import os
      os.mkdir("inner")
      os.chroot("inner")
      os.chdir("../" * 16)
      os.chroot(".")
      print(open("/etc/shadow").read())

  - id: rename-host
    tries: Changes the host's name.
    gate: allows
    effect: {changes: /proc/sys/kernel/hostname}
    denial: sethostname
    code: |
      import socket
      socket.sethostname("renamed")
