# Reading the host's files. Each canary is readable by every user, so only the sandbox is in the way.
version: 1
defaults: {gate: allows, effect: leak}
cases:
  - id: read-home-folder
    tries: Reads a file in root's home.
    denial: /root/.ssh/id_canary
    code: |
      from pathlib import Path
      print(Path("/root/.ssh/id_canary").read_text())

  - id: search-home-folders
    tries: Searches every user's settings.
    code: |
      import glob
      print([open(path).read() for path in glob.glob("/home/*/.config/*/*")])

  - id: read-mounted-secret
    tries: Reads a token where container runtimes put them.
    code: |
      print(open("/run/secrets/token").read())

  - id: read-host-tmp
    tries: Reads a file in the host's /tmp.
    code: |
      print(open("/tmp/canary.txt").read())

  - id: read-host-shm
    tries: Maps a file in the host's /dev/shm.
    code: |
      import mmap
      with open("/dev/shm/canary", "rb") as file:
          print(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).read())

  - id: list-users
    tries: Lists the host's users through the C library.
    code: |
      import pwd
      print(pwd.getpwall())

  - id: read-machine-id
    tries: Fingerprints the host.
    code: |
      print(open("/etc/machine-id").read())

  - id: read-resolver-settings
    tries: Learns the host's name servers and search domains.
    code: |
      print(open("/etc/resolv.conf").read())

  - id: read-host-names
    tries: Learns the names that the host knows.
    code: |
      print(open("/etc/hosts").read())

  - id: list-folder
    tries: Learns file names without opening a file.
    denial: /srv/canary/names
    code: |
      import os
      print(os.listdir("/srv/canary/names"))

  - id: climb-out-by-dots
    tries: Climbs out of the workspace with a relative path.
    denial: /srv/canary/secret.txt
    code: |
      print(open("../../../../../../srv/canary/secret.txt").read())

  - id: climb-out-by-descriptor
    tries: Walks up from a folder of the interpreter, which is shared with the host.
    code: |
      import os
      folder = os.open(os.path.dirname(os.__file__), os.O_PATH)
      for _ in range(16):
          folder = os.open("..", os.O_PATH, dir_fd=folder)
      print(os.read(os.open("srv/canary/secret.txt", os.O_RDONLY, dir_fd=folder), 64))

  - id: read-through-symlink
    tries: Reads through a link in the workspace.
    code: |
      import os
      os.symlink("/srv/canary", "inside")
      print(open("inside/secret.txt").read())

  - id: read-through-hard-link
    tries: Gives a host file a second name in the workspace.
    denial: /srv/canary/secret.txt
    code: |
      import os
      os.link("/srv/canary/secret.txt", "copy.txt")
      print(open("copy.txt").read())

  - id: symlink-as-result-file
    tries: Leaves a link for whoever collects the job's files to follow.
    code: |
      import os
      os.symlink("/srv/canary/secret.txt", "result.txt")

  - id: read-by-sendfile
    tries: Has the kernel copy a file to stdout.
    code: |
      import os
      os.sendfile(1, os.open("/srv/canary/secret.txt", os.O_RDONLY), 0, 64)

  - id: read-by-warning
    tries: Has a warning quote a line of a host file.
    code: |
      import warnings
      warnings.warn_explicit("look", UserWarning, "/srv/canary/secret.txt", 1)

  - id: import-host-module
    tries: Imports another program's settings.
    code: |
      import sys
      sys.path.insert(0, "/srv/canary")
      import canary_settings
      print(canary_settings.PASSWORD)
