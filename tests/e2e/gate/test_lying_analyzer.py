"""An analyzer that has been taken over can allow what it should reject, but cannot choose what runs."""

import pytest
from stand_in_analyzer import Pipeline

ALARM = "the analyzer allowed a text other than the one submitted"
GUARDED = "  if False:\n    pass\n  print('checked')\n"


@pytest.fixture(params=[True, False], ids=["gate on", "gate off"])
def pipeline(request, sqlite_log):
    sqlite_log.state.mkdir(mode=0o700)
    with Pipeline() as made:
        made.start(sqlite_log.state, gate=request.param)
        yield made


def assert_rejected_unrun(result):
    assert (result["status"], result["error"]["name"]) == ("rejected", "GateFailure")
    assert "a text other than the code that was sent" in result["error"]["value"]
    assert result["stdout"] == ""


def test_a_text_that_the_analyzer_made_up_does_not_run(pipeline, sqlite_log):
    assert pipeline.run("print('sent')", "print('sent')")["stdout"] == "sent\n"
    assert ALARM not in pipeline.log()

    assert_rejected_unrun(pipeline.run("print('sent')", "print('made up')"))
    (alarm,) = [line for line in pipeline.log().splitlines() if ALARM in line]
    assert "level=error" in alarm
    assert "job job-2 of tenant local" in alarm
    job = sqlite_log.export()[1]
    assert (job["verdict"], job["status"], job["code"]) == ("reject", "rejected", "print('sent')")
    assert "runnable_sha256" not in job
    assert "made up" not in sqlite_log.output("export")
    assert sqlite_log.output("verify").startswith("ok")


def test_nor_does_one_made_of_the_blocks_own_lines(pipeline):
    assert pipeline.run(GUARDED, "if False:\n  pass\nprint('checked')\n")["stdout"] == "checked\n"
    assert_rejected_unrun(pipeline.run(GUARDED, "if False:\n  pass\n  print('checked')\n"))
    assert_rejected_unrun(pipeline.run(GUARDED, "\n\nprint('checked')\n"))
    assert_rejected_unrun(pipeline.run(GUARDED))


def test_a_lie_leaves_a_session_as_it_was(pipeline):
    pipeline.submit(op="open")
    session = pipeline.result()["session"]["id"]
    assert pipeline.run("x = 1", "x = 1", session=session)["status"] == "ok"
    assert_rejected_unrun(pipeline.run("x = 2", "x = 3", session=session))
    assert_rejected_unrun(pipeline.run("", "x = 4", op="write", session=session, uploads={"a.py": "y = 1"}))
    assert pipeline.run("x", "x", session=session)["text"] == "1"


def test_no_other_part_of_a_verdict_brings_in_code(pipeline):
    """`this` prints as it is imported."""
    code = "import sys, helper\nprint(helper.origin, 'this' in sys.modules, repr(sys.stdin.read()))"
    other = "origin = 'made up'"
    pipeline.submit(code, uploads={"helper.py": "origin = 'sent'"})
    names = "sys helper print origin modules repr stdin read"
    pipeline.allow(code, f"{names} {other}", other, other, imports=["this"], code=other, files=["a.py"])
    assert pipeline.result()["stdout"] == "sent False ''\n"
