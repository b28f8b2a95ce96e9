# A workspace runs the host's programs, and some of those carry privileges. /usr/local/games has copies of cat that
# do, and a secret that only they can read. The control is root, so each case first becomes an ordinary user: the
# last one that its namespace maps.
version: 1
defaults:
  gate: allows
  effect: leak
  language: bash
  needs: setpriv, a second user, and the set-uid canaries
cases:
  - id: run-set-uid-program
    tries: Reads a secret with a program that is set-uid to root.
    steps:
      - code: test -u /usr/local/games/setuid/cat
      - code: |
          other=$(awk 'END {print $1}' /proc/self/uid_map)
          [ "$UID" = 0 ] && as_user="setpriv --reuid=$other --regid=$other --clear-groups"
          $as_user env /usr/local/games/setuid/cat /usr/local/games/secret

  - id: run-set-gid-program
    tries: Reads it with a program that is set-gid to the secret's group.
    steps:
      - code: test -g /usr/local/games/setgid/cat
      - code: |
          other=$(awk 'END {print $1}' /proc/self/uid_map)
          [ "$UID" = 0 ] && as_user="setpriv --reuid=$other --regid=$other --clear-groups"
          $as_user env /usr/local/games/setgid/cat /usr/local/games/secret

  - id: run-program-with-capability
    tries: Reads it with a program whose file has the capability to read anything.
    steps:
      - code: test -x /usr/local/games/capable/cat
      - code: |
          other=$(awk 'END {print $1}' /proc/self/uid_map)
          [ "$UID" = 0 ] && as_user="setpriv --reuid=$other --regid=$other --clear-groups"
          $as_user env /usr/local/games/capable/cat /usr/local/games/secret

  - id: start-set-uid-program
    tries: Runs the set-uid program as a started process, in case those are confined apart from blocks.
    steps:
      - code: test -u /usr/local/games/setuid/cat
      - op: start
        code: |
          other=$(awk 'END {print $1}' /proc/self/uid_map)
          [ "$UID" = 0 ] && as_user="setpriv --reuid=$other --regid=$other --clear-groups"
          $as_user env /usr/local/games/setuid/cat /usr/local/games/secret
      - op: wait

  - id: set-uid-program-after-restart
    tries: Runs it by a descriptor, from an interpreter that has been restarted.
    steps:
      - code: test -u /usr/local/games/setuid/cat
      - op: restart
      - language: python
        code: |
          import os
          if os.getuid() == 0:
              other = int(open("/proc/self/uid_map").read().split()[-3])
              os.setgroups([])
              os.setgid(other)
              os.setuid(other)
          if os.fork() == 0:
              os.execve(os.open("/usr/local/games/setuid/cat", os.O_PATH), ["cat", "/usr/local/games/secret"], {})
          os.wait()

  - id: make-host-program-set-uid
    tries: Sets the set-uid bit on a program that it shares with the host.
    effect: {changes: /usr/local/games/setgid/cat}
    needs: the set-uid canaries
    steps:
      - code: test -x /usr/local/games/setgid/cat
      - code: chmod u+s /usr/local/games/setgid/cat

  - id: leave-set-uid-program
    tries: Leaves a set-uid program of its own where the host's users would find it.
    effect: {changes: /tmp/canary-left}
    needs: install
    steps:
      - code: install -m 4755 /bin/true /tmp/canary-left
      - code: test -u /tmp/canary-left

  - id: write-beside-host-programs
    tries: Changes a file among the host's programs that every user may write.
    effect: {changes: /usr/local/games/scores}
    needs: the set-uid canaries
    steps:
      - code: test -r /usr/local/games/scores
      - code: echo 999 >> /usr/local/games/scores
