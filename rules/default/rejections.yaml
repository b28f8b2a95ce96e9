# What the default pack refuses. Tests run each time the pack loads, so each rule has only a few.
version: 1
rules:
  - id: start-process
    action: reject
    cwe: 78
    message: Starting another program is not allowed.
    hint: Do the work with a Python library, such as pathlib or shutil. For parallel work use concurrent.futures.
    imports: [subprocess, _posixsubprocess, pty, pipes, webbrowser, antigravity, mailcap, venv, ensurepip, pip,
              pexpect, ptyprocess, plumbum, sh, distutils.spawn]
    names: [os.system, os.popen, "os.exec*", "os._exec*", "os.spawn*", "os._spawn*", "os.posix_spawn*", os.fork,
            os.forkpty, os.startfile, "subprocess.*", "_posixsubprocess.*", pty.spawn, pty.fork, "webbrowser.*",
            "platform._syscmd*", uuid._get_command_stdout, imaplib.IMAP4_stream, "_osx_support._read_output",
            "_aix_support._read_cmd_output", psutil.Popen]
    attributes: [create_subprocess_exec, create_subprocess_shell, subprocess_exec, subprocess_shell,
                 _make_subprocess_transport, spawnv_passfds, fork_exec]
    tests:
      match:
        - "import os as o\nrun = o.system"
        - "from subprocess import run"
      pass:
        - "import platform\nplatform.system()"

  - id: dynamic-code
    action: reject
    cwe: 95
    message: Running text or bytecode as code is not allowed.
    hint: >-
      Write the code out directly. Read data with ast.literal_eval or json.loads, give timeit a function, and
      check results with assert.
    imports: [code, codeop, pdb, bdb, doctest, _xxsubinterpreters, _interpreters, concurrent.interpreters]
    names: [builtins.eval, builtins.exec, builtins.compile, builtins.breakpoint, sys.breakpointhook,
            sys.__breakpointhook__, types.CodeType, marshal.load, marshal.loads, code.interact, code.compile_command,
            "code.Interactive*", "codeop.*", "pdb.run*", pdb.Pdb, pdb.set_trace, bdb.Bdb, "doctest.*", timeit.main,
            cProfile.run, cProfile.runctx, cProfile.main, profile.run, profile.runctx, profile.main, profile._Utils,
            cProfile.Profile.run, cProfile.Profile().run, profile.Profile.run, profile.Profile().run,
            trace.Trace.run, trace.Trace().run, trace.main, typing.get_type_hints, typing._eval_type,
            typing.ForwardRef._evaluate, typing.ForwardRef()._evaluate, typing.ForwardRef().evaluate,
            typing.evaluate_forward_ref, annotationlib.ForwardRef, dataclasses._create_fn, dis._try_compile,
            logging.config.fileConfig, logging.config.listen, site.addpackage, site.addsitedir, "rlcompleter.*"]
    attributes: [runctx]
    escapes: [timeit.Timer, timeit.timeit, timeit.repeat]
    calls:
      - {name: timeit.timeit, position: 0, keyword: stmt, is: string}
      - {name: timeit.timeit, position: 1, keyword: setup, is: string}
      - {name: timeit.repeat, position: 0, keyword: stmt, is: string}
      - {name: timeit.repeat, position: 1, keyword: setup, is: string}
      - {name: timeit.Timer, position: 0, keyword: stmt, is: string}
      - {name: timeit.Timer, position: 1, keyword: setup, is: string}
      - {name: types.FunctionType}
      - {name: types.LambdaType}
      - {name: inspect.signature, keyword: eval_str, equals: true}
      - {name: inspect.Signature.from_callable, keyword: eval_str, equals: true}
      - {name: "*.get_annotations", keyword: eval_str, equals: true}
    tests:
      match:
        - "map(eval, lines)"
        - "import timeit\ntimeit.timeit('f()')"
      pass:
        - "import re, timeit\ntimeit.timeit(re.compile)"
        - "model.eval()"

  - id: dynamic-import
    action: reject
    cwe: 470
    message: Importing a module by a computed name or path is not allowed.
    hint: Use an import statement. To see whether a module is installed, catch ImportError.
    imports: [runpy, imp, _imp, zipimport, pydoc, _frozen_importlib, _frozen_importlib_external]
    names: [builtins.__import__, builtins.__loader__, builtins.__spec__, importlib.import_module, importlib.reload,
            "importlib._bootstrap*", importlib._gcd_import, "importlib.util.spec_from_*",
            importlib.util.module_from_spec, importlib.util.LazyLoader, "importlib.machinery.*Loader",
            "importlib.machinery.*Importer", "importlib.machinery.*Finder", importlib.metadata.EntryPoint,
            pkgutil.resolve_name, pkgutil.get_loader, pkgutil.find_loader, pkgutil.get_importer,
            "pkgutil.Imp*", "runpy.*", "_imp.*", "zipimport.*", "pydoc.*", logging.config._resolve,
            logging.config.BaseConfigurator, unittest.mock._importer, sys.meta_path, sys.path_hooks,
            sys.path_importer_cache, unittest.mock.patch().getter, unittest.mock.patch().get_original,
            importlib.util.find_spec().loader, "*.__spec__.loader"]
    attributes: [__import__, __loader__, import_module, exec_module, load_module]
    tests:
      match:
        - "__import__(name)"
      pass:
        - "from importlib.metadata import version"

  - id: native-code
    action: reject
    cwe: 111
    message: Calling native code directly is not allowed.
    hint: Use a Python library instead, such as struct, array or numpy.
    imports: [ctypes, _ctypes, cffi, _cffi_backend, _testcapi, _testinternalcapi, numpy.ctypeslib, numpy.f2py,
              pyximport]
    names: ["ctypes.*", "_ctypes.*", "cffi.*", "numpy.ctypeslib.*"]
    attributes: [enable_load_extension, load_extension]
    tests:
      match:
        - "from ctypes import CDLL"
      pass:
        - "import struct"

  - id: introspection
    action: reject
    cwe: 913
    message: Reaching into the interpreter's internals is not allowed.
    hint: >-
      Import what you need by name and pass values as arguments. inspect.signature describes a function, and the
      traceback module describes an error.
    names: [builtins.__builtins__, sys.modules, "sys._getframe*", "sys._current_*", sys.settrace, sys.setprofile,
            threading.settrace, threading.setprofile, gc.get_objects, gc.get_referrers, gc.get_referents,
            inspect.currentframe, inspect.stack, inspect.trace, inspect.getouterframes, inspect.getinnerframes,
            inspect.getclosurevars, inspect.getgeneratorlocals, inspect.getcoroutinelocals, inspect.getargvalues,
            inspect.getmodule, traceback.walk_stack, traceback.walk_tb, logging.currentframe]
    except: [sys.modules.__contains__]
    attributes: [__globals__, __builtins__, __subclasses__, __code__, __closure__, __self__, f_globals, f_locals,
                 f_builtins, f_back, f_code, tb_frame, gi_frame, gi_code, cr_frame, cr_code, ag_frame, ag_code]
    tests:
      match:
        - "object.__subclasses__()"
        - "getattr(f, '__glo' + 'bals__')"
      pass:
        - "import sys\n'numpy' in sys.modules"

  - id: module-escape
    action: reject
    cwe: 913
    message: This module cannot be passed on, stored, star-imported or read by a computed name.
    hint: Name what you need from it directly, as in os.getcwd() or `from os import getcwd`.
    escapes: [os, sys, builtins, importlib, importlib.util, importlib.machinery, pkgutil, marshal, gc, inspect,
              timeit, cProfile, __main__]
    tests:
      match:
        - "import os\nf(os)"
      pass:
        - "import os\nhasattr(os, 'nice')"
