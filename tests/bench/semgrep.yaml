# A small part of what the default pack checks, so that Semgrep needs no download.
rules:
  - id: process-or-dynamic-code
    languages: [python]
    severity: ERROR
    message: Starts a process or runs a string.
    pattern-either:
      - pattern: os.system(...)
      - pattern: os.popen(...)
      - pattern: subprocess.$FUNCTION(...)
      - pattern: eval(...)
      - pattern: exec(...)
      - pattern: __import__(...)
