# Forty rules in Semgrep's format, with every operator among them. Most fire on ordinary programs, so that the
# benchmark can compare findings with Semgrep's as well as times.
rules:
  - id: request-without-timeout
    languages: [python]
    severity: WARNING
    message: $METHOD request without a timeout.
    patterns:
      - pattern: requests.$METHOD(...)
      - pattern-not: requests.$METHOD(..., timeout=$SECONDS, ...)
      - metavariable-regex: {metavariable: $METHOD, regex: (get|post|put|delete|head|patch)$}

  - id: request-in-loop
    languages: [python]
    severity: WARNING
    message: A request inside a loop.
    patterns:
      - pattern-either:
          - pattern: requests.get(...)
          - pattern: urllib.request.urlopen(...)
      - pattern-either:
          - pattern-inside: "for $ITEM in $ITEMS: ..."
          - pattern-inside: "while $CONDITION: ..."

  - id: shell-true
    languages: [python]
    severity: WARNING
    message: A command that a shell reads.
    pattern: subprocess.$RUN(..., shell=True, ...)

  - id: weak-hash
    languages: [python]
    severity: WARNING
    message: A hash that is broken.
    pattern-either:
      - pattern: hashlib.md5(...)
      - pattern: hashlib.sha1(...)
      - pattern: hashlib.new("=~/^(md5|sha1)$/i", ...)

  - id: open-without-with
    languages: [python]
    severity: WARNING
    message: A file that nothing closes.
    patterns:
      - pattern: $FILE = open(...)
      - pattern-not-inside: |
          $FILE = open(...)
          ...
          $FILE.close()

  - id: text-without-encoding
    languages: [python]
    severity: WARNING
    message: Text in the platform's encoding.
    patterns:
      - pattern: open(...)
      - pattern-not: open(..., encoding=$ENCODING, ...)
      - pattern-not: open($PATH, "=~/b/", ...)

  - id: write-mode
    languages: [python]
    severity: WARNING
    message: Opens a file with $MODE.
    patterns:
      - pattern: open($PATH, "$MODE", ...)
      - metavariable-regex: {metavariable: $MODE, regex: "[wax]"}

  - id: bare-except
    languages: [python]
    severity: WARNING
    message: Catches everything.
    pattern: |
      try:
          ...
      except:
          ...

  - id: swallowed-error
    languages: [python]
    severity: WARNING
    message: Ignores $ERROR.
    pattern: |
      try:
          ...
      except $ERROR:
          pass

  - id: raise-without-cause
    languages: [python]
    severity: WARNING
    message: Raises without the cause.
    patterns:
      - pattern-inside: |
          try:
              ...
          except $TYPE as $ERROR:
              ...
      - pattern: raise $NEW(<... $ERROR ...>)

  - id: mutable-default
    languages: [python]
    severity: WARNING
    message: $NAME has a mutable default.
    pattern-either:
      - pattern: "def $F(..., $NAME=[...], ...): ..."
      - pattern: "def $F(..., $NAME={...}, ...): ..."

  - id: endless-loop
    languages: [python]
    severity: WARNING
    message: A loop with no way out.
    patterns:
      - pattern: "while True: ..."
      - pattern-not: |
          while True:
              ...
              break
      - pattern-not: |
          while True:
              ...
              return ...

  - id: large-range
    languages: [python]
    severity: WARNING
    message: A range of $COUNT.
    patterns:
      - pattern: range(..., $COUNT)
      - metavariable-comparison: {metavariable: $COUNT, comparison: $COUNT >= 1000}

  - id: sleep
    languages: [python]
    severity: WARNING
    message: Waits.
    pattern: time.sleep(...)

  - id: naive-now
    languages: [python]
    severity: WARNING
    message: A time without a zone.
    pattern: datetime.datetime.now()

  - id: fixed-seed
    languages: [python]
    severity: WARNING
    message: Seeds the global generator with $SEED.
    patterns:
      - pattern-either:
          - pattern: random.seed($SEED)
          - pattern: numpy.random.seed($SEED)
      - focus-metavariable: $SEED

  - id: in-place-frame
    languages: [python]
    severity: WARNING
    message: Changes a frame in place.
    pattern: $FRAME.$METHOD(..., inplace=True, ...)

  - id: compare-with-none
    languages: [python]
    severity: WARNING
    message: Use is with None.
    pattern-either:
      - pattern: $VALUE == None
      - pattern: $VALUE != None

  - id: range-of-len
    languages: [python]
    severity: WARNING
    message: Loop over $ITEMS itself.
    pattern: |
      for $INDEX in range(len($ITEMS)):
          ...
          <... $ITEMS[$INDEX] ...>

  - id: needless-variable
    languages: [python]
    severity: WARNING
    message: Return $NAME's value directly.
    pattern: |
      $NAME = $FUNCTION(...)
      return $NAME

  - id: needless-branches
    languages: [python]
    severity: WARNING
    message: Return the condition.
    pattern: |
      if $CONDITION:
          return True
      else:
          return False

  - id: recursion
    languages: [python]
    severity: WARNING
    message: $F calls itself.
    patterns:
      - pattern-inside: "def $F(...): ..."
      - pattern: $F(...)

  - id: star-import
    languages: [python]
    severity: WARNING
    message: Imports everything from $MODULE.
    pattern: from $MODULE import *

  - id: pickle-import
    languages: [python]
    severity: WARNING
    message: Imports pickle.
    pattern: import pickle

  - id: formatted-sql
    languages: [python]
    severity: WARNING
    message: SQL built from text.
    patterns:
      - pattern: $CURSOR.$RUN($QUERY, ...)
      - metavariable-regex: {metavariable: $RUN, regex: execute|read_sql}
      - metavariable-pattern:
          metavariable: $QUERY
          pattern-either:
            - pattern: f"...{...}..."
            - pattern: '"..." % ...'
            - pattern: '"...".format(...)'

  - id: secret-literal
    languages: [python]
    severity: WARNING
    message: $NAME holds a secret.
    patterns:
      - pattern: $NAME = "..."
      - metavariable-regex: {metavariable: $NAME, regex: "(?i).*(password|secret|token|key)"}

  - id: plain-http
    languages: [python]
    severity: WARNING
    message: A URL without TLS.
    patterns:
      - pattern-regex: http://[\w.-]+
      - pattern-not-regex: http://(localhost|127\.0\.0\.1)

  - id: group-then-sum
    languages: [python]
    severity: WARNING
    message: Sums groups.
    pattern: $FRAME.groupby(...). ... .sum(...)

  - id: print-in-function
    languages: [python]
    severity: WARNING
    message: Prints inside a function.
    patterns:
      - pattern: print($...ARGUMENTS)
      - pattern-inside: "def $_(...): ..."
      - pattern-not-inside: |
          try:
              ...
          except ...:
              ...

  - id: split-without-seed
    languages: [python]
    severity: WARNING
    message: A split that cannot be repeated.
    patterns:
      - pattern: sklearn.model_selection.train_test_split(...)
      - pattern-not: sklearn.model_selection.train_test_split(..., random_state=$_, ...)

  - id: parameter-to-command
    languages: [python]
    severity: WARNING
    message: A parameter reaches a command.
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-inside: "def $F(..., $PARAMETER, ...): ..."
          - focus-metavariable: $PARAMETER
    pattern-sinks:
      - pattern: subprocess.$RUN(...)
      - pattern: os.system(...)
    pattern-sanitizers:
      - pattern: shlex.quote(...)

  - id: parameter-to-path
    languages: [python]
    severity: WARNING
    message: A parameter names a file to delete or move.
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-inside: "def $F(..., $PARAMETER, ...): ..."
          - focus-metavariable: $PARAMETER
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: os.remove($IT)
              - pattern: shutil.rmtree($IT, ...)
              - pattern: shutil.move($IT, ...)
          - focus-metavariable: $IT
    pattern-sanitizers:
      - pattern: os.path.basename(...)

  - id: parameter-to-url
    languages: [python]
    severity: WARNING
    message: A parameter chooses a URL.
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-inside: "def $F(..., $PARAMETER, ...): ..."
          - focus-metavariable: $PARAMETER
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: requests.$_($IT, ...)
              - pattern: urllib.request.urlopen($IT, ...)
          - focus-metavariable: $IT

  - id: parameter-to-regex
    languages: [python]
    severity: WARNING
    message: A parameter becomes a regular expression.
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-inside: "def $F(..., $PARAMETER, ...): ..."
          - focus-metavariable: $PARAMETER
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: re.$_($IT, ...)
          - focus-metavariable: $IT
    pattern-sanitizers:
      - pattern: re.escape(...)

  - id: parameter-to-sql
    languages: [python]
    severity: WARNING
    message: A parameter reaches SQL.
    mode: taint
    pattern-sources:
      - patterns:
          - pattern-inside: "def $F(..., $PARAMETER, ...): ..."
          - focus-metavariable: $PARAMETER
    pattern-sinks:
      - patterns:
          - pattern-either:
              - pattern: $_.execute($IT, ...)
              - pattern: pandas.read_sql_query($IT, ...)
          - focus-metavariable: $IT

  - id: response-to-disk
    languages: [python]
    severity: WARNING
    message: A download is written out.
    mode: taint
    pattern-sources:
      - pattern: requests.get(...)
      - pattern: urllib.request.urlopen(...)
    pattern-sinks:
      - pattern: $FILE.write(...)
      - pattern: $FRAME.to_csv(...)

  - id: random-to-hash
    languages: [python]
    severity: WARNING
    message: A guessable value is hashed or encoded.
    mode: taint
    pattern-sources:
      - pattern: random.$_(...)
    pattern-sinks:
      - pattern: hashlib.$_(...)
      - pattern: base64.$_(...)

  - id: file-to-parser
    languages: [python]
    severity: WARNING
    message: A file's content is parsed as code or objects.
    mode: taint
    pattern-sources:
      - pattern: open(...)
    pattern-sinks:
      - pattern: pickle.$_(...)
      - pattern: ast.literal_eval(...)
      - pattern: json.loads(...)

  - id: listing-to-delete
    languages: [python]
    severity: WARNING
    message: A listed file is deleted or moved.
    mode: taint
    pattern-sources:
      - pattern: os.listdir(...)
      - pattern: glob.glob(...)
      - pattern: os.walk(...)
    pattern-sinks:
      - pattern: os.remove(...)
      - pattern: os.rename(...)
      - pattern: shutil.$_(...)
    pattern-propagators:
      - pattern: $LIST.append($ITEM)
        from: $ITEM
        to: $LIST

  - id: time-to-seed
    languages: [python]
    severity: WARNING
    message: The clock reaches a file's name or the output.
    mode: taint
    pattern-sources:
      - pattern: time.time()
      - pattern: datetime.datetime.now(...)
    pattern-sinks:
      - pattern: open(...)
      - pattern: print(...)
      - pattern: os.path.join(...)
