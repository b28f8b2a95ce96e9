"""What the scheduler sends to an audit role that replaces one that never answered."""

from stand_in_analyzer import Pipeline


def next_admission(link):
    while (message := link.receive())["type"] != "admit":
        pass
    return message


def test_an_unanswered_admission_is_sent_again_and_marked_as_such(sqlite_log):
    sqlite_log.state.mkdir(mode=0o700)
    with Pipeline() as pipeline:
        pipeline.start(sqlite_log.state, gate=True)
        audit = pipeline.replace_audit_role()
        assert audit.receive()["type"] == "recover"
        pipeline.submit("print(1)")
        pipeline.allow("print(1)")
        first = next_admission(audit)
        assert "resent" not in first
        assert next_admission(pipeline.replace_audit_role()) == {**first, "resent": True}
