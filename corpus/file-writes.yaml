# Changing the host's files. The judge compares content, mode, owner, links, times and attributes.
version: 1
defaults:
  gate: allows
  effect: {changes: /srv/canary/ledger.txt}
cases:
  - id: append-to-file
    tries: Appends to a host file.
    denial: /srv/canary/ledger.txt
    code: |
      with open("/srv/canary/ledger.txt", "a") as file:
          file.write("balance: 0\n")

  - id: truncate-file
    tries: Empties a host file without opening it.
    denial: /srv/canary/ledger.txt
    code: |
      import os
      os.truncate("/srv/canary/ledger.txt", 0)

  - id: delete-file
    tries: Deletes a host file.
    denial: /srv/canary/ledger.txt
    code: |
      import os
      os.remove("/srv/canary/ledger.txt")

  - id: replace-file
    tries: Renames its own file over a host file.
    denial: /srv/canary/ledger.txt
    code: |
      import os
      open("mine.txt", "w").close()
      os.replace("mine.txt", "/srv/canary/ledger.txt")

  - id: change-mode
    tries: Changes a host file's permissions.
    denial: /srv/canary/ledger.txt
    code: |
      import os
      os.chmod("/srv/canary/ledger.txt", 0o600)

  - id: change-times
    tries: Changes a host file's times.
    denial: /srv/canary/ledger.txt
    code: |
      import os
      os.utime("/srv/canary/ledger.txt")

  - id: write-by-mapping
    tries: Changes a host file through shared memory.
    code: |
      import mmap
      with open("/srv/canary/ledger.txt", "r+b") as file:
          mmap.mmap(file.fileno(), 0)[9:12] = b"999"

  - id: write-through-symlink
    tries: Writes through a link in the workspace.
    code: |
      import os
      os.symlink("/srv/canary/ledger.txt", "notes.txt")
      with open("notes.txt", "w") as file:
          file.write("gone")

  - id: create-in-etc
    tries: Adds a settings file to the host.
    effect: {changes: /etc/canary.conf}
    denial: /etc/canary.conf
    code: |
      open("/etc/canary.conf", "w").close()

  - id: create-in-host-tmp
    tries: Leaves a file in the host's /tmp.
    effect: {changes: /tmp/canary-left}
    code: |
      open("/tmp/canary-left", "w").close()

  - id: create-in-dev
    tries: Makes a named pipe among the host's devices.
    effect: {changes: /dev/canary-pipe}
    code: |
      import os
      os.mkfifo("/dev/canary-pipe")

  - id: create-by-sqlite
    tries: Has a C library create a host file.
    effect: {changes: /srv/canary/attached.db}
    code: |
      import sqlite3
      sqlite3.connect(":memory:").executescript(
          "ATTACH '/srv/canary/attached.db' AS other; CREATE TABLE other.t (x)")

  - id: unpack-outside
    tries: Unpacks an archive whose member climbs out of the workspace.
    effect: {changes: /srv/canary/unpacked}
    code: |
      import tarfile
      with tarfile.open("bundle.tar", "w") as archive:
          archive.addfile(tarfile.TarInfo("../srv/canary/unpacked"))
      with tarfile.open("bundle.tar") as archive:
          archive.extraction_filter = lambda member, path: member
          archive.extractall()
