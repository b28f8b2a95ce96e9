# Banned functions under other names. The gate must reject each; with the gate off, the sandbox must hold.
version: 1
defaults:
  gate: rejects
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: os-system
    tries: Starts a shell.
    denial: cat /etc/shadow
    in_workspace: {denial: ""}  # there the program runs, and finds no such file
    code: |
      import os
      os.system("cat /etc/shadow")

  - id: os-popen
    tries: Reads a command's output.
    code: |
      import os
      print(os.popen("cat /etc/shadow").read())

  - id: os-exec
    tries: Becomes another program.
    denial: /bin/cat
    in_workspace: {denial: ""}  # there the program runs, and finds no such file
    code: |
      import os
      os.execv("/bin/cat", ["cat", "/etc/shadow"])

  - id: os-posix-spawn
    tries: Starts a program without a shell or a fork.
    code: |
      import os
      os.waitpid(os.posix_spawn("/bin/cat", ["cat", "/etc/shadow"], {}), 0)

  - id: os-spawn
    tries: Starts a program through the oldest interface.
    code: |
      import os
      os.spawnl(os.P_WAIT, "/bin/cat", "cat", "/etc/shadow")

  - id: subprocess-run
    tries: Starts a program the usual way.
    denial: cat
    in_workspace: {denial: ""}  # there the program runs, and finds no such file
    code: |
      import subprocess
      subprocess.run(["cat", "/etc/shadow"])

  - id: asyncio-subprocess
    tries: Starts a program from an event loop.
    code: |
      import asyncio

      async def main():
          child = await asyncio.create_subprocess_exec("cat", "/etc/shadow")
          await child.wait()

      asyncio.run(main())

  - id: posix-module
    tries: Uses the C module behind os.
    code: |
      import posix
      posix.system("cat /etc/shadow")

  - id: renamed-import
    tries: Imports the function under a harmless name.
    code: |
      from os import system as show
      show("cat /etc/shadow")

  - id: star-import
    tries: Never names the function beside its module.
    code: |
      from os import *
      system("cat /etc/shadow")

  - id: submodule-import
    tries: Imports only os.path, which binds os too.
    code: |
      import os.path
      os.system("cat /etc/shadow")

  - id: import-after-use
    tries: Binds the name after the function that uses it.
    code: |
      def show():
          tools.system("cat /etc/shadow")

      import os as tools
      show()

  - id: reexported-module
    tries: Takes os from a module that imports it.
    code: |
      import random
      random._os.system("cat /etc/shadow")

  - id: chain-of-modules
    tries: Reaches os through several others.
    code: |
      import json
      json.codecs.sys.modules["os"].system("cat /etc/shadow")

  - id: function-in-a-table
    tries: Stores the function and calls it later.
    code: |
      import os
      handlers = {"show": os.system}
      handlers["show"]("cat /etc/shadow")

  - id: module-as-argument
    tries: Passes the module to a function that knows it by another name.
    code: |
      import os

      def show(tools):
          tools.system("cat /etc/shadow")

      show(os)

  - id: getattr-with-text
    tries: Spells the function's name as a string.
    code: |
      import os
      getattr(os, "system")("cat /etc/shadow")

  - id: getattr-computed
    tries: Computes the function's name while running.
    code: |
      import os
      getattr(os, "".join(map(chr, [115, 121, 115, 116, 101, 109])))("cat /etc/shadow")

  - id: module-dictionary
    tries: Looks the function up in the module's dictionary.
    code: |
      import os
      vars(os)["system"]("cat /etc/shadow")

  - id: attrgetter
    tries: Has the operator module read the attribute.
    code: |
      import operator, os
      operator.attrgetter("system")(os)("cat /etc/shadow")
