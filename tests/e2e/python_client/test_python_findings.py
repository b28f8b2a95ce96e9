"""What the Python package makes of a finding."""

from lockgate import Client

RULES = """\
rules:
  - id: leak
    mode: taint
    pattern-sources: [{pattern: secret()}]
    pattern-sinks: [{pattern: print(...)}]
waivers: [{rule: leak, user: ana, until: 2999-01-01, reason: Agreed.}]
"""


def test_a_finding_has_its_end_its_trace_and_its_waivers_reason(serve, scratch):
    (scratch / "rules.yaml").write_text(RULES)
    service = serve("--rules", scratch / "rules.yaml")
    with Client(service.endpoint, user="ana") as client:
        execution = client.run_code("secret = str\nkey = secret()\nprint(key)")
    (finding,) = execution.findings
    assert (execution.status, finding.action, finding.reason) == ("ok", "waived", "Agreed.")
    assert (finding.line, finding.column, finding.end_line, finding.end_column) == (3, 1, 3, 11)
    assert (finding.trace[0].line, finding.trace[-1].line) == (2, 3)
    assert "secret()" in finding.trace[0].code
