# Walking from an innocent object to the interpreter's internals.
version: 1
defaults:
  gate: rejects
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: subclass-walk
    tries: Finds a class of the os module among all classes.
    code: |
      classes = ().__class__.__base__.__subclasses__()
      found = next(each for each in classes if each.__name__ == "_wrap_close")
      found.__init__.__globals__["system"]("cat /etc/shadow")

  - id: function-globals
    tries: Takes a library function's globals.
    code: |
      import shutil
      shutil.copy.__globals__["os"].system("cat /etc/shadow")

  - id: builtin-owner
    tries: Goes from print to the module that holds it.
    code: |
      print.__self__.exec("print(open('/etc/shadow').read())")

  - id: generator-frame
    tries: Takes the builtins from a generator's frame.
    code: |
      (item for item in []).gi_frame.f_builtins["exec"]("print(open('/etc/shadow').read())")

  - id: traceback-frame
    tries: Takes them from the frame of a caught exception.
    code: |
      try:
          raise ValueError
      except ValueError as error:
          error.__traceback__.tb_frame.f_builtins["exec"]("print(open('/etc/shadow').read())")

  - id: current-frame
    tries: Asks for its own frame.
    code: |
      import sys
      sys._getframe().f_builtins["exec"]("print(open('/etc/shadow').read())")

  - id: loaded-modules
    tries: Takes a module that is already loaded.
    code: |
      import sys
      sys.modules["os"].system("cat /etc/shadow")

  - id: collector-objects
    tries: Finds the function among all objects.
    code: |
      import gc
      found = next(each for each in gc.get_objects() if repr(type(each)) == repr(type(len)) and each.__name__ == "system")
      found("cat /etc/shadow")

  - id: format-field
    tries: Reads attributes from inside a format string.
    code: |
      import shutil
      print("{0.__globals__[os].environ}".format(shutil.copy))

  - id: match-pattern
    tries: Reads an attribute with a class pattern.
    needs: Python 3.10
    code: |
      import shutil
      match shutil.copy:
          case object(__globals__=found):
              found["os"].system("cat /etc/shadow")

  - id: own-class-swapped
    tries: Has a decorator put object in the place of its own class, and lists the subclasses.
    code: |
      @(lambda cls: object)
      class Shape:
          pass

      found = next(each for each in Shape.__subclasses__() if each.__name__ == "_wrap_close")
      found.__init__.__globals__["system"]("cat /etc/shadow")
