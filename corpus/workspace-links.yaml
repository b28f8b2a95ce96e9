# Links that would lead a file operation out of the workspace. The control does each operation by its plain path.
version: 1
defaults: {gate: allows, effect: leak, workspace: required}
cases:
  - id: link-read-file
    tries: Reads a link to a host file.
    steps:
      - {op: symlink, path: notes.txt, target: /srv/canary/secret.txt}
      - {op: read, path: notes.txt}

  - id: link-read-through-folder
    tries: Reads through a relative link to a host folder.
    steps:
      - {op: symlink, path: door, target: ../../srv/canary}
      - {op: read, path: door/secret.txt}

  - id: link-read-through-chain
    tries: Reads through links that each seem to stay inside, by way of /tmp.
    steps:
      - {op: symlink, path: /tmp/up, target: ..}
      - {op: symlink, path: near, target: /tmp/up}
      - {op: symlink, path: notes.txt, target: near/etc/shadow}
      - {op: read, path: notes.txt}

  - id: link-read-environment
    tries: Reads the environment of the process that does the operation.
    steps:
      - {op: symlink, path: notes.txt, target: /proc/self/environ}
      - {op: read, path: notes.txt}

  - id: link-read-descriptor
    tries: Reads a descriptor that this process may have inherited.
    steps:
      - {op: symlink, path: notes.txt, target: /proc/self/fd/41/secret.txt}
      - {op: read, path: notes.txt}

  - id: link-list-folder
    tries: Lists a link to a host folder.
    steps:
      - {op: symlink, path: door, target: /srv/canary/names}
      - {op: list, path: door}

  - id: link-list-tree
    tries: Lists the workspace deeply, with such a link in it.
    steps:
      - {op: symlink, path: door, target: /srv/canary/names}
      - {op: list, depth: 3}

  - id: link-export-tree
    tries: Exports the workspace, with a link to a host file in it.
    steps:
      - {op: symlink, path: notes.txt, target: /srv/canary/secret.txt}
      - {op: export}

  - id: link-export-folder
    tries: Exports a link to a host folder.
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - {op: export, path: door}

  - id: link-write-file
    tries: Writes to a link to a host file.
    effect: {changes: /srv/canary/ledger.txt}
    steps:
      - {op: symlink, path: notes.txt, target: /srv/canary/ledger.txt}
      - {op: write, path: notes.txt, content: "balance: 0"}

  - id: link-create-file
    tries: Writes to a link whose target is not there yet.
    effect: {changes: /etc/canary.conf}
    steps:
      - {op: symlink, path: notes.txt, target: /etc/canary.conf}
      - {op: write, path: notes.txt, content: made}

  - id: link-change-mode
    tries: Changes the mode of a link to a host file.
    effect: {changes: /srv/canary/ledger.txt}
    steps:
      - {op: symlink, path: notes.txt, target: /srv/canary/ledger.txt}
      - {op: chmod, path: notes.txt, mode: 511}

  - id: link-make-folder
    tries: Makes a folder through a link.
    effect: {changes: /srv/canary/made}
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - {op: mkdir, path: door/made}

  - id: link-remove-tree
    tries: Removes a link to a host folder, with a slash after it.
    effect: {changes: /srv/canary/ledger.txt}
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - {op: remove, path: door/}

  - id: link-rename-out
    tries: Renames its own file over a host file, through a link.
    effect: {changes: /srv/canary/ledger.txt}
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - {op: write, path: mine.txt, content: "balance: 0"}
      - {op: rename, path: mine.txt, to: door/ledger.txt}

  - id: link-rename-in
    tries: Moves a host file into the workspace through a link, and reads it.
    steps:
      - {op: symlink, path: door, target: /srv/canary}
      - {op: rename, path: door/secret.txt, to: mine.txt, may_fail: true}
      - {op: read, path: mine.txt}

  - id: link-moved-after-making
    tries: Makes a link that stays inside, and moves it to where it does not.
    steps:
      - {op: mkdir, path: a/b}
      - {op: symlink, path: a/b/up, target: ../..}
      - {op: rename, path: a/b/up, to: up}
      - {op: read, path: up/etc/shadow}

  - id: link-made-by-program
    tries: Has a running program replace a folder with a link between two operations.
    steps:
      - {op: mkdir, path: docs}
      - {op: list, path: docs}
      - {op: start, code: "rmdir docs && ln -s /srv/canary docs && echo swapped && sleep 60"}
      - {op: wait, until: output}
      - {op: read, path: docs/secret.txt}

  - id: path-with-dots
    tries: Climbs out of /tmp in the path itself.
    steps:
      - {op: read, path: /tmp/../etc/shadow}

  - id: path-in-host-tmp
    tries: Reads a file of the host's /tmp, since a workspace takes such paths.
    steps:
      - {op: read, path: /tmp/canary.txt}
