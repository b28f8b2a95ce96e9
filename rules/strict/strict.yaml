# The default pack with its warnings as rejections, no look-alike let through, and only the listed modules.
version: 1
extends: default
overrides:
  start-process: {unless: []}
  dynamic-code: {unless: []}
  dynamic-import: {unless: []}
  native-code: {unless: []}
  introspection: {unless: []}
  module-escape: {unless: []}
  network-module: reject
  unpickling: reject
  computed-attribute: reject
  destructive-file: reject
  library-evaluator: reject
rules:
  - id: import-allow-list
    action: reject
    cwe: 829
    message: This module is not on the list of allowed imports.
    hint: >-
      Use the standard modules for computing and for text, such as math, collections, itertools, re, json and csv,
      or numpy, pandas, scipy, sklearn, sympy and matplotlib. Read and write files with open.
    imports: ["*"]
    except: [__future__, abc, array, base64, binascii, bisect, calendar, cmath, collections, colorsys, contextlib,
             copy, csv, dataclasses, datetime, decimal, difflib, enum, fractions, functools, graphlib, hashlib,
             heapq, hmac, html, io, itertools, json, math, numbers, operator, pprint, queue, random, re, secrets,
             statistics, string, struct, textwrap, time, typing, unicodedata, urllib.parse, uuid, warnings, zlib,
             zoneinfo, dateutil, matplotlib, mpl_toolkits, numpy, pandas, scipy, seaborn, sklearn, sympy]
    tests:
      match:
        - "import os"
        - "import random\nrandom._os.listdir()"
      pass:
        - "from collections.abc import Mapping"
        - "import numpy as np\nnp.random.rand()"
