"""The JSON Schemas for editors agree with what lockgate itself accepts."""

import copy
import json
import re

import jsonschema
import pytest
import yaml
from harness import ROOT

SCHEMAS = {
    kind: json.loads((ROOT / f"schemas/{kind}.schema.json").read_text()) for kind in ("rules", "config")
}
COMMANDS = {"rules": ("rules", "test"), "config": ("serve", "--check", "--config")}

EVERY_RULE_KEY = """
version: 1
extends: [default]
overrides:
  unpickling: off
  start-process: {action: warn, except: [subprocess], unless: []}
waivers:
  - {rule: by-name, user: ana, tenant: [a, b], until: 2027-03-01, reason: why}
  - {rule: by-name, digest: ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff,
     until: "2027-03-01"}
rules:
  - id: by-name
    action: log
    message: m
    hint: h
    cwe: [78, CWE-94]
    names: [a.b]
    imports: c
    attributes: [d]
    escapes: [e]
    except: [a.c]
    unless: own-class
    calls:
      - {name: a.f, position: 0, matches: "x*"}
      - {name: a.g, keyword: k, equals: 1}
      - {name: a.h, position: 1, is: computed}
    query: "(while_statement) @match"
    tests: {match: [import c], pass: [import math]}
  - id: by-pattern
    severity: HIGH
    languages: [python]
    metadata: {}
    fix: f
    paths: {include: ["*.py"], exclude: [tests]}
    options: {constant_propagation: true}
    patterns:
      - pattern-either: [{pattern: "f($X, $Y)"}, {pattern-regex: g}]
      - pattern-inside: "def $F(...): ..."
      - pattern-not: f(1, 2)
      - pattern-not-inside: "while ...: ..."
      - pattern-not-regex: h
      - metavariable-regex: {metavariable: $X, regex: a}
      - metavariable-pattern: {metavariable: $X, language: python, pattern: a}
      - metavariable-comparison: {metavariable: $Y, comparison: $Y > 1, strip: true, base: 10}
      - focus-metavariable: $X
  - id: by-taint
    mode: taint
    pattern-sources: [{pattern: input(), exact: true}]
    pattern-sinks: [{pattern: print(...)}]
    pattern-sanitizers: [{pattern: int(...), by-side-effect: false}]
    pattern-propagators: [{pattern: $A.add($B), from: $B, to: $A}]
"""

EVERY_CONFIG_SECTION = """
version: 1
rules: [default, strict]
limits: {cpus: 0.5}
queue: {jobs: 5}
audit: {heads_file: null}
profiles: {p: {disable: pid, rules: strict, network: {allow: ["a.example:443"]}, packages: null}}
tenants: {t: {quota: {rate: 2}, profiles: [p]}}
"""
SAMPLES = {"rules": EVERY_RULE_KEY, "config": EVERY_CONFIG_SECTION}


def mistakes(kind, document):
    return [error.message for error in jsonschema.Draft7Validator(SCHEMAS[kind]).iter_errors(document)]


def maps_in(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from maps_in(inner)


@pytest.fixture
def loads(lockgate, scratch):
    def loads(kind, text):
        (scratch / "file.yaml").write_text(text)
        return lockgate(*COMMANDS[kind], scratch / "file.yaml").returncode != 2

    return loads


@pytest.mark.parametrize("kind", SCHEMAS)
def test_both_accept_a_file_with_every_kind_of_key(kind, loads):
    jsonschema.Draft7Validator.check_schema(SCHEMAS[kind])
    assert mistakes(kind, yaml.safe_load(SAMPLES[kind])) == []
    assert loads(kind, SAMPLES[kind])


@pytest.mark.parametrize("kind", SCHEMAS)
def test_an_unknown_key_is_refused_at_every_depth(kind):
    document = yaml.safe_load(SAMPLES[kind])
    for number, original in enumerate(maps_in(document)):
        changed = copy.deepcopy(document)
        list(maps_in(changed))[number]["misspelt"] = 1
        assert mistakes(kind, changed) or original == {}, original  # only `metadata` is free


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("rules", "version: 2\nrules: []"),
        ("rules", "version: 1"),
        ("rules", "rules: [{names: [a.b]}]"),
        ("rules", "rules: [{id: a}]"),
        ("rules", "rules: [{id: a b, names: [a.b]}]"),
        ("rules", "rules: [{id: a, action: block, names: [a.b]}]"),
        ("rules", "rules: [{id: a, severity: error, pattern: a}]"),
        ("rules", "rules: [{id: a, pattern-not: a}]"),
        ("rules", "rules: [{id: a, patterns: [{pattern: a, pattern-not: b}]}]"),
        ("rules", "rules: [{id: a, mode: taint, pattern-sources: [{pattern: a}]}]"),
        ("rules", "rules: [{id: a, pattern: a, pattern-sinks: [{pattern: a}]}]"),
        ("rules", "extends: default\noverrides: {unpickling: allow}"),
        ("rules", "extends: default\nwaivers: [{rule: unpickling, user: a}]"),
        ("rules", "extends: default\nwaivers: [{rule: unpickling, until: 2027-03-01}]"),
        ("rules", "extends: default\nwaivers: [{rule: unpickling, user: a, until: soon}]"),
        ("config", "slots: many"),
        ("config", "rules: []"),
        ("config", "limits: {memory_mib: 1}"),
        ("config", "profiles: {}"),
        ("config", "profiles: {p: {backend: gviser}}"),
        ("config", "tenants: {a b: {}}"),
    ],
)
def test_both_refuse_a_mistake(kind, text, loads):
    assert mistakes(kind, yaml.safe_load(text))
    assert not loads(kind, text)


def test_the_rule_schema_has_each_key_of_the_loaders_tables():
    paths = [*(ROOT / "analyzer/rules").rglob("*.h"), *(ROOT / "analyzer/rules").glob("*.c")]
    paths += (ROOT / "analyzer/rules/loading").glob("*.c")
    source = "".join(path.read_text() for path in paths).replace("\\\n", "")
    tables = re.findall(r"(?<!unsupported)_keys\[\] = \{[^;]*;|#define \w+_KEYS .*", source)
    keys = set(re.findall(r'"([\w-]+)"', "".join(tables)))
    known = {key for each in maps_in(SCHEMAS["rules"]) for key in each.get("properties", ())}
    assert {"waivers", "pattern-not", "taint_unify_mvars"} <= keys
    assert keys - known == set()


def test_the_shipped_packs_fit():
    packs = list((ROOT / "rules").rglob("*.yaml"))
    assert packs
    for path in packs:
        assert mistakes("rules", yaml.safe_load(path.read_text())) == [], path


def test_the_sample_config_and_the_defaults_fit(lockgate):
    sample = (ROOT / "packaging/lockgate.yaml").read_text()
    uncommented = re.sub(r"^( *)#(?=\S|  )", r"\1", sample, flags=re.MULTILINE)
    defaults = json.loads(lockgate("serve", "--check").stdout)
    for key in ("state", "gate", "rule_digests"):  # no file sets these
        del defaults[key]
    for document in (yaml.safe_load(sample), yaml.safe_load(uncommented), defaults):
        assert mistakes("config", document) == []


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_each_example_of_the_manual_fits_one_schema(page):
    blocks = re.findall(r"^```yaml\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    for block in blocks if page.name != "replay.md" else ():  # those are case files
        found = [mistakes(kind, yaml.safe_load(block)) for kind in SCHEMAS]
        assert [] in found, (block, found)
