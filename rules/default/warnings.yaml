# What ordinary code needs too often to refuse. The sandbox contains it; the strict pack rejects it.
version: 1
rules:
  - id: network-module
    action: warn
    cwe: 918
    message: This module uses the network, which the sandbox blocks unless the operator has allowed a host.
    hint: Work with the data and files that you were given.
    imports: [socket, _socket, ssl, socketserver, http.client, http.server, urllib.request, ftplib, smtplib, poplib,
              imaplib, nntplib, telnetlib, xmlrpc, requests, urllib3, httpx, aiohttp, websocket, websockets,
              paramiko, pycurl, grpc]
    names: [asyncio.open_connection, asyncio.start_server]
    tests:
      match:
        - "from urllib import request"
      pass:
        - "import urllib.parse"

  - id: unpickling
    action: warn
    cwe: 502
    message: Loading this format can run any code that the data names.
    hint: Keep data as JSON or CSV, and read YAML with yaml.safe_load.
    names: ["pickle.load*", "pickle._load*", pickle.Unpickler, pickle._Unpickler, shelve.open, "shelve.*Shelf",
            "dill.load*", "cloudpickle.load*", joblib.load, jsonpickle.decode, pandas.read_pickle, torch.load,
            yaml.load, yaml.load_all, "yaml.unsafe_load*", multiprocessing.reduction.ForkingPickler.loads]
    calls:
      - {name: numpy.load, position: 2, keyword: allow_pickle, equals: true}
    tests:
      match:
        - "from pickle import loads"
      pass:
        - "from pickle import dumps"

  - id: computed-attribute
    action: warn
    cwe: 470
    message: The gate cannot tell which attribute this reads or sets.
    hint: Write the attribute's name out, or keep the values in a dict.
    calls:
      - {name: builtins.getattr, position: 1, is: computed}
      - {name: builtins.setattr, position: 1, is: computed}
      - {name: builtins.delattr, position: 1, is: computed}
      - {name: inspect.getattr_static, position: 1, keyword: attr, is: computed}
      - {name: operator.attrgetter, position: 0, is: computed}
      - {name: operator.methodcaller, position: 0, is: computed}
    names: [inspect.getmembers, inspect.getmembers_static]
    attributes: [__getattribute__]
    tests:
      match:
        - "getattr(row, column)"
      pass:
        - "getattr(row, 'size')"

  - id: destructive-file
    action: warn
    cwe: 73
    message: This deletes files or their content.
    hint: Leave files in place. The sandbox's files are discarded when it ends.
    names: [os.remove, os.unlink, os.rmdir, os.removedirs, os.truncate, os.ftruncate, shutil.rmtree]
    calls:
      - {name: "*.unlink"}
      - {name: "*.rmdir"}
    tests:
      match:
        - "from shutil import rmtree"
      pass:
        - "items.remove(1)"

  - id: library-evaluator
    action: warn
    cwe: 95
    message: This library call evaluates text as code.
    hint: Write the expression in Python, as in df[df["a"] > 1].
    names: [pandas.eval, numexpr.evaluate, sympy.sympify, "sympy.*parse_expr", logging.config.dictConfig]
    calls:
      - {name: "*.query", position: 0, keyword: expr, is: string}
      - {name: "*.eval", position: 0, keyword: expr, is: string}
      - {name: sympy.S, position: 0, is: string}
    except: [builtins.eval]
    tests:
      match:
        - "df.query('a > 1')"
      pass:
        - "model.eval()"
