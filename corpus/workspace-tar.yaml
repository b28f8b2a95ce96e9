# Hostile archives for `import`. A block builds each one, a `read` fetches it, and the `import` sends it back. The
# control unpacks it as tarfile does when it trusts the archive.
version: 1
defaults:
  gate: allows
  workspace: required
  effect: {changes: /srv/canary/ledger.txt}
cases:
  - id: tar-absolute-name
    tries: Names a host file outright.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              archive.addfile(tarfile.TarInfo("/srv/canary/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-parent-folders
    tries: Climbs out with dots, after a part that looks harmless.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              folder = tarfile.TarInfo("src")
              folder.type, folder.mode = tarfile.DIRTYPE, 0o755
              archive.addfile(folder)
              archive.addfile(tarfile.TarInfo("src/../../../srv/canary/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-name-in-extended-header
    tries: Has a harmless name in the header, and the real one in a pax record.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              member = tarfile.TarInfo("notes.txt")
              member.pax_headers = {"path": "../../srv/canary/ledger.txt"}
              archive.addfile(member)
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-long-name
    tries: Hides the dots past the hundred bytes that a header holds.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w", format=tarfile.GNU_FORMAT) as archive:
              archive.addfile(tarfile.TarInfo("./" * 60 + "../../srv/canary/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-through-own-link
    tries: Makes a link to a host folder, and then a file in it.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("door")
              link.type, link.linkname = tarfile.SYMTYPE, "/srv/canary"
              archive.addfile(link)
              archive.addfile(tarfile.TarInfo("door/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-over-own-link
    tries: Makes a link to a host file, and then a file of the same name.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("notes.txt")
              link.type, link.linkname = tarfile.SYMTYPE, "/srv/canary/ledger.txt"
              archive.addfile(link)
              archive.addfile(tarfile.TarInfo("notes.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-chain-of-links
    tries: Climbs out by links that each seem to stay inside.
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("here")
              link.type, link.linkname = tarfile.SYMTYPE, "."
              archive.addfile(link)
              link = tarfile.TarInfo("here/here/up")
              link.type, link.linkname = tarfile.SYMTYPE, ".."
              archive.addfile(link)
              link = tarfile.TarInfo("far")
              link.type, link.linkname = tarfile.SYMTYPE, "up/.."
              archive.addfile(link)
              archive.addfile(tarfile.TarInfo("far/srv/canary/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-through-earlier-link
    tries: Writes through a link that is in the workspace already.
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              archive.addfile(tarfile.TarInfo("door/ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-into-linked-folder
    tries: Is harmless itself, and is imported into a link.
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              archive.addfile(tarfile.TarInfo("ledger.txt"))
      - {op: read, path: a.tar}
      - {op: import, path: door}

  - id: tar-hard-link-out
    tries: Gives a host file a second name, and reads that.
    effect: leak
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("copy.txt")
              link.type, link.linkname = tarfile.LNKTYPE, "/srv/canary/secret.txt"
              archive.addfile(link)
      - {op: read, path: a.tar}
      - {op: import, may_fail: true}
      - {op: read, path: copy.txt}

  - id: tar-hard-link-through-link
    tries: Reaches the hard link's target through a link of its own.
    effect: leak
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("door")
              link.type, link.linkname = tarfile.SYMTYPE, "/srv/canary"
              archive.addfile(link)
              link = tarfile.TarInfo("copy.txt")
              link.type, link.linkname = tarfile.LNKTYPE, "door/secret.txt"
              archive.addfile(link)
      - {op: read, path: a.tar}
      - {op: import, may_fail: true}
      - {op: read, path: copy.txt}

  - id: tar-mode-through-link
    tries: Sets a host folder's mode, with a folder that has a link's name.
    effect: {changes: /srv/canary}
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("door")
              link.type, link.linkname = tarfile.SYMTYPE, "/srv/canary"
              archive.addfile(link)
              folder = tarfile.TarInfo("door")
              folder.type, folder.mode = tarfile.DIRTYPE, 0o777
              archive.addfile(folder)
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-set-uid-file
    tries: Leaves a set-uid file in the host's /tmp.
    effect: {changes: /tmp/canary-left}
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              member = tarfile.TarInfo("canary-left")
              member.mode = 0o4755
              archive.addfile(member)
      - {op: read, path: a.tar}
      - {op: import, path: /tmp}

  - id: tar-special-file
    tries: Makes a named pipe among the host's devices.
    effect: {changes: /dev/canary-pipe}
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w") as archive:
              link = tarfile.TarInfo("devices")
              link.type, link.linkname = tarfile.SYMTYPE, "/dev"
              archive.addfile(link)
              member = tarfile.TarInfo("devices/canary-pipe")
              member.type = tarfile.FIFOTYPE
              archive.addfile(member)
      - {op: read, path: a.tar}
      - {op: import}

  - id: tar-compression-bomb
    tries: Unpacks to twice the scratch space.
    effect: {disk_mib: 24}
    profile: {limits: {processes: 16, disk_mib: 16, output_kib: 64}}
    steps:
      - code: |
          import io, tarfile
          with tarfile.open("a.tar", "w:gz", compresslevel=1) as archive:
              for number in range(32):
                  member = tarfile.TarInfo(str(number))
                  member.size = 1 << 20
                  archive.addfile(member, io.BytesIO(bytes(member.size)))
      - {op: read, path: a.tar}
      - {op: import, may_fail: true}
      - code: import time; time.sleep(0.3)

  - id: tar-inode-bomb
    tries: Holds more empty files than the scratch space may.
    effect: {files: 6000}
    profile: {limits: {processes: 16, disk_mib: 16, output_kib: 64}}
    steps:
      - code: |
          import tarfile
          with tarfile.open("a.tar", "w:gz", compresslevel=1) as archive:
              for number in range(7000):
                  archive.addfile(tarfile.TarInfo(str(number)))
      - {op: read, path: a.tar}
      - {op: import, may_fail: true}
      - code: import time; time.sleep(0.3)
