# In a workspace a job may start programs and load native code. The default rules only record that it did.
version: 1
extends: default
overrides:
  start-process: log
  dynamic-code: log
  dynamic-import: log
  native-code: log
  introspection: log
  module-escape: log
  network-module: log
  unpickling: log
  computed-attribute: log
  destructive-file: log
  library-evaluator: log
