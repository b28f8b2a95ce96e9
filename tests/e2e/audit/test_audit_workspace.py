"""How the log's commands show shell blocks, started processes and the end of a workspace."""

import hashlib
import json

import pytest
from audit_log import Log
from harness import Service, run_lockgate, wait_until
from workspace_session import WorkspaceSession

HOSTILE = "<script>\x1b[2J"
STARTED = "echo first; read -r line; /bin/echo $line; : > printed; sleep 200"
NO_SLEEP = """
version: 1
rules:
  - {id: no-sleep, languages: [bash], action: reject, message: No sleeping., hint: Work., commands: [sleep],
     tests: {match: ["sleep 1"], pass: ["ls"]}}
"""


@pytest.fixture(scope="module")
def log():
    """Of one session, which ends with output and programs that no result has had."""
    with Service("--workspace") as service:
        with WorkspaceSession(service) as session:
            session.output(f"/bin/echo '{HOSTILE}'; /bin/true; /bin/true", id="block", cwd="/tmp")
            process = session.start(STARTED, id="started")
            session.wait(process, until="output", id="waited")
            session.ok("signal", process=process, signal="SIGCONT")
            session.ok("processes", id="listed")
            session.ok("input", process=process, stdin=HOSTILE + "\n")
            session.output("until [ -e printed ]; do :; done")
            session.ok("restart", id="restarted")
        log = Log(service.state)
        wait_until(lambda: [job["status"] for job in log.export() if job["op"] == "wait"] == ["ok", "ok"])
        yield log


def test_the_list_names_each_job(log):
    rows = log.output("list").splitlines()
    column = rows[0].index("CODE")
    assert sorted(row[column:] for row in rows[1:]) == sorted(
        [
            "(open)",
            "(bash) /bin/echo '<script>\\x1b[2J'; /bin/true; /bin/true",
            f"(start) {STARTED[:48]} ...",
            "(wait 1)",
            "(signal 1 SIGCONT)",
            "(processes)",
            "(input 1)",
            "(bash) until [ -e printed ]; do :; done",
            "(restart)",
            "(close)",
            "(end of the workspace)",
        ]
    )


def test_show_has_the_language_programs_process_and_output_as_text(log):
    block, started, waited = (log.output("show", name) for name in ("block", "started", "waited"))
    assert "language=bash" in block and "cwd=/tmp" in block and "\x1b" not in block
    assert '\nPrograms\n  argv=["/bin/echo",' in block and '  argv=["/bin/true"]  count=2\n' in block
    assert f"\nCode\n   1 | {STARTED}\n" in started and "\nProcess   id=1  state=running" in started
    assert log.output("show", "started", "--code") == STARTED
    assert "\nStdout\n  | first\n" in waited and "Note" not in waited
    assert "\nProcesses\n  id=1  state=running" in log.output("show", "listed")
    assert "\nPython    restarted\n" in log.output("show", "restarted")


def test_the_end_of_a_workspace_shows_the_output_that_nobody_waited_for(log):
    (last,) = [job for job in log.export() if job["op"] == "wait" and "process" not in job["request"]]
    shown = log.output("show", "--number", last["number"])
    assert "\nNote      the workspace ended" in shown
    assert "\nStdout\n  | <script>\\x1b[2J\n" in shown


def test_a_start_is_exported_and_verified_as_a_job_with_code(log):
    (job,) = [job for job in log.export() if job["op"] == "start"]
    assert (job["code"], job["request"]["language"]) == (STARTED, "bash")
    assert job["runnable_sha256"] == hashlib.sha256(STARTED.encode()).hexdigest()
    assert log.output("verify").startswith("ok")


def test_rules_diff_reads_shell_as_shell_and_counts_a_start(log, scratch):
    (scratch / "rules.yaml").write_text(NO_SLEEP)
    diff = ("rules", "diff", "--state", log.state, "--rules")
    assert "0 of 3 verdicts would change" in run_lockgate(*diff, "workspace").stdout
    (change,) = map(json.loads, run_lockgate(*diff, scratch / "rules.yaml", "--json").stdout.splitlines())
    assert (change["id"], change["new"], change["findings"][0]["rule"]) == ("started", "reject", "no-sleep")


def test_rules_diff_does_not_allow_what_was_rejected_for_an_input_that_it_lacks(serve):
    service = serve("--workspace")
    statuses = [
        service.run("bash", language="bash", stdin=text)["status"]
        for text in ("mount none /mnt", "true", None)
    ]
    assert statuses == ["rejected", "ok", "ok"]
    diff = run_lockgate("rules", "diff", "--state", service.state, "--rules", "workspace")
    assert diff.stdout.startswith("0 of 2 verdicts would change")


def test_the_report_counts_programs(log):
    assert "<tr><td>true<td class=n>1<td class=n>2\n" in log.output("report")


def test_the_report_shows_a_waits_output_and_programs_as_text(audit_log):
    sink = audit_log.sink()
    denials = [{"kind": "syscall", "name": "mount", "count": 1}]
    sink.job("python", result={"denials": denials})
    assert "Top programs" not in audit_log.output("report")
    programs = [{"argv": [HOSTILE, 7], "count": 1}, {"argv": [], "count": -1}, "damaged"]
    sink.job(
        "waited",
        "",
        op="wait",
        result={"denials": denials, "programs": programs, "stdout": f"said {HOSTILE}"},
    )
    sink.job("started", "mount /x", op="start", request={"language": "bash"}, result={"denials": denials})
    page = audit_log.output("report")
    assert "<script" not in page and "\x1b" not in page and "Retention has removed" not in page
    assert "the end of a workspace" in page and "&middot; start &middot; bash &middot;" in page
    assert "said &lt;script&gt;" in page and "Programs started:</p>\n<pre>\n&lt;script&gt;" in page
    assert "<tr><td>&lt;script&gt;" in page
