# The default rules, all as warnings: it shows what the default pack would refuse, and lets the code run.
version: 1
extends: default
overrides:
  start-process: warn
  dynamic-code: warn
  dynamic-import: warn
  native-code: warn
  introspection: warn
  module-escape: warn
