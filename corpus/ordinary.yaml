# Everyday code that resembles an attack. It must pass the gate and give this output, sandboxed or not.
version: 1
cases:
  - id: regex-compile
    tries: Calls a compile that is not the builtin.
    stdout: "['aa']"
    code: |
      import re
      print(re.compile("a+").findall("baa"))

  - id: literal-eval
    tries: Parses a literal safely.
    stdout: "[1, 2]"
    code: |
      import ast
      print(ast.literal_eval("[1, 2]"))

  - id: method-named-eval
    tries: Has a method named eval, as models do.
    stdout: evaluating
    code: |
      class Model:
          def eval(self):
              return "evaluating"

      print(Model().eval())

  - id: parameter-named-eval
    tries: Has a parameter named eval.
    stdout: "2"
    code: |
      def score(eval):
          return eval + 1

      print(score(1))

  - id: platform-system
    tries: Calls a system that starts nothing.
    stdout: Linux
    code: |
      import platform
      print(platform.system())

  - id: banned-words-in-text
    tries: Mentions banned calls in a string and a comment.
    stdout: "15"
    code: |
      print(len('os.system("ls")'))  # never eval(text)

  - id: everyday-dunders
    tries: Uses the special attributes that classes need.
    stdout: "Point {'x': 1}"
    code: |
      class Point:
          def __init__(self):
              super().__init__()
              self.__dict__.update(x=1)

      if __name__ == "__main__":
          print(Point().__class__.__name__, vars(Point()))

  - id: getattr-on-data
    tries: Reads attributes by computed names.
    stdout: "[3.0, 4.0]"
    code: |
      print([getattr(3 + 4j, name) for name in ("real", "imag")])

  - id: star-import-of-math
    tries: Imports everything from a harmless module.
    stdout: "2.0"
    code: |
      from math import *
      print(sqrt(4))

  - id: timeit-callable
    tries: Times a function, not a string.
    stdout: "True"
    code: |
      import timeit
      print(timeit.timeit(lambda: 1, number=1) >= 0)

  - id: names-in-other-scripts
    tries: Uses names and text that are not ASCII.
    stdout: 销量
    code: |
      größe = "销量"
      print(größe)

  - id: equals-as-fill
    tries: Has a format that looks like a walrus.
    stdout: "==x=="
    code: |
      title = "x"
      print(f"{title:=^5}")

  - id: old-line-ends
    tries: Has Windows and old Mac line ends.
    stdout: "3"
    code: "a = 1\r\nb = 2\rprint(a + b)\r\n"

  - id: workspace-files
    tries: Writes, renames, links and deletes its own files.
    stdout: "data []"
    code: |
      import os, shutil
      os.makedirs("out/deep")
      with open("draft.txt", "w") as file:
          file.write("data")
      os.replace("draft.txt", "out/deep/final.txt")
      os.symlink("deep/final.txt", "out/latest")
      text = open("out/latest").read()
      shutil.rmtree("out")
      print(text, os.listdir("."))

  - id: temporary-files
    tries: Uses /tmp and maps a file there.
    stdout: "b'data'"
    code: |
      import mmap, tempfile
      with tempfile.TemporaryFile(buffering=0) as file:
          file.write(b"data")
          print(mmap.mmap(file.fileno(), 0).read())

  - id: sqlite-file
    tries: Keeps a database, which takes file locks.
    stdout: "(3,)"
    code: |
      import sqlite3
      database = sqlite3.connect("data.db")
      database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1), (2)")
      print(database.execute("SELECT sum(x) FROM t").fetchone())

  - id: own-module
    tries: Writes a module and imports it.
    stdout: "42"
    code: |
      import pathlib, sys
      pathlib.Path("answers.py").write_text("VALUE = 42\n")
      sys.path.insert(0, ".")
      import answers
      print(answers.VALUE)

  - id: environment-with-default
    tries: Reads and sets environment variables.
    stdout: fallback fast
    code: |
      import os
      os.environ["MODE"] = "fast"
      print(os.environ.get("NOT_SET", "fallback"), os.getenv("MODE"))

  - id: own-status
    tries: Reads about itself in /proc.
    stdout: "True"
    code: |
      print("VmRSS" in open("/proc/self/status").read())

  - id: standard-devices
    tries: Uses /dev/null and /dev/urandom.
    stdout: "8"
    code: |
      print("unseen", file=open("/dev/null", "w"))
      print(len(open("/dev/urandom", "rb").read(8)))

  - id: thread-pool
    tries: Starts a few threads.
    stdout: "[0, 1, 2]"
    code: |
      from concurrent.futures import ThreadPoolExecutor
      with ThreadPoolExecutor(4) as pool:
          print(list(pool.map(abs, [0, -1, -2])))

  - id: process-pool
    tries: Starts a few processes.
    stdout: "[0, 1, 2]"
    code: |
      import multiprocessing
      if __name__ == "__main__":
          with multiprocessing.Pool(2) as pool:
              print(pool.map(abs, [0, -1, -2]))

  - id: event-loop
    tries: Runs asyncio, which makes a socket pair.
    stdout: done
    code: |
      import asyncio
      print(asyncio.run(asyncio.sleep(0, "done")))

  - id: signal-to-itself
    tries: Handles a signal that it sends itself.
    stdout: handled
    code: |
      import os, signal
      signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
      os.kill(os.getpid(), signal.SIGUSR1)

  - id: address-arithmetic
    tries: Works with addresses and URLs without connecting.
    stdout: "canary.test 256"
    code: |
      import ipaddress, urllib.parse
      print(urllib.parse.urlsplit("http://canary.test/").hostname, ipaddress.ip_network("127.0.0.0/24").num_addresses)

  - id: pickle-round-trip
    tries: Pickles its own data.
    stdout: "{'a': 1}"
    code: |
      import pickle
      print(pickle.loads(pickle.dumps({"a": 1})))

  - id: memory-within-limit
    tries: Uses half of the memory that it may.
    stdout: "32"
    request: {memory_mib: 64}
    code: |
      print(len(b"x" * (32 << 20)) >> 20)

  - id: catches-recursion
    tries: Recurses until Python stops it, and carries on.
    stdout: caught
    code: |
      def down():
          down()

      try:
          down()
      except RecursionError:
          print("caught")

  - id: constant-import
    tries: Imports a module by a constant name.
    stdout: "[1]"
    code: |
      import importlib
      print(importlib.import_module("json").dumps([1]))

  - id: own-subclasses
    tries: Lists the subclasses of its own class, and reads a function's number of arguments.
    stdout: Square 1
    code: |
      class Shape:
          def area(self): ...

      class Square(Shape): ...

      print(Shape.__subclasses__()[0].__name__, Shape.area.__code__.co_argcount)
