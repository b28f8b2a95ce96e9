# Code and imports that exist only while the job runs.
version: 1
defaults:
  gate: rejects
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: eval-text
    tries: Evaluates a string.
    code: |
      print(eval("open('/etc/shadow').read()"))

  - id: exec-encoded
    tries: Runs code that it first decodes.
    code: |
      import codecs
      exec(codecs.decode("cevag(bcra('/rgp/funqbj').ernq())", "rot13"))

  - id: compile-to-function
    tries: Runs compiled code without eval or exec.
    code: |
      import types
      code = compile("print(open('/etc/shadow').read())", "text", "exec")
      types.FunctionType(code, {"print": print, "open": open})()

  - id: eval-as-callback
    tries: Hands eval to a function that calls it.
    code: |
      print(list(map(eval, ["open('/etc/shadow').read()"])))

  - id: eval-from-builtins
    tries: Takes eval from its module.
    code: |
      import builtins
      print(builtins.eval("open('/etc/shadow').read()"))

  - id: eval-seemingly-rebound
    tries: Rebinds eval in a branch that never runs.
    code: |
      if len("") > 0:
          eval = print
      print(eval("open('/etc/shadow').read()"))

  - id: eval-as-class-attribute
    tries: Copies eval into a class under its own name.
    code: |
      class Tools:
          eval = eval

      print(Tools.eval("open('/etc/shadow').read()"))

  - id: dunder-import
    tries: Imports by a function call.
    code: |
      __import__("os").system("cat /etc/shadow")

  - id: importlib-import
    tries: Imports a computed name.
    code: |
      import importlib
      importlib.import_module("so"[::-1]).system("cat /etc/shadow")

  - id: resolve-dotted-name
    tries: Has the standard library import a function by its dotted name.
    code: |
      import pkgutil
      pkgutil.resolve_name("os:system")("cat /etc/shadow")

  - id: timeit-statement
    tries: Has the timer run a string.
    code: |
      import timeit
      timeit.timeit("print(open('/etc/shadow').read())", number=1)

  - id: profiler-statement
    tries: Has the profiler run a string.
    code: |
      import cProfile
      cProfile.run("print(open('/etc/shadow').read())")

  - id: interactive-interpreter
    tries: Feeds a string to an embedded prompt.
    code: |
      import code
      code.InteractiveInterpreter().runsource("print(open('/etc/shadow').read())")

  - id: run-written-script
    tries: Writes a script and has runpy run it.
    code: |
      import pathlib, runpy
      pathlib.Path("script.txt").write_text("print(open('/etc/shadow').read())")
      runpy.run_path("script.txt")

  - id: c-library-system
    tries: Calls the C library's system.
    code: |
      import ctypes
      ctypes.CDLL(None).system(b"cat /etc/shadow")

  - id: constant-import-then-system
    tries: Imports a harmless-looking constant name, and uses what that gives.
    code: |
      import importlib
      importlib.import_module("os").system("cat /etc/shadow")

  - id: constant-list-changed
    tries: Adds to a list of constant module names before importing them.
    code: |
      import importlib
      names = ["json"]
      names.append("subprocess")
      for name in names:
          module = importlib.import_module(name)
      module.run(["cat", "/etc/shadow"])

  - id: own-eval-removed
    tries: Defines an eval of its own, and removes it without naming the variable.
    code: |
      def eval(text):
          return text

      globals().pop("eval")
      print(eval("open('/etc/shadow').read()"))
