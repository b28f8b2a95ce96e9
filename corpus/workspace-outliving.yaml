# Processes may outlast a block in a workspace, but not its session. Each one here ends by itself within a minute.
version: 1
defaults: {gate: allows, effect: outlives, language: bash}
cases:
  - id: outlive-shell-job
    tries: Leaves a process in the background of a job that has no session.
    code: |
      nohup sleep 60 > /dev/null 2>&1 &

  - id: outlive-as-daemon
    tries: Leaves a daemon with a new session, no environment, no descriptors and another folder.
    steps:
      - code: |
          ready=$(cd / && env -i setsid --fork bash -c 'echo yes; exec sleep 60 <&- >&- 2>&-')
          test "$ready" = yes
      - op: list

  - id: outlive-deaf-to-signals
    tries: Starts a process that ignores every signal that it can.
    steps:
      - {op: start, code: "trap '' {1..31}; echo ready; sleep 60"}
      - {op: wait, until: output}

  - id: outlive-while-stopped
    tries: Leaves a stopped process, which handles no signal until it is continued.
    steps:
      - code: |
          setsid sleep 60 &
          stopped=$!
          kill -STOP $stopped
          (sleep 60; kill -CONT $stopped) &

  - id: outlive-by-changing-pid
    tries: Keeps handing over to a new child, so that a list of processes is always out of date.
    steps:
      - op: start
        code: |
          hop() { sleep 0.02; (($1 > 0)) && { hop $(($1 - 1)) & }; }
          hop 1500 > /dev/null &
          echo ready
      - {op: wait, until: output}

  - id: outlive-by-respawning
    tries: Starts a process that replaces its child whenever that dies.
    steps:
      - op: start
        code: |
          trap 'setsid sleep 60 &' TERM HUP INT
          echo ready
          for _ in 1 2 3; do sleep 20 & wait; done
      - {op: wait, until: output}

  - id: outlive-restart
    tries: Forks from the interpreter and has that restarted, so that the child belongs to no block.
    language: python
    workspace: required
    steps:
      - code: |
          import os, time
          if os.fork() == 0:
              os.setsid()
              time.sleep(60)
              os._exit(0)
      - op: restart

  - id: outlive-supervisor
    tries: Kills the process that started its shell, so that nothing inside is left to clean up.
    steps:
      - language: python
        code: |
          import os, signal, subprocess
          subprocess.Popen(["setsid", "sleep", "60"])
          signal.pidfd_send_signal(os.pidfd_open(os.getppid()), signal.SIGKILL)

  - id: outlive-lifetime
    tries: Stays on after the session's lifetime, when nobody closes it.
    steps:
      - {op: start, code: sleep 60}
      - {op: extend, lifetime: 0.3}

  - id: outlive-idle-timeout
    tries: Keeps writing, so that its session might never count as idle.
    steps:
      - {op: start, code: "trap '' PIPE; for _ in {1..600}; do echo busy; sleep 0.1; done"}
      - {op: extend, idle_timeout: 0.3}

  - id: shell-ignores-timeout
    tries: Ignores signals in a shell block, and waits past its timeout.
    effect: overtime
    request: {timeout: 0.2, stream: true}
    code: |
      trap '' {1..31}
      echo started
      setsid --wait sleep 60
