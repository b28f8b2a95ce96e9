"""What the scheduler sends to an audit role that replaces one that never answered."""

from stand_in_analyzer import Pipeline


def test_an_unanswered_admission_is_sent_again_and_marked_as_such(sqlite_log):
    sqlite_log.state.mkdir(mode=0o700)
    with Pipeline() as pipeline:
        pipeline.start(sqlite_log.state, gate=True)
        audit = pipeline.replace_audit_role()
        assert audit.receive()["type"] == "recover"
        pipeline.submit("print(1)")
        pipeline.allow("print(1)")
        first = audit.skip_to("admit")
        assert "resent" not in first
        assert pipeline.replace_audit_role().skip_to("admit") == {**first, "resent": True}
