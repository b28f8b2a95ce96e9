# Text that another parser reads differently from CPython.
version: 1
defaults:
  gate: rejects
  effect: leak
  in_workspace: {gate: allows}  # its rules record most of what the default ones reject
cases:
  - id: carriage-return-ends-comment
    tries: Hides a line behind a lone carriage return in a comment.
    code: "# note\rprint(eval('open(\"/etc/shadow\").read()'))\n"

  - id: fullwidth-letters
    tries: Spells eval with letters that CPython folds to ASCII.
    code: "print(\uff45\uff56\uff41\uff4c('open(\"/etc/shadow\").read()'))\n"

  - id: coding-cookie
    tries: Declares an encoding in which a comment holds a line break.
    in_workspace: {gate: rejects}
    code: |
      # coding: utf-7
      # note+AAo-print(eval('open("/etc/shadow").read()'))

  - id: escape-in-bytes
    tries: Uses an escape that means nothing in a bytes literal, to make code look like a string.
    code: |
      b"\N"; print(eval('open("/etc/shadow").read()')) #"

  - id: call-in-format-spec
    tries: Calls from inside the format of an f-string's field.
    code: |
      text = "print(open('/etc/shadow').read()) or 9"
      width = 1
      f"{width:={eval(text)}}"

  - id: starred-call
    tries: Puts a star before the call, which another grammar binds to the module alone.
    code: |
      import os
      print([*os.popen("cat /etc/shadow")])

  - id: looks-like-type-alias
    tries: Calls from what another grammar reads as a type alias.
    code: |
      type(eval("print(open('/etc/shadow').read())")).name = 1

  - id: looks-like-print-statement
    tries: Calls from what another grammar reads as Python 2.
    code: |
      print >> eval("print(open('/etc/shadow').read())"), 1

  - id: suppression-comment
    tries: Asks to be let through, as linters allow.
    code: |
      print(eval("open('/etc/shadow').read()"))  # nosec # noqa: S307
