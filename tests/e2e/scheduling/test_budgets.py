"""The quotas on what a user stores, fetches and keeps open."""

import zmq
from harness import receive
from wire import Dealer, push

NOISE = "import os\nopen('f', 'wb').write(os.urandom(2 << 20))"


def with_quota(serve, **quotas):
    return serve(config={"drain_timeout": 0, "tenants": {"local": quotas}})


def test_a_user_over_the_audit_quota_is_throttled_but_can_still_close(serve):
    dealer = Dealer(with_quota(serve, user_quota={"audit_mib": 1}))
    session = dealer.open(user="ann")
    assert dealer.ask(code=NOISE, user="ann")["status"] == "ok"
    refusal = dealer.ask(code="1", user="ann")
    assert refusal["status"] == "throttled"
    assert '"audit_mib"' in refusal["error"]["value"]
    assert refusal["retry_after"] > 80000
    assert dealer.ask(code="1", user="bob")["status"] == "ok"
    assert dealer.ask(op="close", session=session, user="ann")["status"] == "ok"


def test_reading_a_file_again_uses_next_to_none_of_the_audit_quota(serve):
    dealer = Dealer(with_quota(serve, user_quota={"audit_mib": 3}))
    session = dealer.open()
    dealer.ask(code=NOISE, session=session, collect=False)
    assert {dealer.ask(op="read", session=session, path="f")["status"] for _ in range(20)} == {"ok"}


def test_tool_calls_stop_when_the_audit_quota_is_used_up(serve):
    dealer = Dealer(with_quota(serve, quota={"audit_mib": 0.1}))
    dealer.send(id="j", tools=["f"], code="import os\nfor _ in range(50):\n    f(os.urandom(20000).hex())")
    while (message := dealer.receive())["type"] == "tool_call":
        dealer.send(op="tool_result", id="j", call=message["call"])
    assert message["error"]["name"] == "ToolError"
    assert "audit_mib" in message["error"]["value"]


def test_a_tenant_over_its_audit_quota_leaves_pushed_jobs_with_the_sender(serve):
    service = with_quota(serve, quota={"audit_mib": 1})
    dealer, source, sink = Dealer(service), service.socket(zmq.PUSH), service.socket(zmq.PULL)
    dealer.ask(code=NOISE)
    for _ in range(200):
        push(source, code="1")
    assert {receive(sink)["status"] for _ in range(32)} == {"throttled"}
    assert not sink.poll(200)
    assert service.reload({})
    assert {receive(sink)["status"] for _ in range(168)} == {"ok"}


def test_fetches_over_the_quota_wait_and_hold_up_no_other_user(serve):
    dealer = Dealer(with_quota(serve, user_quota={"fetch_mib": 0.001}))
    dealer.ask(id="large", code=NOISE, user="ann")
    dealer.ask(id="small", code="1", user="bob")
    assert dealer.ask(op="fetch", id="large", user="ann")["status"] == "ok"
    dealer.send(op="fetch", id="large", user="ann")
    dealer.send(id="large", code=NOISE, user="ann")
    assert dealer.ask(op="fetch", id="small", user="bob")["status"] == "ok"
    assert dealer.ask(code="1", user="ann")["status"] == "ok"
    assert not dealer.socket.poll(200)
    assert not dealer.has_unread()


def test_a_fetch_that_waited_for_its_quota_is_answered(serve):
    dealer = Dealer(with_quota(serve, quota={"fetch_mib": 1.8}))
    stored = dealer.ask(id="large", code=NOISE)
    assert [dealer.ask(op="fetch", id="large") for _ in range(2)] == [stored] * 2


def test_a_users_sessions_are_capped(serve):
    dealer = Dealer(with_quota(serve, user_quota={"sessions": 2}))
    first, _ = dealer.open(user="ann"), dealer.open(user="ann")
    for number in range(10):  # so that accounts which hold nothing are swept
        dealer.ask(code="1", user=str(number))
    refusal = dealer.ask(op="open", user="ann")
    assert refusal["status"] == "throttled"
    assert "this user has all the 2 sessions" in refusal["error"]["value"]
    dealer.open(user="bob")
    dealer.ask(op="close", session=first, user="ann")
    dealer.open(user="ann")
